import { expect, test, vi } from "vitest";
import { fleet } from "./support.js";

vi.setConfig({ testTimeout: 120_000 });

test("an old worker gets no query or update, and an old client's terminate ends one that is left", async () => {
  const { client, oldClient, oldWorker, newWorker, start, diagnosed, stored } = await fleet();
  const old = await oldWorker();
  const { id } = await start(oldClient, "parked");
  const run = client.run(id);
  await diagnosed(id, "waiting_for_signal");
  const outdated = { code: "no_compatible_worker", cause: "outdated" };
  await expect(run.query("state")).rejects.toMatchObject(outdated);
  await expect(run.update("change")).rejects.toMatchObject(outdated);
  expect((await stored(id)).run.format).toBeUndefined();

  await Promise.all([old.stop(), newWorker()]);
  await expect(run.query("state")).rejects.toMatchObject({ code: "unknown_query" });
  // No decision sees it, so the old client has to know that the run has a task.
  vi.spyOn(client.router.dispatcher, "send").mockReturnValue();
  const left = run.update("change").catch((error) => error);
  await expect.poll(async () => (await stored(id)).run.format).toBe(2);
  await oldClient.run(id).terminate();
  expect(await left).toMatchObject({ code: "run_closed" });
  expect((await stored(id)).tasks).toEqual([]);
});
