// One pipeline or schedule: its tasks and dates, its coming runs and its file.

import { caller, get, post } from "../api.js";
import { ask } from "../dialog.js";
import { h } from "../dom.js";
import { fileCard } from "../files.js";
import { count } from "../format.js";
import { backfill, backfillCard } from "../schedule/backfill.js";
import { datesTab } from "../schedule/dates.js";
import { tasksTab } from "../schedule/tasks.js";
import { trigger } from "../schedule/trigger.js";
import * as ui from "../widgets.js";
import { haltOf, nextRun } from "./pipelines.js";

/** Tasks change with no change of their run's status. */
const ACTIVE_LIFETIME = 2000;

/** @type {Page} */
export async function schedule(query) {
  const name = query.get("name") ?? "";
  const schedule = await get("schedule", { name });
  const isPipeline = ["musher.dag", "oozie.action"].includes(schedule.workflow);
  const pipeline = isPipeline && !schedule.stalled ? await get("pipeline", { name }) : undefined;
  const pace = { isBusy: schedule.active.length > 0 };
  /** @type {Record<string, () => Promise<Child>>} */
  const tabs = {
    ...(pipeline && { Tasks: () => tasksTab(schedule, query, pace) }),
    Dates: () => datesTab(schedule, query),
    Coming: async () => coming(schedule),
    ...(pipeline && { Source: () => source(name, pipeline) }),
  };
  const names = Object.keys(tabs);
  const [tab, halt] = [
    names.find((it) => it === query.get("tab")) ?? names[0] ?? "",
    haltOf(schedule),
  ];
  const open = ui.address("runs", {
    label: `schedule=${name}`,
    status: ["running", "retrying", "stalled", "paused"],
  });
  const content = [
    ui.heading([name, " ", halt && ui.badge(halt)], buttons(schedule, pipeline)),
    schedule.description && ui.note(schedule.description),
    ui.facts([
      ["Workflow", !isPipeline && schedule.workflow],
      ["Timetable", schedule.timetable],
      ["Next run", !halt && nextRun(schedule)],
      ["Open runs", ui.link(open, schedule.active.length)],
      ["Waiting to start", schedule.waiting > 0 && count(schedule.waiting)],
      ["Tags", schedule.tags?.join(", ")],
    ]),
    schedule.note &&
      h("p", { class: "card wary" }, ui.prose(`It is starting no runs: ${schedule.note}.`)),
    pipeline?.trouble && fileCard(pipeline.trouble),
    schedule.backfill && backfillCard(name, schedule.backfill),
    h("div", { class: "tabs" }, ui.tabs(names, tab)),
    h("section", { "data-key": tab, "aria-label": tab }, await tabs[tab]?.().catch(ui.refusal)),
  ];
  return { title: name, content, lifetime: pace.isBusy ? ACTIVE_LIFETIME : undefined };
}

/** @param {Api["Schedule"]} schedule */
function coming({ coming, zone }) {
  const rows = coming.map(({ logical_date, local_date, local_time, run_after }) =>
    ui.row(
      logical_date,
      local_date,
      local_time,
      Date.parse(run_after) > Date.now() ? ui.when(run_after) : "due now",
    ),
  );
  return rows.length > 0
    ? ui.table([`Logical date, in ${zone}`, "Due", ""], rows)
    : ui.note("Its timetable has no more runs.");
}

/** @param {string} name @param {Api["Pipeline"]} pipeline */
async function source(name, { path, trouble }) {
  if (!caller.isOperator) return ui.note("Only an operator may read ", h("code", {}, path), ".");
  const { text } = await post("pipeline/source", { name });
  const faulty = new Set(
    [...(trouble?.errors ?? []), ...(trouble?.warnings ?? [])].map((it) => it.line),
  );
  const lines = text
    .split("\n")
    .map((line, at) => h("span", { class: faulty.has(at + 1) && "wary" }, `${line}\n`));
  return [ui.note(h("code", {}, path)), h("pre", { class: "source", tabindex: 0 }, lines)];
}

/** @param {Api["Schedule"]} schedule @param {Api["Pipeline"]} [pipeline] */
function buttons(schedule, pipeline) {
  const { name, paused, withdrawn } = schedule;
  const remove = async () => {
    await post("schedule/remove", { name });
    location.hash = ui.address("pipelines");
    return `Removed ${name}.`;
  };
  const removal =
    "It leaves the list, and its place in its timetable is forgotten. Its runs are kept.";
  if (withdrawn)
    return ui.command("Remove", () => ask({ verb: "Remove", text: removal }, remove), "danger");
  const [verb, text] = paused
    ? ["Resume", "What was missed is caught up, if the timetable says so."]
    : ["Pause", "Its timetable and any backfill start no more runs. Those that are open go on."];
  const toggle = async () => {
    await post(paused ? "schedule/resume" : "schedule/pause", { name });
    return `${verb}d ${name}.`;
  };
  return [
    ui.command("Trigger", () => trigger(name, pipeline?.params ?? {}), "primary"),
    ui.command("Backfill", () => backfill(name)),
    ui.command(verb, () => ask({ verb, text }, toggle)),
  ];
}
