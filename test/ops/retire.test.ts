import { expect, test, vi } from "vitest";
import { type App, defineActivity, defineWorkflow } from "../../src/index.js";
import { testBed, untilDiagnosed } from "../support/app.js";
import { deploy, go, ids, parked, poison, queue, runsOf, startAll, untilAll, where } from "./support.js";

const HOPS = 30;

async function queuesOf(app: App, family: string) {
  const kinds = ["workflow", "activity"] as const;
  const depths = await Promise.all(kinds.map((kind) => app.router.context.broker.depth({ kind, queue, family })));
  return depths.filter((depth) => depth !== undefined).length;
}

test("a sleeping run, a delayed retry and a dead task each block retire, from the first call after promote", async () => {
  const bed = testBed();
  const [app, { ops }] = await Promise.all([bed.connect(), bed.connect()]);
  const sleeper = defineWorkflow({ name: "sleeper", run: (ctx) => ctx.sleep("30d") });
  const failing = { retry: { attempts: 2, backoff: "4m" }, run: () => Promise.reject(new Error("down")) } as const;
  const flaky = defineActivity({ name: "flaky", ...failing });
  const retried = defineWorkflow({ name: "retried", ...failing });
  await app.start(where, undefined, { queue, id: "dead", family: "v1" });
  await poison(app, "dead", "v1");
  await deploy(app, "v1", { workflows: [sleeper, retried], activities: [flaky] });
  await deploy(app, "v2");
  for (const definition of [sleeper, flaky, retried])
    await app.start(definition, undefined, { queue, id: definition.name });
  expect((await ops.retire("v1")).blockers.map(({ code }) => code)).toEqual(["open_runs", "default_family"]);

  await ops.promote(queue, "v2", { force: true });
  const waiting = Object.entries({ dead: "dead_task", flaky: "retrying", retried: "retrying", sleeper: "sleeping" });
  for (const [done, [id, code]] of waiting.entries()) {
    const examples = waiting.slice(done).map(([open]) => open);
    const refusal = { retired: false, blockers: [{ code: "open_runs", count: examples.length, examples }] };
    expect(await ops.retire("v1")).toMatchObject(refusal);
    await untilDiagnosed(app, id, code);
    expect(await ops.retire("v1")).toMatchObject(refusal);
    await ops.terminate(id);
  }
  expect(await ops.retirement("v1")).toEqual({ compatibility: "v1", retirable: true, blockers: [] });
});

test("a family is never retirable while its one chain hops through children and continue-as-new", async () => {
  const bed = testBed();
  const [app, { ops }] = await Promise.all([bed.connect(), bed.connect()]);
  // One run is open at a time: a parent closes in the commit that starts its child, which outlives the cancellation.
  const hop = defineWorkflow({
    name: "hop",
    async run(ctx, { left, child }: { left: number; child?: boolean }): Promise<void> {
      if (child) await ctx.sleep("1d").catch(() => {});
      if (left === 0) return ctx.waitForSignal(go);
      if (left > HOPS / 2) return ctx.continueAsNew({ left: left - 1 });
      ctx.child(hop, { left: left - 1, child: true }).catch(() => {});
    },
  });
  await deploy(app, "v1", { workflows: [hop] });
  await deploy(app, "v2");
  await app.start(hop, { left: HOPS }, { queue });
  await ops.promote(queue, "v2", { force: true });

  let arrived = false;
  const seen = new Set<string>();
  const asking = [1, 2].map(async () => {
    while (!arrived) {
      const { retirable, blockers } = await ops.retirement("v1");
      expect(retirable).toBe(false);
      expect(blockers).toMatchObject([{ code: "open_runs", count: 1 }]);
      seen.add(blockers[0].examples[0]);
    }
  });
  const arriving = (async () => untilAll(app, "waiting_for_signal"))().finally(() => (arrived = true));
  await Promise.all([arriving, ...asking]);
  expect(seen.size).toBeGreaterThan(2);
  const [last] = await runsOf(app, { status: "running" });
  await app.run(last.workflowId).signal(go);
  expect(await ops.retire("v1", { wait: true })).toMatchObject({ retired: true });
});

test("retire removes the queues beside a live worker, waits if asked to, and a later start brings them back", async () => {
  const bed = testBed();
  const [app, { ops }] = await Promise.all([bed.connect({ workerTtl: "6s" }), bed.connect()]);
  await deploy(app, "v1");
  await deploy(app, "v2");
  const runs = await startAll(app, "parked", ids("run", 3));
  await ops.promote(queue, "v2");

  const finishAll = vi.fn().mockImplementationOnce(() => Promise.all(runs.map((run) => run.signal(go))));
  expect(await ops.retire("v1", { wait: true, onProgress: finishAll })).toMatchObject({ retired: true });
  expect(finishAll).toHaveBeenCalledWith(3);
  const beatOf = async () => (await ops.workers({ buildId: "v1" })).workers[0].lastHeartbeatAt;
  const beat = await beatOf();
  await expect.poll(beatOf).not.toEqual(beat);
  expect([await queuesOf(app, "v1"), await queuesOf(app, "v2")]).toEqual([0, 2]);
  expect((await ops.status()).routes).toMatchObject([{ compatibility: "v2" }]);
  expect(await ops.retire("v1")).toMatchObject({ retired: true });

  const later = await app.start(where, undefined, { queue, family: "v1" });
  expect(await later.result()).toBe("v1");
});

test("a worker that read its routes before a retirement does not make their queues again", async () => {
  const bed = testBed();
  const [app, operator] = await Promise.all([bed.connect(), bed.connect()]);
  await deploy(operator, "v2");
  await deploy(app, "v1");
  const consume = vi.spyOn(app.router.context.broker, "consume");
  const routes = [{ queue, family: "v1" }];
  vi.spyOn(app.router.registry, "heartbeat").mockResolvedValue({ status: "active", routes, heartbeatMs: 1000 });

  expect(await operator.ops.retire("v1")).toMatchObject({ retired: true });
  await expect.poll(() => consume.mock.calls.length).toBeGreaterThan(4);
  // Not through the worker, whose connection RabbitMQ may close for consuming from a queue that is being deleted.
  expect(await queuesOf(operator, "v1")).toBe(0);
});

test("a lost queue that is made again during its retirement is removed again", async () => {
  const bed = testBed();
  const [app, operator] = await Promise.all([bed.connect(), bed.connect()]);
  await deploy(operator, "v2");
  const lane = { queue, family: "v1", kind: "workflow" } as const;
  const { dispatcher, context } = app.router;
  await dispatcher.open(lane);
  await context.broker.remove(lane);
  const declare = context.broker.declare.bind(context.broker);
  vi.spyOn(context.broker, "declare").mockImplementationOnce(async (route) => {
    expect(await operator.ops.retire("v1")).toMatchObject({ retired: true });
    await declare(route);
  });
  await dispatcher.restore(lane);
  expect(context.broker.declare).toHaveBeenCalled();
  expect(await queuesOf(app, "v1")).toBe(0);
});

test("a run that begins while the queues are being removed undoes the retirement", async () => {
  const bed = testBed();
  const [app, operator] = await Promise.all([bed.connect(), bed.connect()]);
  await deploy(app, "v2");
  await deploy(app, "v1");
  const { broker } = operator.router.context;
  const remove = broker.remove.bind(broker);
  vi.spyOn(broker, "remove").mockImplementationOnce(async (route) => {
    await app.start(parked, undefined, { queue, id: "late", family: "v1" });
    await remove(route);
  });
  expect(await operator.ops.retire("v1")).toMatchObject({ retired: false, blockers: [{ examples: ["late"] }] });
  await app.run("late").signal(go);
  expect(await app.run("late").result()).toBe("v1");
});
