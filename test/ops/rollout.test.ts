import { expect, test } from "vitest";
import { defineActivity, defineWorkflow } from "../../src/index.js";
import { testBed } from "../support/app.js";
import {
  deploy,
  go,
  ids,
  parked,
  poison,
  queue,
  registerCrashing,
  runsOf,
  startAll,
  stored,
  untilAll,
  where,
} from "./support.js";

test("a ramp holds its share against the starter's family, keeps its ids as it grows, and ends at a drain", async () => {
  const bed = testBed();
  const [app, starter] = await Promise.all([bed.connect(), bed.connect({ current: "v2" })]);
  await deploy(app, "v1");
  await deploy(app, "v2");
  const names = ids("run", 200);
  const share = async () => {
    await Promise.all(names.map((id) => starter.start(parked, undefined, { queue, id, reuse: true })));
    const canaries = await runsOf(app, { family: "v2" });
    await Promise.all(names.map((id) => starter.run(id).terminate()));
    return canaries.map((run) => run.workflowId);
  };

  expect((await app.ops.promote(queue, "v2", { percent: 10 })).warnings).toEqual([]);
  const few = await share();
  expect(few.length).toBeGreaterThan(8);
  expect(few.length).toBeLessThan(35);
  await app.ops.promote(queue, "v2", { percent: 50 });
  const half = await share();
  expect(half).toEqual(expect.arrayContaining(few));
  expect(half.length).toBeGreaterThan(80);
  expect(half.length).toBeLessThan(120);
  expect((await app.ops.retirement("v2")).blockers).toMatchObject([{ code: "ramp", examples: [queue] }]);

  expect((await app.ops.drain(queue, "v2")).newRuns).toMatchObject({ compatibility: "v1", ramp: null });
  expect(await share()).toEqual([]);
  await expect(app.ops.promote(queue, "v2")).rejects.toMatchObject({ code: "no_active_worker" });

  await app.ops.resume(queue, "v2");
  expect((await app.ops.promote(queue, "v2", { percent: 0 })).newRuns.ramp).toBeNull();
  expect((await app.ops.promote(queue, "v2")).newRuns).toMatchObject({ compatibility: "v2", pinnedBy: "promotion" });
  expect((await app.ops.drain(queue, "v2")).newRuns.compatibility).toBe("v1");

  await deploy(app, "v3", { supported: ["v1", "v3"] });
  const { warnings } = await app.ops.promote(queue, "v3", { percent: 5 });
  expect(warnings).toEqual([expect.stringContaining('also supports "v1"')]);
});

test("drain with wait returns once the build's last lease has ended", async () => {
  const app = await testBed().connect();
  let finish = () => {};
  const finished = new Promise<void>((resolve) => (finish = resolve));
  const slow = defineActivity({ name: "slow", run: () => finished });
  await deploy(app, "v1", { activities: [slow] });
  const run = await app.start(slow, undefined, { queue });
  await untilAll(app, "executing");

  const impatient = new AbortController();
  const cut = await app.ops.drain(queue, "v1", {
    wait: true,
    signal: impatient.signal,
    onProgress: () => impatient.abort(),
  });
  expect(cut).toMatchObject({ leasedTasks: 1, drainIntent: "draining" });
  expect(cut.warnings).toEqual([expect.stringContaining("no active worker")]);
  expect(await app.ops.drain(queue, "v1", { wait: true, onProgress: finish })).toMatchObject({ leasedTasks: 0 });
  expect((await run.describe()).status).toBe("completed");
});

test("drain with wait outlasts the lease of a killed worker, with no other process to expire it", async () => {
  const app = await testBed().connect({ lease: "1s" });
  await app.start(where, undefined, { queue, family: "v1" });
  await registerCrashing(app, "v1");
  const [{ taskId }] = (await app.ops.tasks()).tasks;
  await app.router.tasks.claim(taskId, "crashing");
  expect(await app.ops.drain(queue, "v1", { wait: true })).toMatchObject({ leasedTasks: 0 });
  expect((await app.ops.tasks()).tasks).toMatchObject([{ state: "ready", lostLeases: 1 }]);
});

test("an endless run leaves its family only by an upgrade", async () => {
  const app = await testBed().connect({ current: "v1" });
  const endless = defineWorkflow({
    name: "endless",
    async run(ctx, upgrade: boolean) {
      await ctx.waitForSignal(go);
      await ctx.continueAsNew(upgrade, { upgrade });
    },
  });
  await deploy(app, "v1", { workflows: [endless] });
  await deploy(app, "v2", { workflows: [endless], current: "v2" });
  const runs = await Promise.all([false, true].map((up) => app.start(endless, up, { queue, id: `upgrade-${up}` })));
  await app.ops.promote(queue, "v2");
  await Promise.all(runs.map((run) => run.signal(go)));
  await expect
    .poll(() => runsOf(app))
    .toMatchObject([
      { origin: "continue_as_new", compatibility: "v1" },
      { origin: "upgrade", compatibility: "v2", pinnedBy: "promotion" },
    ]);
});

test("dry runs change nothing, mistyped names are told apart, and real actions are audited", async () => {
  const app = await testBed().connect({ source: "a desk" });
  const { ops } = app;
  await deploy(app, "v1");
  await deploy(app, "v2");
  await startAll(app, "parked", ids("run", 3));
  await untilAll(app, "waiting_for_signal");
  await ops.terminate("run-000");
  const code = { workflows: [parked] };

  const before = await stored(app);
  const dry = { dryRun: true };
  const some = { from: "v1", ...dry };
  expect(await ops.drain(queue, "v1", dry)).toMatchObject({
    newRuns: { compatibility: "v2" },
    uncovered: [{ compatibility: "v1", openRuns: 2, examples: ["run-001", "run-002"] }],
  });
  expect((await ops.promote(queue, "v2", dry)).newRuns.compatibility).toBe("v2");
  expect(await ops.cancel(some)).toMatchObject({ cancelled: 2, dryRun: true });
  expect(await ops.terminate(some)).toMatchObject({ terminated: 2 });
  expect(await ops.retry(some)).toMatchObject({ retried: 1 });
  expect(await ops.move(code, { ...some, to: "v2" })).toMatchObject({ moved: 2, warnings: [] });
  expect(await ops.retire("v2", dry)).toMatchObject({ retirable: true, retired: false });
  expect(await ops.check(code, { family: "v1" })).toMatchObject({ checked: 2, diverged: 0 });

  const families = 'Those that exist: "v1", "v2".';
  await expect(ops.drain("order", "v1", dry)).rejects.toThrow('no task queue "order". Those that exist: "orders".');
  await expect(ops.promote(queue, "V2", dry)).rejects.toThrow(`no build "V2" on queue "orders". ${families}`);
  await expect(ops.cancel({ ...dry, from: "vl" })).rejects.toThrow(families);
  await expect(ops.check(code, { family: "vl" })).rejects.toThrow(families);
  await expect(ops.retire("vl", dry)).rejects.toThrow(families);
  await expect(ops.requeue({ state: "dead", buildId: "vl", dryRun: true })).rejects.toThrow(families);
  expect((await ops.move(code, { ...some, to: "vl" })).warnings.join()).toContain(families);
  expect((await ops.retry({ ...some, family: "vl" })).warnings.join()).toContain(families);
  expect((await ops.cancel({ ...dry, from: "v2" })).note).toContain("No run matches");
  expect((await ops.audit({ action: "drian" })).note).toContain("drain");
  expect(await stored(app)).toEqual(before);

  await ops.retire("v1");
  await ops.resume(queue, "v9").catch(() => {});
  const options = { from: "v1", mongoUrl: "mongodb://user:secret@host" };
  await expect(ops.terminate(options)).rejects.toThrow(/^ops.terminate has the unknown field "mongoUrl"(?!.*secret)/);
  await ops.from("a script").terminate({ from: "v1", signal: new AbortController().signal });
  const { entries } = await ops.audit();
  expect(
    entries.map(({ action, source, request, count, outcome }) => [action, source, request, count, outcome]),
  ).toEqual([
    ["terminate", "a script", { from: "v1" }, 2, "done"],
    ["resume", "a desk", { queue, buildId: "v9" }, 0, "unknown_build"],
    ["retire", "a desk", { family: "v1" }, 0, "refused"],
    ["terminate", "a desk", { workflowId: "run-000" }, 1, "done"],
  ]);
});

test("a drain names a route whose only work is a dead task, sent there by another queue's run", async () => {
  const app = await testBed().connect();
  const caller = defineWorkflow({ name: "caller", run: (ctx) => ctx.activity(where, undefined, { queue }) });
  await deploy(app, "v1", { queue: "front", workflows: [caller], activities: [] });
  await app.start(caller, undefined, { queue: "front", id: "run" });
  await expect.poll(async () => (await app.ops.tasks({ queue })).tasks).toHaveLength(1);
  await poison(app, "run", "v1");
  await deploy(app, "v1");
  expect((await app.ops.drain(queue, "v1")).uncovered).toMatchObject([
    { openRuns: 0, deadTasks: 1, examples: ["run"] },
  ]);
});
