import { expect, test } from "vitest";
import { rescueCommands } from "../../src/core/rollout/report.js";
import { shop } from "./shop.js";

async function twoBuilds() {
  const made = await shop();
  for (const build of ["v1", "v2"]) await made.deploy(build, [made.workflow("order", (_, steps) => steps("pay"))]);
  return made;
}

test("a requeue leaves a blocked task its age", async () => {
  const { app, ops, start } = await twoBuilds();
  await start("order", "a", { family: "gone" });
  await app.advance("10m");
  expect(await ops.requeue({ state: "ready" })).toMatchObject({ requeued: 1 });
  expect((await ops.status()).routes[0]).toMatchObject({ blockedTasks: 1, blockedOldestSeconds: 600 });
});

test("a change of builds says what it does to the ramp", async () => {
  const { ops } = await twoBuilds();
  const said = async (change: Promise<{ warnings: string[] }>) => (await change).warnings.join("\n");
  expect(await said(ops.promote("orders", "v2", { percent: 0 }))).toContain('"v2" has no ramp to end');
  expect(await said(ops.promote("orders", "v1", { percent: 90 }))).toMatch(
    /^Family "v1" .* all new runs, and not the 90%[^\n]*$/,
  );
  expect(await said(ops.promote("orders", "v2", { percent: 10 }))).toBe("");
  expect(await said(ops.promote("orders", "v2", { percent: 0 }))).toBe("");
  await ops.rollout("orders", "v2");
  expect(await said(ops.resume("orders", "v1", { dryRun: true }))).toBe("");
  expect(await said(ops.drain("orders", "v2", { dryRun: true }))).toBe('This stops the rollout of build "v2".');
});

test("the commands that a rollout offers take names that start with a dash", async () => {
  expect(rescueCommands("-q", "-new", "old  one", ["-b"], true)).toEqual([
    "kinroute move --queue=-q --from=-new --to 'old  one'",
    "kinroute reset --queue=-q --build=-b --status failed --family 'old  one'",
    "kinroute reset --queue=-q --from=-new --before-build=-b --family 'old  one' --dry-run",
  ]);
  const { app, ops, step } = await shop();
  for (const buildId of ["-a", "-b", "-c"]) await app.startWorker({ queue: "-q", buildId, activities: [step] });
  await expect(ops.abort("-q")).rejects.toThrow("kinroute rollout -- -q <build>");
  await expect(ops.rollback("-q")).rejects.toThrow("kinroute drain -- -q <build>");
  await ops.drain("-q", "-c");
  await expect(ops.rollout("-q", "-c")).rejects.toThrow("kinroute resume -- -q -c");
  await ops.resume("-q", "-c");
  await ops.rollout("-q", "-b");
  await expect(ops.rollout("-q", "-c")).rejects.toThrow(/rollout --wait -- -q -b.*kinroute abort -- -q/);
});

test("tasks are found by being blocked, and by their problem", async () => {
  const { ops, workflow, deploy, start } = await shop();
  await deploy("v1", [workflow("order", () => JSON.parse("{"))]);
  await start("order", "held");
  await start("order", "blocked", { family: "gone" });
  const found = async (filter: object) => (await ops.tasks(filter)).tasks.map((task) => task.workflowId);
  expect(await found({ blocked: true })).toEqual(["blocked"]);
  expect(await found({ blocked: true, family: "v1" })).toEqual([]);
  expect(await found({ blocked: true, state: "delayed" })).toEqual([]);
  expect(await found({ problem: "workflow_bug" })).toEqual(["held"]);
  expect(await ops.requeue({ state: "delayed", problem: "attempt_failed" })).toMatchObject({ requeued: 0 });
});
