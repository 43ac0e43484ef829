// What a heavy run costs a worker and its neighbours, counted in bytes, commits and order.
import { MongoClient } from "mongodb";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { emptyCommit } from "../../src/core/commit.js";
import { type App, defineActivity, defineSignal, defineWorkflow } from "../../src/index.js";
import { Metrics } from "../../src/ops/metrics.js";
import { ownMongod } from "../store/servers.js";
import { testBed, untilDiagnosed } from "../support/app.js";
import { testApp } from "../support/in-memory.js";
import { mongoUrl } from "../support/namespace.js";

vi.setConfig({ testTimeout: 120_000 });

const MB = 1_000_000;
const queue = "heavy";
const on = { queue, family: "v1" };
const times = <T>(count: number, one: (n: number) => Promise<T>) =>
  Promise.all(Array.from({ length: count }, (_, n) => one(n)));

const begin = defineSignal("begin");
const item = defineSignal<string>("item");
const make = defineActivity({ name: "make", run: (_, bytes: number) => "x".repeat(bytes) });
const measure = defineActivity({ name: "measure", run: (_, text: string) => text.length });
const light = defineWorkflow({ name: "light", run: () => "done" });
const parked = defineWorkflow({ name: "parked", run: (ctx, _?: string) => ctx.waitForSignal(begin) });

function serve(app: App, ...workflows) {
  return app.startWorker({ queue, buildId: "v1", concurrency: 200, workflows, activities: [make, measure] });
}

/** The size of each answer that these methods of the app's store give, and of each commit. A changed task keeps its input unwritten. */
function watch(app: App, ...methods: string[]) {
  const { store } = app.router.context;
  const sizeOf = (value) => JSON.stringify(value instanceof Map ? [...value] : value).length;
  const sizes: number[] = [];
  for (const method of methods) {
    const real = store[method].bind(store);
    store[method] = async (...args) => {
      const answer = await real(...args);
      sizes.push(sizeOf(method === "commit" ? { ...args[0], changedTasks: [] } : answer));
      return answer;
    };
  }
  return { most: () => Math.max(...sizes), total: () => sizes.reduce((sum, size) => sum + size, 0) };
}

describe("a batch", () => {
  test("that meets long histories goes on without them, and reads each in pieces", async () => {
    const bed = testBed();
    const dormant = defineWorkflow({
      name: "dormant",
      async run(ctx) {
        const results = await times(4, () => ctx.activity(make, MB));
        await ctx.sleep("1d");
        return results.join("").length;
      },
    });
    const [maker, cold] = [await bed.connect(), await bed.connect()];
    const worker = await serve(maker, dormant);
    const runs = await times(20, () => cold.start(dormant, undefined, on));
    for (const { id } of runs) await untilDiagnosed(cold, id, "sleeping");
    await worker.stop().then(() => maker.close());

    const { store } = cold.router.context;
    const timers = await store.oldest({ kind: "message", ...on }, "delayed", Infinity, 20);
    const changedTasks = timers.map((task) => ({ task: { ...task, at: 0, version: 2 }, was: 1 }));
    expect(await store.commit({ ...emptyCommit(), changedTasks })).toBe(true);
    const [inLoop, inPieces] = [watch(cold, "events"), watch(cold, "eventPage")];
    const order: string[] = [];
    const woken = timers.map(({ id }) => cold.router.deliveries.wake(id).then(() => order.push("timer")));
    await Promise.all([...woken, cold.start(light, undefined, on).then(() => order.push("neighbour"))]);
    expect(order.indexOf("neighbour")).toBeLessThan(5);

    await serve(cold, dormant);
    expect(await Promise.all(runs.map((run) => run.result()))).toEqual(Array(20).fill(4 * MB));
    expect(inLoop.most()).toBeLessThan(20 * MB);
    expect(inPieces.most()).toBeLessThan(7 * MB);
    expect(inLoop.total() + inPieces.total()).toBeLessThan(2.5 * 80 * MB);
  });

  test.each([
    ["in memory", async () => testApp()],
    ["on MongoDB", () => testBed().connect()],
  ])("%s reads and rewrites a bounded part of runs and tasks with large inputs", async (_, open) => {
    const app = await open();
    const runs = await times(40, () => app.start(parked, "x".repeat(MB), on));
    const singles = await times(40, () => app.start(measure, "x".repeat(MB), on));
    const [reads, commits] = [watch(app, "runs", "tasks"), watch(app, "commit")];
    await Promise.all(runs.map((run) => run.terminate()));
    await serve(app);
    expect(await Promise.all(singles.map((run) => run.result()))).toEqual(Array(40).fill(MB));
    expect(reads.most()).toBeLessThan(18 * MB);
    expect(commits.most()).toBeLessThan(18 * MB);
  });

  test("takes a part of one run's 3,000 signals, with one read of their receipts", async () => {
    const app = testApp();
    const run = await app.start(parked, undefined, on);
    const receipts = vi.spyOn(app.router.context.store, "receipts");
    let accepted = 0;
    const sent = times(3000, (n) => run.signal(item, `${n}`, { requestId: `${n % 2900}` }).then(() => accepted++));
    await app.start(light, undefined, on);
    expect(accepted).toBeLessThanOrEqual(100);
    await sent;
    expect(receipts.mock.calls.length).toBeLessThanOrEqual(3000 / 100);
    const { events } = await app.ops.history(run.id);
    expect(events.slice(1).map(({ input }) => input)).toEqual(Array.from({ length: 2900 }, (_, n) => `${n}`));
  });

  test("of 50 inputs of 1 MB commits on a MongoDB with a 256 MB cache, beside other starts", async () => {
    const server = await ownMongod(["--replSet=rs", "--wiredTigerCacheSizeGB=0.25"]);
    onTestFinished(() => server.stop());
    const url = `mongodb://${server.host}/?directConnection=true`;
    const admin = new MongoClient(url);
    await admin.db("admin").command({ replSetInitiate: { _id: "rs", members: [{ _id: 0, host: server.host }] } });
    await vi.waitUntil(async () => (await admin.db("admin").command({ hello: 1 })).isWritablePrimary, 60_000);
    await admin.close();

    const bed = testBed({ mongoUrl: url });
    const app = await bed.connect();
    const wide = defineWorkflow({
      name: "wide",
      async run(ctx) {
        const lengths = await times(50, () => ctx.activity(measure, "x".repeat(MB)));
        await ctx.activity(measure, "last");
        return lengths;
      },
    });
    await serve(app, wide, light);
    const commits = watch(app, "commit");
    const runs = await times(2, () => app.start(wide, undefined, on));
    expect(await (await app.start(light, undefined, on)).result()).toBe("done");
    for (const run of runs) expect(await run.result()).toEqual(Array(50).fill(MB));
    expect(commits.most()).toBeLessThan(18 * MB);
    expect(bed.logged.filter((line) => line.includes("lease"))).toEqual([]);

    // The new run begins with all 50 MB.
    await app.ops.reset(runs[0].id, { step: 51 });
    expect(await app.run(runs[0].id).result()).toEqual(Array(50).fill(MB));
  });
});

describe("a worker's live workflows", () => {
  /** Runs `count` at once, and gives how often their code began and the bytes of history that were read. */
  async function together(count: number, code) {
    const app = testApp({ patience: "1m" });
    let replays = 0;
    const workflow = defineWorkflow({ name: "heavy", run: (ctx) => ++replays && code(ctx) });
    await serve(app, workflow);
    const reads = watch(app, "events", "eventPage");
    await times(count, async () => (await app.start(workflow, undefined, on)).result());
    return { replays, read: reads.total() };
  }
  const holder = async (ctx) => {
    const held = await ctx.activity(make, MB);
    for (let step = 0; step < 20; step++) await ctx.activity(measure, "x");
    return held.length;
  };

  test("stay live in 100 runs that each hold a 1 MB result", async () => {
    const { replays, read } = await together(100, holder);
    expect(replays).toBe(100);
    expect(read).toBeLessThan(MB);
  });

  test("do not push each other out where they are too many", async () => {
    const { replays, read } = await together(115, holder);
    expect(replays).toBeLessThan(115 + 15 * 21);
    expect(read).toBeLessThan(15 * 21 * MB);
  });

  test("are let go by a large run that begins a long sleep", async () => {
    let replays = 0;
    const app = testApp();
    const sleeper = defineWorkflow({
      name: "sleeper",
      async run(ctx) {
        replays++;
        const held = await ctx.activity(make, MB);
        for (const duration of ["1m", "1d", "1m"]) await ctx.sleep(duration);
        return held.length;
      },
    });
    await serve(app, sleeper);
    const run = await app.start(sleeper, undefined, on);
    await app.advance("2d");
    expect([await run.result(), replays]).toEqual([MB, 2]);
  });

  test("stay live in runs whose histories together are larger than the cache", async () => {
    const { replays, read } = await together(12, async (ctx) => {
      for (let step = 0; step < 10; step++) await ctx.activity(measure, "x".repeat(MB));
    });
    expect(replays).toBe(12);
    expect(read).toBeLessThan(MB);
  });
});

test("a run near its limit is named once in the log and the metrics, and by explain", async () => {
  const warnings: string[] = [];
  const log = (_: object, message: string) => void warnings.push(message);
  const app = testApp({ patience: "1m", logger: { info() {}, warn: log, error: log } });
  const filling = defineWorkflow({
    name: "filling",
    async run(ctx) {
      while (!ctx.nearLimit()) await ctx.activity(make, MB);
      await ctx.activity(make, 1);
      await ctx.waitForSignal(begin);
    },
  });
  await serve(app, filling);
  const metrics = new Metrics(app.router, () => app.ops.status());
  const { id } = await app.start(filling, undefined, on);
  await app.advance(0);
  expect(warnings).toEqual(["A run is near the limit of its history"]);
  expect(await metrics.scrape()).toContain('kinroute_runs_near_limit_total{task_queue="heavy",compatibility="v1"} 1');
  expect((await app.ops.explain(id)).history).toMatchObject({ nearLimit: true, bytes: expect.closeTo(51 * MB, -6) });
});

describe("signals that wait through many continuations", () => {
  const relay = defineWorkflow({
    name: "relay",
    async run(ctx, { next, count }: { next: number; count: number }) {
      if (next === 0) await ctx.waitForSignal(begin);
      for (const end = next + 20; next < end; next++) {
        if (Number.parseInt(await ctx.waitForSignal(item), 10) !== next) throw new Error(`Signal ${next} is lost.`);
      }
      return next < count ? ctx.continueAsNew({ next, count }) : next;
    },
  });

  async function chain(count: number, sent = count) {
    const bed = testBed();
    const app = await bed.connect();
    const mongo = new MongoClient(mongoUrl());
    bed.defer(() => mongo.close());
    await serve(app, relay);
    const run = await app.start(relay, { next: 0, count }, on);
    await times(sent, (n) => run.signal(item, `${n}`.padEnd(1000)));
    await run.signal(begin);
    const stored = async () => {
      const sum = [{ $group: { _id: null, bytes: { $sum: { $bsonSize: "$$ROOT" } } } }];
      return (await mongo.db("kinroute").collection(`${bed.namespace}.steps`).aggregate(sum).next())?.bytes ?? 0;
    };
    return { app, run, stored, store: app.router.context.store };
  }

  test("are stored in proportion to their number, and removed with their chain", async () => {
    const [few, many] = [await chain(200), await chain(2000)];
    expect([await few.run.result(), await many.run.result()]).toEqual([200, 2000]);
    expect(await many.stored()).toBeLessThan(13 * (await few.stored()));
    await many.store.purge(Infinity, 1000, 2);
    expect(await many.stored()).toBe(0);
  });

  test("outlive the runs that first had them, and a reset", async () => {
    const { app, run, store, stored } = await chain(100, 400);
    expect(await run.result()).toBe(100);
    const signals = async () =>
      (await app.ops.history(run.id)).events.filter(({ name, type }) => type === "signal_received" && name === "item");
    const [{ closedAt }] = await store.runs([run.id]);
    expect(await store.purge(closedAt, 1000, 2)).toBe(4);
    expect((await signals()).map(({ input }) => Number.parseInt(input as string, 10))).toEqual(
      Array.from({ length: 320 }, (_, n) => 80 + n),
    );

    await app.ops.reset(run.id, { step: 1 });
    expect(await app.run(run.id).result()).toBe(100);
    expect(await store.purge(closedAt + 1, 1000, 2)).toBe(1);
    expect(await signals()).toHaveLength(320);
    await store.purge(Infinity, 1000, 2);
    expect(await stored()).toBe(0);
  });
});
