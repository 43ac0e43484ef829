import { MongoClient } from "mongodb";
import { expect, test } from "vitest";
import { expiredBefore, proposeRetention } from "../../src/core/retention.js";
import { type App, defineActivity, defineSignal, defineWorkflow } from "../../src/index.js";
import { testBed, untilDiagnosed } from "../support/app.js";
import { mongoUrl } from "../support/namespace.js";

const queue = "orders";
const go = defineSignal<string>("go");
const echo = defineActivity({ name: "echo", run: (_, text: string) => text });
const waiter = defineWorkflow({ name: "waiter", run: (ctx) => ctx.waitForSignal(go) });
const child = defineWorkflow({ name: "child", run: (ctx) => ctx.activity(echo, "from the child") });
const parent = defineWorkflow({
  name: "parent",
  run: async (ctx) => [await ctx.child(child), await ctx.waitForSignal(go)],
});
const chain = defineWorkflow({
  name: "chain",
  async run(ctx, links: number): Promise<string> {
    return links < 3 ? ctx.continueAsNew(links + 1) : `${await ctx.waitForSignal(go)} after ${links}`;
  },
});
const worker = { queue, workflows: [waiter, child, parent, chain], activities: [echo] };

/** The namespace keeps runs for 30 days, and for 100 ms from the first `pass` on. */
async function setUp() {
  const bed = testBed();
  const [app, janitor] = await Promise.all([bed.connect(), bed.connect()]);
  const client = new MongoClient(mongoUrl());
  bed.defer(() => client.close());
  const db = client.db(new URL(mongoUrl()).pathname.slice(1) || "kinroute");
  const count = (name: string) => db.collection(`${bed.namespace}.${name}`).countDocuments();
  const pass = async () => {
    await janitor.ops.retention("100ms");
    return janitor.router.sweeper.applyRetention();
  };
  return {
    bed,
    app,
    count,
    pass,
    async age() {
      const { store } = janitor.router.context;
      const from = app.router.context.store.now();
      await expect.poll(() => store.now()).toBeGreaterThan(from + 200);
    },
    /** A worker with nothing cached, so that it has to replay from what is left. */
    freshWorker: async () => (await bed.connect()).startWorker(worker),
  };
}

const ids = async (app: App) => (await app.ops.runs()).runs.map((run) => run.workflowId);

test("closed runs go 200 at a time, with their histories, and not before their time", async () => {
  const { app, count, pass, age } = await setUp();
  const runs = await Promise.all(Array.from({ length: 451 }, () => app.start(waiter, undefined, { queue })));
  await Promise.all(runs.slice(1).map((run) => run.terminate()));
  await age();
  await app.router.sweeper.applyRetention();
  expect(await count("runs")).toBe(451);

  for (const expected of [
    { more: true, left: 251 },
    { more: true, left: 51 },
    { more: false, left: 1 },
  ]) {
    expect({ more: await pass(), left: await count("runs") }).toEqual(expected);
  }
  expect(await ids(app)).toEqual([runs[0]?.id]);
  expect([await count("steps"), await count("tasks")]).toEqual([0, 1]);
  await expect(runs[1]?.describe()).rejects.toMatchObject({ code: "run_not_found" });
});

test("a parent still has the result of a child that was removed", async () => {
  const { app, pass, age, freshWorker } = await setUp();
  const first = await freshWorker();
  const run = await app.start(parent, undefined, { queue });
  await untilDiagnosed(app, run.id, "waiting_for_signal");
  await first.stop();
  await age();
  await pass();
  expect(await ids(app)).toEqual([run.id]);

  await freshWorker();
  await run.signal(go, "later");
  expect(await run.result()).toEqual(["from the child", "later"]);
});

test("a chain goes on, and gives its first caller the result, after its earlier runs were removed", async () => {
  const { app, count, pass, age, freshWorker } = await setUp();
  const first = await freshWorker();
  const run = await app.start(chain, 0, { queue });
  await untilDiagnosed(app, run.id, "waiting_for_signal");
  await first.stop();
  expect(await count("past_runs")).toBe(3);
  await age();
  await pass();
  expect(await count("past_runs")).toBe(0);

  await freshWorker();
  await run.signal(go, "done");
  expect(await run.result()).toBe("done after 3");
});

test("ids that are reused while their old runs are being removed keep their new runs", async () => {
  const { app, count, pass, age, freshWorker } = await setUp();
  const names = Array.from({ length: 40 }, (_, index) => `order-${index}`);
  const start = (id: string) => app.start(waiter, undefined, { queue, id, reuse: true });
  await Promise.all(names.map(async (id) => (await start(id)).terminate()));
  await age();
  const early = await Promise.all(names.slice(0, 20).map(start));
  const [, ...racing] = await Promise.all([pass(), ...names.slice(20).map(start)]);
  await pass();
  expect([await count("runs"), await count("past_runs")]).toEqual([40, 0]);

  await freshWorker();
  const results = [...early, ...racing].map((run) => run.signal(go, run.id).then(() => run.result()));
  expect(await Promise.all(results)).toEqual(names);
});

test("no process shortens what another keeps, and the command does, after a dry run that counts the loss", async () => {
  const { bed, app, count, age } = await setUp();
  await (await bed.connect({ retention: "365d" })).router.sweeper.applyRetention();
  await (await app.start(waiter, undefined, { queue })).terminate();
  await age();
  const hasty = await bed.connect({ retention: "100ms" });
  for (const process of [app, hasty]) await process.router.sweeper.applyRetention();
  expect(await app.ops.retention()).toMatchObject({ retentionSeconds: 365 * 86_400, expiredRuns: 0 });
  expect(bed.logged.join()).toContain("keeps closed runs for 365d, not 100ms");

  expect(await app.ops.retention("100ms", { dryRun: true })).toMatchObject({ expiredRuns: 1, dryRun: true });
  await hasty.router.sweeper.applyRetention();
  expect(await count("runs")).toBe(1);

  await app.ops.retention("100ms");
  await app.router.sweeper.applyRetention();
  expect(await count("runs")).toBe(0);
  expect((await app.ops.audit({ action: "retention" })).entries).toMatchObject([{ request: { duration: "100ms" } }]);
  await expect(app.ops.retention(365)).rejects.toMatchObject({ code: "invalid_argument" });
});

test("the command names the workers that go by their own setting", async () => {
  const { app, freshWorker } = await setUp();
  await freshWorker();
  const { store } = app.router.context;
  const [{ format, release, ...old }] = await store.workers();
  await store.saveWorker({ ...old, id: "old" });
  expect(await app.ops.retention("365d")).toMatchObject({
    outdatedWorkers: ["old"],
    warnings: [expect.stringContaining('"old"')],
  });
});

test("a default that nobody chose removes nothing until it has stood for its own length", () => {
  const day = 86_400_000;
  const assumed = proposeRetention(undefined, undefined, 400 * day);
  expect([429, 431].map((days) => expiredBefore(assumed, days * day))).toEqual([0, 401 * day]);
  expect(expiredBefore(proposeRetention(assumed, 30 * day, 401 * day), 401 * day)).toBe(371 * day);
});
