// Small parts that several pages use.

import { caller, queryOf } from "./api.js";
import { h } from "./dom.js";
import { between, messageOf, moment, pretty, relative, words } from "./format.js";

const WAITS_SHOWN = 3;
const TRAIL_MAX = 50;

/** @type {Record<string, string[]>} */
const TONES = {
  good: ["completed", "continued", "succeeded"],
  busy: ["running", "elsewhere"],
  wary: ["retrying", "paused", "interrupted", "held", "upstream_failed", "deleted"],
  bad: ["stalled", "failed", "terminated", "timed_out", "killed"],
};

/** The class that colours a status or state. @param {string | null | undefined} state */
export function tone(state) {
  return Object.keys(TONES).find((name) => TONES[name]?.includes(state ?? "")) ?? "idle";
}

/** @param {string} state */
export function badge(state) {
  return h("span", { class: `badge ${tone(state)}` }, words(state));
}

/** @param {string} page @param {Fields} fields */
export function address(page, fields = {}) {
  return `#/${page}?${queryOf(fields)}`;
}

/** This page's address, with some fields changed. @param {Fields} changes */
export function here(changes) {
  const [route, search] = location.hash.split("?");
  const query = new URLSearchParams(search);
  for (const name of Object.keys(changes)) query.delete(name);
  for (const [name, value] of queryOf(changes)) query.append(name, value);
  return `${route}?${query}`;
}

/** @param {URLSearchParams} query @param {string} name */
export function numberIn(query, name) {
  return query.has(name) ? Number(query.get(name)) : undefined;
}

/** @param {string} href @param {...Child} children */
export function link(href, ...children) {
  return h("a", { href }, children);
}

/** A button that only operators see. @param {string} label @param {() => unknown} onclick */
export function command(label, onclick, kind = "") {
  const attributes = { type: "button", class: kind, "data-key": label, onclick };
  return caller.isOperator && h("button", attributes, label);
}

/** A sentence whose names stand between backticks. @param {string} text */
export function prose(text) {
  return text
    .split(/`([^`]*)`/)
    .map((part, at) => (at % 2 ? h("code", {}, part) : withTimes(part)));
}

/** Keeps each time on one line. @param {string} text */
function withTimes(text) {
  const parts = text.split(/(\d{4}-\d\d-\d\dT[\d:.]+Z)/);
  return parts.map((part, at) => (at % 2 ? h("time", {}, part) : part));
}

/** @param {string} time */
export function when(time) {
  return h("time", { datetime: time, title: `${moment(time)} UTC` }, relative(time));
}

/** @param {string} title @param {unknown} value */
export function json(title, value) {
  return h("div", { class: "value" }, h("h3", {}, title), h("pre", { tabindex: 0 }, pretty(value)));
}

/** @param {...Child} text */
export function note(...text) {
  return h("p", { class: "note" }, text);
}

/** Stands in for one part of a page that could not be had. @param {unknown} error */
export function refusal(error) {
  return note(prose(messageOf(error)));
}

/** @param {Child} title @param {...Child} commands */
export function heading(title, ...commands) {
  const buttons = h("div", { class: "commands" }, commands);
  return h("div", { class: "heading" }, h("h1", {}, title), buttons);
}

/** @param {[string, Child][]} pairs Those with no value are left out. */
export function facts(pairs) {
  const given = pairs.filter(([, value]) => value || value === 0);
  const items = given.map(([name, it]) => h("div", {}, h("dt", {}, name), h("dd", {}, it)));
  return h("dl", { class: "facts" }, items);
}

/** @param {string[]} headings @param {Child} rows */
export function table(headings, rows) {
  const cells = headings.map((text) => h("th", { scope: "col" }, text));
  const grid = h("table", {}, h("thead", {}, h("tr", {}, cells)), h("tbody", {}, rows));
  return h("div", { class: "sheet" }, grid);
}

/** @param {string | number} key @param {...Child} cells */
export function row(key, ...cells) {
  const columns = cells.map((cell) => h("td", {}, cell));
  return h("tr", { "data-key": key }, columns);
}

/** A link that `j` and `k` stop at. @param {string} href @param {...Child} children */
export function stop(href, ...children) {
  return h("a", { href, class: "stop" }, children);
}

/** @param {Api["Run"]} run */
function reasonOf({ reason, waits, dropped_results, unread_signals }) {
  const others = (waits?.length ?? 0) > WAITS_SHOWN ? ", and more" : "";
  return [
    dropped_results > 0 && `results that reached no code: ${dropped_results}`,
    unread_signals > 0 && `unread signals: ${unread_signals}`,
    reason ?? (waits?.length && waits.slice(0, WAITS_SHOWN).join(", ") + others),
  ]
    .filter(Boolean)
    .join("; ");
}

/** One that has ended is named by its key, since its id may have run again. @param {Api["Run"]} run */
export function addressOf({ id, key, closed_at }, fields = {}) {
  return address("run", { id, key: closed_at ? key : null, ...fields });
}

/** What it is a run of, in people's words. @param {Api["Run"]} run */
export function subjectOf({ workflow, labels }) {
  const isPipeline = /^(musher\.dag|oozie(\.action)?)$/.test(workflow);
  return (isPipeline && (labels.schedule ?? labels.dag)) || workflow;
}

/** @param {Api["Run"][]} runs */
export function runTable(runs) {
  const rows = runs.map((run) =>
    row(
      run.key,
      stop(addressOf(run), run.id),
      subjectOf(run),
      badge(run.status),
      when(run.started_at),
      h("time", {}, between(run.started_at, run.closed_at)),
      h("span", { class: "reason" }, prose(reasonOf(run))),
    ),
  );
  return table(["Id", "Run of", "Status", "Started", "Lasted", "Why, or what it waits for"], rows);
}

/**
 * A link that leads nowhere keeps its place, so that another does not come under the pointer.
 * @param {...([string, string | false | null | undefined])} links Each a label and an address.
 */
export function pager(...links) {
  const items = links.map(([label, href]) =>
    h(href ? "a" : "span", { href: href || null, "data-key": label }, label),
  );
  return (
    links.some(([, href]) => href) && h("nav", { class: "pager", "aria-label": "More" }, items)
  );
}

/**
 * For a list that can only be read forwards. The address keeps the way back.
 * @param {URLSearchParams} query @param {string | null | undefined} next
 */
export function cursorPager(query, next) {
  const [after, trail] = [query.get("after"), query.getAll("trail")];
  const longer = [...trail, ...(after ? [after] : [])].slice(-TRAIL_MAX);
  return pager(
    ["First page", after && here({ after: null, trail: null })],
    ["Previous", after && here({ after: trail.at(-1), trail: trail.slice(0, -1) })],
    ["Next page", next && here({ after: next, trail: longer })],
  );
}

/** @param {string[]} names @param {string} chosen */
export function tabs(names, chosen) {
  const link = (/** @type {string} */ tab) =>
    h("a", { href: here({ tab }), "aria-current": tab === chosen && "page" }, tab);
  return h("nav", { "aria-label": "Views" }, names.map(link));
}

/**
 * A form whose boxes are fields of the address.
 * @param {URLSearchParams} query
 * @param {string} verb
 * @param {Record<string, [string, Record<string, unknown>?]>} boxes Each one's label and attributes.
 * @param {Fields} others What else it sets.
 */
export function addressForm(query, verb, boxes, others = {}) {
  const apply = (/** @type {(name: string) => string} */ value) => {
    const values = Object.keys(boxes).map((name) => [name, value(name).trim()]);
    location.hash = here({ ...Object.fromEntries(values), after: null, trail: null, ...others });
  };
  const fields = Object.entries(boxes).map(([name, [label, attributes]]) =>
    field(
      label,
      h("input", { name, value: query.get(name) ?? "", autocomplete: "off", ...attributes }),
    ),
  );
  return form({ class: "filters" }, apply, fields, h("button", {}, verb));
}

/** @param {string} label @param {Node} input */
export function field(label, input) {
  return h("label", {}, h("span", {}, label), input);
}

/** @param {string} name @param {[string, string][]} choices @param {string | null} [chosen] */
export function select(name, choices, chosen) {
  const options = choices.map(([value, it]) =>
    h("option", { value, selected: value === chosen }, it),
  );
  return h("select", { name }, options);
}

/**
 * @param {Record<string, unknown>} attributes
 * @param {(value: (name: string) => string) => unknown} submit
 * @param {...Child} children
 */
export function form(attributes, submit, ...children) {
  const onsubmit = (/** @type {SubmitEvent} */ event) => {
    event.preventDefault();
    const values = new FormData(/** @type {HTMLFormElement} */ (event.target));
    submit((name) => String(values.get(name) ?? ""));
  };
  return h("form", { ...attributes, onsubmit }, children);
}
