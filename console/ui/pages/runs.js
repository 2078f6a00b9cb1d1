// The list of runs, with its filters.

import { start } from "../actions.js";
import { get } from "../api.js";
import { h } from "../dom.js";
import { timeOf, words } from "../format.js";
import * as ui from "../widgets.js";

/** @type {Api["Status"][]} */
const OPEN = ["running", "retrying", "stalled", "paused", "scheduled"];
/** @type {Api["Status"][]} */
const CLOSED = ["completed", "failed", "timed_out", "cancelled", "terminated", "continued"];
const FILTERS = ["id_prefix", "workflow", "label", "from", "before"];

/** @type {Page} */
export const runs = {
  followsAll: true,
  async draw(query) {
    const text = (/** @type {string} */ name) => query.get(name) ?? "";
    const status = /** @type {Api["Status"][]} */ (query.getAll("status"));
    const filter = {
      id_prefix: text("id_prefix"),
      workflow: text("workflow"),
      label: [text("label")],
      dropped_outcomes: query.has("dropped_outcomes") || undefined,
    };
    const times = { from: timeOf(text("from")), before: timeOf(text("before")) };
    const [{ workflows }, page] = await Promise.all([
      get("about"),
      get("runs", { ...filter, ...times, status, after: text("after"), limit: 50 }),
    ]);
    const content = [
      ui.heading(
        "Runs",
        workflows.length > 0 && ui.command("Start a run", () => start(workflows), "primary"),
      ),
      filters(query, workflows),
      chips(status, query.has("dropped_outcomes")),
      page.runs.length > 0 ? ui.runTable(page.runs) : ui.note("No run matches."),
      ui.pager(
        ["First page", query.has("after") && ui.here({ after: null })],
        ["Next page", page.next && ui.here({ after: page.next })],
      ),
    ];
    return { title: "Runs", content };
  },
};

/** @param {URLSearchParams} query @param {string[]} workflows */
function filters(query, workflows) {
  const input = (/** @type {string} */ name, attributes = {}) =>
    h("input", { name, value: query.get(name) ?? "", autocomplete: "off", ...attributes });
  const apply = (/** @type {(name: string) => string} */ value) => {
    const values = Object.fromEntries(FILTERS.map((name) => [name, value(name).trim()]));
    location.hash = ui.here({ ...values, after: null });
  };
  return ui.form(
    { class: "filters" },
    apply,
    ui.field("Id begins with", input("id_prefix")),
    ui.field("Workflow", input("workflow", { list: "workflows" })),
    h(
      "datalist",
      { id: "workflows" },
      workflows.map((value) => h("option", { value })),
    ),
    ui.field("Label", input("label", { placeholder: "name=value", pattern: ".*=.*" })),
    ui.field("Started from", input("from", { type: "datetime-local" })),
    ui.field("Started before", input("before", { type: "datetime-local" })),
    h("button", {}, "Filter"),
  );
}

/**
 * Each adds its condition to the filter, or takes it out.
 * @param {Api["Status"][]} chosen
 * @param {boolean} onlyDropped
 */
function chips(chosen, onlyDropped) {
  const chip = (/** @type {Api["Status"]} */ status) => {
    const isOn = chosen.includes(status);
    const next = isOn ? chosen.filter((other) => other !== status) : [...chosen, status];
    const href = ui.here({ status: next, after: null });
    return h("a", { href, class: ui.tone(status), "aria-current": isOn && "true" }, words(status));
  };
  const href = ui.here({ dropped_outcomes: onlyDropped ? null : true, after: null });
  const attributes = { href, class: "wary", "aria-current": onlyDropped && "true" };
  const all = [[...OPEN, ...CLOSED].map(chip), h("a", attributes, "dropped outcomes")];
  return h("nav", { class: "chips", "aria-label": "Statuses" }, all);
}
