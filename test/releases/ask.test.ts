import { expect, test, vi } from "vitest";
import { FAMILY, fleet, QUEUE } from "./support.js";

vi.setConfig({ testTimeout: 120_000 });

test("an old worker is never asked, and a new one replays what it wrote", async () => {
  const { client, oldClient, oldWorker, newWorker, start, diagnosed } = await fleet();
  const { ops } = client;
  await oldWorker();
  const [open, closed] = [await start(oldClient, "parked"), await start(oldClient, "nap", "1ms")];
  await closed.result();
  await diagnosed(open.id, "waiting_for_signal");
  const stray = await client.start("parked", null, { queue: QUEUE, family: "elsewhere" });

  const sent = vi.spyOn(client.router.context.broker, "announce");
  const outdated = { code: "no_compatible_worker", cause: "outdated" };
  await expect(ops.check({ family: FAMILY, on: "old" })).rejects.toMatchObject(outdated);
  await expect(ops.move({ from: "elsewhere", to: FAMILY })).rejects.toMatchObject(outdated);
  expect(sent.mock.calls.filter(([topic]) => topic !== "fleet")).toEqual([]);

  await newWorker();
  await ops.drain(QUEUE, "new");
  expect(await ops.check({ family: FAMILY, on: "new" })).toMatchObject({ checked: 1, checkedClosed: 1, diverged: 0 });
  // The old build would get the run, and the drained one cannot speak for it.
  await expect(ops.move({ from: "elsewhere", to: FAMILY })).rejects.toMatchObject(outdated);
  await ops.resume(QUEUE, "new");
  expect(await ops.move({ from: "elsewhere", to: FAMILY })).toMatchObject({
    moved: 1,
    skipped: [],
    warnings: [expect.stringContaining('Build "old" may get')],
  });
  await diagnosed(stray.id, "waiting_for_signal");
});
