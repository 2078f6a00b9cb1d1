// The list of DAGs, coordinators and other schedules.

import { get } from "../api.js";
import { h } from "../dom.js";
import { count, moment, words } from "../format.js";
import * as ui from "../widgets.js";

/** @type {Page} */
export async function pipelines(query, hasPipelines) {
  const [title, search] = [
    hasPipelines ? "Pipelines" : "Schedules",
    query.get("search") ?? undefined,
  ];
  const [{ schedules, next }, troubled] = await Promise.all([
    get("schedules", {
      search,
      after: query.get("after") ?? undefined,
      limit: 50,
      with_recent: true,
    }),
    hasPipelines ? get("files", { troubled: true }) : undefined,
  ]);
  const broken = (troubled?.files ?? []).filter((file) => file.errors.length > 0);
  const rows = schedules.map((schedule) => {
    const { name, description, tags = [], recent = [], timetable, file } = schedule;
    const isBroken = broken.some((it) => it.path === file && !Object.hasOwn(it.dags, name));
    const labels = tags.map((tag) =>
      h("a", { class: "tag", href: ui.address("pipelines", { search: tag }) }, tag),
    );
    return ui.row(
      name,
      [
        ui.stop(ui.address("schedule", { name }), name),
        h("div", { class: "reason" }, description ?? (!hasPipelines && schedule.workflow), labels),
      ],
      [
        h("div", { class: "recent" }, recent.toReversed().map(dot)),
        recent[0] ? ui.when(recent[0].started_at) : h("span", { class: "note" }, "No runs"),
      ],
      [
        isBroken && [h("span", { class: "badge bad" }, "file has an error"), " "],
        nextRun(schedule),
      ],
      h("span", { class: "reason" }, timetable),
    );
  });
  const none = search ? "Nothing matches." : `This engine has no ${title.toLowerCase()} yet.`;
  const alarm = [
    ui.link("#/attention", `Files with errors: ${count(broken.length)}`),
    ". ",
    broken[0]?.path,
  ];
  const content = [
    ui.heading(title),
    broken.length > 0 && h("p", { class: "card bad" }, alarm),
    ui.addressForm(query, "Search", { search: ["Name, description or tag", { type: "search" }] }),
    rows.length > 0
      ? ui.table(["Name", "Recent runs", "Next run", "Timetable"], rows)
      : ui.note(none),
    ui.cursorPager(query, next),
  ];
  return { title, content };
}

/** @param {Api["Run"]} run */
function dot(run) {
  const title = `${run.id}: ${words(run.status)}, started ${moment(run.started_at)}`;
  return h("a", {
    href: ui.addressOf(run),
    class: `cell ${ui.tone(run.status)}`,
    title,
    "aria-label": title,
  });
}

/** The word for a schedule that is starting no runs. @param {Api["Schedule"]} schedule */
export function haltOf({ stalled, withdrawn, paused }) {
  return (stalled && "stalled") || (withdrawn && "deleted") || (paused && "paused");
}

/** @param {Api["Schedule"]} schedule */
export function nextRun(schedule) {
  const [halt, [next]] = [haltOf(schedule), schedule.coming];
  if (halt) return ui.badge(halt);
  if (!next)
    return h("span", { class: "note" }, schedule.ended ? "It has ended" : "No time is set");
  const isDue = Date.parse(next.run_after) <= Date.now();
  const date = h("div", { class: "note" }, "for ", h("time", {}, next.local_date));
  return [
    isDue ? `Due now, with ${count(schedule.waiting)} waiting` : ui.when(next.run_after),
    date,
  ];
}
