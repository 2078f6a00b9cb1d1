// One node of a run: where it stands, what can be done to it, and its log.

import { mark, rerun } from "../actions.js";
import { h } from "../dom.js";
import { between, moment, relative, words } from "../format.js";
import * as ui from "../widgets.js";
import { logView } from "./log.js";

const INSTANCES_SHOWN = 100;

/** @param {{ state: string }} node */
export function isTroubled({ state }) {
  return ["failed", "held", "retrying"].includes(state);
}

/**
 * @param {Api["Run"]} run
 * @param {Api["Graph"]} graph
 * @param {Api["Node"]} task
 * @param {URLSearchParams} query
 * @param {boolean} isPresent Whether this is the id's newest run, as it is now.
 * @param {Child} [top]
 */
export async function nodePanel(run, graph, task, query, isPresent, top) {
  const index = ui.numberIn(query, "index") ?? Math.max(0, task.instances.findIndex(isTroubled));
  // The panel stays on an instance that is mended.
  if (task.instances.some(isTroubled) && query.has("node")) query.set("index", `${index}`);
  const node = task.instances[index] ?? task;
  const { name, started_at, until, child } = node;
  return h(
    "section",
    { class: "panel", "data-key": `${run.key} ${name}`, "aria-label": "Node" },
    top,
    node !== task && instanceLinks(task.instances, index),
    h("h2", {}, name, " ", ui.badge(node.state)),
    h("div", { class: "commands" }, isPresent && buttons(run, graph, node)),
    ui.facts([
      ["Kind", node.kind],
      ["Began", started_at && moment(started_at)],
      ["Lasted", (isPresent || node.ended_at) && started_at && between(started_at, node.ended_at)],
      ["Next try", until && relative(until)],
      ["Child", child && ui.link(ui.address("run", { id: child }), child)],
    ]),
    node.message && h("p", { class: `card ${ui.tone(node.state)}` }, ui.prose(node.message)),
    await logView(run.id, node.logs, query).catch(ui.refusal),
  );
}

/** @param {Api["Run"]} run @param {Api["Graph"]} graph @param {Api["Node"]} node */
function buttons(run, { edges }, { name, kind, state }) {
  const isTask = run.workflow === "musher.dag" && kind !== "callback";
  const isAction =
    run.workflow !== "oozie.sub-workflow" &&
    edges.some((it) => it.from === name && it.label === "ok");
  const mayMark = isTask || (isAction && (Boolean(run.closed_at) || state === "held"));
  return [
    isTask && state !== "pending" && ui.command("Clear", () => rerun(run, name)),
    mayMark &&
      state !== "succeeded" &&
      ui.command("Mark succeeded", () => mark(run.id, name, "success")),
    mayMark && state !== "failed" && ui.command("Mark failed", () => mark(run.id, name, "failed")),
  ];
}

/**
 * Links to a mapped task's instances: those in trouble, and those about the chosen one.
 * @param {Api["Node"][]} instances @param {number} chosen
 */
function instanceLinks(instances, chosen) {
  const all = [...instances.entries()];
  const from = Math.max(0, chosen - INSTANCES_SHOWN / 2);
  const troubled = all.filter(([, node]) => isTroubled(node)).slice(0, INSTANCES_SHOWN);
  const shown = new Set([...troubled, ...all.slice(from, from + INSTANCES_SHOWN)]);
  const links = all
    .filter((entry) => shown.has(entry))
    .map(([index, { state }]) => {
      const href = ui.here({ index, log: null, offset: null });
      const current = index === chosen && "true";
      return h(
        "a",
        { href, class: ui.tone(state), title: words(state), "aria-current": current },
        `${index}`,
      );
    });
  return h("nav", { class: "chips states", "aria-label": "Instances" }, links);
}
