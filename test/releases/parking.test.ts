// Pauses and limits beside 0.1.0.
import { setTimeout as sleep } from "node:timers/promises";
import { expect, test, vi } from "vitest";
import { defineActivity } from "../../src/index.js";
import { FAMILY, fleet, QUEUE } from "./support.js";

vi.setConfig({ testTimeout: 120_000 });

test("0.1.0 keeps a pause as it rewrites the queue's record, leaves parked tasks alone, and is named", async () => {
  const { client, oldClient, oldWorker, oldServer, newWorker, start, stored } = await fleet();
  const worker = await newWorker();
  await client.ops.pause(QUEUE, { type: "who" });
  const [kept, cancelled] = [await start(oldClient, "caller", QUEUE), await start(oldClient, "caller", QUEUE)];
  await expect.poll(async () => (await client.ops.tasks({ state: "paused" })).tasks).toHaveLength(2);
  await worker.stop();
  const before = await stored(kept.id);

  const [old] = await Promise.all([oldWorker(), oldServer()]);
  await oldClient.ops.promote(QUEUE, "old");
  await oldClient.ops.drain(QUEUE, "new");
  expect((await client.ops.status()).pauses).toMatchObject([{ taskQueue: QUEUE, type: "who" }]);
  // As its sweeper does with a task that it found due just before another process parked it.
  expect(await oldClient.router.deliveries.wake(before.tasks[0].id)).toBe(false);
  await sleep(3000);
  expect(await stored(kept.id)).toEqual(before);
  expect((await oldClient.ops.status()).routes).toMatchObject([{ readyTasks: 0, blockedTasks: 0, deadTasks: 0 }]);
  await oldClient.ops.cancel(cancelled.id);
  await expect(cancelled.result()).rejects.toMatchObject({ name: "CancelledError" });

  const { workers } = await client.ops.workers({ buildId: "old" });
  expect(await client.ops.pause(QUEUE, { type: "who" })).toMatchObject({
    outdatedWorkers: [workers[0].workerId],
    warnings: [expect.stringContaining(workers[0].workerId)],
  });
  await client.ops.unpause(QUEUE);
  expect(await kept.result()).toBe("old");
  await old.stop();
});

test("a task with a limit is out of the reach of 0.1.0", async () => {
  const { client, oldWorker, newWorker, diagnosed, stored } = await fleet();
  await oldWorker();
  const who = defineActivity({ name: "who", limit: { concurrency: 1 } });
  const run = await client.start(who, undefined, { queue: QUEUE, family: FAMILY });
  await diagnosed(run.id, "no_compatible_worker");
  expect((await stored(run.id)).tasks).toMatchObject([{ state: "ready", format: 2 }]);
  await newWorker();
  expect(await run.result()).toBe("new");
});
