// The owner of some pipelines at `musher serve`.

import assert from "node:assert/strict";
import { readFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import { after, test } from "node:test";
import { act, launch, says, serveFiles, snap, statusIs } from "./support.js";

const browser = await launch();
after(() => browser.close());

const SALES = `
sales:
  description: Loads each day's orders
  tags: [finance]
  schedule: "0 0 * * *"
  timezone: Europe/Berlin
  start_date: 2021-01-01
  end_date: 2021-01-06
  catchup: true
  params: {region: north, limit: 10, dry: false}
  tasks:
    extract:
      operator: BashOperator
      bash_command: echo "{{ params.region }} {{ params.limit }}" >> FOLDER/params
    load:
      operator: BashOperator
      expand: {bash_command: ["true", "test {{ ds }} != 2021-01-02 -o -e FOLDER/mended"]}
      dependencies: [extract]
    report: {operator: EmptyOperator, dependencies: [load]}
`;
const SLOW = `
slow:
  schedule: "@daily"
  start_date: 2021-01-01
  end_date: 2021-01-01
  catchup: false
  is_paused_upon_creation: true
  max_active_runs: 1
  tasks:
    wait: {operator: WaitSensor, time_to_wait: 1h}
`;
const FUTURE = `
future:
  schedule: "@yearly"
  start_date: 2099-01-01
  tasks:
    nothing: {operator: EmptyOperator}
`;

test("a failed date is found from the first page, and cleared from its square", async (t) => {
  const files = { "sales.yml": SALES, "slow.yml": SLOW, "future.yml": FUTURE };
  const { page, write } = await serveFiles(t, browser, files);
  const row = page.getByRole("row", { name: /^sales/ });
  await row.locator(".cell.good").nth(4).waitFor();
  await row.locator(".cell.bad").waitFor();
  assert.match(await row.innerText(), /Loads each day's orders.*finance/s);
  assert.match(await page.getByRole("row", { name: /^future/ }).innerText(), /in \d+.*2099-01-01/s);
  assert.doesNotMatch(await page.locator("main").innerText(), /musher\.dag/);
  await snap(page, "pipelines");
  await page.getByLabel("Name, description or tag").fill("FINANCE");
  await page.keyboard.press("Enter");
  await page.getByRole("link", { name: "future" }).waitFor({ state: "detached" });
  await page.getByRole("link", { name: "sales", exact: true }).click();

  assert.equal(await page.locator("td.date").first().innerText(), "2021-01-01");
  await page.getByRole("link", { name: /^load, 2021-01-03.*failed.*2 instances/ }).click();
  await page.getByRole("heading", { name: "load[1] failed" }).waitFor();
  await snap(page, "tasks");
  write("mended", "");
  await act(page, "Clear");
  await page.getByRole("link", { name: /^report, 2021-01-03.*succeeded/ }).click();
  await page.getByRole("heading", { name: "report succeeded" }).waitFor();
  await act(page, "Mark failed");
  await page.locator("a.length.bad").waitFor();
  await page.getByLabel("Jump to a day").fill("2021-01-02");
  await page.getByRole("button", { name: "Go" }).click();
  await page.getByRole("link", { name: /^report, 2021-01-03/ }).waitFor({ state: "detached" });
  await page.getByRole("link", { name: "Source" }).click();
  await says(page, "tags: [finance]");
});

test("the forms know a DAG's params, and preview a backfill's dates", async (t) => {
  const { page, go, write, folder } = await serveFiles(t, browser, { "sales.yml": SALES });
  await go("schedule?name=sales");
  await page.locator("a.length.good").nth(4).waitFor();
  await page.getByRole("button", { name: "Trigger" }).click();
  assert.equal(await page.getByLabel("region").inputValue(), "north");
  await page.getByLabel("limit").fill("25");
  await page.getByLabel("Other values").fill('{"regoin": "south"}');
  const confirm = page.getByRole("dialog").locator("button.primary");
  await confirm.click();
  await says(page, "regoin is none of its params");
  await snap(page, "trigger");
  await page.getByLabel("Other values").fill("");
  await confirm.click();
  await page.locator("a.length.good").nth(5).waitFor();
  assert.match(readFileSync(join(folder, "params"), "utf8"), /north 10\nnorth 25\n$/);

  write("mended", "");
  await page.getByRole("button", { name: "Backfill" }).click();
  await page.getByLabel("From").fill("2020-12-28T00:00");
  await page.getByLabel("To, in").fill("2021-01-06T00:00");
  await page.getByLabel("Dates to run").selectOption("only_failed");
  await page.getByLabel("Runs at once").fill("2");
  await says(page, "It would run 1 of the range's 9 dates.");
  await snap(page, "backfill");
  await confirm.click();
  await says(page, /has ended. Dates: 1 in all, 1 succeeded\./);
  assert.equal(await page.locator("a.length").count(), 7);
});

test("backfills that are held or stopped, and triggers that wait, say so", async (t) => {
  const { page, go } = await serveFiles(t, browser, {
    "slow.yml": SLOW.replace(/.*upon_creation.*\n/, ""),
  });
  await go("schedule?name=slow&tab=Dates");
  const range = { From: "2020-12-01T00:00", "To, in": "2020-12-05T00:00", "Runs at once": "2" };
  await act(page, "Backfill", range);
  await says(page, "2 open");
  await act(page, "Pause");
  await says(page, "is held until the schedule is resumed");
  await act(page, "Resume");
  await act(page, "Stop backfill");
  await says(page, "was stopped. Dates: 5 in all, 2 cancelled, 3 not started.");
  for (const day of ["2021-02-01", "2021-02-02"])
    await act(page, "Trigger", { "Logical date": `${day}T10:00` });
  await snap(page, "dates");
  await page.getByRole("link", { name: /2021-02-02.*waiting for its turn/ }).click();
  await says(page, "has a place for it");
});

test("a broken file is shown with its line, and a deleted DAG can be removed", async (t) => {
  const { page, go, write, folder } = await serveFiles(t, browser, { "future.yml": FUTURE });
  await page.getByRole("link", { name: "future" }).waitFor();
  write("dags/future.yml", FUTURE.replace("EmptyOperator", "EmptyOperater"));
  await says(page, "file has an error");
  for (const address of ["attention", "schedule?name=future"]) {
    await go(address);
    await says(page, "Error at line 6");
    await snap(page, `broken-${address.slice(0, 4)}`);
  }
  rmSync(join(folder, "dags/future.yml"));
  await statusIs(page, "deleted");
  assert.deepEqual(await page.locator(".heading button").allInnerTexts(), ["Remove"]);
  await act(page, "Remove");
  await says(page, "This engine has no pipelines yet.");
});

const PYTHON = `
from airflow.sdk import DAG, Param, task

with DAG("greet", params={"name": Param("world", type="string"), "db_password": "tiger-77"}):
    @task
    def hello(params): print("hello", params["name"], len(params["db_password"]))
    hello()
`;

test("a Python DAG's trigger has its params, and its label chooses its runs for a batch", async (t) => {
  const python = process.env.MUSHER_TEST_AIRFLOW3_PYTHON;
  assert.ok(python, "install Airflow with `.ci/airflow`");
  const { page, go } = await serveFiles(t, browser, { "greet.py": PYTHON }, ["--python", python]);
  await page.getByRole("link", { name: "greet", exact: true }).click();
  await page.getByRole("button", { name: "Trigger" }).click();
  assert.equal(await page.getByLabel("name", { exact: true }).inputValue(), "world");
  assert.doesNotMatch(await page.getByLabel("db_password").inputValue(), /tiger/);
  await page.getByLabel("name", { exact: true }).fill("Ann");
  await page.keyboard.press("Enter");
  await page.getByRole("link", { name: /^hello, .*succeeded/ }).click();
  await says(page, "hello Ann 8");
  await go("runs?label=schedule=greet");
  await page.getByRole("button", { name: "Act on all" }).click();
  await says(page, "Runs that match: 1,");
});
