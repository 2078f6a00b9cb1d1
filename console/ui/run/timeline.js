// A run's steps as bars and marks in time.

import { get } from "../api.js";
import { h } from "../dom.js";
import { between, count, duration, moment, relative, words } from "../format.js";
import * as ui from "../widgets.js";

const PAGE = 100;
const MAIN_FIELDS = ["input", "value", "child", "output", "failure", "stall"];

/** @typedef {(time: string | null | undefined) => number} Scale Gives a percentage; no time means now. */

/** @param {Which} which @param {Api["Timeline"]} timeline @param {URLSearchParams} query */
export async function timelineTab(which, { run, steps, from, total, now }, query) {
  const [first] = steps;
  if (!first) return ui.note("The run has taken no step yet.");
  const start = Date.parse(first.start);
  const last = from + steps.length;
  const untilNow = last === total && !run.closed_at ? Date.parse(now) - start : 0;
  const span = Math.max(1, untilNow, ...steps.map((step) => Date.parse(step.end ?? now) - start));
  /** @type {Scale} */
  const scale = (time) => (100 * (Date.parse(time ?? now) - start)) / span;
  const chosen = steps.find((step) => step.position === ui.numberIn(query, "step"));
  const opened = chosen && (await stepDetails(which, chosen));
  const rows = steps.map((step) => [
    stepRow(step, scale, now, step === chosen),
    step === chosen && opened,
  ]);
  const ticks = [moment(first.start), `+${duration(span / 2)}`, `+${duration(span)}`];
  const axis = h(
    "div",
    { class: "axis" },
    ticks.map((text) => h("span", {}, text)),
  );
  return [
    h("div", { class: "sheet timeline" }, h("div", { class: "step" }, h("span"), axis), rows),
    total > steps.length &&
      ui.note(`Steps ${count(from + 1)} to ${count(last)} of ${count(total)}.`),
    ui.pager(
      ["First", from > 0 && ui.here({ from: 0 })],
      ["Earlier", from > 0 && ui.here({ from: Math.max(0, from - PAGE) })],
      ["Later", last < total && ui.here({ from: last })],
      ["Latest", last < total && ui.here({ from: null })],
    ),
  ];
}

/** @param {Api["Step"]} step @param {Scale} scale @param {string} now @param {boolean} isOpen */
function stepRow(step, scale, now, isOpen) {
  const isMark = ["signal", "update", "mark"].includes(step.kind);
  const href = ui.here({ step: isOpen ? null : step.position });
  const kind =
    step.kind === "halt" || step.kind === "mark" || step.kind === "timer" ? "" : words(step.kind);
  const name = h(
    "span",
    { class: "name" },
    h("span", {}, ui.prose(step.node ?? step.name)),
    h("small", {}, kind),
  );
  const outcome =
    isMark || step.kind === "halt" ? null : ui.badge(isLocal(step) ? "running" : step.state);
  return h(
    "a",
    { href, class: "step stop", "data-key": step.position, "aria-expanded": String(isOpen) },
    name,
    h("span", { class: "track" }, isMark ? mark(scale(step.start)) : bars(step, scale)),
    h("time", {}, !isMark && between(step.start, step.end ?? now)),
    h("span", {}, outcome),
  );
}

/** Musher's own programs and waits are jobs too, but on this machine. @param {Api["Step"]} step */
function isLocal({ state, name }) {
  return state === "elsewhere" && /^(musher|oozie)\./.test(name) && name !== "oozie.remote";
}

/** @param {number} at */
function mark(at) {
  return h("i", { class: "mark busy", style: `left: ${at}%` });
}

/** A line for the whole step, under a bar for each attempt. @param {Api["Step"]} step @param {Scale} scale */
function bars(step, scale) {
  /** @type {(kind: string, part: Api["Step"] | Api["Attempt"], title?: string) => Node} */
  const bar = (kind, { start, end, state }, title) => {
    const style = `left: ${scale(start)}%; width: ${Math.max(0, scale(end) - scale(start))}%`;
    return h("i", { class: `${kind} ${ui.tone(state)}`, style, title });
  };
  if (step.kind !== "activity") {
    return bar(step.kind === "timer" || step.kind === "halt" ? "bar hatched" : "bar", step);
  }
  const attempts = step.attempts.map((it) =>
    bar("bar", it, `Attempt ${it.number}: ${it.outcome ?? words(it.state)}`),
  );
  return [bar("line", step), attempts];
}

/** @param {Which} which @param {Api["Step"]} step */
async function stepDetails({ id, key }, step) {
  const eventAt = async (/** @type {number | null | undefined} */ from) =>
    from == null ? undefined : (await get("run/events", { id, key, from, limit: 1 })).events[0];
  const events = await Promise.all([step.position, step.end_position].map(eventAt));
  const attempts = step.attempts.map((it) =>
    ui.row(
      it.number,
      it.number,
      ui.badge(it.state),
      moment(it.start),
      between(it.start, it.end),
      it.build,
      it.outcome,
    ),
  );
  return h(
    "div",
    { class: "details", "data-key": `about ${step.position}` },
    ui.facts([
      ["Op", step.op],
      ["Began", moment(step.start)],
      ["Due", !step.end && step.until && `${moment(step.until)}, ${relative(step.until)}`],
      ["Run", step.other_run && ui.link(ui.address("run", { id: step.other_run }), step.other_run)],
      ["Latest", !step.end && step.note],
      [
        "State",
        ui.link(ui.here({ as_of: step.position, tab: "State" }), `As of event ${step.position}`),
      ],
    ]),
    attempts.length > 0 &&
      ui.table(["Attempt", "State", "Began", "Lasted", "Build", "Outcome"], attempts),
    h(
      "div",
      { class: "pair" },
      events.map((event) => event && mainValue(event)),
    ),
  );
}

/** The part of an event that the step's row does not already show. @param {Api["Event"]} event */
function mainValue({ data }) {
  const fields = new Map(Object.entries(data ?? {}));
  const name = MAIN_FIELDS.find((name) => fields.has(name));
  return name && ui.json(name, fields.get(name));
}
