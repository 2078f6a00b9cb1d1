// One run: why it stands where it does, and its story.

import { isBuiltin, isFlow, remedyButton, runButtons } from "../actions.js";
import { get } from "../api.js";
import { h } from "../dom.js";
import { between, count, moment, words } from "../format.js";
import { eventsTab } from "../run/events.js";
import { graphTab } from "../run/graph.js";
import { stateTab } from "../run/state.js";
import { streamsTab } from "../run/streams.js";
import { timelineTab } from "../run/timeline.js";
import * as ui from "../widgets.js";

/** Bars and logs grow without any event. */
const OPEN_LIFETIME = 2000;

/** @type {Page} */
export async function run(query, hasPipelines) {
  const [id, key] = [query.get("id") ?? "", ui.numberIn(query, "key")];
  const newest = await get("run", { id }).catch((error) => unstarted(id, error));
  if (!("run" in newest)) return newest;
  // Requests go to an id's newest run, so any other has no buttons.
  const isNewest = key === undefined || key === newest.run.key;
  const details = isNewest ? newest : await get("run", { id, key });
  const which = { id, key: details.run.key, as_of: ui.numberIn(query, "as_of") };
  const [timeline, explanation, streams] = await Promise.all([
    get("run/timeline", { ...which, from: ui.numberIn(query, "from") }),
    get("run/explain", which),
    isNewest && which.as_of === undefined && !isBuiltin(details.run)
      ? get("run/streams", { id })
      : { names: [] },
  ]);
  // It ended between the requests, and the buttons must agree with the badge.
  if (timeline.run.closed_at && !details.run.closed_at) return run(query, hasPipelines);
  const isPresent = isNewest && which.as_of === undefined;
  /** @type {Record<string, () => Promise<Child>>} */
  const tabs = {
    ...(isFlow(details.run) && { Graph: () => graphTab(which, details.run, query, isPresent) }),
    Timeline: () => timelineTab(which, timeline, query),
    Events: () => eventsTab(which, timeline.events, query),
    Values: async () => values(details, !timeline.run.closed_at),
    State: () => stateTab(which, explanation.queries, query),
    ...(streams.names.length > 0 && { Streams: () => streamsTab(id, streams.names, query) }),
  };
  const names = Object.keys(tabs);
  const tab = names.find((name) => name === query.get("tab")) ?? names[0] ?? "";
  const buttons =
    isNewest && runButtons(details.run, explanation.updates, timeline.events - 1, which.as_of);
  const content = [
    ui.heading([id, " ", ui.badge(timeline.run.status)], buttons),
    overview(details, timeline, !isNewest && newest.run),
    explain(explanation, timeline.run, isPresent),
    h("div", { class: "tabs" }, ui.tabs(names, tab), scrubber(timeline, which.as_of)),
    h("section", { "data-key": tab, "aria-label": tab }, await tabs[tab]?.().catch(ui.refusal)),
  ];
  if (details.run.closed_at) return { title: id, content };
  const follow = { id, key: which.key, from: timeline.events };
  return { title: id, content, follow, lifetime: OPEN_LIFETIME };
}

/**
 * A triggered run exists only once its schedule has a place for it.
 * @param {string} id @param {unknown} error @returns {Promise<View>}
 */
async function unstarted(id, error) {
  const name = id.slice(0, Math.max(0, id.lastIndexOf("@")));
  const schedule = name ? await get("schedule", { name }).catch(() => undefined) : undefined;
  if (![...(schedule?.triggered ?? []), ...(schedule?.active ?? [])].includes(id)) throw error;
  const text = [
    "It has been asked for, and begins when ",
    ui.link(ui.address("schedule", { name }), name),
    " has a place for it.",
  ];
  const content = [
    ui.heading([id, " ", ui.badge("waiting")]),
    h("p", { class: "card wary" }, text),
  ];
  return { title: id, content, lifetime: OPEN_LIFETIME };
}

/** @param {Api["RunDetails"]} details @param {Api["Timeline"]} timeline @param {Api["Run"] | false} newer */
function overview({ parent }, { run, now, events }, newer) {
  const { id, workflow, previous, labels } = run;
  const label = (/** @type {[string, string]} */ [name, value]) => {
    const isSchedule = name === "schedule";
    const href = isSchedule
      ? ui.address("schedule", { name: value })
      : ui.address("runs", { label: `${name}=${value}` });
    return /** @type {[string, Child]} */ ([
      words(name.replace("musher.", "")).replace(/^./, (it) => it.toUpperCase()),
      ui.link(href, value),
    ]);
  };
  return ui.facts([
    [
      "Workflow",
      ui.subjectOf(run) === workflow && ui.link(ui.address("runs", { workflow }), workflow),
    ],
    ["Started", moment(run.started_at)],
    [run.closed_at ? "Lasted" : "Open for", between(run.started_at, run.closed_at ?? now)],
    ["Events", count(events)],
    ["Parent", !labels.schedule && parent && ui.link(ui.address("run", { id: parent }), parent)],
    [
      "Before it",
      previous && ui.link(ui.address("run", { id, key: previous }), "The previous run"),
    ],
    [
      "Now",
      newer && [ui.link(ui.address("run", { id }), "The newest run"), " ", ui.badge(newer.status)],
    ],
    ...Object.entries(labels)
      .filter(([name]) => name !== "dag_file")
      .map(label),
  ]);
}

/**
 * @param {Api["Explanation"]} explanation
 * @param {Api["Run"]} run
 * @param {boolean} isPresent
 */
function explain({ summary, dropped, waits, repeats }, run, isPresent) {
  const finding = (/** @type {Api["Finding"]} */ found) => {
    const { text, remedies } = found;
    const buttons = remedies.map(
      (it) => (isPresent || it.action === "explain") && remedyButton(run, it, found),
    );
    const attributes = {
      class: "finding",
      "data-key": JSON.stringify([remedies, found.is_under_way]),
    };
    return h(
      "div",
      attributes,
      h("p", {}, ui.prose(text)),
      h("div", { class: "commands" }, buttons),
    );
  };
  const group = (/** @type {string} */ title, /** @type {Api["Finding"][]} */ findings) =>
    findings.length > 0 && [h("h2", {}, title), findings.map(finding)];
  const tone = dropped.length > 0 && run.status === "completed" ? "wary" : ui.tone(run.status);
  return h(
    "section",
    { class: `card explanation ${tone}`, "aria-label": "Explanation" },
    finding(summary),
    group("What reached no code", dropped),
    group("What it waits for", waits),
    group("What ran more than once", repeats),
  );
}

/** Winds the whole page back to any event. @param {Api["Timeline"]} timeline @param {number} [asOf] */
function scrubber({ events, now }, asOf) {
  const max = events - 1;
  const onchange = (/** @type {{ target: HTMLInputElement }} */ { target }) => {
    const position = target.valueAsNumber;
    location.replace(ui.here({ as_of: position < max ? position : null, from: null, event: null }));
  };
  const slider = h("input", {
    type: "range",
    min: 0,
    max,
    value: asOf ?? max,
    "aria-label": "As of event",
    onchange,
  });
  if (asOf === undefined)
    return h("div", { class: "scrubber" }, h("span", {}, "As of now"), slider);
  const text = h("span", { class: "past" }, `As of event ${count(asOf)}, ${moment(now)}`);
  return h(
    "div",
    { class: "scrubber" },
    ui.link(ui.here({ as_of: null }), "Back to now"),
    text,
    slider,
  );
}

/** @param {Api["RunDetails"]} details @param {boolean} isOpen */
function values({ run, input, result }, isOpen) {
  const outcome =
    run.status === "completed"
      ? ui.json("Result", result)
      : run.reason && ui.json("Failure", run.reason);
  return h("div", { class: "pair" }, ui.json("Input", input), !isOpen && outcome);
}
