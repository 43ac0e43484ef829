import { MongoClient } from "mongodb";
import { afterAll, beforeAll, describe, expect, onTestFinished, test, vi } from "vitest";
import { PAGE_BYTES } from "../../src/core/pages.js";
import * as kinroute from "../../src/index.js";
import { parseUrl } from "../../src/store/mongo/url.js";
import { ids, queue, untilAll } from "../ops/support.js";
import { until } from "../routing/support.js";
import { change, task } from "../store/records.js";
import { testBed } from "../support/app.js";
import { mongoUrl } from "../support/namespace.js";
import { heavyDefinitions, MB, meterMongo } from "./heavy.js";

const definitions = heavyDefinitions(kinroute);
const BLOBS = 8;
const HISTORY = BLOBS * MB;
const SMALL = 50_000;

async function scene(atEnd = onTestFinished) {
  const meter = await meterMongo(mongoUrl());
  const bed = testBed({}, (cleanup) => atEnd(() => cleanup().finally(meter.close)));
  const app = await bed.connect();
  await app.startWorker({ queue, buildId: "v1", ...definitions });
  return {
    bed,
    app,
    ...meter,
    /** A process with cold caches, whose reads are counted. */
    reader: () => bed.connect({ mongoUrl: meter.url }),
    async park(names: string[], input: object) {
      for (const id of names) await app.start("hoard", input, { queue, id });
      await until(async () => {
        const { runs } = await app.ops.runs();
        expect(runs.map(({ diagnosis }) => diagnosis.code)).toEqual(names.map(() => "waiting_for_signal"));
      });
    },
  };
}

test("a run's steps read neither the failures of its tasks nor the results that are on their way to it", async () => {
  const { app, park, reader, bytesReadBy } = await scene();
  await park(["parent"], {});
  const { runId } = await app.ops.explain("parent");
  const later = { state: "delayed", at: Date.now() + 3_600_000 } as const;
  const failure = { name: "Error", message: "down", stack: "s".repeat(4000) };
  const newTasks = ids(`${runId}.`, 50).map((id) => task(id, { ...later, problem: { code: "failed", failure } }));
  const message = { type: "child_closed", outcome: { result: "r".repeat(MB) } };
  newTasks.push(task(`${runId}.p`, { ...later, kind: "message", message }));
  expect(await app.router.context.store.commit(change({ newTasks }))).toBe(true);
  const { ops } = await reader();
  expect(await bytesReadBy(() => ops.steps("parent"))).toBeLessThan(2 * SMALL);
});

test("a sweeper does not read the input of a schedule that waits for its last run", async () => {
  const { app, reader, bytesReadBy } = await scene();
  await app.schedule("yearly", "hoard", { padding: "p".repeat(MB) }, { queue, cron: "0 0 29 2 *", overlap: "buffer" });
  await app.ops.scheduleTrigger("yearly");
  await app.ops.scheduleTrigger("yearly");
  expect((await app.ops.schedules()).schedules).toMatchObject([{ started: 1, waiting: 1 }]);
  const { router } = await reader();
  expect(await bytesReadBy(() => router.schedules.fireDue())).toBeLessThan(SMALL);
});

test("a schedule does not read the payloads of its last run", async () => {
  const { app, reader, bytesReadBy } = await scene();
  await app.schedule("yearly", "hoard", {}, { queue, cron: "0 0 29 2 *" });
  const { workflowId } = await app.ops.scheduleTrigger("yearly");
  await app.ops.terminate(workflowId);
  await app.start("hoard", { padding: "p".repeat(MB) }, { queue, id: workflowId, reuse: true });
  const { ops } = await reader();
  expect(await bytesReadBy(() => ops.schedulePause("yearly"))).toBeLessThan(SMALL);
});

describe("parked runs with long histories", () => {
  let s: Awaited<ReturnType<typeof scene>>;
  let end: () => unknown;
  afterAll(() => end());
  beforeAll(async () => {
    s = await scene((cleanup) => {
      end = cleanup;
    });
    await s.park(ids("long", 3), { blobs: BLOBS });
  });

  test("a list, and 30 explains at once, read no history", async () => {
    const { ops } = await s.reader();
    const waiting = { diagnosis: { code: "waiting_for_signal", message: 'The run waits for the signal "go".' } };
    const list = async () => expect((await ops.runs()).runs).toMatchObject([waiting, waiting, waiting]);
    expect(await s.bytesReadBy(list)).toSatisfy((bytes) => bytes > 0 && bytes < SMALL);
    const explain = async () => expect(await ops.explain("long-000")).toMatchObject({ ...waiting, unreadSignals: 0 });
    expect(await s.bytesReadBy(() => Promise.all(ids("", 30).map(explain)))).toBeLessThan(30 * SMALL);
  });

  test("a page of a history reads that page, and the pages join to the whole", async () => {
    const { ops } = await s.reader();
    expect(await s.bytesReadBy(() => ops.history("long-000", { limit: 1 }))).toBeLessThan(SMALL);
    const joined = [];
    for (let cursor: string | null | undefined; cursor !== null; ) {
      const bytes = await s.bytesReadBy(async () => {
        const page = await ops.history("long-000", { limit: 1000, cursor });
        joined.push(...page.events);
        cursor = page.nextCursor;
      });
      expect(bytes).toBeLessThan(3 * PAGE_BYTES + MB);
    }
    expect(joined.filter(({ result }) => result?.length === MB)).toHaveLength(BLOBS);
    expect(joined).toEqual((await ops.history("long-000")).events);
  });

  test("check, move, reset and a search by build never ask for a long history at once", async () => {
    const { ops, router } = await s.reader();
    const next = await s.bed.connect();
    await next.startWorker({ queue, buildId: "v2", ...definitions });
    const whole = [router, next.router].map(({ context }) => vi.spyOn(context.store, "events"));
    expect(await ops.check(definitions, { family: "v1" })).toMatchObject({ checked: 3, diverged: 0 });
    expect(await ops.move({ from: "v1", to: "v2", dryRun: true })).toMatchObject({ moved: 3 });
    expect(await ops.reset({ from: "v1", status: "running", step: 2, dryRun: true })).toMatchObject({ reset: 3 });
    expect((await ops.runs({ build: "v1" })).runs).toHaveLength(3);
    expect(whole.flatMap(({ mock }) => mock.calls)).toEqual([]);
  });

  test("as 0.1.0 stores them, each is read once in pieces, for all who ask", async () => {
    const client = new MongoClient(mongoUrl());
    onTestFinished(() => client.close());
    const steps = client.db(parseUrl(mongoUrl()).database).collection(`${s.bed.namespace}.steps`);
    const { ops, router } = await s.reader();
    const before = await ops.explain("long-000");
    await steps.updateMany({}, { $unset: { standing: "" } });
    const whole = vi.spyOn(router.context.store, "events");
    const explain = async () => expect(await ops.explain("long-000")).toEqual(before);
    const once = await s.bytesReadBy(() => Promise.all(ids("", 30).map(explain)));
    expect(once).toSatisfy((bytes) => bytes > HISTORY && bytes < 1.5 * HISTORY);
    await ops.runs();
    expect(await s.bytesReadBy(() => ops.runs())).toBeLessThan(SMALL);
    expect(whole).not.toHaveBeenCalled();
  });
});

test("a client that waits for runs with large inputs reads none of them, and gets each large result", async () => {
  const s = await scene();
  const names = ids("fat", 6);
  await s.park(names, { padding: "p".repeat(MB), resultBytes: MB });
  const client = await s.reader();
  const polls = vi.spyOn(client.router.context.store, "heads");
  let results: Promise<unknown[]>;
  const waited = await s.bytesReadBy(async () => {
    results = Promise.all(names.map((id) => client.run(id).result()));
    await expect.poll(() => polls.mock.settledResults.length).toBeGreaterThan(2);
  });
  expect(waited).toBeLessThan(2 * SMALL);
  const ended = await s.bytesReadBy(async () => {
    for (const id of names) await s.app.run(id).signal("go");
    expect((await results).map((result) => result.length)).toEqual(names.map(() => MB));
  });
  expect(ended).toBeLessThan(2 * names.length * MB);

  const first = await client.ops.runs();
  const rest = await client.ops.runs({ cursor: first.nextCursor });
  expect([first, rest].map(({ runs }) => runs.map(({ result }) => result.length))).toEqual([
    [MB, MB, MB],
    [MB, MB, MB],
  ]);
  expect(rest.nextCursor).toBeNull();
  expect((await client.ops.explain(names[0])).result).toHaveLength(MB);
  expect(await s.bytesReadBy(() => client.ops.check(definitions, { family: "v1", type: "other" }))).toBeLessThan(SMALL);
});

test("a large failure is found, grouped and listed whole, and a fan-out is listed by one of its tasks", async () => {
  const s = await scene();
  const message = `The carrier is down. ${"!".repeat(4000)}`;
  const fails = kinroute.defineWorkflow({
    name: "fails",
    run: async () => Promise.reject(new Error("No parcel.", { cause: new Error(message) })),
  });
  const absent = kinroute.defineActivity({ name: "absent", run() {} });
  const fan = kinroute.defineWorkflow({
    name: "fan",
    run: (ctx) => Promise.all(ids("", 500).map((id) => ctx.activity(absent, id))),
  });
  await s.app.startWorker({ queue: "other", buildId: "v1", workflows: [fails, fan] });
  await expect((await s.app.start(fails, undefined, { queue: "other" })).result()).rejects.toThrow("No parcel.");
  const { ops } = await s.reader();
  expect((await ops.runs({ error: "carrier" })).runs).toMatchObject([{ error: { cause: { message } } }]);
  expect((await ops.failures()).groups).toMatchObject([{ error: "Error: No parcel.", count: 1 }]);

  await s.app.start(fan, undefined, { queue: "other" });
  await untilAll(s.app, "no_compatible_worker");
  expect(await s.bytesReadBy(() => ops.runs({ status: "running" }))).toBeLessThan(SMALL);
});
