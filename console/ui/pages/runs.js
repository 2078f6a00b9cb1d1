// The list of runs, with its filters.

import { start } from "../actions.js";
import { get, Problem } from "../api.js";
import { actOnAll } from "../batch.js";
import { h } from "../dom.js";
import { timeOf, words } from "../format.js";
import * as ui from "../widgets.js";

/** @type {Api["Status"][]} */
const OPEN = ["running", "retrying", "stalled", "paused", "queued", "scheduled"];
/** @type {Api["Status"][]} */
const CLOSED = ["completed", "failed", "timed_out", "cancelled", "terminated", "continued"];
const SWITCHES = {
  dropped_outcomes: "late results or unread signals",
  latest: "not run again since",
  helpers: "Musher's own too",
};
const TIME = { type: "datetime-local" };

/** @type {Page} */
export async function runs(query) {
  const list = async () => {
    const filter = filterOf(query);
    const isOwnAsked = query.has("helpers") || Boolean(filter.workflow || filter.id_prefix);
    const how = { latest: query.has("latest"), without_helpers: !isOwnAsked, with_waits: true };
    const after = query.get("after") ?? undefined;
    const page = await get(
      "runs",
      /** @type {Asked<"runs">} */ ({ ...filter, ...how, after, limit: 50 }),
    );
    const none = page.next
      ? "None of the runs so far matches. The next page looks further."
      : "No run matches.";
    const pager = ui.cursorPager(query, page.next);
    return [
      pager,
      page.runs.length > 0 ? ui.runTable(page.runs) : ui.note(none),
      page.runs.length > 15 && ui.cursorPager(query, page.next),
    ];
  };
  const explain = (/** @type {unknown} */ error) => {
    if (!(error instanceof RangeError || (error instanceof Problem && error.code === "invalid")))
      throw error;
    return h("div", { role: "alert" }, ui.refusal(error));
  };
  const [{ workflows }, listed] = await Promise.all([get("about"), list().catch(explain)]);
  const content = [
    ui.heading(
      "Runs",
      ui.command("Act on all", () => actOnAll({ ...filterOf(query), latest: query.has("latest") })),
      workflows.length > 0 && ui.command("Start a run", () => start(workflows), "primary"),
    ),
    ui.addressForm(query, "Filter", {
      id_prefix: ["Id begins with"],
      workflow: ["Workflow", { list: "workflows" }],
      label: ["Label", { placeholder: "name=value", pattern: ".*=.*" }],
      waits_for: ["Waits for", { placeholder: "signal approval" }],
      queue: ["Queue"],
      from: ["Started from", TIME],
      before: ["Started before", TIME],
    }),
    h(
      "datalist",
      { id: "workflows" },
      workflows.map((value) => h("option", { value })),
    ),
    chips(query),
    listed,
  ];
  return { title: "Runs", content };
}

/** @param {URLSearchParams} query @returns {Api["ListRuns"]} */
function filterOf(query) {
  const text = (/** @type {string} */ name) => query.get(name) || undefined;
  return {
    id_prefix: text("id_prefix"),
    workflow: text("workflow"),
    label: [text("label") ?? []].flat(),
    waits_for: text("waits_for"),
    queue: text("queue"),
    status: /** @type {Api["Status"][]} */ (query.getAll("status")),
    dropped_outcomes: query.has("dropped_outcomes"),
    from: timeOf(text("from") ?? ""),
    before: timeOf(text("before") ?? ""),
  };
}

/** Each adds its condition to the filter, or takes it out. @param {URLSearchParams} query */
function chips(query) {
  /** @type {(label: string, tone: string, isOn: boolean, change: Fields) => Node} */
  const chip = (label, tone, isOn, change) => {
    const href = ui.here({ ...change, after: null, trail: null });
    return h("a", { href, class: tone, "aria-current": isOn && "true" }, label);
  };
  const chosen = query.getAll("status");
  const statuses = [...OPEN, ...CLOSED].map((status) => {
    const isOn = chosen.includes(status);
    const next = isOn ? chosen.filter((other) => other !== status) : [...chosen, status];
    return chip(words(status), ui.tone(status), isOn, { status: next });
  });
  const switches = Object.entries(SWITCHES).map(([name, label]) =>
    chip(label, "busy", query.has(name), { [name]: query.has(name) ? null : true }),
  );
  return h("nav", { class: "chips", "aria-label": "Statuses" }, statuses, switches);
}
