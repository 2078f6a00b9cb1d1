// The first page: what is stuck, or has gone wrong lately.

import { get } from "../api.js";
import { h } from "../dom.js";
import { fileCard } from "../files.js";
import { count } from "../format.js";
import { address, heading, link, note, pager, prose, runTable, tone } from "../widgets.js";

/** @typedef {Awaited<ReturnType<typeof load>>} Group */

const ROWS = 10;
const FILES = 20;
const DAY = 86_400_000;

/** @type {({ title: string, days?: number, isForPipelines?: true } & Api["ListRuns"])[]} */
const GROUPS = [
  { title: "Stalled", status: ["stalled"] },
  { title: "Retrying", status: ["retrying"] },
  {
    title: "With a task that is retrying",
    workflow: "musher.dag",
    waits_for: "retry of",
    isForPipelines: true,
  },
  { title: "Paused", status: ["paused"] },
  {
    title: "Failed and not mended, of those started in the last 24 hours",
    status: ["failed", "timed_out"],
    latest: true,
    days: 1,
  },
  {
    title: "With late results or unread signals, of those started in the last 30 days",
    dropped_outcomes: true,
    without_helpers: true,
    days: 30,
  },
];

/** Counting a million runs takes longer than the rest, so the page does not wait for it. */
const counting = { counts: /** @type {Api["Counts"] | undefined} */ (undefined), isBusy: false };
const COUNT_PATIENCE = 250;

/** @type {Page} */
export async function attention(_, hasPipelines) {
  const about = await get("about");
  if (about.failure) return stopped(about.failure);
  const [loaded, stuck, files] = await Promise.all([
    Promise.all(GROUPS.filter((group) => hasPipelines || !group.isForPipelines).map(load)),
    stuckSchedules(),
    hasPipelines ? troubledFiles() : undefined,
    Promise.race([countRuns(), new Promise((done) => setTimeout(done, COUNT_PATIENCE))]),
  ]);
  const [stalled, ...others] = loaded.map(section);
  const warning = about.warning && h("p", { class: "card bad" }, prose(about.warning));
  const parts = [warning, stalled, files?.errors, stuck, ...others];
  const calm = !parts.some(Boolean) && h("p", { class: "card good" }, "Nothing needs attention.");
  const content = [heading("Needs attention"), tiles(loaded), calm, parts, files?.warnings];
  return { title: "Attention", content, lifetime: counting.isBusy ? 0 : undefined };
}

async function troubledFiles() {
  const { files } = await get("files", { troubled: true });
  const part = (/** @type {string} */ title, /** @type {Api["File"][]} */ some) =>
    some.length > 0 &&
    h(
      "section",
      { "data-key": title },
      h("h2", {}, title),
      some.slice(0, FILES).map(fileCard),
      some.length > FILES &&
        note(
          `And ${count(some.length - FILES)} more, which `,
          h("code", {}, "musher files"),
          " lists.",
        ),
    );
  return {
    errors: part(
      "Files with errors",
      files.filter((it) => it.errors.length > 0),
    ),
    warnings: part(
      "Files with warnings",
      files.filter((it) => it.errors.length === 0),
    ),
  };
}

/** @param {string} failure @returns {View} */
function stopped(failure) {
  const advice = "Nothing that was acknowledged is lost. Mend the cause and restart the service.";
  const card = h("section", { class: "card bad" }, h("p", {}, prose(failure)), h("p", {}, advice));
  return { title: "Stopped", content: [heading("The engine has stopped"), card] };
}

async function countRuns() {
  if (counting.isBusy) return;
  counting.isBusy = true;
  counting.counts = await get("counts").catch(() => undefined);
  counting.isBusy = false;
}

/** A list that is whole is newer than the counting. @param {Group[]} groups */
function tiles(groups) {
  const tile = (/** @type {string} */ status) => {
    const group = groups.find((it) => it.filter.status?.[0] === status);
    const counted = counting.counts?.open[status];
    const runs =
      group && !group.next
        ? group.runs.length
        : counted && Math.max(counted, group?.runs.length ?? 0);
    const attributes = {
      href: address("runs", { status }),
      class: `tile ${runs ? tone(status) : "idle"}`,
    };
    return h("a", attributes, h("strong", {}, runs === undefined ? "…" : count(runs)), status);
  };
  return h(
    "div",
    { class: "tiles" },
    ["stalled", "retrying", "paused", "running", "queued", "scheduled"].map(tile),
  );
}

/** @param {(typeof GROUPS)[number]} group */
async function load({ title, days, isForPipelines, ...filter }) {
  const from = days ? new Date(Date.now() - days * DAY).toISOString() : undefined;
  return {
    title,
    filter,
    ...(await get("runs", /** @type {Asked<"runs">} */ ({ ...filter, from, limit: ROWS }))),
  };
}

/** @param {Group} group */
function section({ title, filter, runs, next }) {
  const all = pager(["See all", next && address("runs", filter)]);
  return (
    runs.length > 0 && h("section", { "data-key": title }, h("h2", {}, title), runTable(runs), all)
  );
}

async function stuckSchedules() {
  // A stalled schedule cannot answer, but then it is among the stalled runs.
  const page = await get("schedules", { limit: 1000 }).catch(() => undefined);
  const cards = (page?.schedules ?? []).map(
    ({ name, note, withdrawn }) =>
      note &&
      !withdrawn &&
      h("p", { class: "card wary" }, link(address("schedule", { name }), name), ": ", prose(note)),
  );
  const title = h("h2", {}, "Schedules that are starting no runs");
  return cards.some(Boolean) && h("section", { "data-key": "schedules" }, title, cards);
}
