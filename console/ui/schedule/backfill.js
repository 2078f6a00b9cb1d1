// Running a schedule for a range of past dates.

import { post } from "../api.js";
import { ask, textField } from "../dialog.js";
import { h } from "../dom.js";
import { count, moment, timeOf, words } from "../format.js";
import * as ui from "../widgets.js";

const TIME_FIELD = { type: "datetime-local", step: 1 };
const LIMIT_FIELD = { type: "number", min: 1, required: false };
const PLANNED_MAX = 1000;

/** @param {string} name @param {string} [date] */
export function backfill(name, date) {
  const which = ui.select("which", [
    ["none", "Those that have no run"],
    ["only_failed", "Only those whose run did not succeed"],
    ["failed", "Both of those"],
    ["completed", "All, even those that succeeded"],
  ]);
  const fields = [
    textField("From, in UTC", "from", { ...TIME_FIELD, value: date }),
    textField("To, in UTC", "to", { ...TIME_FIELD, value: date }),
    ui.field("Dates to run", which),
    textField("Runs at once, if not within the schedule's limit", "limit", LIMIT_FIELD),
  ];
  const request = (/** @type {(name: string) => string} */ value) => ({
    name,
    from: timeOf(value("from")) ?? "",
    to: timeOf(value("to")) ?? "",
    reprocess: /** @type {Api["Reprocess"]} */ (value("which")),
    max_active_runs: Number(value("limit")) || undefined,
  });
  const preview = async (/** @type {(name: string) => string} */ value) => {
    if (!value("from") || !value("to")) return "Give both ends to see the dates.";
    return plan(
      await post("schedule/backfill/dry-run", { backfill: request(value), limit: PLANNED_MAX }),
    );
  };
  ask(
    {
      verb: "Backfill",
      text: `\`${name}\` runs for logical dates in this range.`,
      fields,
      preview,
    },
    async (value) => {
      const { total } = await post("schedule/backfill", request(value));
      return `Backfilling. Dates in the range: ${count(total)}.`;
    },
  );
}

/** @param {Api["DryRun"]} plan */
function plan({ total, dates }) {
  const chosen = dates.filter((date) => date.will_run);
  const among = total > dates.length ? `the first ${count(dates.length)} of ` : "";
  const lines = chosen.map(({ logical_date, existing }) =>
    h(
      "li",
      {},
      h("time", {}, moment(logical_date)),
      existing && `, which ${existing === "failed" ? "" : "is "}${words(existing)}`,
    ),
  );
  return [
    `It would run ${count(chosen.length)} of ${among}the range's ${count(total)} dates.`,
    h("ul", {}, lines),
  ];
}

/** @param {string} name @param {Api["BackfillProgress"]} backfill */
export function backfillCard(name, backfill) {
  const {
    from,
    to,
    total,
    succeeded,
    failed,
    cancelled = 0,
    skipped,
    active,
    finished,
    stopped,
    held,
  } = backfill;
  let state = finished ? "has ended" : "is running";
  if (stopped) state = finished ? "was stopped" : "is being stopped";
  else if (held) state = "is held until the schedule is resumed";
  const left = total - succeeded - failed - cancelled - skipped - active;
  const counts = {
    succeeded,
    failed,
    cancelled,
    "left alone": skipped,
    open: active,
    "not started": left,
  };
  const parts = Object.entries(counts).flatMap(([what, it]) =>
    it > 0 ? `, ${count(it)} ${what}` : [],
  );
  const text = `The backfill from ${moment(from)} to ${moment(to)} ${state}. Dates: ${count(total)} in all${parts.join("")}.`;
  const question = {
    verb: "Stop backfill",
    text: "No more of its dates start, and its open runs are cancelled.",
  };
  const stop = async () => {
    await post("schedule/backfill/cancel", { name });
    return "Stopped the backfill.";
  };
  const button = !finished && !stopped && ui.command(question.verb, () => ask(question, stop));
  const tone = finished ? "idle" : held ? "wary" : "busy";
  return h(
    "div",
    { class: `card finding ${tone}` },
    h("p", {}, text),
    h("div", { class: "commands" }, button),
  );
}
