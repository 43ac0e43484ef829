// data.jsonl is a namespace as format 2 stored it. Every later release has to pass this test with that file unchanged.
import { expect, test } from "vitest";
import { testBed } from "../../support/app.js";
import { mongoUrl } from "../../support/namespace.js";
import { restore } from "../saved.js";
import { add, definitions, go, total } from "./workflows.js";

const queue = "orders";
const SHIPPED = [true, "shipped", true];

const RESULTS = {
  failed: SHIPPED,
  reset: SHIPPED,
  "reset-parent": SHIPPED,
  tagged: [true, "now"],
  buggy: "fixed",
  raced: "kept",
  counter: 10,
  stopping: "undone after cancelled",
  permit: 1,
  limited: 2,
  checkpoint: { row: 7 },
  paused: "unpaused",
  urgent: "first",
  delayed: "fixed",
};

test("a namespace of format 2 is read, and its runs finish, from an empty RabbitMQ", async () => {
  const bed = testBed({ retention: "36500d" });
  await restore(mongoUrl(), bed.namespace, new URL("data.jsonl", import.meta.url));
  const app = await bed.connect();
  const { ops } = app;

  expect((await ops.runs({ tags: { customer: "日本", "stage.$": "waiting" } })).runs).toMatchObject([
    { workflowId: "tagged" },
  ]);
  expect((await ops.failures()).groups).toContainEqual(expect.objectContaining({ activity: "ship", buildIds: ["v1"] }));
  expect((await ops.schedules()).schedules).toMatchObject([{ timeZone: "Europe/Berlin" }]);
  expect(await ops.builds("canary")).toMatchObject({ newRuns: { ramp: { buildId: "c2", percent: 5 } } });
  expect(await ops.explain("urgent")).toMatchObject({ priority: "high" });

  await app.startWorker({ queue, buildId: "next", current: "v1", ...definitions(false) });
  expect(await ops.explain("paused")).toMatchObject({ diagnosis: { code: "paused" } });
  await ops.unpause(queue, { type: "held" });
  await ops.reset("failed");
  await app.run("tagged").signal(go, "now");
  const counter = app.run("counter");
  expect([await counter.update(add, 4, { requestId: "once" }), await counter.query(total)]).toEqual([4, 4]);
  await counter.update(add, 6);

  const results = Object.keys(RESULTS).map(async (id) => [id, await app.run(id).result()]);
  expect(Object.fromEntries(await Promise.all(results))).toEqual(RESULTS);
});
