import { expect, test } from "vitest";
import type { WorkerRecord } from "../../src/core/model.js";
import { drain, passDefault } from "../../src/core/queues.js";
import { defineActivity, defineWorkflow } from "../../src/index.js";
import { queueOf, workerOf } from "../core/support.js";
import { coded, go, parked, sharedBed, times, until, where } from "../routing/support.js";

const on = sharedBed();
const idle = defineWorkflow({ name: "idle", run: () => "done" });
const other = defineActivity({ name: "other", run: (ctx) => ctx.buildId });

test.concurrent("promote refuses a build without workflows or a type in use, also for a share, unless forced", async () => {
  const { app, queue, serve, start } = on("lacking");
  await serve("v1", [idle, parked, where]);
  await (await start(idle)).result();
  await serve("no-workflows", [where]);
  await serve("no-idle", [parked, where]);
  await serve("no-parked", [idle, where]);
  for (const options of [{}, { percent: 10 }, { dryRun: true }]) {
    const refusal = (build: string) => app.ops.promote(queue, build, options).catch((error) => error);
    expect(await refusal("no-workflows")).toMatchObject(coded("incomplete_build", "defines any workflow"));
    expect(await refusal("no-idle")).toMatchObject(coded("incomplete_build", 'the workflow "idle"'));
  }
  expect((await app.ops.promote(queue, "no-parked", { percent: 10 })).warnings.join()).toContain('workflow "parked"');
  const forced = await app.ops.promote(queue, "no-idle", { force: true });
  expect([forced.newRuns.compatibility, forced.warnings.join()]).toEqual([
    "no-idle",
    expect.stringContaining('"idle"'),
  ]);
});

test.concurrent("promote refuses a build whose workers cannot work", async () => {
  const { app, queue, byHand } = on("troubled");
  await byHand("v1");
  await byHand("v2", { troubles: [{ message: "No broker." }] });
  await expect(app.ops.promote(queue, "v2")).rejects.toMatchObject(coded("no_active_worker"));
});

test.concurrent("a worker that lists no types counts as having them all", async () => {
  const { app, queue, serve, start, byHand } = on("unlisted");
  await serve("v1", [idle, where]);
  await (await start(where)).result();
  await serve("v2", [idle]);
  await byHand("v2");
  expect(await app.ops.promote(queue, "v2")).toMatchObject({ newRuns: { compatibility: "v2" }, warnings: [] });
});

test.concurrent("a drain that leaves only an incomplete build says what that lacks, though its workers have left", async () => {
  const { app, queue, serve } = on("heir");
  await (await serve("v1", [idle, parked, where])).stop();
  await serve("v2", [idle, where]);
  const { newRuns, warnings } = await app.ops.drain(queue, "v1");
  expect([newRuns.compatibility, warnings.join()]).toEqual(["v2", expect.stringContaining('workflow "parked"')]);
});

test("the default family passes to a complete build first, and never to one that lacks a kind", () => {
  const having = (...workflow: string[]): Partial<WorkerRecord> => ({ types: { workflow, activity: [] } });
  const first = workerOf("v1", 1, having("a", "b"));
  const others = [
    workerOf("v2", 2, { kinds: ["activity"] }),
    workerOf("v3", 3, having("a")),
    workerOf("v4", 4, having("b", "a")),
  ];
  const heirAmong = (count: number) => {
    const workers = [first, ...others.slice(0, count)];
    return passDefault(drain(queueOf(...workers), "v1", 10), workers, 10).defaultFamily;
  };
  expect([3, 2, 1].map(heirAmong)).toEqual(["v4", "v3", "v1"]);
});

test.concurrent("runs that start before the first worker take its family, and their histories say so", async () => {
  const { serve, start, events, diagnosed } = on("early");
  const waiting = await start(parked);
  await waiting.signal(go);
  const asked = await start(where, undefined, { family: "unversioned" });
  const many = await times(210, () => start(where));
  await serve("v1", [parked, where]);
  const results = await Promise.all([waiting, ...many].map((run) => run.result()));
  expect(new Set(results)).toEqual(new Set(["v1 on v1"]));
  expect((await events(waiting.id))[2]).toMatchObject({ type: "run_moved", from: "unversioned", to: "v1" });
  expect((await diagnosed(asked.id, "no_compatible_worker")).compatibility).toBe("unversioned");
});

test.concurrent("an early run takes the family of a first worker that supports *, once one can run it", async () => {
  const { serve, start } = on("early-any");
  const [activity, workflow] = [await start(where), await start(idle)];
  await serve("v1", [where], { supported: "*" });
  expect(await activity.result()).toBe("v1 on v1");
  expect((await workflow.describe()).compatibility).toBe("unversioned");
  await serve("v1", [idle]);
  await until(async () =>
    expect(await workflow.describe()).toMatchObject({ compatibility: "v1", status: "completed" }),
  );
});

test.concurrent("workers with different activities each lease only their own", async () => {
  const { serve, start } = on("split");
  const both = defineWorkflow({ name: "both", run: (ctx) => Promise.all([ctx.activity(other), ctx.activity(where)]) });
  const host = await on.connect();
  const results: string[] = [];
  host.router.on("fact", (fact) => fact.type === "result" && results.push(fact.result));
  await serve("one", [both, where], { current: "f1" }, host);
  await serve("two", [other], { current: "f1" }, host);
  const runs = await times(30, () => start(both));
  for (const run of runs) expect(await run.result()).toEqual(["two", "f1 on one"]);
  expect(new Set(results)).toEqual(new Set(["completed"]));
});

test.concurrent.for(["activities", "unversioned"])(
  "a shared build of %s that boots first does not keep workflows from the first build that has them",
  async (build) => {
    const { app, queue, serve, start } = on(`boot-${build}`);
    const caller = defineWorkflow({ name: "caller", run: (ctx) => ctx.activity(where) });
    const early = await start(caller);
    await serve(build, [where], { supported: "*" });
    const between = await start(caller);
    await serve("v1", [caller]);
    await serve("v2", [caller]);
    const runs = [early, between, await start(caller)];
    expect(await Promise.all(runs.map((run) => run.result()))).toEqual(runs.map(() => `v1 on ${build}`));
    await expect(app.ops.rollback(queue)).rejects.toMatchObject(coded("no_earlier_family"));
  },
);

test.concurrent("a build that adds workflows takes no runs from one of activities that does not serve its family", async () => {
  const { serve, start } = on("added");
  await serve("v1", [where]);
  await serve("v2", [idle, where]);
  expect(await (await start(where)).result()).toBe("v1 on v1");
});
