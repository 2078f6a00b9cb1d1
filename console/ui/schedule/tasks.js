// A pipeline's tasks by dates.

import { get } from "../api.js";
import { h } from "../dom.js";
import { count, duration, words } from "../format.js";
import { nodePanel } from "../run/node.js";
import * as ui from "../widgets.js";
import { dateLink, datePager, JUMP, untilOf } from "./dates.js";

const DATES = 35;
const TASKS = 100;
/** How many columns a date's label needs. */
const LABEL_SPAN = 5;

/** @param {Api["Schedule"]} schedule @param {URLSearchParams} query @param {{ isBusy: boolean }} pace */
export async function tasksTab(schedule, query, pace) {
  const [from, search] = [ui.numberIn(query, "from") ?? 0, query.get("search") ?? undefined];
  const request = {
    name: schedule.name,
    until: untilOf(schedule, query),
    dates: DATES,
    search,
    from,
    limit: TASKS,
  };
  const { grid, tasks, total, is_partial } = await get("pipeline/tasks", request);
  pace.isBusy ||= is_partial;
  const chosen = grid.cells.find((cell) => cell.id === query.get("run"))?.run;
  const boxes = { ...JUMP, search: /** @type {[string]} */ (["Find a task"]) };
  const tools = h(
    "div",
    { class: "finding" },
    ui.addressForm(query, "Go", boxes, { until: null, later: null, from: null }),
    datePager(query, grid.next),
  );
  if (grid.cells.length === 0) return [tools, ui.note("No date has come due yet.")];
  const rows = tasks.map((task) => taskRow(task, grid.cells, query));
  const matrix = h("table", { class: "matrix" }, head(schedule, grid.cells), h("tbody", {}, rows));
  const panel = chosen && (await panelOf(chosen, query).catch(ui.refusal));
  const last = from + tasks.length;
  return [
    tools,
    h("div", { class: panel ? "beside" : "alone" }, h("div", { class: "sheet" }, matrix), panel),
    is_partial && ui.note("Earlier runs are still being read."),
    total > tasks.length &&
      ui.note(`Tasks ${count(from + 1)} to ${count(last)} of ${count(total)}.`),
    ui.pager(
      ["Previous tasks", from > 0 && ui.here({ from: Math.max(0, from - TASKS) })],
      ["More tasks", last < total && ui.here({ from: last })],
    ),
  ];
}

/** Each run is a bar as high as it was long. @param {Api["Schedule"]} schedule @param {Api["Cell"][]} cells */
function head(schedule, cells) {
  const lengths = cells.map(({ run }) =>
    run ? (run.closed_at ? Date.parse(run.closed_at) : Date.now()) - Date.parse(run.started_at) : 0,
  );
  const longest = Math.max(1, ...lengths);
  const bars = cells.map((cell, at) => {
    const bar = h("i", { style: `height: ${(100 * (lengths[at] ?? 0)) / longest}%` });
    return h(
      "td",
      { "data-reveal": at === cells.length - 1 },
      dateLink(schedule, cell, "length", bar),
    );
  });
  const isDaily = new Set(cells.map((cell) => cell.local_time.slice(0, 10))).size === cells.length;
  const labels = cells.flatMap(({ local_time }, at) => {
    const colspan = Math.min(LABEL_SPAN, cells.length - at);
    const text = isDaily ? local_time.slice(0, 10) : local_time.slice(5, 16);
    return at % LABEL_SPAN === 0
      ? h("td", { colspan, class: "date" }, h("time", {}, (colspan > 2 || at === 0) && text))
      : [];
  });
  return h(
    "thead",
    {},
    h("tr", {}, h("th", {}, `Dates, in ${schedule.zone}`), h("th"), labels),
    h("tr", {}, h("th", {}, `Runs, up to ${duration(longest)}`), h("th", {}, "Usually"), bars),
  );
}

/** @param {Api["TaskRow"]} task @param {Api["Cell"][]} dates @param {URLSearchParams} query */
function taskRow({ name, cells }, dates, query) {
  const lengths = cells
    .flatMap((it) => (it?.state === "succeeded" ? (it.seconds ?? []) : []))
    .sort((a, b) => a - b);
  const median = lengths[lengths.length >> 1];
  const squares = dates.map(({ id, local_time }, at) => {
    const cell = cells[at];
    if (!cell) return h("td");
    const details = [
      words(cell.state),
      cell.seconds != null && duration(cell.seconds * 1000),
      cell.instances > 0 && `${cell.instances} instances`,
    ];
    const title = `${name}, ${local_time}: ${details.filter(Boolean).join(", ")}`;
    const isChosen = query.get("run") === id && query.get("node") === name;
    const href = ui.here({ run: id, node: name, index: null, log: null, offset: null });
    const attributes = {
      href,
      title,
      "aria-label": title,
      class: `cell ${ui.tone(cell.state)}`,
      "aria-current": isChosen && "true",
      "data-reveal": isChosen,
    };
    return h(
      "td",
      {},
      h("a", attributes, cell.instances > 0 && (cell.instances > 99 ? "…" : cell.instances)),
    );
  });
  const usually = h("th", {}, h("time", {}, median !== undefined && duration(median * 1000)));
  return h(
    "tr",
    { "data-key": name },
    h("th", { scope: "row", title: name }, name),
    usually,
    squares,
  );
}

/** @param {Api["Run"]} run @param {URLSearchParams} query */
async function panelOf(run, query) {
  const graph = await get("run/graph", { id: run.id, key: run.key });
  const node = graph.nodes.find(({ name }) => name === query.get("node"));
  const links = [
    ui.link(ui.address("run", { id: run.id, node: node?.name }), run.id),
    ui.link(ui.here({ run: null, node: null }), "Close"),
  ];
  return node && nodePanel(run, graph, node, query, true, h("div", { class: "finding" }, links));
}
