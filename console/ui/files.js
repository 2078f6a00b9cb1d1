// What is wrong with a served file.

import { h } from "./dom.js";
import * as ui from "./widgets.js";

/** @param {Api["File"]} file */
export function fileCard({ path, dags, errors, warnings }) {
  const problem = (/** @type {string} */ kind, /** @type {Api["FileProblem"]} */ it) =>
    h(
      "div",
      { class: "problem" },
      h(
        "p",
        {},
        h("strong", {}, it.line ? `${kind} at line ${it.line}: ` : `${kind}: `),
        ui.prose(it.message),
      ),
      it.snippet && h("pre", {}, it.snippet),
      it.suggestion && ui.note(ui.prose(it.suggestion)),
    );
  const links = Object.keys(dags).map((name) => [
    " ",
    ui.link(ui.address("schedule", { name }), name),
  ]);
  return h(
    "section",
    { class: `card ${errors.length > 0 ? "bad" : "wary"}`, "data-key": path },
    h("p", {}, h("code", {}, path), links.slice(0, 10)),
    errors.map((it) => problem("Error", it)),
    warnings.map((it) => problem("Warning", it)),
    errors.length > 0 && ui.note("Until this is mended, what it defined goes on as it last was."),
  );
}
