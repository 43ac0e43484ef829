import { expect, onTestFinished, test, vi } from "vitest";
import { defineActivity, defineWorkflow, KinrouteError } from "../../src/index.js";
import { COMMANDS } from "../../src/ops/commands/index.js";
import { createTestApp } from "../../src/testing/index.js";
import { deploy, go, ids, parked, queue, registerCrashing, runsOf, startAll, where } from "../ops/support.js";

const quiet = { info() {}, warn() {}, error() {} };
const PLAN = { steps: [50, 100], bake: "5s" };

const failing = (when: (id: string) => boolean) =>
  defineActivity({
    name: "where",
    retry: { attempts: 1 },
    run(ctx) {
      if (when(ctx.workflowId)) throw new Error("The bank said no");
      return ctx.buildId;
    },
  });
const job = defineWorkflow({ name: "job", run: (ctx) => ctx.activity(where) });
const buggy = defineWorkflow({ name: "job", run: async (ctx) => (await ctx.activity(where)).no.such });

async function stage(canary = {}, baseline = {}) {
  const app = createTestApp({ logger: quiet });
  onTestFinished(() => app.close());
  const code = { workflows: [job, parked] };
  const workers = {
    v1: await deploy(app, "v1", { ...code, ...baseline }),
    v2: await deploy(app, "v2", { ...code, ...canary }),
  };
  let round = 0;
  /** Starts runs each second, until the rollout is over. */
  async function traffic(perSecond = 20, seconds = 60) {
    for (let left = seconds; left > 0; left--) {
      await startAll(app, "job", ids(`job${round++}`, perSecond));
      await app.advance("1s");
      const { status, move } = await app.ops.rollouts(queue);
      if (status !== "running" && (move?.done ?? true)) break;
    }
    return app.ops.rollouts(queue);
  }
  const newRuns = async () => (await app.ops.builds(queue)).newRuns;
  const drained = async () => (await app.ops.builds(queue)).buildIds.filter((b) => b.drainedAt).map((b) => b.buildId);
  return { app, ops: app.ops, store: app.router.context.store, workers, traffic, newRuns, drained };
}

test("a good build is promoted step by step, each on record, and old runs that replay follow it", async () => {
  const { app, ops, store, traffic, newRuns } = await stage();
  await startAll(app, "parked", ids("old", 120));
  expect(await ops.rollout(queue, "v2", { ...PLAN, move: true })).toMatchObject({ status: "running", percent: 50 });
  expect((await ops.status()).rollouts).toMatchObject([{ buildId: "v2", status: "running" }]);
  const ended = await traffic();
  expect(ended).toMatchObject({ status: "promoted", percent: 100, move: { moved: 120, skipped: 0, done: true } });
  expect(await newRuns()).toMatchObject({ compatibility: "v2", ramp: null });
  expect(await ops.rollout(queue, "v2", { wait: true })).toMatchObject({
    status: "promoted",
    startedAt: ended.startedAt,
  });
  const acts = (await ops.audit()).entries.filter(({ source }) => source === "rollout").reverse();
  expect(acts.map(({ action, request }) => request.status ?? action)).toEqual([
    "running",
    "running",
    "promoted",
    "move",
  ]);
  expect(acts[2].request.evidence).toContainEqual(expect.objectContaining({ type: "where" }));
  expect(await store.tallies((await store.rollouts({ queue }))[0].id)).toEqual([]);
});

test("a failing activity is rolled back, and the report names it", async () => {
  const { app, ops, traffic, newRuns, drained } = await stage({ activities: [failing(() => true)] });
  await ops.rollout(queue, "v2", PLAN);
  const { status, evidence, reason, rescue } = await traffic();
  expect(status).toBe("rolled_back");
  const found = evidence.find(({ type }) => type === "where");
  expect(found).toMatchObject({ baseline: { failed: 0 }, problem: "Error: The bank said no" });
  expect(await ops.explain(found.examples[0])).toMatchObject({ status: "failed", compatibility: "v2" });
  expect(reason).toMatch(/on build "v2", 0 of \d+ \(0%\) in family "v1"/);
  expect([await newRuns(), await drained()]).toMatchObject([{ compatibility: "v1", ramp: null }, ["v2"]]);
  expect(await ops.rollout(queue, "v2")).toMatchObject({ status: "rolled_back" });
  expect(rescue).toContain("kinroute reset --queue orders --build v2 --status failed --family v1");
  expect(await ops.reset({ queue, build: "v2", status: "failed", family: "v1" })).toMatchObject({ skipped: [] });
  expect(await runsOf(app, { status: "failed" })).toEqual([]);
  expect(await ops.rollback(queue)).toMatchObject({ to: "v1", warnings: [expect.stringContaining("already")] });
});

test("a move is advised only while the withdrawn family has an open run", async () => {
  const { app, ops, traffic } = await stage({ workflows: [buggy, parked] });
  await ops.rollout(queue, "v2", PLAN);
  await startAll(app, "job", ids("job", 80));
  expect((await traffic(0)).rescue[0]).toBe("kinroute move --queue orders --from v2 --to v1");
  await ops.terminate({ from: "v2" });
  expect((await ops.rollouts(queue)).rescue).toEqual([
    "kinroute reset --queue orders --build v2 --status failed --family v1",
  ]);
});

test("whoever waits for a rollout hears its verdict once, however long its move takes", async () => {
  const { app, ops, traffic } = await stage({ workflows: [buggy, parked] });
  await ops.rollout(queue, "v2", { ...PLAN, move: true });
  await startAll(app, "job", ids("job", 80));
  await app.advance(0);
  vi.spyOn(app.router.questions, "ask").mockRejectedValue(new KinrouteError("unavailable", "Nobody answers."));
  const told: string[] = [];
  const stop = new AbortController();
  const caller = { tell: (line: string) => told.push(line), signal: stop.signal };
  const waiting = ops.perform("rollout", COMMANDS.rollout, { queue, buildId: "v2", wait: true }, caller);
  const { status, reason } = await traffic(0, 40);
  stop.abort();
  expect([status, await waiting]).toMatchObject(["rolled_back", { reason }]);
  expect(told.join()).toContain('Runs moved to family "v1" so far: 0. Nobody answers.');
  expect(told.join()).not.toContain(reason);
});

test("one batch of runs is enough for a verdict, and with move a TypeError fails none", async () => {
  const { app, ops, traffic } = await stage({ workflows: [buggy, parked] });
  await ops.rollout(queue, "v2", { ...PLAN, move: true });
  const runs = await startAll(app, "job", ids("job", 80));
  expect(await traffic(0)).toMatchObject({ status: "rolled_back", move: { skipped: 0 }, stranded: { count: 0 } });
  expect(new Set(await Promise.all(runs.map((run) => run.result())))).toEqual(new Set(["v1", "v2"]));
});

test("one run that fails a hundred times is one failure", async () => {
  const fan = defineWorkflow({
    name: "fan",
    run: (ctx) => Promise.allSettled(ids("part", 100).map(() => ctx.activity(where))).then(() => {}),
  });
  const { app, ops, traffic } = await stage({
    workflows: [job, parked, fan],
    activities: [failing((id) => id === "poison")],
  });
  await ops.rollout(queue, "v2", PLAN);
  await startAll(app, "fan", ["poison"], undefined, "v2");
  const { status, evidence } = await traffic();
  expect([status, evidence.find(({ type }) => type === "where").canary.failed]).toEqual(["promoted", 1]);
});

test("a shared outage ends as inconclusive, with new runs back and nothing drained", async () => {
  const down = { activities: [failing(() => true)] };
  const { ops, traffic, newRuns, drained } = await stage(down, down);
  await ops.rollout(queue, "v2", { ...PLAN, timeout: "15s" });
  expect(await traffic()).toMatchObject({
    status: "inconclusive",
    percent: 0,
    reason: expect.stringContaining("Both sides"),
  });
  expect([await newRuns(), await drained()]).toMatchObject([{ compatibility: "v1", ramp: null }, []]);
});

test("an outage that begins at 100% is not blamed on the build, whose runs it fails later", async () => {
  let down = false;
  const late = defineWorkflow({ name: "job", run: (ctx) => ctx.sleep("6s").then(() => ctx.activity(where)) });
  const code = { workflows: [late], activities: [failing(() => down)] };
  const { ops, traffic } = await stage(code, code);
  await ops.rollout(queue, "v2", { steps: [100], bake: "30s" });
  await traffic(10, 8);
  down = true;
  expect(await traffic(10, 12)).toMatchObject({ status: "running", percent: 50, waitingFor: "outage" });
});

test("a build is not promoted while a pause keeps its activities from failing", async () => {
  const { ops, traffic } = await stage({ activities: [failing(() => true)] });
  await ops.pause(queue);
  await ops.rollout(queue, "v2", { ...PLAN, bake: "1s" });
  expect(await traffic(30, 6)).toMatchObject({ percent: 50, reason: expect.stringContaining("kinroute unpause") });
  await ops.unpause(queue);
  expect(await traffic()).toMatchObject({ status: "rolled_back" });
});

test("too few runs are told with the number that is missing", async () => {
  const { app, ops, traffic } = await stage();
  await ops.rollout(queue, "v2", { bake: "2s", timeout: "1m" });
  await app.advance("3s");
  expect((await ops.rollouts(queue)).reason).toContain("At 5% that takes about 400 more on the queue.");
  await ops.abort(queue);
  await ops.rollout(queue, "v2", { steps: [100], bake: "2s", timeout: "1m" });
  expect((await traffic(24, 3)).reason).toMatch(/Too few runs: \d+ do not yet.* 73 at least/);
  await startAll(app, "job", ["one more"]);
  expect(await traffic(0, 5)).toMatchObject({ status: "promoted", reason: expect.stringContaining("73 runs") });
});

test.for([
  ["a timeout", (app) => app.advance("20s")],
  ["abort", (app) => app.ops.abort(queue)],
  ["a drain of the build", (app) => app.ops.drain(queue, "v3")],
])("a rollback after %s withdraws the rollout's build, and not the baseline", async ([, end]) => {
  const { app, ops, newRuns, drained } = await stage();
  await ops.promote(queue, "v2");
  await deploy(app, "v3", { workflows: [job, parked] });
  await ops.rollout(queue, "v3", { ...PLAN, timeout: "15s" });
  await end(app);
  expect(await ops.rollback(queue)).toMatchObject({ from: "v3", to: "v2" });
  expect([await newRuns(), await drained()]).toMatchObject([{ compatibility: "v2" }, ["v3"]]);
});

test("it waits for a worker, and rolls back a build whose workers then vanish", async () => {
  const { app, ops, workers, traffic } = await stage();
  await workers.v2.stop();
  expect(await ops.rollout(queue, "v2", PLAN)).toMatchObject({ percent: 0, waitingFor: "worker" });
  const back = await deploy(app, "v2", { workflows: [job, parked] });
  expect(await traffic(5, 2)).toMatchObject({ percent: 50 });
  await back.stop();
  expect(await traffic(5)).toMatchObject({ status: "rolled_back", reason: expect.stringContaining("blocked for") });
});

test.for([
  ["promote", (ops) => ops.promote(queue, "v2"), { compatibility: "v2", ramp: null }],
  ["ramp", (ops) => ops.promote(queue, "v2", { percent: 7 }), { compatibility: "v1", ramp: { percent: 7 } }],
  ["drain", (ops) => ops.drain(queue, "v2").then(() => ops.resume(queue, "v2")), { compatibility: "v1", ramp: null }],
  ["rollback", (ops) => ops.rollback(queue), { compatibility: "v1", ramp: null }],
  ["abort", (ops) => ops.abort(queue), { compatibility: "v1", ramp: null }],
])("an operator's %s stops it, and stands", async ([, act, expected]) => {
  const { app, ops, newRuns } = await stage();
  await ops.rollout(queue, "v2", PLAN);
  await act(ops);
  expect(await ops.rollouts(queue)).toMatchObject({ status: "stopped" });
  await app.advance("3h");
  expect(await newRuns()).toMatchObject(expected);
});

test("what cannot be rolled out is refused, with the way forward", async () => {
  const { app, ops } = await stage();
  await deploy(app, "v1.1", { current: "v1", workflows: [job, parked] });
  await deploy(app, "v3");
  await startAll(app, "job", ["used"]);
  const refused = (call, code, words) =>
    expect(call).rejects.toMatchObject({ code, message: expect.stringContaining(words) });
  await refused(ops.rollouts(queue), "no_rollout", "kinroute rollout orders");
  await refused(ops.rollback(queue), "no_earlier_family", "kinroute drain");
  await refused(ops.rollout(queue, "v2", { steps: "50,20,100" }), "invalid_argument", "do not rise");
  await refused(ops.rollout(queue, "v1.1"), "same_family", "build id of its own");
  await refused(ops.rollout(queue, "v9"), "unknown_build", '"v2"');
  await refused(ops.rollout(queue, "v3"), "incomplete_build", '"job"');
  const both = await Promise.all([ops.rollout(queue, "v2"), ops.rollout(queue, "v2")]);
  expect(both[0].startedAt).toEqual(both[1].startedAt);
  await refused(ops.rollout(queue, "v3"), "rollout_running", "kinroute abort orders");
});

test("rollback needs no worker, resumes what the deploy drained, and does not swing back", async () => {
  const { app, ops, workers, newRuns, drained } = await stage();
  await registerCrashing(app, "v1");
  await app.router.tasks.deregister("crashing");
  await (await deploy(app, "v1-bad", { current: "v1" })).stop();
  await ops.drain(queue, "v1-bad");
  await app.advance("1m");
  await ops.promote(queue, "v2");
  await ops.drain(queue, "v1");
  await workers.v1.stop();
  expect(await ops.rollback(queue, { dryRun: true })).toMatchObject({ resumed: ["v1"], drained: ["v2"] });
  expect(await newRuns()).toMatchObject({ compatibility: "v2" });
  expect((await ops.rollback(queue)).warnings).toEqual([expect.stringContaining("New runs wait")]);
  await ops.rollback(queue);
  await app.advance("1h");
  expect(await drained()).toEqual(["v2", "v1-bad"]);
  const [run] = await startAll(app, "job", ["next"]);
  expect((await ops.status()).routes).toContainEqual(expect.objectContaining({ compatibility: "v1", blockedTasks: 1 }));
  await deploy(app, "v1", { workflows: [job] });
  expect(await run.result()).toBe("v1");
});

test("retire --unneeded leaves nothing of a family whose runs and workers have gone", async () => {
  const { app, ops, store, workers } = await stage();
  const [run] = await startAll(app, "parked", ["old"]);
  await ops.promote(queue, "v2");
  expect(await ops.retire({ unneeded: true })).toMatchObject({ retired: [], switchOff: [] });
  await run.signal(go);
  await run.result();
  const expected = { retired: ["v1"], switchOff: [{ taskQueue: queue, buildId: "v1", workers: 1 }] };
  expect(await ops.retire({ unneeded: true, dryRun: true })).toMatchObject(expected);
  expect(await store.routes()).toHaveLength(2);
  expect(await ops.retire({ unneeded: true })).toMatchObject(expected);
  await workers.v1.stop();
  await ops.retire({ unneeded: true });
  expect(await store.routes()).toEqual([{ queue, family: "v2" }]);
  expect((await ops.builds(queue)).buildIds.map(({ buildId }) => buildId)).toEqual(["v2"]);
  expect(await runsOf(app)).toHaveLength(1);
});

test("waiting for a move ends, with the cause, when no worker or server is left", async () => {
  const { app, ops, store, workers } = await stage();
  await startAll(app, "parked", ids("old", 3));
  await ops.rollout(queue, "v2", { ...PLAN, move: true });
  await app.router.sweeper.stop();
  const [running] = await store.rollouts({ queue });
  await store.saveRollout({
    ...running,
    version: running.version + 1,
    verdict: "promoted",
  });
  await Promise.all([workers.v1.stop(), workers.v2.stop()]);
  const ended = ops.rollout(queue, "v2", { wait: true });
  await expect.poll(async () => (await ops.rollouts(queue)).move?.problem, { timeout: 20_000 }).toContain("v2");
  await app.advance("5m");
  expect(await ended).toMatchObject({ status: "promoted", move: { moved: 0, done: true } });
});
