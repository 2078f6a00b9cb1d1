// Asking before anything is changed.

import { Problem, parse } from "./api.js";
import { fixture, h } from "./dom.js";
import { messageOf } from "./format.js";
import { refresh } from "./view.js";
import { field, form, prose } from "./widgets.js";

const TOAST_MILLISECONDS = 6000;
let toastTimer = 0;

/**
 * Opens a form, which stays open with its values if the request is refused.
 * @param {object} question
 * @param {string} question.verb Heads the form, and labels its button.
 * @param {string} question.text What will happen.
 * @param {Child} [question.fields]
 * @param {(value: (name: string) => string) => Promise<Child>} [question.preview] Follows the values.
 * @param {(value: (name: string) => string) => Promise<string>} act Says what was done.
 */
export function ask({ verb, text, fields, preview }, act) {
  const trouble = h("p", { class: "refusal", role: "alert" });
  const confirm = h("button", { class: "primary" }, verb);
  const back = h("button", { type: "button", onclick: () => dialog.close() }, "Go back");
  const submit = async (/** @type {(name: string) => string} */ value) => {
    confirm.disabled = true;
    try {
      toast(await act(value));
      dialog.close();
      refresh();
    } catch (error) {
      trouble.replaceChildren(h("span", {}, prose(describe(error))));
    }
    confirm.disabled = false;
  };
  const outlook = h("div", { class: "outlook", role: "status" });
  let latest = 0;
  const oninput = async () => {
    const [turn, values] = [++latest, new FormData(sheet)];
    const explain = (/** @type {unknown} */ error) => prose(messageOf(error));
    const seen = await preview?.((name) => String(values.get(name) ?? "")).catch(explain);
    if (turn === latest) outlook.replaceChildren(h("div", {}, seen));
  };
  const parts = [h("h2", {}, verb), h("p", {}, prose(text)), fields, preview && outlook, trouble];
  const sheet = form({ oninput }, submit, parts, h("div", { class: "commands" }, back, confirm));
  const dialog = h("dialog", { "aria-label": verb }, sheet);
  oninput();
  dialog.onclose = () => dialog.remove();
  document.body.append(dialog);
  dialog.showModal();
}

/** @param {unknown} error */
function describe(error) {
  if (error instanceof Problem || error instanceof RangeError) return messageOf(error);
  if (error instanceof SyntaxError) {
    return `That is not JSON; text needs double quotes. ${messageOf(error)}`;
  }
  return `No answer came, so this may or may not have been done. ${messageOf(error)}`;
}

/** @param {string} text */
function toast(text) {
  fixture("#toast").textContent = text;
  clearTimeout(toastTimer);
  toastTimer = window.setTimeout(() => fixture("#toast").replaceChildren(), TOAST_MILLISECONDS);
}

/** @param {string} label @param {string} name @param {Record<string, unknown>} attributes */
export function textField(label, name, attributes = {}) {
  return field(label, h("input", { name, required: true, autocomplete: "off", ...attributes }));
}

/** @param {string} label @param {string} name */
export function jsonField(label, name, placeholder = "null") {
  const box = h("textarea", { name, rows: 4, placeholder, spellcheck: "false" });
  return field(`${label}, as JSON`, box);
}

/** What a `jsonField` holds. @param {string} text */
export function jsonOf(text, blank = "null") {
  return parse(text.trim() || blank);
}

/** Made once for each form, so that sending it twice does the thing once. */
export function requestKey() {
  return crypto.getRandomValues(new Uint32Array(4)).join("-");
}
