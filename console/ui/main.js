// Routes, and what surrounds every page.

import { get, signInByLink, signOut } from "./api.js";
import { fixture } from "./dom.js";
import { attention } from "./pages/attention.js";
import { pipelines } from "./pages/pipelines.js";
import { run } from "./pages/run.js";
import { runs } from "./pages/runs.js";
import { schedule } from "./pages/schedule.js";
import { leave, rememberScrolling } from "./place.js";
import { refresh, show } from "./view.js";
import { address } from "./widgets.js";

const THEME = "musher theme";
/** Each with the part of the menu that it belongs to. @type {Record<string, [Page, string]>} */
const PAGES = {
  attention: [attention, "attention"],
  runs: [runs, "runs"],
  run: [run, "runs"],
  pipelines: [pipelines, "pipelines"],
  schedules: [pipelines, "pipelines"],
  schedule: [schedule, "pipelines"],
};
const finder = /** @type {HTMLInputElement} */ (fixture("#find input"));
const shown = { subject: "", list: "" };
/** @type {boolean | undefined} */
let hasPipelines;

function route() {
  signInByLink();
  const [path = "", search] = location.hash.slice(2).split("?");
  const query = new URLSearchParams(search);
  const subject = `${path} ${query.get("id") ?? query.get("name")} ${query.get("key")}`;
  const list = `${subject} ${query.get("after")}`;
  // Neither a dialog nor the last page's buttons may be there to press while this one loads.
  for (const dialog of document.querySelectorAll("dialog")) dialog.close();
  if (subject !== shown.subject) {
    fixture("main").replaceChildren();
    if (shown.subject) fixture("main").focus({ preventScroll: true });
  }
  leave(list !== shown.list);
  Object.assign(shown, { subject, list });
  show({ followsAll: path !== "run", draw: () => draw(path, query) });
}

/** The first page depends on what the engine runs. @param {string} path @param {URLSearchParams} query */
async function draw(path, query) {
  hasPipelines ??= (await get("about")).has_pipelines ?? false;
  const name = Object.hasOwn(PAGES, path) ? path : hasPipelines ? "pipelines" : "attention";
  const [page = attention, section] = PAGES[name] ?? [];
  fixture("header nav a").textContent = hasPipelines ? "Pipelines" : "Schedules";
  for (const link of document.querySelectorAll("header nav a")) {
    link.ariaCurrent = link.getAttribute("href") === `#/${section}` ? "page" : null;
  }
  return page(query, hasPipelines);
}

/** Goes to the run with this id, or else to those whose ids begin so. @param {Event} event */
async function find(event) {
  event.preventDefault();
  const id = finder.value.trim();
  const page = await get("runs", { id_prefix: id, limit: 1 }).catch(() => undefined);
  location.hash =
    page?.runs[0]?.id === id ? address("run", { id }) : address("runs", { id_prefix: id });
  finder.value = "";
}

/** @param {KeyboardEvent} event */
function press(event) {
  const isTyping = event.target instanceof Element && event.target.closest("form, dialog");
  if (isTyping || event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.key === "/") {
    event.preventDefault();
    finder.focus();
  } else if (event.key === "j" || event.key === "k") {
    const stops = /** @type {HTMLElement[]} */ ([...document.querySelectorAll(".stop")]);
    const at = stops.indexOf(/** @type {HTMLElement} */ (document.activeElement));
    stops[Math.max(0, at + (event.key === "j" ? 1 : -1))]?.focus();
  }
}

function switchTheme() {
  const { style } = document.documentElement;
  const bySystem = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  style.colorScheme = (style.colorScheme || bySystem) === "dark" ? "light" : "dark";
  localStorage.setItem(THEME, style.colorScheme === bySystem ? "" : style.colorScheme);
}

document.documentElement.style.colorScheme = localStorage.getItem(THEME) ?? "";
fixture("#theme").addEventListener("click", switchTheme);
fixture("#sign-out").addEventListener("click", () => {
  signOut();
  refresh();
});
fixture("#find").addEventListener("submit", find);
document.addEventListener("keydown", press);
document.addEventListener("visibilitychange", refresh);
window.addEventListener("hashchange", route);
rememberScrolling();
route();
