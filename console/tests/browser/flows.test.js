// A DAG under `musher serve`: its graph, its logs and its rerun.

import assert from "node:assert/strict";
import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { after, test } from "node:test";
import { layOut } from "../../ui/run/layout.js";
import { act, launch, scratch, serve, signedInTab, snap, statusIs } from "./support.js";

const browser = await launch();
after(() => browser.close());

/** @param {string} flag The task `load_orders` fails until this file exists. */
const dag = (flag) => `
sales:
  start_date: 2021-03-01
  schedule: null
  tasks:
    extract:
      operator: airflow.operators.bash.BashOperator
      bash_command: "true"
    load_orders:
      operator: airflow.operators.bash.BashOperator
      bash_command: "echo 'connecting with password=tiger'; echo '<b>no such table</b>'; test -e ${flag}"
      dependencies: [extract]
    load_refunds:
      operator: airflow.operators.bash.BashOperator
      bash_command: "true"
      dependencies: [extract]
    report:
      operator: airflow.operators.bash.BashOperator
      bash_command: "true"
      dependencies: [extract, load_orders, load_refunds]
`;

test("a failed task is found in the graph, its log read, and the run rerun", async (t) => {
  const folder = scratch(t);
  const [dags, flag] = [join(folder, "dags"), join(folder, "mended")];
  mkdirSync(dags);
  writeFileSync(join(dags, "sales.yml"), dag(flag));
  const options = ["serve", dags, "--store", join(folder, "store"), "--listen", "0"];
  const server = await serve(t, "musher", options);
  const page = await signedInTab(t, browser, server);
  await page.goto(`${server.url}/ui/#/schedule?name=sales`);
  await act(page, "Trigger");
  await page.locator("a.square").click();
  await statusIs(page, "failed");
  const states = () => page.locator(".node .state").allTextContents();
  assert.deepEqual(await states(), ["succeeded", "failed", "succeeded", "upstream failed"]);
  assert.match(await page.locator(".log").innerText(), /password=\*{4}.*\n<b>no such table<\/b>/);
  await snap(page, "graph");
  writeFileSync(flag, "");
  await act(page, "Rerun");
  await statusIs(page, "completed");
  await page.getByRole("link", { name: "Timeline" }).click();
  await page.locator("a.step", { hasText: "load_orders" }).waitFor();
  await snap(page, "graph-timeline");
});

test("the largest graph is laid out with every edge leading right and no two nodes in one place", () => {
  const nodes = Array.from({ length: 10_000 }, (_, at) => ({ name: `${at}` }));
  const edges = nodes
    .slice(1)
    .flatMap(({ name }, at) => [
      { from: `${at >> 1}`, to: name },
      ...(at < 9998 ? [{ from: name, to: "9999" }] : []),
    ]);
  const { slots, routes } = layOut({ nodes, edges });
  assert.equal(routes.length, edges.length);
  assert.ok(routes.every(({ path }) => path[0].column < path.at(-1).column));
  assert.equal(new Set([...slots.values()].map((it) => `${it.column} ${it.row}`)).size, 10_000);
});
