// Resetting runs that 0.1.0 decided, failed or cancelled.
import { expect, test, vi } from "vitest";
import { fleet } from "./support.js";

vi.setConfig({ testTimeout: 120_000 });

test("a run that an old worker failed goes on from its failed steps, also as a child", async () => {
  const { client, oldClient, oldWorker, newWorker, start } = await fleet();
  const old = await oldWorker();
  const runs = [await start(oldClient, "errands", "mail"), await start(oldClient, "delegate", "mail")];
  const waiting = async () => (await client.ops.tasks({ queue: "mail" })).tasks;
  await expect.poll(waiting).toHaveLength(4);
  const keys = (await waiting()).map(({ taskId }) => taskId);
  for (const key of keys) await oldClient.ops.fail(key, { message: "Down" });
  for (const run of runs) await expect(run.result()).rejects.toThrow("Down");
  await old.stop();

  expect(await client.ops.reset({ error: "Down" })).toMatchObject({ reset: 2, skipped: [] });
  await newWorker();
  await expect.poll(waiting).toHaveLength(4);
  const tasks = await client.router.context.store.tasks((await waiting()).map(({ taskId }) => taskId));
  expect(tasks.map(({ key }) => key).toSorted()).toEqual(keys.toSorted());
  await newWorker("mail");
  for (const { id } of runs) expect(await client.run(id).result()).toEqual(["old", "new", "new"]);
});

test("an open run of an old worker keeps its child, and one that it cancelled goes on", async () => {
  const { client, oldClient, oldWorker, newWorker, start, diagnosed, childOf } = await fleet();
  const old = await oldWorker();
  const [open, cancelled] = [await start(oldClient, "elder"), await start(oldClient, "elder")];
  const children = [await childOf(open.id), await childOf(cancelled.id)];
  for (const id of children) await diagnosed(id, "waiting_for_signal");
  await cancelled.cancel();
  for (const id of [cancelled.id, children[1]]) await diagnosed(id, "cancelled");
  await old.stop();

  await newWorker();
  for (const { id } of [open, cancelled]) await client.ops.reset(id);
  for (const id of children) await diagnosed(id, "waiting_for_signal");
  for (const id of children) await client.run(id).signal("go", 1);
  for (const { id } of [open, cancelled]) expect(await client.run(id).result()).toEqual([1, "new"]);
});
