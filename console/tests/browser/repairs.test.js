// Buttons must do what they say, and no more.

import assert from "node:assert/strict";
import { after, test } from "node:test";
import {
  act,
  launch,
  openShop,
  says,
  scratch,
  serve,
  signedInTab,
  snap,
  statusIs,
} from "./support.js";

const browser = await launch();
after(() => browser.close());

/** What each kind's page must say. */
const STALLS = {
  panicked: /this order has no lines/,
  diverged: /asked for/,
  unregistered: /missing/,
  undecodable: /expected a string/,
  invalid_call: /NaN/,
  foreign_future: /does not record/,
  blocked: /blocked/,
  history_full: /100 events/,
  interrupted: /may or may not have happened/,
  crashing: /died/,
};

async function openStalls(t) {
  const options = ["--store", `${scratch(t)}/store`, "--listen", "127.0.0.1:0"];
  for (let crashes = 0; crashes < 5; crashes++) {
    // It may die before it has printed its link.
    await (await serve(t, "examples/stalls", options).catch(() => undefined))?.closed;
  }
  const program = await serve(t, "examples/stalls", options);
  return { program, page: await signedInTab(t, browser, program) };
}

test("each kind of stall is explained, and cancelling says what will end it", async (t) => {
  const { program, page } = await openStalls(t);
  for (const [id, words] of Object.entries(STALLS)) {
    await page.goto(`${program.url}/ui/#/run?id=${id}`);
    await page.getByRole("heading", { name: `${id} stalled` }).waitFor();
    const text = await page.getByRole("region", { name: "Explanation" }).innerText();
    assert.match(text, words);
    assert.doesNotMatch(text, /alloc::|core::/);
  }
  await page.goto(`${program.url}/ui/#/run?id=panicked`);
  await page.getByRole("heading", { name: "panicked stalled" }).waitFor();
  await act(page, "Cancel run");
  await page
    .getByRole("region", { name: "Explanation" })
    .getByText(/terminate/i)
    .waitFor();
  await snap(page, "cancelled-while-stalled");
  await act(page, "Terminate", { Reason: "it is beyond repair" });
  await statusIs(page, "terminated");
  await page.getByRole("link", { name: "Attention" }).click();
  await page.getByRole("link", { name: "9 stalled" }).waitFor();
  await snap(page, "stalls");
});

test("late results, unread signals, queued runs and streams are shown", async (t) => {
  const { program, page } = await openStalls(t);
  await page.getByRole("row", { name: /^unread .*unread signals: 1/ }).waitFor();
  const dropped = page.locator("section", { hasText: "With late results or unread signals" });
  await dropped.getByRole("link", { name: "late", exact: true }).click();
  await says(page, "What reached no code");
  await says(page, /receipt 17/);
  await snap(page, "late-result");

  await page.getByRole("link", { name: "Attention" }).click();
  await page.getByRole("link", { name: "1 queued" }).click();
  await page.getByRole("link", { name: "second" }).click();
  await says(page, "has waited for a place in the queue sync");
  await snap(page, "queued");

  await page.goto(`${program.url}/ui/#/run?id=first&tab=Streams`);
  await page.getByRole("row", { name: /Copied 40 rows/ }).waitFor();
  await snap(page, "stream");
  await act(page, "Cancel run");
  await page.goto(`${program.url}/ui/#/run?id=second`);
  await page.getByRole("heading", { name: "second running" }).waitFor();
});

test("a charge is never repeated without a word", async (t) => {
  const shop = await openShop(t, { bank: 3600 });
  const page = await signedInTab(t, browser, shop);
  await shop.order("order-1", 4200);
  await page.goto(`${shop.url}/ui/#/run?id=order-1`);
  await page.getByRole("button", { name: "Retry" }).click();
  await says(page, "Attempt 1 is still under way. It is given up on");
  await page.keyboard.press("Escape");
  await shop.kill();
  await openShop(t, { store: shop.store, port: shop.port });
  await statusIs(page, "stalled");
  await act(page, "Pause");
  await statusIs(page, "paused");
  await act(page, "Resume");
  await statusIs(page, "stalled");
  await says(page, /its effect may or may not have happened/);
});

test("a retry that an automatic attempt has overtaken says so", async (t) => {
  const shop = await openShop(t);
  const page = await signedInTab(t, browser, shop);
  await shop.order("piano", 1, "piano");
  await page.goto(`${shop.url}/ui/#/runs?workflow=delivery`);
  await page.locator("tbody a").first().click();
  await page.getByRole("button", { name: "Retry" }).click();
  const events = page.locator(".facts div", { hasText: "Events" });
  const before = await events.innerText();
  await events.filter({ hasNotText: before.replace(/\s+/g, "") }).waitFor({ state: "attached" });
  await page.getByRole("dialog").locator("button.primary").click();
  await page.locator("#toast", { hasText: /already/ }).waitFor();
});

test("a fork that is confirmed again after a lost answer is the same fork", async (t) => {
  const shop = await openShop(t);
  const page = await signedInTab(t, browser, shop);
  await shop.order("large", 50_000);
  await page.goto(`${shop.url}/ui/#/run?id=large`);
  await says(page, "It is waiting for the signal approval.");
  await page.route("**/run/fork", (route) => route.fetch().then(() => route.abort()), { times: 1 });
  await page.getByRole("button", { name: "Fork" }).click();
  const confirm = page.getByRole("dialog").locator("button.primary");
  await confirm.click();
  await says(page, "this may or may not have been done");
  await confirm.click();
  await says(page, "large-fork had been made already.");
  await page.getByRole("button", { name: "Send approval" }).click();
  await says(page, /same shape as (true|false)/);
});

test("a failed order is rewound", async (t) => {
  const shop = await openShop(t);
  const page = await signedInTab(t, browser, shop);
  await shop.order("large", 50_000);
  await page.goto(`${shop.url}/ui/#/run?id=large`);
  await act(page, "Send approval", { "Value, as JSON": "false" });
  await statusIs(page, "failed");
  await act(page, "Rewind", { "First event": "1" });
  await page.getByRole("link", { name: "The previous run" }).waitFor();
});
