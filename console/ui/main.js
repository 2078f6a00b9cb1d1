// Routes, and what surrounds every page.

import { get, signInByLink } from "./api.js";
import { fixture } from "./dom.js";
import { attention } from "./pages/attention.js";
import { run } from "./pages/run.js";
import { runs } from "./pages/runs.js";
import { schedule } from "./pages/schedule.js";
import { schedules } from "./pages/schedules.js";
import { refresh, show } from "./view.js";
import { address } from "./widgets.js";

const THEME = "musher theme";
const PAGES = new Map(Object.entries({ runs, run, schedules, schedule }));
const finder = /** @type {HTMLInputElement} */ (fixture("#find input"));
let shown = "";

function route() {
  signInByLink();
  const [path = "", search] = location.hash.slice(2).split("?");
  const query = new URLSearchParams(search);
  const section = PAGES.has(path) ? `#/${path.replace(/s?$/, "s")}` : "#/";
  for (const link of document.querySelectorAll("header nav a")) {
    link.ariaCurrent = link.getAttribute("href") === section ? "page" : null;
  }
  const subject = `${path} ${query.get("id") ?? query.get("name")}`;
  if (subject !== shown) {
    // The last page's buttons must not be there to press while this one loads.
    fixture("main").replaceChildren();
    if (shown) fixture("main").focus();
    scrollTo(0, 0);
  }
  shown = subject;
  show(PAGES.get(path) ?? attention, query);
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
fixture("#find").addEventListener("submit", find);
document.addEventListener("keydown", press);
document.addEventListener("visibilitychange", refresh);
window.addEventListener("hashchange", route);
route();
