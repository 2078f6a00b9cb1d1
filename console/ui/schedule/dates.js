// A schedule's logical dates, as a calendar by its own clocks.

import { caller, get } from "../api.js";
import { h } from "../dom.js";
import { between, timeOf, words } from "../format.js";
import * as ui from "../widgets.js";
import { backfill } from "./backfill.js";

const DATES = 200;

/** @param {Api["Schedule"]} schedule @param {URLSearchParams} query */
export async function datesTab(schedule, query) {
  const { cells, next } = await get("schedule/grid", {
    name: schedule.name,
    until: untilOf(schedule, query),
    limit: DATES,
  });
  return [
    h(
      "div",
      { class: "finding" },
      ui.addressForm(query, "Go", JUMP, { until: null }),
      datePager(query, next),
    ),
    cells.length > 0 ? calendar(schedule, cells) : ui.note("No date has come due yet."),
  ];
}

/** @type {Record<string, [string, Record<string, unknown>]>} */
export const JUMP = { day: ["Jump to a day", { type: "date" }] };

/** The latest date to show. A day ends by the schedule's clocks. @param {Api["Schedule"]} schedule @param {URLSearchParams} query */
export function untilOf({ zone }, query) {
  const day = timeOf(query.get("day") ?? "");
  if (query.has("until") || !day) return query.get("until") ?? undefined;
  const end = Date.parse(day) + 86_399_000;
  // Swedes write times as ISO 8601 does.
  const ahead = Date.parse(`${new Date(end).toLocaleString("sv", { timeZone: zone })}Z`) - end;
  return new Date(end - ahead).toISOString();
}

/** @param {URLSearchParams} query @param {string | null | undefined} next */
export function datePager(query, next) {
  const [until, later] = [query.get("until"), query.getAll("later")];
  return ui.pager(
    ["Earlier", next && ui.here({ until: next, later: [...later, ...(until ? [until] : [])] })],
    ["Later", until && ui.here({ until: later.at(-1), later: later.slice(0, -1) })],
    ["Latest", (until || query.get("day")) && ui.here({ until: null, later: null, day: null })],
  );
}

/** A row for each year, month, day or hour, whichever suits the spacing. @param {Api["Schedule"]} schedule @param {Api["Cell"][]} cells */
function calendar(schedule, cells) {
  const times = cells.map((cell) => Date.parse(cell.logical_date));
  const gaps = times.slice(1).map((time, at) => time - (times[at] ?? 0));
  const hours = (gaps.sort((a, b) => a - b)[gaps.length >> 2] ?? 86_400_000) / 3_600_000;
  const length = hours > 24 * 27 ? 4 : hours > 22 ? 7 : hours > 0.9 ? 10 : 13;
  /** @type {Map<string, Node[]>} */
  const rows = new Map();
  for (const cell of cells) {
    const title = cell.local_time.slice(0, length) + (length === 13 ? "h" : "");
    const text = cell.local_time.slice(length + 1, length + 3);
    rows.set(title, [...(rows.get(title) ?? []), dateLink(schedule, cell, "square stop", text)]);
  }
  const lines = [...rows].map(([title, squares]) =>
    h("div", { "data-key": title }, h("time", {}, title), h("div", { class: "squares" }, squares)),
  );
  const states = [...new Set(cells.flatMap((cell) => cell.status ?? []))];
  const legend = ui.note(
    states.map(ui.badge),
    ` Dates are in ${schedule.zone}. A dashed one has no run.`,
  );
  return h("div", { class: "sheet dates" }, lines, legend);
}

/**
 * Leads to a date's run, or backfills a date that has none.
 * @param {Api["Schedule"]} schedule @param {Api["Cell"]} cell @param {string} kind @param {Child} content
 */
export function dateLink(
  { name, withdrawn },
  { id, run, logical_date, local_time, is_waiting },
  kind,
  content,
) {
  const state = run
    ? `${words(run.status)}, ${between(run.started_at, run.closed_at)}`
    : is_waiting
      ? "waiting for its turn"
      : "no run";
  const title = `${local_time}: ${state}`;
  const tone = run ? ui.tone(run.status) : is_waiting ? "wary" : "idle";
  const attributes = { title, "aria-label": title, "data-key": id, class: `${kind} ${tone}` };
  if (run || is_waiting) return h("a", { ...attributes, href: ui.address("run", { id }) }, content);
  const onclick = () => backfill(name, logical_date.slice(0, 19));
  return h(
    "button",
    { ...attributes, type: "button", disabled: !caller.isOperator || withdrawn, onclick },
    content,
  );
}
