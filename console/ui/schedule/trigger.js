// Asking a schedule for one run.

import { post } from "../api.js";
import { ask, jsonField, jsonOf, textField } from "../dialog.js";
import { timeOf } from "../format.js";
import * as ui from "../widgets.js";

/** @param {string} name @param {Record<string, unknown>} params Each with its default. */
export function trigger(name, params) {
  const now = new Date().toISOString().slice(0, 19);
  const extent = ui.select("extent", [
    ["moment", "That moment"],
    ["day", "That day's scheduled run, if it has exactly one"],
  ]);
  const fields = [
    Object.entries(params).map(([param, usual]) => paramField(param, usual)),
    textField("Logical date, in UTC", "date", { type: "datetime-local", step: 1, value: now }),
    ui.field("Take it as", extent),
    jsonField(Object.keys(params).length > 0 ? "Other values" : "Values for the run", "conf", "{}"),
  ];
  let doubted = "";
  ask(
    { verb: "Trigger", text: `\`${name}\` runs once, for this logical date.`, fields },
    async (value) => {
      const others = jsonOf(value("conf"), "{}");
      if (others?.constructor !== Object)
        throw new RangeError('The values must be an object, such as {"region": "north"}.');
      const unknown = Object.keys(others).filter((it) => !Object.hasOwn(params, it));
      if (Object.keys(params).length > 0 && unknown.length > 0 && doubted !== unknown.join()) {
        doubted = unknown.join();
        throw new RangeError(
          `\`${unknown[0]}\` is none of its params, which are \`${Object.keys(params).join("`, `")}\`. ` +
            "Correct it, or press Trigger again to send it as it is.",
        );
      }
      const conf = { ...changed(params, value), ...others };
      const request = {
        name,
        logical_date: timeOf(value("date")),
        whole_day: value("extent") === "day",
        conf,
      };
      return `Triggered ${(await post("schedule/trigger", request)).id}.`;
    },
  );
}

/** @param {unknown} value */
function spell(value) {
  return typeof value === "string" && !value.includes("\n") ? value : JSON.stringify(value);
}

/** @param {string} param @param {unknown} usual */
function paramField(param, usual) {
  const [name, value] = [`param ${param}`, spell(usual)];
  if (typeof usual === "boolean") {
    return ui.field(
      param,
      ui.select(
        name,
        [
          ["true", "true"],
          ["false", "false"],
        ],
        value,
      ),
    );
  }
  if (typeof usual === "number")
    return textField(param, name, { value, type: "number", step: "any" });
  return textField(value === usual ? param : `${param}, as JSON`, name, { value, required: false });
}

/**
 * A default is not sent back, since a password in it is masked.
 * @param {Record<string, unknown>} params @param {(name: string) => string} value
 */
function changed(params, value) {
  const entries = Object.entries(params).flatMap(([param, usual]) => {
    const text = value(`param ${param}`);
    return text === spell(usual) ? [] : [[param, spell(usual) === usual ? text : jsonOf(text)]];
  });
  return Object.fromEntries(entries);
}
