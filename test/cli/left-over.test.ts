import { expect, test } from "vitest";
import { fleetLines } from "../../src/cli/views/fleet.js";
import { defineActivity } from "../../src/index.js";
import { testApp } from "../support/in-memory.js";

test("status says that a build's workers can stop once its family is retired", async () => {
  const app = testApp();
  const activities = [defineActivity({ name: "ship", run: () => {} })];
  for (const buildId of ["v1", "v2"]) await app.startWorker({ queue: "orders", buildId, activities });
  const advice = async () => fleetLines(await app.ops.status()).filter((line) => line.includes("can stop"));
  await app.ops.promote("orders", "v2");
  expect(await advice()).toEqual([]);
  await app.ops.retire("v1");
  expect(await advice()).toEqual([
    'Build "v1" serves only retired families on queue "orders", so its workers can stop.',
  ]);
});
