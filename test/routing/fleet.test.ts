import { setTimeout as delay } from "node:timers/promises";
import { connect } from "amqplib";
import { expect, test } from "vitest";
import { defineActivity, defineWorkflow } from "../../src/index.js";
import { checkHealth } from "../../src/ops/health.js";
import { Metrics } from "../../src/ops/metrics.js";
import { testBed } from "../support/app.js";
import { aborted, coded, gate, go, onQueue, parked, sharedBed, times, until, where } from "./support.js";

const on = sharedBed();

test.concurrent("with only F2 workers left, an F1 run is named as waiting in every view, and ends when F1 returns", async () => {
  const { app, queue, serve, start, diagnosed, tasks } = on("parked");
  const old = await serve("f1", [parked, where]);
  await serve("f2", [parked, where]);
  const run = await start(parked);
  await diagnosed(run.id, "waiting_for_signal");
  await old.stop();
  const shows = (view: object) =>
    until(async () => {
      const route = expect.objectContaining({ taskQueue: queue, compatibility: "f1", ...view });
      expect((await app.ops.status()).routes).toContainEqual(route);
      expect((await app.ops.builds(queue)).buildIds[0].routes).toEqual([route]);
    });
  await shows({ status: "no_compatible_worker", cause: "gone", openRuns: 1, blockedTasks: 0 });
  await run.signal(go);
  await shows({ status: "no_compatible_worker", blockedTasks: 1, remedy: 'Start a worker of build "f1" again.' });
  expect((await app.ops.runs({ queue })).runs).toMatchObject([{ compatibilityStatus: "no_compatible_worker" }]);
  expect(await tasks()).toMatchObject([{ state: "ready", blocked: true }]);
  const fleet = await app.ops.status();
  const own = Promise.resolve({ ...fleet, routes: fleet.routes.filter((route) => route.taskQueue === queue) });
  expect((await checkHealth(app.router, own)).checks).toContainEqual({
    name: "worker_compatibility",
    status: "warning",
    message: expect.stringContaining('Start a worker of build "f1" again.'),
  });
  const metrics = new Metrics(app.router, () => own);
  expect(await metrics.scrape()).toContain('blocked_tasks{task_queue="parked",compatibility="f1"} 1');
  metrics.close();
  await serve("f1", [parked, where]);
  expect(await run.result()).toBe("f1 on f1");
  await shows({ status: "covered", cause: null, blockedTasks: 0 });
});

test.concurrent("with two builds live, every run has a family and says which rule gave it", async () => {
  const { app, queue, serve, start } = on("pins");
  const starter = await on.connect({ current: "f2" });
  const runs = [await start(where)];
  expect(on.logged.join()).toContain('No worker has ever served queue "pins"');
  for (const build of ["f1", "f2"]) await serve(build, [where]);
  runs.push(await start(where), await starter.start(where, undefined, { queue }));
  await app.ops.promote(queue, "f1");
  runs.push(await starter.start(where, undefined, { queue }));
  await app.ops.promote(queue, "f2", { percent: 100 });
  runs.push(await start(where), await start(where, undefined, { family: "f1" }));
  const told = await Promise.all(
    runs.slice(1).map(async (run) => `${(await run.describe()).pinnedBy}: ${await run.result()}`),
  );
  expect(told).toEqual([
    "fleet: f1 on f1",
    "starter: f2 on f2",
    "promotion: f1 on f1",
    "ramp: f2 on f2",
    "request: f1 on f1",
  ]);
  expect(await runs[0].result()).toBe("f1 on f1");
});

test.concurrent("a worker takes the families that it lists, and * takes those that appear later too", async () => {
  const { serve, start, diagnosed } = on("families");
  const ran = (family: string) => start(where, undefined, { family }).then((run) => run.result());
  const long = "族".repeat(255);
  const listing = await serve("#", [where], { supported: ["#", "orders-*", long] });
  const waiting = await start(where, undefined, { family: "orders-1" });
  expect(await Promise.all(["#", "orders-*", long].map(ran))).toEqual(["# on #", "orders-* on #", `${long} on #`]);
  await diagnosed(waiting.id, "no_compatible_worker");
  await listing.stop();
  await serve("any", [where], { supported: "*" });
  expect([await waiting.result(), await ran("later")]).toEqual(["orders-1 on any", "later on any"]);
});

test.concurrent("under load, a drained build gains no lease once drain has returned, and finishes those it holds", async () => {
  const { app, queue, serve, start } = on("drain");
  const calls = { old: 0, new: 0 };
  let stop = false;
  const step = defineActivity({ name: "step", run: (ctx) => ++calls[ctx.buildId as "old" | "new"] && stop });
  const busy = defineWorkflow({
    name: "busy",
    async run(ctx) {
      while (!(await ctx.activity(step)));
    },
  });
  const deaf = await on.connect({ workerTtl: "1h" });
  // It hears of the drain from its refusals alone, so only the claim can stop it.
  deaf.router.context.broker.listen = async () => {};
  await serve("old", [busy, step], { current: "f1" }, deaf);
  const runs = await times(20, () => start(busy));
  await until(() => expect(calls.old).toBeGreaterThan(100));

  const { lastClaimAt } = await app.ops.drain(queue, "old");
  await serve("new", [busy, step], { current: "f1" });
  await until(() => expect(calls.new).toBeGreaterThan(100));
  stop = true;
  await Promise.all(runs.map((run) => run.result()));
  expect((await app.ops.builds(queue)).buildIds[0]).toMatchObject({ lastClaimAt, leasedTasks: 0 });
  expect(lastClaimAt).toBeInstanceOf(Date);
  const histories = await Promise.all(runs.map((run) => app.ops.history(run.id)));
  const results = histories.flatMap(({ events }) => events).filter((event) => event.type === "activity_completed");
  expect(results.filter((event) => event.buildId === "old")).toHaveLength(calls.old);
});

test.concurrent("a drain outlives the build's workers, and a resume lets the work go on", async () => {
  const { app, queue, serve, start, diagnosed } = on("intent");
  const first = await serve("f1", [where]);
  await app.ops.drain(queue, "f1");
  await first.stop();
  const run = await start(where);
  expect((await serve("f1", [where])).status).toBe("draining");
  expect((await diagnosed(run.id, "no_compatible_worker")).diagnosis.remedy).toContain("kinroute resume intent f1");
  await app.ops.resume(queue, "f1");
  expect(await run.result()).toBe("f1 on f1");
});

test.concurrent("a closing app claims no more, saves what finishes, and releases the rest at the grace", async () => {
  const { app, queue, serve, start, tasks } = on("stop");
  const { open, opened } = gate();
  const began: string[] = [];
  let reason: Error | undefined;
  const job = defineActivity({
    name: "job",
    async run(ctx, name: string) {
      began.push(name);
      if (name === "endless") reason = await aborted(ctx.signal);
      await opened;
      return "saved";
    },
  });
  const leaving = await on.connect();
  const worker = await serve("f1", [job], { concurrency: 2 }, leaving);
  const [quick, endless] = [await start(job, "quick"), await start(job, "endless")];
  await until(() => expect(began).toHaveLength(2));
  const queued = await start(job, "queued");
  const stopped = Promise.all([worker.stop({ grace: "1s" }), leaving.close()]);
  open();
  await stopped;
  expect(await quick.describe()).toMatchObject({ status: "completed", result: "saved" });
  expect([began.length, reason]).toMatchObject([2, coded("closed")]);
  expect(await tasks()).toMatchObject(Array(2).fill({ state: "ready", attempt: 1, lostLeases: 0 }));
  expect((await app.ops.workers({ queue })).workers).toEqual([]);
  await serve("f1", [defineActivity({ name: "job", run: () => "taken over" })]);
  expect([await endless.result(), await queued.result()]).toEqual(["taken over", "taken over"]);
});

test.concurrent("a full worker leaves its backlog to another, and renews what it holds", async () => {
  const { app, queue, serve, start } = on("full");
  const { open, opened } = gate();
  const held = gate();
  const hold = defineActivity({
    name: "hold",
    run(ctx) {
      held.open();
      return opened.then(() => ctx.attempt);
    },
  });
  await serve("full", [hold, where], { current: "f1", concurrency: 1 }, await on.connect({ lease: "8s" }));
  const long = await start(hold);
  await held.opened;
  const leaseEnd = async () => (await app.ops.tasks({ queue, state: "leased", type: "hold" })).tasks[0].at.getTime();
  const first = await leaseEnd();
  const backlog = await times(3, () => start(where));
  await serve("free", [where], { current: "f1" });
  expect(await Promise.all(backlog.map((run) => run.result()))).toEqual(Array(3).fill("f1 on free"));
  await until(async () => expect(await leaseEnd()).toBeGreaterThan(first));
  open();
  expect(await long.result()).toBe(1);
});

test.concurrent("a malformed or misrouted hint is dropped, and grants nothing", async ({ onTestFinished }) => {
  const { app, queue, serve, start, tasks } = on("hints");
  await serve("f1", [where], { concurrency: 1 });
  await start(where, undefined, { family: "f2" });
  const before = await tasks();
  const connection = await connect(process.env.KINROUTE_AMQP_URL as string);
  onTestFinished(() => connection.close());
  const channel = await connection.createConfirmChannel();
  const name = app.router.context.broker.queueName({ queue, family: "f1", kind: "activity" });
  const malformed = ["", "{", "null", '{"task_id":{"$ne":1}}'];
  for (const body of [...malformed, '{"task_id":"none"}', JSON.stringify({ task_id: before[0].taskId })]) {
    channel.sendToQueue(name, Buffer.from(body));
  }
  await channel.waitForConfirms();
  expect(await (await start(where)).result()).toBe("f1 on f1");
  expect(on.logged.filter((line) => line.includes("not a hint"))).toHaveLength(malformed.length);
  expect(await tasks()).toEqual(before);
});

test.concurrent("namespaces share no run, worker or drain", async ({ onTestFinished }) => {
  const here = on("apart");
  const bed = testBed({}, onTestFinished);
  const app = await bed.connect();
  const there = onQueue(bed, app, app, "apart");
  await here.serve("f1", [where]);
  const run = await there.start(where, undefined, { id: "same", family: "f1" });
  const own = await here.start(where, undefined, { id: "same" });
  expect([own.created, await own.result()]).toEqual([true, "f1 on f1"]);
  expect((await run.describe()).diagnosis).toMatchObject(coded("no_compatible_worker", "none has ever registered"));
  await here.app.ops.drain("apart", "f1");
  await there.serve("f1", [where]);
  expect(await run.result()).toBe("f1 on f1");
});

test.concurrent("a build is active, draining, stale or without workers", async () => {
  const { app, queue, byHand } = on("cohorts");
  const lasting = await on.connect({ workerTtl: "1h" });
  const [, , gone] = await Promise.all(["a", "d", "g"].map((build) => byHand(build, {}, lasting)));
  await byHand("s", {}, await on.connect({ workerTtl: "100ms" }));
  await app.ops.drain(queue, "d");
  await app.router.tasks.deregister(gone.workerId);
  await until(async () => {
    const { buildIds } = await app.ops.builds(queue);
    expect(buildIds.map((build) => `${build.buildId} ${build.rolloutStatus} ${build.routes[0].cause}`).sort()).toEqual([
      "a active null",
      "d draining draining",
      "g no_workers gone",
      "s stale_only stale",
    ]);
  });
});

test.concurrent("coverage is per kind of task", async () => {
  const { serve, start, diagnosed } = on("kinds");
  const activities = await serve("f1", [where]);
  const run = await start(parked);
  await run.signal(go);
  expect((await diagnosed(run.id, "no_compatible_worker")).diagnosis.message).toContain("workflow tasks");
  await activities.stop();
  await serve("f1", [parked]);
  await until(async () =>
    expect((await run.describe()).diagnosis).toMatchObject(coded("no_compatible_worker", "activity tasks")),
  );
  await serve("f1", [where]);
  expect(await run.result()).toBe("f1 on f1");
});

test.concurrent("busy activity slots hold up no workflow task, and a backlog in one family starves no other", async () => {
  const { serve, start } = on("slots");
  const { open, opened } = gate();
  const slow = defineActivity({ name: "slow", run: () => opened.then(() => delay(500)) });
  const idle = defineWorkflow({ name: "idle", run: () => "decided" });
  await serve("f1", [slow, idle, where], { supported: "f1,f2", concurrency: 1 });
  const backlog = await times(100, () => start(slow));
  expect(await (await start(idle)).result()).toBe("decided");
  const other = await start(where, undefined, { family: "f2" });
  open();
  expect(await other.result()).toBe("f2 on f1");
  const statuses = await Promise.all(backlog.map(async (run) => (await run.describe()).status));
  expect(statuses).toContain("running");
});
