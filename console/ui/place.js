// Keeping the reader's place: in the page, in a log and in a graph.

/** Where the page was scrolled to is kept with each entry of the browser's history. */
export function rememberScrolling() {
  history.scrollRestoration = "manual";
  addEventListener(
    "scrollend",
    () => settled === location.href && history.replaceState({ top: scrollY }, ""),
  );
}

/** The address that what is shown belongs to. */
let settled = "";
/** @type {number | undefined} */
let wantedTop;
/** @type {WeakSet<Element>} */
const revealed = new WeakSet();

/** @param {boolean} isNewList Whether to begin at the top, unless this is a step back. */
export function leave(isNewList) {
  settled = "";
  wantedTop = history.state?.top ?? (isNewList ? 0 : undefined);
}

/**
 * Redraws a part of the page. A `data-follow` box that was at its end stays there as it grows, and
 * a new `data-reveal` element is brought to the middle of its `.sheet`.
 * @param {HTMLElement} main
 * @param {() => void} redraw
 */
export function keepPlace(main, redraw) {
  const isAtEnd = (/** @type {Element} */ it) =>
    it.scrollHeight - it.scrollTop - it.clientHeight < 8;
  const held = [...main.querySelectorAll("[data-follow]")].filter((box) => !isAtEnd(box));
  redraw();
  for (const box of main.querySelectorAll("[data-follow]")) {
    if (!held.includes(box)) box.scrollTop = box.scrollHeight;
  }
  for (const element of main.querySelectorAll("[data-reveal]")) reveal(element);
  if (settled) return;
  settled = location.href;
  // What was typed and not sent would disagree with the address.
  for (const form of main.querySelectorAll("form")) form.reset();
  if (wantedTop !== undefined) scrollTo(0, wantedTop);
}

/** @param {Element} element */
function reveal(element) {
  const sheet = element.closest(".sheet");
  if (!sheet || revealed.has(element)) return;
  revealed.add(element);
  const [inner, outer] = [element.getBoundingClientRect(), sheet.getBoundingClientRect()];
  const isAcross = inner.left >= outer.left && inner.right <= outer.right;
  const isDown = inner.top >= outer.top && inner.bottom <= outer.bottom;
  sheet.scrollBy(
    isAcross ? 0 : inner.left - outer.left - (outer.width - inner.width) / 2,
    isDown ? 0 : inner.top - outer.top - (outer.height - inner.height) / 2,
  );
}
