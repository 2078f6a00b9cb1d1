// An Oozie or DAG run, as a graph coloured by state.

import { get } from "../api.js";
import { h, svg } from "../dom.js";
import { count, words } from "../format.js";
import * as ui from "../widgets.js";
import { DRAWN_MAX, fold, nearest } from "./groups.js";
import { layOut } from "./layout.js";
import { isTroubled, nodePanel } from "./node.js";

const BOX = { width: 156, height: 46 };
const CELL = { width: 192, height: 60 };
const MARGIN = 16;
const PADDING = 10;
const FOLDERS_MAX = 20;
const ruler = document.createElement("canvas").getContext("2d");

/** @typedef {import("./layout.js").Slot} Slot */

/** @param {Which} which @param {Api["Run"]} run @param {URLSearchParams} query @param {boolean} isPresent */
export async function graphTab(which, run, query, isPresent) {
  const graph = await get("run/graph", which);
  if (graph.nodes.length === 0) return ui.note("The run has not read its definition yet.");
  const [asked, toggled] = [query.get("node"), query.getAll("fold")];
  const chosen =
    graph.nodes.find(({ name }) => name === asked) ??
    (asked ? graph.nodes.find(({ name }) => name.includes(asked)) : undefined) ??
    graph.nodes.find(isTroubled) ??
    graph.nodes.find(({ state }) => state === "running");
  const folded = fold(graph, toggled, chosen?.name ?? "");
  const shown = nearest(folded, chosen?.name ?? "");
  const toggle = (/** @type {string} */ group) =>
    ui.here({
      fold: toggled.includes(group) ? toggled.filter((it) => it !== group) : [...toggled, group],
    });
  const { slots, routes, columns, rows } = layOut(shown);
  const width = (columns - 1) * CELL.width + BOX.width + 2 * MARGIN;
  const height = (rows - 1) * CELL.height + BOX.height + 2 * MARGIN;
  const boxes = shown.nodes.map((node) => {
    const href = node.members
      ? toggle(node.name)
      : ui.here({ node: node.name, index: null, log: null, offset: null });
    return box(node, /** @type {Slot} */ (slots.get(node.name)), href, node.name === chosen?.name);
  });
  const arrows = svg(
    "g",
    {},
    routes.map(({ edge, path }) => arrow(edge, path)),
  );
  const folders = folded.open
    .slice(0, FOLDERS_MAX)
    .map((group) => h("a", { href: toggle(group) }, `Fold ${group.slice(0, -1)}`));
  const isCut = shown.nodes.length < folded.nodes.length;
  return [
    isCut &&
      h(
        "div",
        { class: "finding" },
        ui.addressForm(query, "Find", { node: ["Find a task"] }),
        ui.note(
          `These are the ${DRAWN_MAX} nodes nearest to the chosen one, of ${count(folded.nodes.length)}.`,
        ),
      ),
    h(
      "div",
      { class: chosen ? "beside" : "alone" },
      h(
        "div",
        { class: "drawing" },
        folders.length > 0 && h("nav", { class: "chips", "aria-label": "Groups" }, folders),
        h(
          "div",
          { class: "sheet graph" },
          svg("svg", { width, height, role: "group", "aria-label": graph.name }, arrows, boxes),
        ),
      ),
      chosen
        ? await nodePanel(run, graph, chosen, query, isPresent)
        : ui.note("Choose a node to read its log."),
    ),
  ];
}

/** @param {Slot} slot */
function corner({ column, row }) {
  return { x: MARGIN + column * CELL.width, y: MARGIN + row * CELL.height };
}

/** @param {Api["Edge"]} edge @param {Slot[]} path */
function arrow({ from, to, label, is_taken }, path) {
  const bend = (CELL.width - BOX.width) / 2;
  let height = 0;
  const moves = path.map(corner).map(({ x, y: top }, at) => {
    const [earlier, y] = [height, top + BOX.height / 2];
    height = y;
    if (at === 0) return `M${x + BOX.width} ${y}`;
    const curve = `H${x - 2 * bend}C${x - bend} ${earlier} ${x - bend} ${y} ${x} ${y}`;
    return curve + (at === path.length - 1 ? "m-5 -4l5 4l-5 4" : `h${BOX.width}`);
  });
  const title = svg("title", {}, `${from} to ${to}${label ? `, on ${label}` : ""}`);
  return svg(
    "path",
    {
      d: moves.join(""),
      class: `edge ${label === "error" ? "error" : ""} ${is_taken === false ? "untaken" : is_taken ? "taken" : ""}`,
    },
    title,
  );
}

/** Names often differ only at their ends, so it is the middle that is left out. @param {string} text @param {number} size */
function fit(text, size) {
  if (!ruler) return text;
  ruler.font = `550 ${size}px ${getComputedStyle(document.body).fontFamily}`;
  const letters = [...text];
  let short = text;
  for (
    let half = Math.min(20, letters.length >> 1);
    half > 0 && ruler.measureText(short).width > BOX.width - 2 * PADDING;
    half--
  ) {
    short = `${letters.slice(0, half).join("")}…${letters.slice(-half).join("")}`;
  }
  return short;
}

/** @param {import("./groups.js").Box} node @param {Slot} slot @param {string} href @param {boolean} isChosen */
function box({ name, label, state, members }, slot, href, isChosen) {
  const { x, y } = corner(slot);
  const group = members ? `${members} tasks` : name.slice(0, -label.length - 1);
  const detail = [words(state), group].filter(Boolean).join(" · ");
  const attributes = {
    href,
    class: `node stop ${ui.tone(state)}`,
    "data-key": name,
    "aria-current": isChosen && "true",
    "data-reveal": isChosen,
  };
  return svg(
    "a",
    attributes,
    svg("title", {}, `${members ? `Open the group ${label}` : name}: ${words(state)}`),
    Boolean(members) && svg("rect", { x: x + 4, y: y + 4, ...BOX, rx: 7 }),
    svg("rect", { x, y, ...BOX, rx: 7 }),
    svg("text", { x: x + PADDING, y: y + 20 }, fit(label, 13)),
    svg(
      "text",
      { x: x + PADDING, y: y + 36, class: "state" },
      fit(detail, 11) === detail ? detail : words(state),
    ),
  );
}
