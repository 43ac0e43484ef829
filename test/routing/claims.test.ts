import { expect, test } from "vitest";
import { isRefusal } from "../../src/core/errors.js";
import type { Report } from "../../src/core/tasks.js";
import { persist } from "../../src/runtime/persist.js";
import { testBed } from "../support/app.js";
import { onQueue, sharedBed, times, until, where } from "./support.js";

// No test here starts a worker, so no sweeper runs unless the test calls it.
const on = sharedBed();
const complete = (result: string): Report => ({ type: "complete", result: JSON.stringify(result) });
const fail: Report = { type: "fail", error: { name: "Error", message: "no" }, final: false };
const release: Report = { type: "release" };

async function oneTask(queue: string) {
  const place = on(queue);
  const worker = await place.byHand("f1");
  const run = await place.start(where);
  const [{ taskId }] = await place.tasks();
  return { ...place, worker, run, taskId, calls: place.app.router.tasks };
}

test.concurrent("each refusal of a claim has its name", async () => {
  const { app, queue, byHand, worker, taskId, calls } = await oneTask("refusals");
  const same = { current: "f1", supported: ["f1"] };
  const silent = await byHand("silent", same, await on.connect({ workerTtl: "100ms" }));
  const drained = await byHand("drained", same);
  await app.ops.drain(queue, "drained");
  await until(async () => expect((await app.ops.workers({ queue, status: "stale" })).workers).toHaveLength(1));
  const answers = [
    await (await byHand("f2")).claim(taskId),
    await (await byHand("elsewhere", { ...same, queue: "elsewhere" })).claim(taskId),
    await drained.claim(taskId),
    await silent.claim(taskId),
    await calls.claim(taskId, "nobody"),
    await worker.claim("none.1"),
    await calls.renew({ ...(await worker.own(taskId)), workerId: drained.workerId }),
    await worker.claim(taskId),
  ];
  expect(answers.map((answer) => isRefusal(answer) && answer.refused)).toEqual([
    "compatibility_blocked",
    "task_queue_mismatch",
    "worker_draining",
    "worker_not_registered",
    "worker_not_registered",
    "task_not_found",
    "stale_fence",
    "task_not_claimable",
  ]);
});

test.concurrent("100 refused claims leave the task, the history and the queue's depth as they were", async () => {
  const { app, queue, byHand, worker, run, taskId, events } = await oneTask("refused");
  const { store, broker } = app.router.context;
  const depth = () => broker.depth({ queue, family: "f1", kind: "activity" });
  const state = () => Promise.all([store.tasks([taskId]), events(run.id), depth()]);
  const stranger = await byHand("f2");
  await until(async () => expect(await depth()).toBe(1));
  const before = await state();
  for (let round = 0; round < 10; round++) {
    expect(await times(10, () => stranger.claim(taskId))).toMatchObject(
      Array(10).fill({ refused: "compatibility_blocked" }),
    );
  }
  await app.router.dispatcher.idle();
  expect(await state()).toEqual(before);
  expect(await worker.claim(taskId)).toMatchObject({ task: { attempt: 1 } });
});

test.concurrent("of many claims at once through two routers, one wins", async () => {
  const { byHand, worker, taskId } = await oneTask("rivals");
  const rival = await byHand("rival", { supported: ["f1"] }, await on.connect());
  const answers = await times(20, (n) => (n % 2 ? worker : rival).claim(taskId, `request-${n}`));
  expect(answers.filter(isRefusal)).toMatchObject(Array(19).fill({ refused: "task_not_claimable" }));
});

test.concurrent("a repeated claim, release, fail or complete succeeds and counts once, on any router", async () => {
  const { app, queue, worker, run, taskId, calls, tasks, events } = await oneTask("repeats");
  const other = (await on.connect()).router.tasks;
  for (const [report, left] of [
    [release, [{ attempt: 1 }]],
    [fail, [{ attempt: 2 }]],
    [complete("first"), []],
  ] as const) {
    await app.ops.requeue({ state: "delayed", queue });
    const owner = await worker.own(taskId, report.type);
    expect(await other.claim(taskId, worker.workerId, report.type)).toMatchObject({
      task: { lease: { fence: owner.fence } },
    });
    expect(await other.renew(owner)).toEqual({ cancelRequested: false });
    for (const via of [calls, other, calls]) expect(await via.settle(owner, report)).toBeUndefined();
    expect(await calls.settle(owner, report === fail ? complete("late") : fail)).toMatchObject({
      refused: "stale_fence",
    });
    expect(await tasks()).toMatchObject(left);
  }
  expect(await run.result()).toBe("first");
  expect((await events(run.id)).map(({ type }) => type)).toEqual(["run_started", "activity_completed", "run_closed"]);
});

test.concurrent.for(["the same worker", "another worker"])(
  "after a claim by %s, the old fence cannot renew, complete, fail or release",
  async (who) => {
    const { app, byHand, worker, run, taskId, calls } = await oneTask(who);
    const hasty = await on.connect({ lease: "100ms" });
    const old = await (await byHand("f1", {}, hasty)).own(taskId);
    await until(async () => expect(await app.router.deliveries.wake(taskId)).toBe(true));
    const owner = await (who === "another worker" ? await byHand("next", { supported: ["f1"] }) : worker).own(taskId);
    const isPowerless = async () => {
      // The router that granted the old lease still has it cached.
      const { tasks } = hasty.router;
      for (const report of [complete("old"), fail, release]) {
        expect(await tasks.settle(old, report)).toMatchObject({ refused: "stale_fence" });
      }
      expect(await tasks.renew(old)).toMatchObject({ refused: "stale_fence" });
    };
    await isPowerless();
    expect(await calls.settle(owner, complete("new"))).toBeUndefined();
    await isPowerless();
    expect(await run.result()).toBe("new");
  },
);

test.concurrent("the owner of a terminated task is told at its next renewal, and its result is refused", async () => {
  const { worker, run, taskId, calls } = await oneTask("terminated");
  const owner = await worker.own(taskId);
  await run.terminate();
  expect(await calls.renew(owner)).toEqual({ cancelRequested: true });
  expect(await calls.settle(owner, complete("late"))).toMatchObject({ refused: "stale_fence" });
  expect((await run.describe()).status).toBe("terminated");
});

test.concurrent("a claim that was admitted before a drain cannot commit after it", async () => {
  const { app, queue, byHand, taskId } = await oneTask("sharp");
  const slow = await on.connect();
  const worker = await byHand("f1", {}, slow);
  const { store } = slow.router.context;
  const commit = store.commit.bind(store);
  store.commit = async (change) => {
    store.commit = commit;
    expect(change.grants).toHaveLength(1);
    await app.ops.drain(queue, "f1");
    return commit(change);
  };
  expect(await worker.claim(taskId)).toMatchObject({ refused: "worker_draining" });
});

test.concurrent("three sweepers over 500 expired leases requeue each once and revoke no fresh lease", async ({
  onTestFinished,
}) => {
  const bed = testBed({ workerTtl: "1h" }, onTestFinished);
  const app = await bed.connect({ lease: "1h" });
  const sweepers = await times(3, () => bed.connect({ lease: "100ms" }));
  const { start, byHand } = onQueue(bed, app, app, "q");
  const { store, host } = app.router.context;
  const [lost, fresh] = [await byHand("f1", {}, sweepers[0]), await byHand("fresh", { supported: ["f1"] })];
  const tasks = (state?: "ready") => store.findTasks({ state }, { limit: 1000 });
  await times(500, () => start(where));
  const surely = (call: () => Promise<unknown>) => persist(host, () => true, call);
  const claimReady = async (worker: typeof lost) => {
    const ready = await tasks("ready");
    await Promise.all(ready.map(({ id }) => surely(() => worker.own(id, worker.workerId))));
    return ready.length;
  };
  await claimReady(lost);
  await until(async () => expect((await tasks()).every((task) => task.at < store.now())).toBe(true));

  let claimed = 0;
  const sweeping = sweepers.map(async ({ router }) => {
    while (claimed < 500) await surely(() => router.sweeper.wakeDue("leased"));
  });
  const claiming = async () => {
    while (claimed < 500) claimed += await claimReady(fresh);
  };
  await Promise.all([...sweeping, claiming()]);
  // Made, claimed, expired and claimed again: any further write would show in the version.
  const once = { state: "leased", version: 4, expiries: 1, lease: { buildId: "fresh" } };
  expect(await tasks()).toMatchObject(Array(500).fill(once));
});

test.concurrent("an expiry that was decided before a renewal cannot commit after it", async () => {
  const { app, byHand, taskId, calls, tasks } = await oneTask("renewed");
  const owner = await (await byHand("f1", {}, await on.connect({ lease: "10s" }))).own(taskId);
  const [{ at }] = await tasks();
  const { router } = await on.connect();
  const { store } = router.context;
  const commit = store.commit.bind(store);
  store.now = () => at.getTime();
  store.commit = async (change) => {
    store.commit = commit;
    expect(change.changedTasks).toMatchObject([{ task: { expiries: 1 } }]);
    expect(await app.router.tasks.renew(owner)).toEqual({ cancelRequested: false });
    return commit(change);
  };
  expect(await router.deliveries.wake(taskId)).toBe(false);
  expect(await calls.settle(owner, complete("kept"))).toBeUndefined();
});

test.concurrent("retention removes a closed run, frees its id and spares an open one", async ({ onTestFinished }) => {
  const bed = testBed({ retention: "100ms" }, onTestFinished);
  const app = await bed.connect();
  const { start } = onQueue(bed, app, app, "q");
  const [open, closed] = await times(2, () => start(where));
  await closed.cancel();
  await until(async () => {
    await app.router.sweeper.applyRetention();
    await expect(closed.describe()).rejects.toMatchObject({ code: "run_not_found" });
  });
  expect((await open.describe()).status).toBe("running");
  expect((await start(where, undefined, { id: closed.id })).created).toBe(true);
});
