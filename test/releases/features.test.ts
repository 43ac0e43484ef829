// What raises a run in mid-life, beside 0.1.0.
import { expect, test, vi } from "vitest";
import { fleet } from "./support.js";
import { FEATURES } from "./workflows.js";

vi.setConfig({ testTimeout: 120_000 });

const GIVEN_BACK = [{ problem: { code: "replay_diverged" } }];
const LEASED_TO_OLD = expect.objectContaining({ state: "leased", lease: expect.objectContaining({ buildId: "old" }) });

test.for(Object.keys(FEATURES))("%s takes a run that an old worker began out of its reach", async (feature) => {
  const { oldClient, client, oldWorker, newWorker, start, diagnosed, stored } = await fleet();
  const old = await oldWorker();
  const run = await start(oldClient, "raising", feature);
  await diagnosed(run.id, "waiting_for_signal");
  await old.stop();
  const worker = await newWorker();
  expect((await stored(run.id)).run.format).toBeUndefined();
  await run.signal("go");
  await expect.poll(async () => (await stored(run.id)).run.format).toBe(2);
  await worker.stop();

  await oldWorker();
  await run.signal("go");
  await expect.poll(async () => (await stored(run.id)).tasks).toMatchObject(GIVEN_BACK);
  expect((await client.ops.status()).routes).toMatchObject([{ cause: "outdated" }]);
  await newWorker();
  expect(await run.result()).toEqual(["old", "new"]);
});

test("a cancel that a shield holds back raises the run, so no old worker delivers it", async () => {
  const { oldClient, client, oldWorker, newWorker, start, diagnosed, stored } = await fleet();
  const worker = await newWorker();
  const run = await start(client, "shielded");
  await diagnosed(run.id, "waiting_for_signal");
  await run.cancel();
  await expect.poll(async () => (await stored(run.id)).run.format).toBe(2);
  await worker.stop();

  await oldWorker();
  await oldClient.run(run.id).signal("go", 1);
  await expect.poll(async () => (await stored(run.id)).tasks).toMatchObject(GIVEN_BACK);
  await newWorker();
  expect(await run.result()).toEqual([1, "new"]);
});

test("a cancel under an activity on an old worker ends that lease before the clean-up begins", async () => {
  const { client, oldWorker, newWorker, start, stored } = await fleet();
  await Promise.all([oldWorker("mail"), newWorker()]);
  const run = await start(client, "undo", "mail");
  await expect.poll(async () => (await stored(run.id)).tasks).toEqual([LEASED_TO_OLD]);
  await run.cancel();
  expect(await run.result()).toEqual(["CancelledError", "new"]);
  expect(await stored(run.id)).toMatchObject({ run: { format: 2 }, tasks: [] });
});

test("an activity whose run is raised under an old worker is run again by a new one", async () => {
  const { client, oldWorker, newWorker, start, diagnosed, stored } = await fleet();
  await Promise.all([oldWorker("mail"), newWorker()]);
  const run = await start(client, "raisingMeanwhile", "mail");
  await expect.poll(async () => (await stored(run.id)).tasks).toEqual([LEASED_TO_OLD]);
  await run.signal("go");
  await diagnosed(run.id, "no_compatible_worker");
  await newWorker("mail");
  expect(await run.result()).toBe("new");
});
