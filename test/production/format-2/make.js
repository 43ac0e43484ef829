// Writes data.jsonl: npm run build && node test/production/format-2/make.js
// Once format 2 is released that file must never be written again, since it stands for what users have stored.
import { randomUUID } from "node:crypto";
import { setTimeout as delay } from "node:timers/promises";
import { connect } from "kinroute";
import { dropNamespace, startServices } from "kinroute/dev";
import { save } from "../saved.js";
import { add, definitions, go } from "./workflows.js";

// Errors are stored with their stacks, which would name this machine's folders.
Error.stackTraceLimit = 0;

const queue = "orders";
const namespace = `format-${randomUUID()}`;
const services = await startServices({ log: console.error });
const app = await connect({ mongoUrl: services.mongoUrl, amqpUrl: services.amqpUrl, namespace, source: "make.js" });
const { context, deliveries, sweeper } = app.router;
const code = definitions(true);
const named = (name) => [...code.workflows, ...code.activities].find((definition) => definition.name === name);

// The clock stands still and nothing sweeps, so each run stays where it is put. Whoever reads the data finds it all due.
context.store.now = () => Date.parse("2026-01-01T00:00:00Z");
sweeper.start = () => {};

async function until(what, reached) {
  for (let tries = 0; !(await reached()); tries++) {
    if (tries > 600) throw new Error(`Never reached: ${what}`);
    await delay(50);
  }
}

const start = (id, type, input, more) => app.start(named(type), input, { queue, id, ...more });
const untilEvent = (id, type) =>
  until(`${id} ${type}`, async () => (await app.ops.history(id)).events.some((event) => event.type === type));

async function reach(code, id, ...what) {
  const run = await start(id, ...what);
  await until(`${id} ${code}`, async () => (await app.ops.explain(id)).diagnosis.code === code);
  return run;
}

async function withWorker() {
  await app.startWorker({ queue, id: "v1", buildId: "v1", ...code });
  for (const id of ["failed", "reset"]) await reach("failed", id, "order");
  await reach("failed", "reset-parent", "parent");
  await reach("waiting_for_signal", "tagged", "tagged", undefined, { tags: { customer: "日本" } });
  await reach("workflow_bug", "buggy", "buggy");
  await (await reach("waiting_for_signal", "raced", "raced")).signal(go, "kept");
  await (await start("counter", "counter")).update(add, 4, { requestId: "once" });
  await (await reach("executing", "stopping", "saga")).cancel();
  await untilEvent("stopping", "steps_stopped");
  await reach("executing", "permit", "single", { vendor: "a", n: 1 });
  await reach("limited", "limited", "single", { vendor: "a", n: 2 });
  await start("checkpoint", "resumable");
  await until("a checkpoint", async () => JSON.stringify(await app.ops.explain("checkpoint")).includes('"row":7'));
  await app.ops.pause(queue, { type: "held" });
  await reach("paused", "paused", "held");
  await until("idle", async () => (await app.ops.tasks({ state: "ready" })).tasks.length === 0);
  await app.startWorker({ queue: "canary", id: "c1", buildId: "c1", ...code });
  await app.startWorker({ queue: "canary", id: "c2", buildId: "c2", ...code });
  await app.ops.rollout("canary", "c2");
}

/** From here on nothing is claimed, and messages between runs are stored and not delivered. */
async function withoutWorker() {
  await app.ops.drain(queue, "v1");
  deliveries.expect = () => {};
  for (const id of ["reset", "reset-parent"]) await app.ops.reset(id);
  await start("urgent", "echo", "first", { priority: "high" });
  await start("delayed", "buggy", undefined, { delay: "1d" });
  await app.schedule("yearly", named("buggy"), undefined, { queue, cron: "0 3 1 6 *", timeZone: "Europe/Berlin" });
}

try {
  await withWorker();
  await withoutWorker();
  await save(services.mongoUrl, namespace, new URL("data.jsonl", import.meta.url));
} finally {
  await dropNamespace(services, namespace);
  await services.stop();
}
// As a worker that is killed: its handlers never end.
process.exit();
