import { expect, test, vi } from "vitest";
import { startRequest } from "../../src/ops/start-request.js";
import { FAMILY, fleet, QUEUE } from "./support.js";

vi.setConfig({ testTimeout: 120_000 });

test("delayed and scheduled runs are out of an old worker's reach, and a traced one is not", async () => {
  const { client, oldClient, oldWorker, newWorker, diagnosed, stored } = await fleet();
  await oldWorker();
  const delayed = await client.start("nap", "1ms", { queue: QUEUE, delay: "100ms" });
  await client.schedule("s", "nap", "1ms", { queue: QUEUE, cron: "@yearly" });
  const { workflowId } = await client.ops.scheduleTrigger("s");
  const later = await client.start("nap", "1ms", { queue: QUEUE, delay: "1h" });
  expect(await oldClient.ops.requeue({ state: "delayed" })).toMatchObject({ requeued: 0 });

  const request = startRequest("nap", "1ms", { queue: QUEUE, family: FAMILY }, undefined);
  const traceparent = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01";
  const { run } = await client.router.runs.start({ ...request, traceparent });
  expect(await client.run(run.workflowId).result()).toBe("old");
  expect((await stored(run.workflowId)).run).toMatchObject({ start: { traceparent } });

  await diagnosed(workflowId, "no_compatible_worker");
  await newWorker();
  expect([await delayed.result(), await client.run(workflowId).result()]).toEqual(["new", "new"]);
  await diagnosed(later.id, "delayed");
});
