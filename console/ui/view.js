// Keeping the current page up to date, without being a load on the engine.

import { caller, hasToken, listen, Problem, signIn } from "./api.js";
import { fixture, h, patch } from "./dom.js";
import { messageOf } from "./format.js";
import { keepPlace } from "./place.js";
import { field, form, prose } from "./widgets.js";

const REST_MIN = 1000;
const REST_MAX = 10_000;
/** A page rests this many times as long as it took to draw, so a busy engine is asked less. */
const REST_FACTOR = 30;
/** It does not for this many rounds after the user has done something, whose outcome is awaited. */
const EAGER_ROUNDS = 5;
const LIFETIME = 10_000;
const WRONG_TOKEN = "That token is not one of this console's.";
const SIGN_IN_HELP =
  "Open the link that was printed at start-up, or give a valid token, which is kept until this " +
  "tab is closed. A generated one is in `console.token`, in the store's folder.";

/** @type {Source | undefined} */
let current;
let showing = new AbortController();

/** @param {Source} page */
export function show(page) {
  current = page;
  refresh();
}

/** Draws the page at once. A hidden tab holds no connection, since browsers allow only six. */
export function refresh() {
  showing.abort();
  showing = new AbortController();
  if (current && !document.hidden) keepDrawn(current, showing.signal);
}

/** @param {Source} page @param {AbortSignal} left */
async function keepDrawn(page, left) {
  let isDrawn = false;
  for (let rounds = 0; !left.aborted; rounds++) {
    const round = new AbortController();
    const signal = AbortSignal.any([left, round.signal]);
    const began = performance.now();
    // Listening comes first, so that nothing slips in between.
    let news = page.followsAll ? await listen("live/changes", {}, signal) : undefined;
    const outcome = await page.draw().then(
      (view) => ({ view, error: undefined }),
      (error) => ({ view: undefined, error }),
    );
    if (left.aborted) return;
    if (outcome.view) present(outcome.view);
    else complain(outcome.error, isDrawn);
    isDrawn ||= Boolean(outcome.view);
    const factor = rounds < EAGER_ROUNDS ? 1 : REST_FACTOR;
    const rest = sleep(Math.min(REST_MAX, (performance.now() - began) * factor), signal);
    const pause = sleep(REST_MIN, signal);
    const expiry = sleep(outcome.view ? (outcome.view.lifetime ?? LIFETIME) : REST_MIN, signal);
    if (outcome.view?.follow) news = await listen("live/events", outcome.view.follow, signal);
    await Promise.all([rest, pause, Promise.race([expiry, news?.heard ?? expiry])]);
    round.abort();
  }
}

/** @param {number} milliseconds @param {AbortSignal} signal */
function sleep(milliseconds, signal) {
  return new Promise((resolve) => {
    setTimeout(resolve, milliseconds);
    signal.addEventListener("abort", resolve);
  });
}

/** @param {View} view @param {string} pulse */
function present({ title, content }, pulse = "Live") {
  document.title = `${title} · Musher`;
  fixture("#trouble").hidden = true;
  fixture("#pulse").textContent = pulse;
  const route = location.hash.split("?")[0];
  const [main, wanted] = [fixture("main"), h("main", {}, h("div", { "data-key": route }, content))];
  fixture("#reader").hidden = caller.role !== "reader";
  fixture("#sign-out").hidden = !hasToken();
  keepPlace(main, () => patch(main, wanted));
}

/**
 * What was last known stays in sight, and is marked as such.
 * @param {unknown} error
 * @param {boolean} isDrawn
 */
function complain(error, isDrawn) {
  const isRefusal = error instanceof Problem;
  if (isRefusal && error.code === "unauthorized") return present(signInView(), "");
  const text = isRefusal ? messageOf(error) : `No answer from the engine. ${messageOf(error)}`;
  if (!isDrawn) {
    const content = h("section", { class: "card bad" }, h("p", { role: "alert" }, prose(text)));
    return present({ title: "Not available", content }, "");
  }
  fixture("#pulse").textContent = "";
  fixture("#trouble").hidden = false;
  fixture("#trouble").textContent = `${text}. This page is out of date; trying again.`;
}

/** @returns {View} */
function signInView() {
  const token = h("input", { name: "token", type: "password", required: true, pattern: "[ -~]+" });
  const submit = (/** @type {(name: string) => string} */ value) => {
    signIn(value("token"));
    token.value = "";
    refresh();
  };
  const content = h(
    "section",
    { class: "card narrow" },
    h("h1", {}, "Sign in"),
    h("p", {}, prose(SIGN_IN_HELP)),
    caller.wasRefused && h("p", { class: "refusal", role: "alert" }, WRONG_TOKEN),
    form({ class: "filters" }, submit, field("Token", token), h("button", {}, "Sign in")),
  );
  return { title: "Sign in", content };
}
