import { expect, test, vi } from "vitest";
import { fleet } from "./support.js";

vi.setConfig({ testTimeout: 120_000 });

test("runs that an old release started, closed or replaced are found by build, time and failed activity", async () => {
  const { client, oldClient, oldWorker, newWorker, start, diagnosed } = await fleet();
  const worker = await newWorker();
  const shared = await start(client, "parked");
  const newer = await start(client, "nap", "1ms");
  await newer.result();
  await diagnosed(shared.id, "waiting_for_signal");
  await worker.stop();

  await oldWorker();
  await shared.signal("go", 1);
  await shared.result();
  const open = await start(oldClient, "parked");
  await diagnosed(open.id, "waiting_for_signal");
  const failed = await start(oldClient, "caller", "nowhere");
  await expect.poll(async () => (await client.ops.tasks({ queue: "nowhere" })).tasks).toHaveLength(1);
  await oldClient.ops.fail((await client.ops.tasks({ queue: "nowhere" })).tasks[0].taskId, { message: "Down" });
  await expect(failed.result()).rejects.toThrow("Down");

  const find = async (selection) => (await client.ops.runs(selection)).runs.map((run) => run.workflowId);
  expect(await find({ build: "old", newest: true, since: "1h" })).toEqual([failed.id, open.id, shared.id]);
  expect(await find({ build: "new", newest: true })).toEqual([shared.id, newer.id]);
  expect((await client.ops.failures({ failedActivity: "who" })).groups).toMatchObject([
    { type: "caller", activity: "who", buildIds: ["old"], examples: [failed.id] },
  ]);
  await oldClient.ops.retry(failed.id);
  expect((await client.ops.runs(failed.id)).runs).toMatchObject([{ status: "running" }, { status: "failed" }]);
});
