// One schedule: a grid of its logical dates, and its coming runs.

import { caller, get, post } from "../api.js";
import { ask, jsonField, jsonOf, textField } from "../dialog.js";
import { h } from "../dom.js";
import { count, moment, timeOf, words } from "../format.js";
import * as ui from "../widgets.js";

const DATES = 200;
const TIME_FIELD = { type: "datetime-local", step: 1 };
const LIMIT_FIELD = { type: "number", min: 1, required: false };

/** @type {Page} */
export const schedule = {
  followsAll: true,
  async draw(query) {
    const name = query.get("name") ?? "";
    const until = query.get("until") ?? undefined;
    const [schedule, { cells, next }] = await Promise.all([
      get("schedule", { name }),
      get("schedule/grid", { name, until, limit: DATES }),
    ]);
    const coming = schedule.coming.map((it) =>
      ui.row(it.logical_date, moment(it.logical_date), it.local_time, ui.when(it.run_after)),
    );
    const state = schedule.stalled ? "stalled" : schedule.paused && "paused";
    const content = [
      ui.heading([name, " ", state && ui.badge(state)], buttons(schedule)),
      ui.facts([
        ["Workflow", schedule.workflow],
        ["Timetable", schedule.timetable],
        [
          "Open runs",
          ui.link(ui.address("runs", { id_prefix: `${name}@` }), schedule.active.length),
        ],
        ["Waiting to start", count(schedule.waiting)],
      ]),
      schedule.note && h("p", { class: "card wary" }, ui.prose(schedule.note)),
      schedule.backfill && progress(name, schedule.backfill),
      h("h2", {}, "Logical dates"),
      cells.length > 0 ? grid(name, cells) : ui.note("No date has come due yet."),
      ui.pager(
        ["Earlier", next && ui.here({ until: next })],
        ["Latest", until && ui.here({ until: null })],
      ),
      h("h2", {}, "Coming runs"),
      coming.length > 0
        ? ui.table(["Logical date", `Due, in ${schedule.zone}`, ""], coming)
        : ui.note("Its timetable has no more runs."),
    ];
    return { title: name, content };
  },
};

/** A row for each year, month, day or hour, whichever suits the spacing. @param {string} name @param {Api["Cell"][]} cells */
function grid(name, cells) {
  const times = cells.map((cell) => Date.parse(cell.logical_date));
  const gaps = times.slice(1).map((time, at) => time - (times[at] ?? 0));
  const hours = (gaps.sort((a, b) => a - b)[gaps.length >> 1] ?? 86_400_000) / 3_600_000;
  const length = hours > 24 * 27 ? 4 : hours > 22 ? 7 : hours > 0.9 ? 10 : 13;
  /** @type {Map<string, Node[]>} */
  const rows = new Map();
  for (const cell of cells) {
    const date = moment(cell.logical_date);
    const title = date.slice(0, length) + (length === 13 ? "h" : "");
    rows.set(title, [
      ...(rows.get(title) ?? []),
      square(name, cell, date.slice(length + 1, length + 3)),
    ]);
  }
  const lines = [...rows].map(([title, squares]) =>
    h("div", { "data-key": title }, h("time", {}, title), h("div", { class: "squares" }, squares)),
  );
  const states = [...new Set(cells.flatMap((cell) => cell.status ?? []))];
  return h(
    "div",
    { class: "sheet dates" },
    lines,
    h("p", { class: "note" }, states.map(ui.badge), " A dashed date has no run."),
  );
}

/** @param {string} name @param {Api["Cell"]} cell @param {string} text */
function square(name, { id, status, logical_date }, text) {
  const title = `${moment(logical_date)}: ${words(status ?? "no run")}`;
  const attributes = {
    title,
    "aria-label": title,
    "data-key": id,
    class: `square stop ${ui.tone(status)}`,
  };
  if (status) return h("a", { ...attributes, href: ui.address("run", { id }) }, text);
  const onclick = () => backfill(name, logical_date.slice(0, 19));
  return h(
    "button",
    { ...attributes, type: "button", disabled: !caller.isOperator, onclick },
    text,
  );
}

/** @param {Api["Schedule"]} schedule */
function buttons({ name, paused }) {
  const [verb, text] = paused
    ? ["Resume", "What was missed is caught up, if the timetable says so."]
    : ["Pause", "Its timetable starts no more runs. Those that are open go on."];
  const toggle = async () => {
    await post(paused ? "schedule/resume" : "schedule/pause", { name });
    return `${verb}d ${name}.`;
  };
  return [
    ui.command("Trigger", () => trigger(name), "primary"),
    ui.command("Backfill", () => backfill(name)),
    ui.command(verb, () => ask({ verb, text }, toggle)),
  ];
}

/** @param {string} name */
function trigger(name) {
  const now = new Date().toISOString().slice(0, 19);
  const extent = ui.select("extent", [
    ["moment", "That moment"],
    ["day", "That day's scheduled run, if it has exactly one"],
  ]);
  const fields = [
    textField("Logical date, in UTC", "date", { ...TIME_FIELD, value: now }),
    ui.field("Take it as", extent),
    jsonField("Values for the run", "conf", "{}"),
  ];
  ask(
    { verb: "Trigger", text: `\`${name}\` runs once, for this logical date.`, fields },
    async (value) => {
      const request = {
        name,
        logical_date: timeOf(value("date")),
        whole_day: value("extent") === "day",
        conf: jsonOf(value("conf"), "{}"),
      };
      return `Triggered ${(await post("schedule/trigger", request)).id}.`;
    },
  );
}

/** @param {string} name @param {string} [date] */
function backfill(name, date) {
  const again = ui.select("reprocess", [
    ["none", "Leave them alone"],
    ["failed", "Run again those that did not succeed"],
    ["completed", "Run again all that have ended"],
  ]);
  const fields = [
    textField("From, in UTC", "from", { ...TIME_FIELD, value: date }),
    textField("To, in UTC", "to", { ...TIME_FIELD, value: date }),
    ui.field("Dates that have a run", again),
    textField("Runs at once, if not within the schedule's limit", "limit", LIMIT_FIELD),
  ];
  ask(
    { verb: "Backfill", text: `\`${name}\` runs for each logical date in this range.`, fields },
    async (value) => {
      const range = { from: timeOf(value("from")) ?? "", to: timeOf(value("to")) ?? "" };
      const reprocess = /** @type {Api["Reprocess"]} */ (value("reprocess"));
      const limit = { max_active_runs: Number(value("limit")) || undefined };
      const { total } = await post("schedule/backfill", { name, ...range, reprocess, ...limit });
      return `Backfilling. Dates in the range: ${count(total)}.`;
    },
  );
}

/** @param {string} name @param {Api["BackfillProgress"]} backfill */
function progress(name, { from, to, total, succeeded, failed, skipped, active, finished }) {
  const text =
    `${finished ? "The last backfill ran" : "A backfill is running"} from ${moment(from)} to ${moment(to)}. ` +
    `Dates: ${total} in all, ${succeeded} succeeded, ${failed} failed, ${skipped} left alone, ${active} open.`;
  const stop = () =>
    ask(
      {
        verb: "Stop backfill",
        text: "No more of its dates start, and its open runs are cancelled.",
      },
      async () => {
        await post("schedule/backfill/cancel", { name });
        return "Stopped the backfill.";
      },
    );
  const commands = h("div", { class: "commands" }, !finished && ui.command("Stop backfill", stop));
  return h(
    "div",
    { class: `card finding ${finished ? "idle" : "busy"}` },
    h("p", {}, text),
    commands,
  );
}
