// What an operator can do to a run.

import { post } from "./api.js";
import { ask, jsonField, jsonOf, requestKey, textField } from "./dialog.js";
import { words } from "./format.js";
import { address, command, field, here, link, note, prose, select } from "./widgets.js";

/** Musher's own workflows take no values from callers. @param {Api["Run"]} run */
export function isBuiltin(run) {
  return /^(musher\.|oozie(\.|$))/.test(run.workflow);
}

/** Whether it is a run of an Oozie or DAG file. @param {Api["Run"]} run */
export function isFlow(run) {
  return /^(musher\.dag|oozie(\.action|\.sub-workflow)?)$/.test(run.workflow);
}

/** @param {string} done @param {Api["Done"]} answer */
function report(done, { id, status, note }) {
  if (note) return `${id} is ${words(status ?? "gone")}. ${note}`;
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

/** @param {string} id @param {"signal" | "update"} kind @param {string | null} [example] */
function send(id, kind, name = "", example = null) {
  const request_key = requestKey();
  const fields = [
    textField("Name", "name", { value: name }),
    jsonField("Value", "value", example ?? "null"),
    example && note(prose(`It takes a value of the same shape as \`${example}\`.`)),
  ];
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

/** What differs for a run of some status. @type {Record<string, string>} */
const CAVEATS = {
  "cancel stalled":
    "It is stalled, so it ends only once that is mended. Terminate ends it at once.",
  "cancel paused": "It is paused, so it ends only once it is resumed. Terminate ends it at once.",
};

/** @param {Api["Run"]} run @param {keyof typeof PLAIN} action */
function plain(run, action) {
  const [id, [verb = "", effect = "", done = ""]] = [run.id, PLAIN[action]];
  const windsUp = isFlow(run) && (run.stall ?? "interrupted") === "interrupted";
  const caveat = (!windsUp && CAVEATS[`${action} ${run.status}`]) || "";
  const act = async () => {
    const answer = await post(`run/${action}`, { id });
    if (action === "purge") location.hash = address("runs");
    return report(done, answer);
  };
  return command(verb, () => ask({ verb, text: `\`${id}\`: ${effect} ${caveat}` }, act));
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
    return started.is_new ? `Started ${started.id}.` : `${started.id} had been made already.`;
  });
}

/** @param {string} id @param {number} [before] With none, it goes back to the call that failed. */
function rewind(id, before) {
  const attributes = { type: "number", min: 1, value: before, required: false };
  const fields = textField(
    "First event to do again, if not the call that failed",
    "position",
    attributes,
  );
  const text = `\`${id}\` goes on from there, under the same idempotency keys. Nothing that it did is undone.`;
  ask({ verb: "Rewind", text, fields }, async (value) => {
    const to = value("position") ? { event: Number(value("position")) } : "failed_call";
    const answer = await post("run/rewind", { id, to });
    location.hash = address("run", { id });
    return report("Rewound", answer);
  });
}

/** @param {string} id @param {{ op: number, after_attempt: number }} call */
function retry(id, { op, after_attempt }, isUnderWay = false) {
  const caveat = `Attempt ${after_attempt} is still under way. It is given up on, and may yet have its effect. `;
  const text = `${isUnderWay ? caveat : ""}Op ${op} of \`${id}\` gets a new attempt now, under the same idempotency key.`;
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

/** An id that runs again has a new key, so a run's page lets go of the old one. @param {string} id */
function follow(id) {
  if (location.hash.startsWith("#/run?"))
    location.hash = here({ id, key: null, as_of: null, log: null });
}

/** @param {Api["Run"]} run @param {string} [task] With none, what failed runs again. */
export function rerun({ id, workflow, status }, task) {
  let text = `What failed runs again. The rest of \`${id}\` keeps its results.`;
  if (task)
    text = `\`${task}\` runs again, with all that follows it. The rest of \`${id}\` keeps its results.`;
  else if (workflow === "oozie.sub-workflow")
    text = "The run that started this job goes on, and has it run again from what failed.";
  else if (status === "completed")
    text = `All of \`${id}\` runs again, and its outputs are not deleted first.`;
  ask({ verb: task ? "Clear" : "Rerun", text }, async () => {
    const started = await post("run/rerun", { id, tasks: task ? [task] : [] });
    follow(started.id);
    return `Rerunning ${started.id}.`;
  });
}

/** @param {string} id @param {string} task @param {"success" | "failed"} state */
export function mark(id, task, state) {
  const outcome = state === "success" ? "succeeded" : "failed";
  const text = `\`${task}\` counts as ${outcome}, and is stopped if it is running. \`${id}\` goes on from there.`;
  ask({ verb: `Mark ${outcome}`, text }, async () => {
    const answer = await post("run/mark", { id, task, state });
    follow(id);
    return report("Marked", answer);
  });
}

/** @param {Api["Run"]} run @param {Api["Remedy"]} remedy @param {Api["Finding"]} finding */
export function remedyButton(run, remedy, { is_under_way, example }) {
  const { id } = run;
  switch (remedy.action) {
    case "resume":
      return plain(run, "resume");
    case "skip_signal":
      return command("Skip signal", () => skipSignal(id, remedy.position));
    case "retry":
      return command("Retry", () => retry(id, remedy, is_under_way));
    case "complete":
      return command("Supply result", () => supply(id, remedy.op));
    case "signal":
      return command(`Send ${remedy.name}`, () => send(id, "signal", remedy.name, example));
    case "explain":
      return link(address("run", { id: remedy.id }), "Open the child");
  }
}

/**
 * @param {Api["Run"]} run
 * @param {string[]} updates The updates that its code takes.
 * @param {number} last The position of its last event.
 * @param {number} [asOf] The position that the page has been wound back to.
 */
export function runButtons(run, updates, last, asOf) {
  const { id, status } = run;
  const [takesValues, next] = [!isBuiltin(run), asOf === undefined ? undefined : asOf + 1];
  const hasBegun = status !== "queued" && status !== "scheduled";
  const copying = takesValues && [
    hasBegun && command("Rewind", () => rewind(id, next)),
    command("Fork", () => fork(id, Math.max(1, next ?? last))),
  ];
  const mayRerun = isFlow(run) && (status !== "completed" || run.workflow === "oozie.action");
  const rerunning = mayRerun && command("Rerun", () => rerun(run), "primary");
  if (run.closed_at) return [rerunning, copying, plain(run, "purge")];
  return [
    takesValues && command("Signal", () => send(id, "signal")),
    takesValues && updates.length > 0 && command("Update", () => send(id, "update", updates[0])),
    status !== "paused" && plain(run, "pause"),
    copying,
    plain(run, "cancel"),
    command("Terminate", () => terminate(id), "danger"),
  ];
}
