// What an operator can do to a run.

import { post } from "./api.js";
import { ask, jsonField, jsonOf, requestKey, textField } from "./dialog.js";
import { words } from "./format.js";
import { address, command, field, link, select } from "./widgets.js";

/** Musher's own workflows take no values from callers. @param {Api["Run"]} run */
export function isBuiltin(run) {
  return /^(musher\.|oozie(\.|$))/.test(run.workflow);
}

/** Whether it is a run of an Oozie or DAG file. @param {Api["Run"]} run */
export function isFlow(run) {
  return run.workflow === "musher.dag" || /^oozie(\.|$)/.test(run.workflow);
}

/** @param {string} done @param {Api["Done"]} answer */
function report(done, { id, status }) {
  return status ? `${done}. ${id} is ${words(status)}.` : `${done}.`;
}

/** @param {string[]} workflows */
export function start(workflows) {
  const choices = workflows.map((name) => /** @type {[string, string]} */ ([name, name]));
  const fields = [
    field("Workflow", select("workflow", choices)),
    textField("Id", "id"),
    jsonField("Input", "input"),
  ];
  const text = "An id runs once: if it exists with the same input, that run is shown.";
  ask({ verb: "Start", text, fields }, async (value) => {
    const request = { workflow: value("workflow"), id: value("id"), input: jsonOf(value("input")) };
    const { id, is_new } = await post("run/start", request);
    location.hash = address("run", { id });
    return is_new ? `Started ${id}.` : `${id} had been started already.`;
  });
}

/** @param {string} id @param {"signal" | "update"} kind */
function send(id, kind, name = "") {
  const request_key = requestKey();
  const fields = [textField("Name", "name", { value: name }), jsonField("Value", "value")];
  const text = `The ${kind} is recorded in the history of \`${id}\`, and its code acts on it.`;
  ask({ verb: `Send ${kind}`, text, fields }, async (value) => {
    const [message, content] = [{ id, name: value("name"), request_key }, jsonOf(value("value"))];
    if (kind === "signal") {
      return report("Sent", await post("run/signal", { ...message, value: content }));
    }
    const answer = await post("run/update", { ...message, input: content });
    return `It answered ${JSON.stringify(answer.value).slice(0, 200)}.`;
  });
}

const PLAIN = {
  pause: ["Pause", "Its code and new attempts are held back until it is resumed.", "Paused"],
  resume: ["Resume", "It goes on from where it stopped.", "Resumed"],
  cancel: ["Cancel run", "Its code is told, and can clean up before it ends.", "Asked to cancel"],
  purge: ["Purge", "Its history is deleted for good, and its id can run again.", "Purged"],
};

/** @param {string} id @param {keyof typeof PLAIN} action */
function plain(id, action) {
  const [verb = "", effect = "", done = ""] = PLAIN[action];
  const act = async () => {
    const answer = await post(`run/${action}`, { id });
    if (action === "purge") location.hash = address("runs");
    return report(done, answer);
  };
  return command(verb, () => ask({ verb, text: `\`${id}\`: ${effect}` }, act));
}

/** @param {string} id */
function terminate(id) {
  const text = `\`${id}\` ends at once. None of its code runs, so nothing is cleaned up.`;
  ask({ verb: "Terminate", text, fields: textField("Reason", "reason") }, async (value) =>
    report("Ended", await post("run/terminate", { id, reason: value("reason") })),
  );
}

/** @param {string} id @param {number} position */
function fork(id, position) {
  const fields = [
    textField("New id", "new_id", { value: `${id}-fork` }),
    textField("First event not to copy", "position", { type: "number", min: 1, value: position }),
  ];
  const text = `\`${id}\` is left as it is. What follows the copy runs again, under new idempotency keys.`;
  ask({ verb: "Fork", text, fields }, async (value) => {
    const request = { id, new_id: value("new_id"), before: Number(value("position")) };
    const started = await post("run/fork", request);
    location.hash = address("run", { id: started.id });
    return `Started ${started.id}.`;
  });
}

/** @param {string} id @param {number} op @param {number} after_attempt */
function retry(id, op, after_attempt) {
  const text = `Op ${op} of \`${id}\` gets a new attempt now, under the same idempotency key.`;
  ask({ verb: "Retry", text }, async () =>
    report("Asked for an attempt", await post("run/retry", { id, op, after_attempt })),
  );
}

/** @param {string} id @param {number} op */
function supply(id, op) {
  const text = `Op ${op} of \`${id}\` is settled with this, and its activity does not run again.`;
  ask({ verb: "Supply result", text, fields: jsonField("Result", "result") }, async (value) =>
    report("Supplied", await post("run/complete", { id, op, result: jsonOf(value("result")) })),
  );
}

/** @param {string} id @param {number} position */
function skipSignal(id, position) {
  const text = `\`${id}\` goes on without the signal of event ${position}, which stays on show as unread.`;
  ask({ verb: "Skip signal", text }, async () =>
    report("Skipped", await post("run/skip-signal", { id, position })),
  );
}

/** @param {string} id @param {string} [task] With none, what failed runs again. */
export function rerun(id, task) {
  const what = task ? `\`${task}\` runs again, with all that follows it` : "What failed runs again";
  const text = `${what}. The rest of \`${id}\` keeps its results.`;
  ask({ verb: "Rerun", text }, async () => {
    await post("run/rerun", { id, tasks: task ? [task] : [] });
    return `Rerunning ${id}.`;
  });
}

/** @param {string} id @param {Api["Remedy"]} remedy */
export function remedyButton(id, remedy) {
  switch (remedy.action) {
    case "resume":
      return plain(id, "resume");
    case "skip_signal":
      return command("Skip signal", () => skipSignal(id, remedy.position));
    case "retry":
      return command("Retry", () => retry(id, remedy.op, remedy.after_attempt));
    case "complete":
      return command("Supply result", () => supply(id, remedy.op));
    case "signal":
      return command(`Send ${remedy.name}`, () => send(id, "signal", remedy.name));
    case "explain":
      return link(address("run", { id: remedy.id }), "Open the child");
  }
}

/**
 * @param {Api["Run"]} run
 * @param {string[]} updates The updates that its code takes.
 * @param {number} forkAt
 */
export function runButtons(run, updates, forkAt) {
  const { id, status } = run;
  const takesValues = !isBuiltin(run);
  const forking = takesValues && command("Fork", () => fork(id, forkAt));
  const mayRerun = isFlow(run) && status !== "completed";
  const rerunning = mayRerun && command("Rerun", () => rerun(id), "primary");
  if (run.closed_at) return [rerunning, forking, plain(id, "purge")];
  return [
    takesValues && command("Signal", () => send(id, "signal")),
    takesValues && updates.length > 0 && command("Update", () => send(id, "update", updates[0])),
    status !== "paused" && plain(id, "pause"),
    forking,
    plain(id, "cancel"),
    command("Terminate", () => terminate(id), "danger"),
  ];
}
