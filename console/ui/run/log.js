// What a node's program printed.

import { get } from "../api.js";
import { h } from "../dom.js";
import { count } from "../format.js";
import * as ui from "../widgets.js";

const PAGE_BYTES = 64 * 1024;
/** A log that grows past this while it is open is shown from its last page again. */
const SHOWN_BYTES_MAX = 2 << 20;
const LINES_PER_BLOCK = 200;
// biome-ignore lint/suspicious/noControlCharactersInRegex: they are what is looked for.
const ESCAPES = /\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(?:\x07|\x1b\\)|[()][0-9A-Z])/g;

/** What has been read of the log that is open. It only grows, so that the reader's place holds. */
let read = { key: "", text: "", offset: 0, next: 0, size: 0 };

/** @param {string} id @param {string[]} logs One for each try. @param {URLSearchParams} query */
export async function logView(id, logs, query) {
  const log = logs.find((name) => name === query.get("log")) ?? logs.at(-1);
  if (!log) return null;
  const start = ui.numberIn(query, "offset");
  const { key, text, offset, next, size } = await readOn(id, log, start);
  const tries = logs.map((name, at) => {
    const href = ui.here({ log: name, offset: null });
    return h("a", { href, class: "busy", "aria-current": name === log && "true" }, `Try ${at + 1}`);
  });
  const lines = asPrinted(
    offset > 0 && start === undefined ? text.slice(text.indexOf("\n") + 1) : text,
  );
  const blocks = Array.from({ length: Math.ceil(lines.length / LINES_PER_BLOCK) }, (_, at) =>
    h("span", {}, lines.slice(at * LINES_PER_BLOCK, (at + 1) * LINES_PER_BLOCK).join("")),
  );
  const attributes = {
    class: "log",
    tabindex: 0,
    "aria-label": "Log",
    "data-key": key,
    "data-follow": start === undefined,
  };
  return [
    h("nav", { class: "chips", "aria-label": "Tries" }, tries),
    h("pre", attributes, text ? blocks : "Nothing was printed."),
    next - offset < size &&
      h(
        "div",
        { class: "finding" },
        ui.pager(
          ["First", offset > 0 && ui.here({ offset: 0 })],
          ["Earlier", offset > 0 && ui.here({ offset: Math.max(0, offset - PAGE_BYTES) })],
          ["Later", next < size && ui.here({ offset: next })],
          ["Latest", start !== undefined && ui.here({ offset: null })],
        ),
        h("span", { class: "note" }, `Bytes ${count(offset)} to ${count(next)} of ${count(size)}`),
      ),
  ];
}

/** @param {string} id @param {string} log @param {number} [start] With none, it follows the end. */
async function readOn(id, log, start) {
  const key = JSON.stringify([id, log, start]);
  let known = read;
  while (known.key === key && start === undefined) {
    const { text, next, size } = await get("run/log", { id, log, offset: known.next });
    // A log that has shrunk has begun again, or has had its middle cut out.
    if (size < known.size || size - known.offset > SHOWN_BYTES_MAX) break;
    read = known = { ...known, text: known.text + text, next, size };
    if (next >= size) return known;
  }
  read = { key, ...(await get("run/log", { id, log, offset: start })) };
  return read;
}

/** Its lines as a terminal would leave them, without their colours. @param {string} text */
function asPrinted(text) {
  const lines = text
    .replace(ESCAPES, "")
    .replace(/\r+\n/g, "\n")
    .split(/(?<=\n)/);
  return lines.map((line) => line.split("\r").findLast(Boolean) ?? "");
}
