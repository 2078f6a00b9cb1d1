// An operator at the console of the example shop.

import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer } from "node:http";
import { after, test } from "node:test";
import { act, launch, openTab, scratch, serve, signedInTab, snap, statusIs } from "./support.js";

const browser = await launch();
after(() => browser.close());

/** @param {import("node:test").TestContext} test @param {string[]} options */
async function openShop(test, { store = scratch(test), port = 0, bank = 0, options = [] } = {}) {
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

test("a stalled run is found, explained and repaired", async (t) => {
  const shop = await openShop(t, { bank: 3600 });
  const page = await signedInTab(t, browser, shop);
  await shop.order("order-17", 4200);
  await shop.order("order-18", 900, "harness");
  for (const id of ["order-17", "order-18"]) {
    await page.goto(`${shop.url}/ui/#/run?id=${id}`);
    await page.getByText(/Attempt 1 of charge .* was handed out/).waitFor();
  }
  await shop.kill();
  await page.getByText(/This page is out of date/).waitFor();
  const reopened = await openShop(t, { store: shop.store, port: shop.port });
  await reopened.order("order-19", 700, "piano");
  await reopened.order("order-20", 64_000);

  await page.getByRole("link", { name: "Attention" }).click();
  await page.getByRole("heading", { name: "Retrying" }).waitFor();
  await snap(page, "attention");
  await page.locator("[data-key=Stalled]").getByRole("link", { name: "order-17" }).click();
  const explanation = page.getByRole("region", { name: "Explanation" });
  await statusIs(page, "stalled");
  assert.match(await explanation.innerText(), /charge.*its effect may or may not have happened/);
  await snap(page, "stalled");

  await page.getByRole("button", { name: "Supply result" }).click();
  await page.getByLabel("Result, as JSON").fill("204");
  await page.getByRole("dialog").getByRole("button", { name: "Supply result" }).click();
  await page
    .getByRole("dialog")
    .getByText(/expected a string/)
    .waitFor();
  await snap(page, "dialog");
  await page.keyboard.press("Escape");
  await act(page, "Supply result", { "Result, as JSON": '"receipt 204"' });
  await statusIs(page, "completed");
  assert.match(await explanation.innerText(), /paid by receipt 204/);

  await page.goto(`${shop.url}/ui/#/run?id=order-18`);
  await act(page, "Retry");
  await statusIs(page, "completed");
  assert.match(await explanation.innerText(), /Attempt 2 was a retry, not a replay/);
  await snap(page, "repaired");
  await page.locator("a.step", { hasText: "charge" }).click();
  await page.getByRole("cell", { name: "interrupted", exact: true }).waitFor();
  await snap(page, "step");
  await page.getByRole("link", { name: "Runs", exact: true }).click();
  await page.getByRole("link", { name: "order-20", exact: true }).waitFor();
  await snap(page, "runs");
});

test("a run is started, steered, wound back and forked", async (t) => {
  const shop = await openShop(t);
  const page = await signedInTab(t, browser, shop);
  await page.goto(`${shop.url}/ui/#/runs`);
  await page.getByRole("button", { name: "Start a run" }).click();
  await page.getByRole("dialog").getByLabel("Workflow").selectOption("order");
  await page.getByLabel("Input, as JSON").fill('{"item": "sled", "cents": 9007199254740993}');
  await page.getByLabel("Id", { exact: true }).fill("large");
  await page.keyboard.press("Enter");
  await page.getByText("It is waiting for the signal approval.").waitFor();
  await act(page, "Pause");
  await statusIs(page, "paused");
  await act(page, "Resume");
  await act(page, "Send approval", { "Value, as JSON": "true" });
  await statusIs(page, "completed");
  await page.getByRole("link", { name: "Values" }).click();
  await page.getByText('"cents": 9007199254740993').waitFor();
  await snap(page, "values");

  await page.getByRole("link", { name: "Events" }).click();
  const paused = page.getByRole("row", { name: /paused/i });
  await paused.waitFor();
  await snap(page, "events");
  await paused.getByRole("link", { name: "State here" }).click();
  await page.getByText('"awaiting approval"').waitFor();
  await snap(page, "state");
  await page.getByLabel("As of event").press("ArrowLeft");
  await statusIs(page, "running");
  await act(page, "Fork", { "New id": "again" });
  await page.getByRole("heading", { name: "again running" }).waitFor();
  await act(page, "Cancel run");
  await statusIs(page, "cancelled");
});

test("the list filters, updates by itself, works by keyboard and shows ids as text", async (t) => {
  const shop = await openShop(t);
  const page = await signedInTab(t, browser, shop);
  const odd = '<img src=x onerror="throw 1">`#?&/..';
  await shop.order("small", 1);
  await shop.order(odd, 50_000);
  await page.goto(`${shop.url}/ui/#/runs?workflow=order&status=running`);
  await page.getByRole("link", { name: odd }).waitFor();
  await page.getByRole("link", { name: "small", exact: true }).waitFor({ state: "detached" });
  await page.keyboard.press("j");
  await shop.order("later", 50_000);
  await page.getByRole("link", { name: "later" }).waitFor();
  await page.keyboard.press("Enter");
  await page.getByRole("heading", { name: odd }).waitFor();
  assert.equal(await page.locator("main img").count(), 0);
  await page.keyboard.type("/small\n");
  await page.getByRole("heading", { name: "small completed" }).waitFor();

  const background = () => page.evaluate(() => getComputedStyle(document.body).backgroundColor);
  const light = await background();
  await page.getByRole("button", { name: "Light / dark" }).click();
  await page.reload();
  assert.notEqual(await background(), light);
});

test("the printed link signs in every tab, and leaves the address bar", async (t) => {
  const [shop, page] = [await openShop(t), await openTab(t, browser)];
  await page.goto(shop.url);
  await page.getByRole("heading", { name: "Sign in" }).waitFor();
  await page.goto(shop.link);
  await page.getByText("Nothing needs attention.").waitFor();
  assert.equal(page.url(), `${shop.url}/ui/#/`);
  const other = await page.context().newPage();
  await other.goto(`${shop.url}/ui/#/runs`);
  await other.getByRole("button", { name: "Start a run" }).waitFor();

  await shop.kill();
  await openShop(t, { port: shop.port });
  await other.getByRole("heading", { name: "Sign in" }).waitFor();
  assert.equal(await other.evaluate(() => localStorage.length), 0);
});

test("a reader signs in, and has no buttons", async (t) => {
  const token = "a-token-for-reading";
  const shop = await openShop(t, { options: ["--read-token", token] });
  const page = await openTab(t, browser, { viewport: { width: 420, height: 760 } });
  await shop.order("large", 50_000);
  await page.goto(`${shop.url}/ui/#/run?id=large`);
  await page.getByLabel("Token").fill(token);
  await snap(page, "sign-in");
  await page.keyboard.press("Enter");
  await page.getByText("It is waiting for the signal approval.").waitFor();
  assert.equal(await page.locator("main button").count(), 0);
  await snap(page, "phone");
});

test("a page of another origin on this machine can neither read nor steer", async (t) => {
  const shop = await openShop(t);
  const page = await signedInTab(t, browser, shop);
  await shop.order("large", 50_000);
  const other = createServer((_, response) => response.end("another site")).listen(0, "127.0.0.1");
  await once(other, "listening");
  t.after(() => other.close());
  await page.goto(`http://127.0.0.1:${other.address().port}`);
  const outcomes = await page.evaluate(async (api) => {
    const cancel = { method: "POST", body: '{"id": "large"}' };
    const tries = await Promise.allSettled([
      fetch(`${api}/runs`),
      fetch(`${api}/run/terminate`, { ...cancel, headers: { "Content-Type": "application/json" } }),
      fetch(`${api}/run/terminate`, { ...cancel, mode: "no-cors" }),
    ]);
    return tries.map((it) => it.value?.type ?? it.status);
  }, `${shop.url}/api`);
  assert.deepEqual(outcomes, ["rejected", "rejected", "opaque"]);
  await page.goto(`${shop.url}/ui/#/run?id=large`);
  await statusIs(page, "running");
});

test("a schedule's gaps are backfilled from its grid, and it is triggered and paused", async (t) => {
  const shop = await openShop(t);
  const page = await signedInTab(t, browser, shop);
  await page.goto(`${shop.url}/ui/#/schedules`);
  await page.getByRole("link", { name: "nightly-sales" }).waitFor();
  await snap(page, "schedules");
  await page.getByRole("link", { name: "nightly-sales" }).click();
  const gap = await page.getByRole("button", { name: "no run" }).first().getAttribute("title");
  await act(page, gap);
  await page.getByRole("link", { name: gap.replace("no run", "completed") }).waitFor();
  await act(page, "Trigger", { "Logical date": `${gap.slice(0, 10)}T12:30:15` });
  await page.getByRole("link", { name: "12:30:15: completed" }).waitFor();
  await snap(page, "schedule");
  await act(page, "Pause");
  await statusIs(page, "paused");
});
