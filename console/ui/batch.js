// Acting on every run of a filtered list.

import { post } from "./api.js";
import { ask, requestKey } from "./dialog.js";
import { count } from "./format.js";
import * as ui from "./widgets.js";

/** @type {Record<string, [string, Api["Action"]]>} */
const ACTIONS = {
  retry: ["Retry the calls that wait", "retry"],
  pause: ["Pause", "pause"],
  resume: ["Resume", "resume"],
  rewind: ["Rewind to the call that failed", { rewind: "failed_call" }],
  cancel: ["Cancel", "cancel"],
  terminate: ["Terminate, with no clean-up", { terminate: "by an operator" }],
  purge: ["Purge for good", "purge"],
};
const TOO_WIDE =
  "First filter by a workflow, a label or a queue, and not by a wait or by `not run again " +
  "since`, so that only the runs that you mean are touched.";

/** @param {Api["ListRuns"]} filter */
export function actOnAll(filter) {
  const choices = Object.entries(ACTIONS).map(
    ([name, [label]]) => /** @type {[string, string]} */ ([name, label]),
  );
  const id = `batch-${requestKey()}`;
  const request = (/** @type {(name: string) => string} */ value) => {
    const isNarrow = filter.workflow || filter.label?.length || filter.queue;
    if (!isNarrow || filter.waits_for || filter.latest) throw new RangeError(TOO_WIDE);
    return { filter, action: ACTIONS[value("action")]?.[1] ?? "retry" };
  };
  const preview = async (/** @type {(name: string) => string} */ value) => {
    const { matched, examples } = await post("batch/dry-run", request(value));
    const some = examples
      .slice(0, 5)
      .map((it) => `\`${it}\``)
      .join(", ");
    return ui.prose(`Runs that match: ${count(matched)}${some && `, such as ${some}`}.`);
  };
  const text = "This is done to every run that matches the filter, on all of its pages.";
  ask(
    { verb: "Act on all", text, fields: ui.field("Action", ui.select("action", choices)), preview },
    async (value) => {
      await post("batch/start", { id, ...request(value) });
      location.hash = ui.address("run", { id, tab: "State" });
      return "Started a batch, which is itself a run.";
    },
  );
}
