// How fast a worker claims, and which of the hints that it holds go first.
import { expect, onTestFinished, test, vi } from "vitest";
import { countRecords } from "../../src/core/commit.js";
import { defineActivity, defineWorkflow } from "../../src/index.js";
import { Intake } from "../../src/worker/intake.js";
import { Throttle } from "../../src/worker/throttle.js";
import { testApp } from "../support/in-memory.js";
import { gate, times, until } from "./support.js";

const lane = { kind: "activity", queue: "q", family: "v1" } as const;

function neverHandBack() {
  const spy = vi.spyOn(Intake.prototype, "handBackStale").mockReturnValue();
  onTestFinished(() => spy.mockRestore());
}

async function stage(tasks: number, during = () => {}) {
  const app = testApp({ buildId: "v1" });
  const ran: number[] = [];
  const note = defineActivity({ name: "note", run: (_, n: number) => ran.push(n) && during() });
  const serve = (concurrency: number) => app.startWorker({ queue: "q", activities: [note], concurrency });
  await (await serve(1)).stop();
  const runs = await times(tasks, (n) => app.start(note, n, { queue: "q" }));
  return { app, ran, serve, ended: () => Promise.all(runs.map((run) => run.result())) };
}

test("a worker whose commits are slow takes on no more than it can report within a lease", async () => {
  const app = testApp({ buildId: "v1" });
  const { context } = app.router;
  context.leaseMs = 10_000;
  const note = defineActivity({ name: "note", run: () => {} });
  const fan = defineWorkflow({ name: "fan", run: (ctx) => times(10, () => ctx.activity(note)) });
  const serve = () => app.startWorker({ queue: "q", activities: [note], workflows: [fan], concurrency: 1000 });
  await (await serve()).stop();
  const runs = await times(300, () => app.start(fan, undefined, { queue: "q" }));
  const commit = context.store.commit.bind(context.store);
  vi.spyOn(context.store, "commit").mockImplementation((change) => {
    app.clock.skip(10 * countRecords(change));
    return commit(change);
  });
  const lost = new Promise((resolve) => app.router.on("fact", (fact) => fact.type === "expiry" && resolve(fact)));
  await serve();
  expect(await Promise.race([lost, Promise.all(runs.map((run) => run.result()))])).toHaveLength(300);
}, 60_000);

test("a worker whose claims get no answer hands its other hints back, and takes them again later", async () => {
  const { app, ran, serve, ended } = await stage(100);
  const { tasks, context } = app.router;
  const { opened, open } = gate();
  const take = tasks.take.bind(tasks);
  const claims = vi.spyOn(tasks, "take").mockImplementation((...args) => opened.then(() => take(...args)));
  await serve(100);
  await until(async () => expect(await context.broker.depth(lane)).toBe(0));
  await app.clock.idle();
  expect(claims).toHaveBeenCalledTimes(32);
  for (const [skipMs, claimed, handedBack] of [
    [3000, 32, 68],
    [2000, 64, 0],
  ]) {
    app.clock.skip(skipMs);
    await app.clock.idle();
    expect([claims.mock.calls.length, await context.broker.depth(lane)]).toEqual([claimed, handedBack]);
  }
  open();
  await ended();
  expect(ran).toHaveLength(100);
});

test("the throttle widens with answers, narrows without them, and passes over calls that another writer holds up", () => {
  let now = 0;
  const throttle = new Throttle({ elapsed: () => now }, 10_000);
  const begin = (calls: number) => Array.from({ length: calls }, () => throttle.begin());
  const least = throttle.room();
  for (const answer of begin(1000)) answer();
  expect(throttle.room()).toBe(least + 1000);
  now += 10_000;
  begin(least);
  expect(throttle.room()).toBe(0);
  now += 5000;
  expect(throttle.room()).toBe(least);
});

test.for([5, 30, 120, 3600])("with a lease of %i s, the throttle lets no pile of calls grow", (seconds) => {
  let now = 0;
  const throttle = new Throttle({ elapsed: () => now }, 1000 * seconds);
  const pile = [];
  // MongoDB answers 200 calls a second, for five minutes.
  for (; now < 300_000; now += 5) {
    for (let room = throttle.room(); room > 0; room--) pile.push(throttle.begin());
    pile.shift()();
  }
  expect(pile.length).toBeLessThan(200 * 4);
});

test("a hint that a dead worker was claiming passes the hints that another has buffered", async () => {
  const slots = 20;
  neverHandBack();
  const running: (() => void)[] = [];
  const { app, ran, serve } = await stage(100, () => {
    const { open, opened } = gate();
    running.push(open);
    return opened;
  });
  const held = [];
  const cancel = await app.router.context.broker.consume(lane, { prefetch: 1, onDelivery: (hint) => held.push(hint) });
  await until(() => expect(held).toHaveLength(1));
  await cancel();
  await serve(slots);
  await until(() => expect(ran).toHaveLength(slots));
  held[0].giveBack();
  // The first free slot makes room for it in the buffer, and the second is its own.
  for (const more of [1, 2]) {
    running.shift()();
    await until(() => expect(ran).toHaveLength(slots + more));
  }
  expect(ran).toContain(0);
});

test("a worker keeps one of the second hints that several sweepers send for a task", async () => {
  const { opened, open } = gate();
  neverHandBack();
  const { app, ran, serve, ended } = await stage(4, () => opened);
  const { context, dispatcher, tasks } = app.router;
  const branch = { ...lane, ahead: "lost" } as const;
  await dispatcher.open(branch);
  await serve(3);
  await until(() => expect(ran).toHaveLength(3));
  const [waiting] = await context.store.oldest(lane, "ready", Infinity, 1);
  const claims = vi.spyOn(tasks, "take");
  await context.broker.publish(Array(50).fill({ ...branch, taskId: waiting.id }));
  await until(async () => expect(await context.broker.depth(branch)).toBe(0));
  open();
  await ended();
  expect(claims.mock.calls.length).toBeLessThanOrEqual(2);
});
