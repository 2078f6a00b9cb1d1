// Someone who watches the example agent while it is killed.

import assert from "node:assert/strict";
import { after, test } from "node:test";
import { launch, openTab, scratch, serve } from "./support.js";

const browser = await launch();
after(() => browser.close());

test("the page shows each answer once through kills, and takes an approval", async (test) => {
  const options = ["--store", scratch(test), "--reports=2", "--word-millis=150"];
  let agent = await serve(test, "examples/agent", [...options, "--listen=127.0.0.1:0"]);
  const restart = async () => {
    await agent.kill();
    const listen = `--listen=${new URL(agent.link).host}`;
    agent = await serve(test, "examples/agent", [...options, listen]);
  };
  const page = await openTab(test, browser);
  await page.goto(agent.link);
  await page.getByText("what report 2").waitFor();
  await restart();
  await page.getByRole("button", { name: "Approve" }).waitFor();
  await restart();
  await page.getByRole("button", { name: "Approve" }).click();
  await page.getByText("The agent has finished.").waitFor();
  assert.deepEqual(await page.locator("p").allTextContents(), [
    "Let me see what report 1 has to say about that.",
    "Read report 1.",
    "Let me see what report 2 has to say about that.",
    "Read report 2.",
    "I have what I need, and will write to the team.",
    "Send this mail? All 2 reports say that sleds sell best in winter.",
    "Sent the mail.",
    "The team knows.",
    "The agent has finished.",
  ]);
});
