// Who gets into the console, and how.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { createServer, request } from "node:http";
import https from "node:https";
import { after, test } from "node:test";
import { act, launch, openShop, openTab, says, signedInTab, snap, statusIs } from "./support.js";

const browser = await launch();
after(() => browser.close());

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

test("a reader signs in, is told so, has no buttons, and signs out", async (t) => {
  const token = "a-token-for-reading";
  const shop = await openShop(t, { options: ["--read-token", token] });
  const page = await openTab(t, browser, { viewport: { width: 420, height: 760 } });
  await shop.order("large", 50_000);
  await page.goto(`${shop.url}/ui/#/run?id=large`);
  await page.getByLabel("Token").fill("a-wrong-token");
  await page.keyboard.press("Enter");
  await says(page, "That token is not one of this console's.");
  await page.getByLabel("Token").fill(token);
  await snap(page, "sign-in");
  await page.keyboard.press("Enter");
  await page.getByText("It is waiting for the signal approval.").waitFor();
  assert.equal(await page.locator("main button").count(), 0);
  await snap(page, "phone");
  await says(page, "Read only");
  await page.getByRole("button", { name: "Sign out" }).click();
  await page.getByRole("heading", { name: "Sign in" }).waitFor();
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

test("behind a TLS proxy, pages stay live and buttons work", async (t) => {
  const shop = await openShop(t);
  const making = "req -x509 -newkey rsa:2048 -nodes -subj /CN=127.0.0.1 -keyout - -out -";
  const pem = execFileSync("openssl", making.split(" "), { stdio: "pipe" });
  const proxy = https.createServer({ key: pem, cert: pem }, (incoming, outgoing) => {
    const { method, url: path } = incoming;
    const headers = { ...incoming.headers, "x-forwarded-proto": "https" };
    const onward = request(
      { host: "127.0.0.1", port: shop.port, method, path, headers },
      (answer) => {
        outgoing.writeHead(answer.statusCode, answer.headers).flushHeaders();
        answer.pipe(outgoing);
      },
    );
    incoming.pipe(onward.on("error", () => outgoing.destroy()));
    outgoing.on("close", () => onward.destroy());
  });
  await once(proxy.listen(0, "127.0.0.1"), "listening");
  t.after(() => proxy.close().closeAllConnections());
  const page = await openTab(t, browser, { ignoreHTTPSErrors: true });
  await page.goto(shop.link.replace(/^http:..[^/]*/, `https://127.0.0.1:${proxy.address().port}`));
  await page.getByRole("link", { name: "Runs", exact: true }).click();
  await page.getByRole("heading", { name: "Runs" }).waitFor();
  await shop.order("large", 50_000);
  await page.getByRole("link", { name: "large" }).click();
  await act(page, "Send approval", { "Value, as JSON": "true" });
  await statusIs(page, "completed");
  assert.match(page.url(), /^https:/);
});
