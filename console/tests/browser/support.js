// Starting servers, and a Chromium that reports whatever a page should not do.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { createInterface } from "node:readline";
import { chromium } from "playwright-core";

const PATIENCE = Number(process.env.PATIENCE ?? 60_000);
const BUILT = process.env.BUILT ?? join(import.meta.dirname, "../../../target/debug");

export function launch() {
  return chromium.launch({ executablePath: process.env.CHROMIUM ?? "/usr/bin/chromium" });
}

/** @param {import("node:test").TestContext} test */
export function scratch(test) {
  const folder = mkdtempSync(join(tmpdir(), "musher-browser-"));
  test.signal.addEventListener("abort", () => rmSync(folder, { recursive: true, maxRetries: 5 }));
  return folder;
}

/**
 * Runs a program that prints a link to its console, until the test ends.
 * @param {import("node:test").TestContext} test
 * @param {string} program
 * @param {string[]} options
 * @param {string} [cwd]
 */
export async function serve(test, program, options, cwd) {
  const child = spawn(join(BUILT, program), options, { cwd, stdio: ["ignore", "pipe", "pipe"] });
  const closed = once(child, "exit");
  let log = "";
  child.stderr.on("data", (text) => {
    log += text;
  });
  const kill = async () => {
    child.kill("SIGKILL");
    await closed;
  };
  test.after(kill);
  for await (const line of createInterface({ input: child.stdout })) {
    const link = line.match(/http:\S+/)?.[0];
    if (link) return { link, url: link.split("/ui/")[0], kill, closed };
  }
  throw new Error(`${program} ended without a console: ${log}`);
}

/**
 * A tab that fails the test on a script error, a breach of its policy or an outside request.
 * @param {import("node:test").TestContext} test
 * @param {import("playwright-core").Browser} browser
 * @param {import("playwright-core").BrowserContextOptions} options
 */
export async function openTab(test, browser, options = {}) {
  const context = await browser.newContext({ viewport: { width: 1280, height: 800 }, ...options });
  context.setDefaultTimeout(PATIENCE);
  const page = await context.newPage();
  const faults = [];
  page.on("pageerror", (error) => faults.push(error.stack));
  page.on("console", (line) => /Security Policy/.test(line.text()) && faults.push(line.text()));
  page.on("request", (it) => /^https?:\/\/127\.0\.0\.1:/.test(it.url()) || faults.push(it.url()));
  test.after(async () => {
    await context.close();
    assert.deepEqual(faults, []);
  });
  return page;
}

/**
 * A tab that has followed the link which a program printed.
 * @param {import("node:test").TestContext} test
 * @param {import("playwright-core").Browser} browser
 * @param {{ link: string }} program
 */
export async function signedInTab(test, browser, { link }) {
  const page = await openTab(test, browser);
  await page.goto(link);
  await page.getByRole("heading", { name: /^(Needs attention|Pipelines)$/ }).waitFor();
  return page;
}

/**
 * Serves a folder of these files, in which `FOLDER` stands for a place of the test's own.
 * @param {import("node:test").TestContext} test
 * @param {import("playwright-core").Browser} browser
 * @param {Record<string, string>} files
 * @param {string[]} [options]
 */
export async function serveFiles(test, browser, files, options) {
  const folder = scratch(test);
  const write = (name, text) => {
    mkdirSync(dirname(join(folder, name)), { recursive: true });
    writeFileSync(join(folder, name), text.replaceAll("FOLDER", folder));
  };
  for (const [name, text] of Object.entries(files)) write(join("dags", name), text);
  const where = options ?? ["--store", join(folder, "store")];
  const server = await serve(
    test,
    "musher",
    ["serve", join(folder, "dags"), "--listen=0", ...where],
    folder,
  );
  const page = await signedInTab(test, browser, server);
  const go = (address) => page.goto(`${server.url}/ui/#/${address}`);
  return { ...server, page, folder, write, go };
}

/** @param {import("playwright-core").Page} page @param {string | RegExp} text */
export function says(page, text) {
  return page.getByText(text).first().waitFor();
}

/**
 * Presses a button, fills the fields of its dialog by their labels, and confirms.
 * @param {import("playwright-core").Page} page
 * @param {string} button
 * @param {Record<string, string>} values
 */
export async function act(page, button, values = {}) {
  await page.getByRole("button", { name: button, exact: true }).click();
  const dialog = page.getByRole("dialog");
  for (const [label, value] of Object.entries(values)) await dialog.getByLabel(label).fill(value);
  await dialog.locator("button.primary").click();
  await dialog.waitFor({ state: "detached" });
}

/** @param {import("playwright-core").Page} page @param {string} status */
export function statusIs(page, status) {
  return page.locator("h1 .badge", { hasText: status }).waitFor();
}

/**
 * With `SCREENSHOTS` set to a folder, saves the page there in light and dark.
 * @param {import("playwright-core").Page} page
 * @param {string} name
 */
export async function snap(page, name) {
  for (const colorScheme of process.env.SCREENSHOTS ? ["dark", "light"] : []) {
    await page.emulateMedia({ colorScheme });
    const path = join(process.env.SCREENSHOTS, `${name}-${colorScheme}.png`);
    await page.screenshot({ path });
  }
}

/** @param {import("node:test").TestContext} test @param {string[]} options */
export async function openShop(
  test,
  { store = scratch(test), port = 0, bank = 0, options = [] } = {},
) {
  const where = ["--store", store, "--listen", `127.0.0.1:${port}`];
  const shop = await serve(test, "examples/shop", [...where, `--bank-seconds=${bank}`, ...options]);
  const order = async (id, cents, item = "sled") => {
    const answer = await fetch(new URL(`/orders/${encodeURIComponent(id)}`, shop.url), {
      method: "PUT",
      headers: { "Content-Type": "application/json" },
      body: JSON.stringify({ item, cents }),
    });
    assert.equal(answer.status, 200);
  };
  return { ...shop, order, store, port: new URL(shop.url).port };
}
