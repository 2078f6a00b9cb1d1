// The items that a run has emitted.

import { get } from "../api.js";
import { h } from "../dom.js";
import * as ui from "../widgets.js";

const ITEM_CHARACTERS_MAX = 2000;

/** @param {string} id @param {string[]} names @param {URLSearchParams} query */
export async function streamsTab(id, names, query) {
  const [stream, limit] = [query.get("stream") ?? names[0] ?? "", 200];
  const { items, is_over } = await get("run/feed", {
    id,
    stream,
    after: query.get("after") ?? undefined,
    limit,
  });
  const links = names.map((name) => {
    const href = ui.here({ stream: name, after: null, trail: null });
    return h("a", { href, class: "busy", "aria-current": name === stream && "true" }, name);
  });
  const rows = items.map(({ cursor, value, begins_again }) =>
    ui.row(
      cursor,
      h("code", {}, JSON.stringify(value).slice(0, ITEM_CHARACTERS_MAX)),
      begins_again && "A retry begins again here.",
    ),
  );
  const isFull = items.length === limit && !is_over;
  return [
    h("nav", { class: "chips", "aria-label": "Streams" }, links),
    rows.length > 0 ? ui.table(["Item", ""], rows) : ui.note("It has no more items."),
    ui.cursorPager(query, isFull ? items.at(-1)?.cursor : null),
  ];
}
