// Restate's side of the comparison. ../../README.md gives the line protocol.

import assert from "node:assert";
import { randomUUID } from "node:crypto";
import http from "node:http";
import http2 from "node:http2";
import readline from "node:readline";
import { setTimeout as delay } from "node:timers/promises";
import * as restate from "@restatedev/restate-sdk";

const [ingressPort, adminPort, servicePort] = process.argv.slice(2).map(Number);
const host = "127.0.0.1";
const agent = new http.Agent({ keepAlive: true, maxFreeSockets: 2000 });

const chainWorkflow = restate.workflow({
  name: "chain",
  handlers: {
    /** @type {(ctx: restate.WorkflowContext, input: {value: number, steps: number}) => Promise<number>} */
    run: async (ctx, { value, steps }) => {
      for (let i = 0; i < steps; i++) value = await ctx.run("step", () => value + 1);
      return value;
    },
  },
});

/** @typedef {{steps: number, items: {quantity: number}[]}} Order */

/** @type {Order} */
const sampleOrder = JSON.parse(process.env.PEER_ORDER ?? "");

/** @type {(order: Order) => Order} */
const changed = (order) => ({
  ...order,
  steps: order.steps + 1,
  items: order.items.map((item) => ({ ...item, quantity: item.quantity + 1 })),
});

const orderWorkflow = restate.workflow({
  name: "order",
  handlers: {
    /** @type {(ctx: restate.WorkflowContext, input: {value: Order, steps: number}) => Promise<Order>} */
    run: async (ctx, { value, steps }) => {
      for (let i = 0; i < steps; i++) value = await ctx.run("change", () => changed(value));
      return value;
    },
  },
});

const sleeper = restate.workflow({
  name: "sleeper",
  handlers: {
    /** @type {(ctx: restate.WorkflowContext) => Promise<void>} */
    run: async (ctx) => await ctx.sleep(3600_000),
  },
  // By default, a sleeping workflow keeps its stream open for a minute.
  options: { inactivityTimeout: 1 },
});

/** @type {(port: number, path: string, body: object) => Promise<any>} */
function post(port, path, body) {
  const headers = { "content-type": "application/json", accept: "application/json" };
  return new Promise((resolve, reject) => {
    const request = http.request({ host, port, path, method: "POST", headers, agent }, (reply) => {
      let text = "";
      reply.on("data", (chunk) => (text += chunk));
      reply.on("end", () => {
        if (Number(reply.statusCode) < 300) resolve(JSON.parse(text));
        else reject(new Error(`${path}: ${text}`));
      });
    });
    request.on("error", reject).end(JSON.stringify(body));
  });
}

/** @type {(attempt: () => Promise<unknown>) => Promise<unknown>} */
async function untilUp(attempt) {
  for (;;) {
    try {
      return await attempt();
    } catch {
      await delay(20);
    }
  }
}

/** @type {(value: number, steps: number) => Promise<void>} */
async function chain(value, steps) {
  const result = await post(ingressPort, `/chain/${randomUUID()}/run`, { value, steps });
  assert.strictEqual(result, value + steps);
}

/** @type {(number: number, steps: number) => Promise<void>} */
async function order(_number, steps) {
  const result = await post(ingressPort, `/order/${randomUUID()}/run`, { value: sampleOrder, steps });
  assert.strictEqual(result.steps, steps);
}

const park = () => post(ingressPort, `/sleeper/${randomUUID()}/run/send`, {});

/** @type {(count: number) => Promise<void>} */
async function untilSuspended(count) {
  const query = "select count(*) as n from sys_invocation_status where status = 'suspended'";
  while ((await post(adminPort, "/query", { query })).rows[0].n < count) await delay(200);
}

/** @type {(line: string) => Promise<void>} */
async function serve(line) {
  const [verb, ...numbers] = line.split(" ");
  const [inFlight, steps, count, seconds] = numbers.map(Number);
  const job = { park, order }[verb] ?? chain;
  /** @type {number[]} */
  const latencies = [];
  const began = performance.now();
  let next = 0;
  const slot = async () => {
    while (next < count && performance.now() - began < seconds * 1e3) {
      const started = performance.now();
      await job(next++, steps);
      latencies.push(performance.now() - started);
    }
  };
  await Promise.all(Array.from({ length: inFlight }, slot));
  if (verb === "park") await untilSuspended(latencies.length);
  console.log("REPLY", JSON.stringify([(performance.now() - began) / 1e3, latencies]));
}

const handler = restate.createEndpointHandler({ services: [chainWorkflow, orderWorkflow, sleeper] });
http2.createServer({ maxSessionMemory: 256 }, handler).listen(servicePort, host);
await untilUp(() => post(adminPort, "/deployments", { uri: `http://${host}:${servicePort}` }));
await untilUp(() => chain(0, 0));
for await (const line of readline.createInterface({ input: process.stdin })) await serve(line);
process.exit(0);
