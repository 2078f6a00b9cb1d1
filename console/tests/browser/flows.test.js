// Runs of DAGs and Oozie jobs under `musher serve`: their graphs, logs and reruns.

import assert from "node:assert/strict";
import { after, test } from "node:test";
import { layOut } from "../../ui/run/layout.js";
import { act, launch, says, serveFiles, snap, statusIs } from "./support.js";

const browser = await launch();
after(() => browser.close());

const SALES = `
sales:
  start_date: 2021-03-01
  schedule: null
  tasks:
    extract:
      operator: airflow.operators.bash.BashOperator
      bash_command: "true"
    load_orders:
      operator: airflow.operators.bash.BashOperator
      bash_command: "echo 'connecting with password=tiger'; echo '<b>no such table</b>'; test -e FOLDER/mended"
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

async function mendSales(t, options) {
  const { page, write, go } = await serveFiles(t, browser, { "sales.yml": SALES }, options);
  await go("schedule?name=sales");
  await act(page, "Trigger");
  await page.locator("a.length").click();
  await statusIs(page, "failed");
  const states = () => page.locator(".node .state").allTextContents();
  assert.deepEqual(await states(), ["succeeded", "failed", "succeeded", "upstream failed"]);
  assert.match(await page.locator(".log").innerText(), /password=\*{4}.*\n<b>no such table<\/b>/);
  await snap(page, "graph");
  await go("attention");
  await page.getByRole("link", { name: /^sales@/ }).click();
  write("mended", "");
  await act(page, "Rerun");
  await statusIs(page, "completed");
  await page.getByRole("link", { name: "Timeline" }).click();
  await page.locator("a.step", { hasText: "load_orders" }).waitFor();
  await snap(page, "graph-timeline");
  await go("attention");
  await says(page, "Nothing needs attention.");
  await go("runs?status=failed");
  await page.getByRole("link", { name: /^sales@/ }).click();
  await page.getByRole("link", { name: "The newest run" }).waitFor();
  await statusIs(page, "failed");
  assert.equal(await page.locator("main button").count(), 0);
}

test("a failed task is found in the graph, its log read, and the run rerun", (t) => mendSales(t));

test("the same is done on PostgreSQL", (t) => {
  assert.ok(process.env.MUSHER_TEST_POSTGRES, "start a server with `.ci/postgres start`");
  return mendSales(t, ["--store", `${process.env.MUSHER_TEST_POSTGRES}?schema=ui_${Date.now()}`]);
});

const NOISY = `
noisy:
  schedule: None
  tasks:
    print:
      operator: BashOperator
      retries: 1
      retry_delay: 1h
      bash_command: |
        for n in $(seq 4000); do echo "line $n of try {{ ti.try_number }}: éééééééé"; done
        printf '\\033[31mred\\033[0m\\n10%%\\r100%%\\n'
        until test -e FOLDER/go; do sleep 0.1; done
        echo later
        until test -e FOLDER/end; do sleep 0.1; done
        test {{ ti.try_number }} = 2 && sleep 60
`;

test("a long log shows its end as a terminal would, and holds the reader's place", async (t) => {
  const { page, write, go } = await serveFiles(t, browser, { "noisy.yml": NOISY });
  await go("schedule?name=noisy");
  await act(page, "Trigger");
  await page.locator("a.length").click();
  const log = page.getByLabel("Log", { exact: true });
  await log.getByText("100%").waitFor();
  assert.match(await log.innerText(), /^line \d+ of try 1: é{8}\n[^\uFFFD]*\nred\n100%\n$/);
  assert.doesNotMatch(await page.locator("main").innerText(), /another system/);
  const gap = () => log.evaluate((it) => it.scrollHeight - it.scrollTop - it.clientHeight);
  assert.ok((await gap()) < 8);
  await snap(page, "log");
  await log.evaluate((it) => it.scrollTo(0, 1000));
  const start = (await log.innerText()).slice(0, 100);
  write("go", "");
  await log.getByText("later").waitFor({ state: "attached" });
  assert.equal(await log.evaluate((it) => it.scrollTop), 1000);
  assert.ok((await log.innerText()).startsWith(start));
  write("end", "");
  await go("attention");
  await page.locator('[data-key="With a task that is retrying"] tbody a').click();
  await act(page, "Clear");
  await log.getByText("line 4000 of try 2").waitFor();
  assert.doesNotMatch(await log.innerText(), /of try 1/);
  await act(page, "Terminate", { Reason: "too slow" });
  await page.locator(".node .state", { hasText: "killed" }).waitFor();
});

const GROUPED = `
wide:
  schedule: None
  task_groups: {customer_dimensions: {}, order_facts: {}}
  tasks:
${["customer_dimensions", "order_facts"]
  .flatMap((group) =>
    Array.from({ length: 20 }, (_, at) => {
      const work =
        at === 19 && group === "order_facts"
          ? "BashOperator, bash_command: 'false'"
          : "EmptyOperator";
      return `    load_the_partition_of_${group}_${at}: {task_group_name: ${group}, operator: ${work}}`;
    }),
  )
  .join("\n")}
`;

test("groups fold, names fit their boxes, and the failed node is in view", async (t) => {
  const { page, go } = await serveFiles(t, browser, { "wide.yml": GROUPED });
  await go("schedule?name=wide");
  await act(page, "Trigger");
  await page.locator("a.length.bad").click();
  await page.locator(".node.bad").waitFor();
  await snap(page, "groups");
  const nodes = await page.locator(".node").evaluateAll((all) =>
    all.map((node) => {
      const [box, text, sheet] = [
        node.querySelector("rect"),
        node.querySelector("text"),
        node.closest(".sheet"),
      ].map((it) => it.getBoundingClientRect());
      const isInView = box.top >= sheet.top && box.bottom <= sheet.bottom;
      return {
        label: node.querySelector("text").textContent,
        fits: text.right <= box.right,
        isInView,
      };
    }),
  );
  assert.equal(new Set(nodes.map((it) => it.label)).size, 21);
  assert.ok(nodes.every((it) => it.fits));
  assert.ok(nodes.find((it) => it.label.endsWith("_19")).isInView);
  await page.getByRole("link", { name: "Fold order_facts" }).click();
  await page.locator(".node.bad", { hasText: "20 tasks" }).waitFor();
});

const JOB = `<workflow-app xmlns="uri:oozie:workflow:0.5" name="job">
  <start to="choose"/>
  <decision name="choose"><switch><case to="full">\${1 gt 2}</case><default to="partial"/></switch></decision>
  <action name="full"><fs/><ok to="end"/><error to="stop"/></action>
  <action name="partial">
    <shell xmlns="uri:oozie:shell-action:1.0"><exec>test</exec><argument>-e</argument><argument>FOLDER/mended</argument></shell>
    <ok to="end"/><error to="stop"/>
  </action>
  <kill name="stop"><message>no luck</message></kill>
  <end name="end"/>
</workflow-app>`;
const OUTER = `
outer:
  schedule: None
  tasks:
    job: {operator: musher.Oozie, application: job}
`;

test("an Oozie job under a DAG shows its choice, and is rerun from its own page", async (t) => {
  const files = { "outer.yml": OUTER, "job/workflow.xml": JOB };
  const { page, write, go } = await serveFiles(t, browser, files);
  await go("schedule?name=outer");
  await act(page, "Trigger");
  await page.locator("a.length.bad").click();
  await page.getByRole("region", { name: "Node" }).locator(".facts a").click();
  await page.locator("[data-key=full] .state", { hasText: "not taken" }).waitFor();
  await page.locator(".node[data-key=choose]").click();
  await says(page, /it chose.*partial/);
  await snap(page, "oozie");
  write("mended", "");
  await act(page, "Rerun");
  await page.getByRole("heading", { name: /^outer@\S+ completed/ }).waitFor();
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
