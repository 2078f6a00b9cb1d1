// Calling the console's API.

const TOKEN = `musher token for ${location.pathname}`;

/** What the latest answer said of the caller. */
export const caller = { role: "", isOperator: false, wasRefused: false };

/** A refusal, as the API words it. */
export class Problem extends Error {
  /** @param {Api["Problem"]} problem */
  constructor({ code, detail }) {
    super(detail);
    this.code = code;
  }
}

/** Keeps a token until this tab is closed. @param {string} token */
export function signIn(token) {
  sessionStorage.setItem(TOKEN, token.trim());
}

export function hasToken() {
  return Boolean(sessionStorage.getItem(TOKEN) ?? localStorage.getItem(TOKEN));
}

export function signOut() {
  for (const storage of [sessionStorage, localStorage]) storage.removeItem(TOKEN);
  Object.assign(caller, { role: "", isOperator: false, wasRefused: false });
}

/** Takes the token of a link that signs in, for every tab, and keeps it out of the address bar. */
export function signInByLink() {
  const token = /^#token=(\w+)$/.exec(location.hash)?.[1];
  if (!token) return;
  sessionStorage.removeItem(TOKEN);
  localStorage.setItem(TOKEN, token);
  history.replaceState(null, "", "#/");
}

/** @param {Fields} fields */
export function queryOf(fields) {
  const query = new URLSearchParams();
  for (const [name, value] of Object.entries(fields)) {
    for (const each of [value ?? []].flat()) if (each !== "") query.append(name, String(each));
  }
  return query;
}

/**
 * Like `JSON.parse`, but an integer too long for a float keeps its digits when written again.
 * @param {string} text
 */
export function parse(text) {
  /** @type {(key: string, value: unknown, context?: { source?: string }) => unknown} */
  const revive = (_, value, context) =>
    Number.isInteger(value) && !Number.isSafeInteger(value) && context?.source
      ? (JSON.rawJSON?.(context.source) ?? value)
      : value;
  return JSON.parse(text, revive);
}

/** @param {string} path @param {RequestInit} options */
async function send(path, options = {}) {
  const storage = sessionStorage.getItem(TOKEN) ? sessionStorage : localStorage;
  const token = storage.getItem(TOKEN);
  const headers = new Headers(options.headers);
  if (token) headers.set("Authorization", `Bearer ${token}`);
  const response = await fetch(`../api/${path}`, { ...options, headers });
  if (response.status === 401 && token && storage.getItem(TOKEN) === token) {
    storage.removeItem(TOKEN);
    Object.assign(caller, { role: "", isOperator: false, wasRefused: true });
  }
  const role = response.headers.get("Musher-Role");
  if (role) Object.assign(caller, { role, isOperator: role === "operator", wasRefused: false });
  if (response.ok) return response;
  if (response.headers.get("Content-Type") === "application/problem+json") {
    throw new Problem(await response.json());
  }
  throw new Error(`the answer was HTTP ${response.status}`);
}

/**
 * @template {Readable} P
 * @param {P} path
 * @param {Asked<P>} [fields]
 * @returns {Promise<Got<P>>}
 */
export async function get(path, fields) {
  return parse(await (await send(`${path}?${queryOf({ ...fields })}`)).text());
}

/**
 * @template {Writable} P
 * @param {P} path
 * @param {Sent<P>} request
 * @returns {Promise<Answered<P>>}
 */
export async function post(path, request) {
  const headers = { "Content-Type": "application/json" };
  const response = await send(path, { method: "POST", headers, body: JSON.stringify(request) });
  return parse(await response.text());
}

/**
 * Begins to listen for the first item of a stream. If that fails, `heard` never settles, which
 * leaves the page to its timer.
 * @param {"live/changes" | "live/events"} path
 * @param {Fields} fields
 * @param {AbortSignal} signal
 */
export async function listen(path, fields, signal) {
  const never = () => new Promise(() => {});
  const opening = send(`${path}?${queryOf({ ...fields, limit: 1 })}`, { signal });
  await opening.catch(() => {});
  return { heard: opening.then((response) => response.text()).catch(never) };
}
