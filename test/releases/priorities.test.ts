// Priorities, second hints and checkpoints, beside 0.1.0.
import { expect, test, vi } from "vitest";
import { times } from "../routing/support.js";
import { FAMILY, fleet, QUEUE } from "./support.js";

vi.setConfig({ testTimeout: 120_000 });

test("an old worker gets every task of format 1, also one that was sent ahead, and none of another priority", async () => {
  const { client, oldWorker, newWorker, start, diagnosed, stored } = await fleet();
  const worker = await newWorker();
  const early = await start(client, "parked");
  await diagnosed(early.id, "waiting_for_signal");
  await worker.stop();
  const backlog = await times(5, () => start(client, "parked"));
  const high = await client.start("parked", undefined, { queue: QUEUE, family: FAMILY, priority: "high" });
  await early.signal("go", 1);
  await expect.poll(async () => (await client.router.context.store.routes(QUEUE))[0]?.branches).toContain("next");

  await oldWorker();
  for (const run of backlog) await run.signal("go", 2);
  expect((await stored(high.id)).run.format).toBe(2);
  expect(await early.result()).toEqual([1, "old"]);
  for (const run of backlog) expect(await run.result()).toEqual([2, "old"]);
  await diagnosed(high.id, "no_compatible_worker");
  await high.signal("go", 3);
  await newWorker();
  expect(await high.result()).toEqual([3, "new"]);
});

test("a task with a checkpoint is kept from an old server, which would hand it out without", async () => {
  const { client, oldServer } = await fleet();
  const { registry, tasks, context } = client.router;
  const identity = { buildId: FAMILY, current: FAMILY, supported: [FAMILY] };
  await registry.register({ id: "w", queue: QUEUE, kinds: ["activity"], ...identity });
  await client.start("load", undefined, { queue: QUEUE, family: FAMILY, kind: "activity" });
  const taskId = (await client.ops.tasks({})).tasks[0]?.taskId as string;
  const { url } = await oldServer();
  await tasks.claim(taskId, "w");
  const owner = { taskId, workerId: "w", fence: 2 };
  expect(await tasks.renew(owner, { value: "7" })).toEqual({ cancelRequested: false });
  await tasks.settle(owner, { type: "release" });

  const request = { method: "POST", headers: { "content-type": "application/json" }, body: '{"worker_id": "w"}' };
  expect((await fetch(`${url}/api/worker/tasks/${taskId}/claim`, request)).status).toBe(409);
  expect(await context.store.tasks([taskId])).toMatchObject([{ state: "ready", checkpoint: { value: "7" } }]);
});
