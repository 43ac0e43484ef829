import { expect, test, vi } from "vitest";
import { definitionsOf } from "../../src/workflow/definitions.js";
import { FAMILY, fleet, QUEUE } from "./support.js";
import * as workflows from "./workflows.js";

vi.setConfig({ testTimeout: 120_000 });

const canary = { queue: QUEUE, buildId: "canary", ...definitionsOf(Object.values(workflows)) };

test("a baseline on 0.1.0 is refused with the way forward, and that way leads to a verdict beside 0.1.0", async () => {
  const { client, oldClient, oldWorker, oldServer, newWorker } = await fleet();
  const old = await oldWorker();
  await client.startWorker(canary);
  await expect(client.ops.rollout(QUEUE, "canary")).rejects.toMatchObject({
    code: "uncounted",
    message: expect.stringMatching(/build "old" is too old to count.*in family "shared".*--percent 5$/),
  });

  await newWorker();
  await client.ops.drain(QUEUE, "old");
  await oldServer();
  await client.ops.rollout(QUEUE, "canary", { steps: [50, 100], bake: "1s" });
  // Leaving and registering both rewrite the queue's record.
  await old.stop();
  await oldWorker();
  const status = async () => {
    await Promise.all(
      Array.from({ length: 20 }, () => oldClient.start("nap", 0, { queue: QUEUE }).then((run) => run.result())),
    );
    return (await client.ops.rollouts(QUEUE)).status;
  };
  await expect.poll(status, { timeout: 90_000 }).toBe("promoted");
});

test("a promotion by 0.1.0 stops a rollout, and can be rolled back", async () => {
  const { client, oldClient, newWorker } = await fleet();
  await newWorker();
  await client.startWorker(canary);
  await client.ops.rollout(QUEUE, "canary");
  await oldClient.ops.promote(QUEUE, "canary");
  await expect.poll(async () => (await client.ops.rollouts(QUEUE)).status).toBe("stopped");
  expect(await client.ops.rollback(QUEUE)).toMatchObject({ to: FAMILY, drained: ["canary"] });
});
