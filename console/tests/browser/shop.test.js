// An operator at the console of the example shop.

import assert from "node:assert/strict";
import { after, test } from "node:test";
import { act, launch, openShop, says, signedInTab, snap, statusIs } from "./support.js";

const browser = await launch();
after(() => browser.close());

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

test("a schedule's gaps are backfilled from its grid, and it is triggered and paused", async (t) => {
  const shop = await openShop(t);
  const page = await signedInTab(t, browser, shop);
  await page.goto(`${shop.url}/ui/#/schedules`);
  await page.getByRole("link", { name: "nightly-sales", exact: true }).waitFor();
  await snap(page, "schedules");
  await page.getByRole("link", { name: "nightly-sales", exact: true }).click();
  const gap = await page.getByRole("button", { name: "no run" }).first().getAttribute("title");
  await act(page, gap);
  await page.getByRole("link", { name: gap.replace("no run", "completed") }).waitFor();
  await act(page, "Trigger", { "Logical date": `${gap.slice(0, 10)}T12:30:15` });
  await page.getByRole("link", { name: /12:30:15.*: completed/ }).waitFor();
  await snap(page, "schedule");
  await act(page, "Pause");
  await statusIs(page, "paused");
});

test("an update is refused or answered, and the run that continues is followed", async (t) => {
  const shop = await openShop(t);
  const page = await signedInTab(t, browser, shop);
  await page.goto(`${shop.url}/ui/#/runs`);
  await page.getByRole("button", { name: "Start a run" }).click();
  await page.getByRole("dialog").getByLabel("Workflow").selectOption("basket");
  await page.getByLabel("Input, as JSON").fill("[]");
  await page.getByLabel("Id", { exact: true }).fill("basket-1");
  await page.keyboard.press("Enter");
  await page.getByRole("button", { name: "Update" }).click();
  await page.getByLabel("Value, as JSON").fill('""');
  await page.getByRole("button", { name: "Send update" }).click();
  await says(page, "name the item");
  await page.keyboard.press("Escape");
  for (const count of [1, 2]) {
    await act(page, "Update", { "Value, as JSON": '"sled"' });
    await says(page, `It answered ${count}.`);
  }
  await page.getByRole("link", { name: "The previous run" }).click();
  await statusIs(page, "continued");
  assert.equal(await page.locator(".heading button").count(), 0);
  await page.getByRole("link", { name: "The newest run" }).click();
  await statusIs(page, "running");
});

test("lists say what runs wait for, keep the reader's place, and act on all that match", async (t) => {
  const shop = await openShop(t);
  const page = await signedInTab(t, browser, shop);
  await Promise.all(Array.from({ length: 120 }, (_, at) => shop.order(`o-${1000 + at}`, 50_000)));
  await shop.order("piano", 1, "piano");
  await page.goto(`${shop.url}/ui/#/runs?waits_for=signal approval&id_prefix=o-`);
  await page.getByRole("row", { name: /o-1000 .*signal approval/ }).waitFor();
  await page.goto(`${shop.url}/ui/#/runs?workflow=order&id_prefix=o-`);
  await page.waitForFunction(() => document.querySelector("[name=waits_for]").value === "");
  assert.equal(await page.getByLabel("Workflow").inputValue(), "order");
  await page.getByRole("link", { name: "Next page" }).last().click();
  await page.getByRole("link", { name: "o-1050" }).waitFor();
  assert.equal(await page.evaluate(() => scrollY), 0);
  await page.getByRole("link", { name: "o-1099" }).scrollIntoViewIfNeeded();
  await page.waitForFunction(() => history.state?.top > 500);
  await page.getByRole("link", { name: "o-1099" }).click();
  await page.getByRole("button", { name: "Cancel run" }).click();
  await page.goBack();
  await page.getByRole("dialog").waitFor({ state: "detached" });
  await page.waitForFunction(() => scrollY > 500);
  await page.getByRole("link", { name: "Previous" }).first().click();
  await page.getByRole("link", { name: "o-1000" }).waitFor();

  await page.getByRole("button", { name: "Act on all" }).click();
  await page.getByLabel("Action").selectOption("pause");
  await says(page, "Runs that match: 120");
  await snap(page, "batch");
  await page.getByRole("dialog").locator("button.primary").click();
  await statusIs(page, "completed");
  await page.goto(`${shop.url}/ui/#/runs?id_prefix=o-1119&from=yesterdy`);
  await page.getByRole("alert").filter({ hasText: "yesterdy" }).waitFor();
  await page.getByRole("button", { name: "Filter" }).click();
  await page.getByRole("row", { name: /o-1119 .*paused/ }).waitFor();
});
