// Building elements, and updating a page in place. Nothing here parses HTML.

/** @typedef {Record<string, unknown>} Attributes */

const HANDLERS = /** @type {const} */ (["onclick", "onsubmit", "onchange", "oninput"]);

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Attributes} attributes
 * @param {...Child} children
 */
export function h(tag, attributes = {}, ...children) {
  return fill(document.createElement(tag), attributes, children);
}

/**
 * @param {keyof SVGElementTagNameMap} tag
 * @param {Attributes} attributes
 * @param {...Child} children
 */
export function svg(tag, attributes, ...children) {
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

/**
 * @template {HTMLElement | SVGElement} E
 * @param {E} element
 * @param {Attributes} attributes
 * @param {Child[]} children
 */
function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") Object.assign(element, { [name]: value });
    // The content security policy forbids the attribute, but not the property.
    else if (name === "style") element.style.cssText = String(value);
    else if (value === true) element.setAttribute(name, "");
    else if (value !== false && value != null) element.setAttribute(name, String(value));
  }
  append(element, children);
  return element;
}

/** @param {Element} parent @param {Child} child */
function append(parent, child) {
  if (Array.isArray(child)) for (const each of child) append(parent, each);
  else if (child instanceof Node) parent.append(child);
  else if (child !== false && child != null) parent.append(String(child));
}

/** An element that `index.html` has. @param {string} selector */
export function fixture(selector) {
  return /** @type {HTMLElement} */ (document.querySelector(selector));
}

/**
 * Gives `shown` the children of `wanted`, keeping the focus, selection, scrolling and typing.
 * A node with a `data-key` is only reused for that key, so a button never changes its meaning.
 * @param {Element} shown
 * @param {Element} wanted
 */
export function patch(shown, wanted) {
  /** @type {Map<string, ChildNode[]>} */
  const spare = new Map();
  for (const node of [...shown.childNodes].reverse()) {
    const alike = spare.get(identity(node)) ?? [];
    alike.push(node);
    spare.set(identity(node), alike);
  }
  const nodes = [...wanted.childNodes].map((node) => {
    const kept = spare.get(identity(node))?.pop();
    return kept ? update(kept, node) : node;
  });
  for (const node of [...spare.values()].flat()) node.remove();
  let next = shown.firstChild;
  for (const node of nodes) {
    if (node === next) next = node.nextSibling;
    else shown.insertBefore(node, next);
  }
}

/** @param {Node} node */
function identity(node) {
  return `${node.nodeName} ${node instanceof Element ? node.getAttribute("data-key") : ""}`;
}

/** @param {ChildNode} shown @param {ChildNode} wanted */
function update(shown, wanted) {
  if (shown.nodeValue !== wanted.nodeValue) shown.nodeValue = wanted.nodeValue;
  if (!(isStyled(shown) && isStyled(wanted))) return shown;
  for (const name of shown.getAttributeNames()) {
    if (!wanted.hasAttribute(name)) shown.removeAttribute(name);
  }
  for (const { name, value } of wanted.attributes) {
    if (shown.getAttribute(name) === value) continue;
    if (name === "style") shown.style.cssText = value;
    else shown.setAttribute(name, value);
    if (name === "value" && shown !== document.activeElement) Object.assign(shown, { value });
  }
  // A slider is moved by the page too, unless it is being dragged.
  if (shown instanceof HTMLInputElement && shown.type === "range" && !shown.matches(":active")) {
    shown.value = shown.defaultValue;
  }
  for (const name of HANDLERS) Object.assign(shown, { [name]: wanted[name] });
  patch(shown, wanted);
  return shown;
}

/** @param {Node} node */
function isStyled(node) {
  return node instanceof HTMLElement || node instanceof SVGElement;
}
