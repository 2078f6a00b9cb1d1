// The list of schedules.

import { get } from "../api.js";
import * as ui from "../widgets.js";

/** @type {Page} */
export const schedules = {
  followsAll: true,
  async draw(query) {
    const { schedules, next } = await get("schedules", { after: query.get("after") ?? undefined });
    const rows = schedules.map(
      ({ name, workflow, timetable, paused, stalled, note, active, coming: [first] }) =>
        ui.row(
          name,
          ui.stop(ui.address("schedule", { name }), name),
          workflow,
          timetable,
          stalled || paused
            ? ui.badge(stalled ? "stalled" : "paused")
            : first && ui.when(first.run_after),
          active.length,
          ui.prose(note ?? ""),
        ),
    );
    const headings = ["Name", "Workflow", "Timetable", "Next run", "Open runs", "Note"];
    const content = [
      ui.heading("Schedules"),
      rows.length > 0 ? ui.table(headings, rows) : ui.note("This engine has no schedules."),
      ui.pager(["Next page", next && ui.here({ after: next })]),
    ];
    return { title: "Schedules", content };
  },
};
