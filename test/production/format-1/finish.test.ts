// data.jsonl is a namespace as format 1 stored it. Every later release has to pass this test with that file unchanged.
// Commit 093d4a4 has the script that wrote it.
import { expect, test } from "vitest";
import { testBed } from "../../support/app.js";
import { mongoUrl } from "../../support/namespace.js";
import { restore } from "../saved.js";
import { definitions, go } from "./workflows.js";

const queue = "orders";

const RESULTS = {
  completed: "$text, ü, 日本 on v1",
  queued: "queued on v1",
  "large-input": `${"x".repeat(5000)} on v1`,
  "never-served": "blocked on v0",
  "lone-activity": "alone on v1",
  "workflow-leased": "leased on v1",
  "activity-ready": "remote on v1",
  "activity-leased": "remote on v1",
  dead: "dead on v1",
  retrying: "attempt 2",
  "retry-run": "second run",
  "unknown-type": "known now",
  diverged: "diverged on v1",
  sleeping: "woke",
  "signal-timeout": "late",
  signalled: ["first", "now"],
  recorded: [true, "ActivityError"],
  continued: "now",
  moved: "now on v2",
  parent: "woke",
  "child-closed": "child on v1",
  cancelling: "compensated on v1",
};

test("a namespace of format 1 is read, and its runs finish, from an empty RabbitMQ", async () => {
  const bed = testBed({ retention: "36500d" });
  await restore(mongoUrl(), bed.namespace, new URL("data.jsonl", import.meta.url));
  const app = await bed.connect();

  const { tasks } = await app.ops.tasks();
  const held = (id: string) =>
    tasks.filter((task) => task.workflowId === id).map((task) => `${task.kind} ${task.state}`);
  expect(
    ["queued", "workflow-leased", "diverged", "activity-ready", "activity-leased", "retrying", "dead"].flatMap(held),
  ).toEqual([
    "workflow ready",
    "workflow leased",
    "workflow delayed",
    "activity ready",
    "activity leased",
    "activity delayed",
    "activity dead",
  ]);
  expect(await app.ops.builds(queue)).toMatchObject({
    newRuns: { compatibility: "v1", ramp: { buildId: "v2", percent: 10 } },
    buildIds: expect.arrayContaining([expect.objectContaining({ buildId: "v1-bad", drainIntent: "draining" })]),
  });
  expect((await app.ops.audit()).entries.map(({ action }) => action)).toContain("move");

  await app.run("signalled").signal(go, "a repeat", { requestId: "once" });
  for (const id of ["signalled", "recorded", "continued", "moved"]) await app.run(id).signal(go, "now");
  expect(await app.ops.requeue({ state: "dead" })).toMatchObject({ requeued: 1 });
  await app.startWorker({ queue, buildId: "next", current: "v1", supported: ["v0", "v1", "v2"], ...definitions });
  await app.startWorker({ queue: "remote", buildId: "v1", ...definitions });

  const results = Object.keys(RESULTS).map(async (id) => [id, await app.run(id).result()]);
  expect(Object.fromEntries(await Promise.all(results))).toEqual(RESULTS);
  await expect.poll(async () => (await app.ops.runs({ status: "running" })).runs).toEqual([]);
  const ends = (await app.ops.runs()).runs.filter((run) => run.status !== "completed");
  expect(ends.map((run) => `${run.type} ${run.status}`).sort()).toEqual([
    "parent terminated",
    "refuse failed",
    "sleeper cancelled",
    "waiter cancelled",
    "waiter terminated",
  ]);
});
