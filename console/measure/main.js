// Measures what an open console costs the engine, and how quick it is on a large store.
//
//     cargo build --release -p musher-bench --features console -p musher-cli
//     node console/measure/main.js cost|size|pipelines [WORKFLOWS]

import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { text } from "node:stream/consumers";
import { setTimeout } from "node:timers/promises";
import { chromium } from "playwright-core";

const LOAD = process.env.LOAD ?? join(import.meta.dirname, "../../target/release/load");
const MUSHER = process.env.MUSHER ?? join(LOAD, "../musher");
const ROUNDS = Number(process.env.ROUNDS ?? 5);
/** Each step is four events. */
const LONG_STEPS = "25000";

/** @typedef {import("playwright-core").Page} Tab */

/** @param {string[]} options */
function load(...options) {
  const child = spawn(LOAD, [...options, "--json"]);
  const announced = once(createInterface({ input: child.stderr }), "line");
  return {
    link: async () => String(await announced).match(/http:\S+/)?.[0] ?? "",
    /** @type {Promise<{ workflows_per_s: number, cpu_us_per_workflow: number }>} */
    figures: text(child.stdout).then((line) => (child.killed ? {} : JSON.parse(line))),
    stop: () => child.kill() && once(child, "exit"),
  };
}

/** @param {number[]} values */
function median(values) {
  return values.toSorted((a, b) => a - b)[values.length >> 1] ?? Number.NaN;
}

/** Takes turns, so that a change in the machine's load falls on all alike. @param {Tab} tab @param {string} workflows */
async function cost(tab, workflows) {
  const cases = ["closed", "#/", "#/runs"].map((page) => ({
    page,
    /** @type {number[]} */ rates: [],
    /** @type {number[]} */ cpu: [],
  }));
  for (let round = 0; round < ROUNDS; round++) {
    for (const { page, rates, cpu } of cases) {
      const serving = page === "closed" ? [] : ["--console", "127.0.0.1:0"];
      const run = load("chain", "--workflows", workflows, ...serving);
      if (page !== "closed") {
        const link = await run.link();
        await tab.goto(link);
        await tab.goto(new URL(page, link).href);
        await tab.locator("h1").waitFor();
      }
      const { workflows_per_s, cpu_us_per_workflow } = await run.figures;
      rates.push(workflows_per_s);
      cpu.push(cpu_us_per_workflow);
      await tab.goto("about:blank");
    }
  }
  for (const { page, rates, cpu } of cases) {
    const figures = { workflows_per_s: median(rates), cpu_us_per_workflow: median(cpu) };
    console.log(JSON.stringify({ page, ...figures, rates, cpu }));
  }
}

/** @param {Tab} tab @param {string} workflows @param {string} store */
async function size(tab, workflows, store) {
  await load("fan-out", "--steps", LONG_STEPS, "--store", store).figures;
  await load("chain", "--workflows", workflows, "--store", store).figures;
  const idle = ["--rate", "1", "--seconds", "1200", "--store", store];
  const host = load("steady", ...idle, "--console", "127.0.0.1:0");
  try {
    const link = await host.link();
    const [url = "", token] = link.split("/ui/#token=");
    await tab.goto(link);
    const headers = { Authorization: `Bearer ${token}` };
    const oldest = await fetch(`${url}/api/runs?oldest_first=true&limit=1`, { headers });
    const long = `run?id=${/** @type {{ runs: { id: string }[] }} */ (await oldest.json()).runs[0]?.id}`;
    const lists = ["", "runs", "runs?status=failed", "runs?label=a%3Db", "runs?id_prefix=a"];
    await time(tab, url, [...lists, long, `${long}&tab=Events`, `${long}&as_of=50000`]);
  } finally {
    await host.stop();
  }
}

/** @param {Tab} tab @param {string} url @param {string[]} pages */
async function time(tab, url, pages) {
  for (const page of pages) {
    const times = [];
    for (let round = 0; round < ROUNDS; round++) {
      await tab.goto("about:blank");
      const began = performance.now();
      await tab.goto(`${url}/ui/#/${page}`);
      await tab.locator("h1").waitFor();
      times.push(Math.round(performance.now() - began));
    }
    console.log(JSON.stringify({ page: `#/${page}`, ms: median(times), times }));
  }
}

/** 1,000 DAGs have ten runs each, and so has one of 10,000 tasks. @param {Tab} tab @param {string} folder */
async function pipelines(tab, folder) {
  const write = (/** @type {string} */ name, /** @type {number} */ size) => {
    const tasks = Array.from({ length: size }, (_, at) => [
      `t${at}`,
      { operator: "EmptyOperator", dependencies: at > 0 ? [`t${(at - 1) >> 1}`] : [] },
    ]);
    const dates = { start_date: "2021-01-01", end_date: "2021-01-10", catchup: true };
    const dag = { schedule: "@daily", ...dates, tasks: Object.fromEntries(tasks) };
    writeFileSync(join(folder, "dags", `${name}.yml`), JSON.stringify({ [name]: dag }, null, 1));
  };
  mkdirSync(join(folder, "dags"));
  for (let at = 0; at < 1000; at++) write(`dag${at}`, 5);
  write("large", 10_000);
  const host = spawn(MUSHER, ["serve", "dags", "--listen=0"], {
    cwd: folder,
    stdio: ["ignore", "pipe", "ignore"],
  });
  try {
    const link =
      String(await once(createInterface({ input: host.stdout }), "line")).match(/http:\S+/)?.[0] ??
      "";
    await tab.goto(link);
    const [url = "", token] = link.split("/ui/#token=");
    const headers = { Authorization: `Bearer ${token}` };
    for (const name of ["dag999", "large"]) {
      const last = `${url}/api/run?id=${name}@2021-01-10T00:00:00Z`;
      while (!(await (await fetch(last, { headers })).text()).includes('"completed"'))
        await setTimeout(1000);
    }
    const large = "run?id=large@2021-01-10T00:00:00Z";
    await time(tab, url, [
      "pipelines",
      "pipelines?search=dag99",
      "attention",
      "runs",
      "schedule?name=dag7",
      "schedule?name=large",
      large,
    ]);
  } finally {
    host.kill();
    await once(host, "exit");
  }
}

const [mode = "", workflows = "1000000"] = process.argv.slice(2);
/** @type {Record<string, (tab: Tab, folder: string) => Promise<void>>} */
const MODES = {
  cost: (tab) => cost(tab, workflows),
  size: (tab, folder) => size(tab, workflows, join(folder, "store")),
  pipelines,
};
const measure = MODES[mode];
if (!measure) throw new Error("choose `cost`, `size` or `pipelines`");
const browser = await chromium.launch({
  executablePath: process.env.CHROMIUM ?? "/usr/bin/chromium",
});
const folder = mkdtempSync("load-");
try {
  await measure(await browser.newPage(), folder);
} finally {
  await browser.close();
  rmSync(folder, { recursive: true });
}
