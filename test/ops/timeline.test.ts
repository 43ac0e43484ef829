import { expect, test } from "vitest";
import { viewOf } from "../../src/cli/views/index.js";
import { defineActivity } from "../../src/index.js";
import { go, shop } from "./shop.js";

test("a fan-out opens on its failed step, and every page has its names", async () => {
  const { ops, down, workflow, deploy, start } = await shop();
  const inputs = Array.from({ length: 150 }, (_, at) => `item ${at + 1}`);
  await deploy("v1", [workflow("order", (_, steps) => Promise.all(inputs.map((input) => steps(input))))]);
  down.add("item 130");
  await start("order");

  const page = await ops.steps("a");
  expect(page).toMatchObject({
    total: 150,
    failed: 1,
    open: 0,
    focus: { step: 130 },
    previous: 1,
    next: null,
    buildIds: ["v1"],
  });
  expect(page.steps.map(({ step, name }) => [step, name])).toEqual(
    inputs.slice(100).map((_, at) => [at + 101, "step"]),
  );
  expect(page.steps[29]).toMatchObject({ state: "failed", buildId: "v1", problem: "Error: item 130 is down" });
  expect(page.outline).toHaveLength(50);
  expect(page.outline.filter(({ failed }) => failed)).toMatchObject([{ first: 130, last: 132, buildId: "v1" }]);
  expect(JSON.stringify(page)).not.toContain("item 129");
  expect(viewOf("steps", 0)(page, {}).join("\n")).toMatch(/130 +activity +step +failed.*before: --around 1$/s);

  expect(await ops.steps("a", { around: 25, limit: 10 })).toMatchObject({ previous: 11, next: 31 });
  expect(await ops.steps("a", { around: 999 })).toMatchObject({ previous: 1, next: null });
  expect((await ops.steps("a", { only: "failed" })).steps).toMatchObject([{ step: 130 }]);
  expect(await ops.step("a", 1)).toMatchObject({ input: "item 1", result: "item 1 #1", error: null });
  const failed = await ops.step("a", 130);
  expect(failed.error).toMatchObject({ message: "item 130 is down", stack: expect.stringContaining("shop.ts") });
  expect(viewOf("step", 0)(failed, {}).join("\n")).toMatch(/Input +"item 130".*shop\.ts/s);
  await expect(ops.step("a", 151)).rejects.toThrow("the run has steps 1 to 150");
});

test("waits say how they ended, and an open activity its attempts", async () => {
  const { app, ops, workflow, start } = await shop();
  const ship = defineActivity({
    name: "ship",
    retry: { attempts: 3, backoff: "1h" },
    run: () => Promise.reject(new Error("ship is down")),
  });
  const workflows = [
    workflow("order", async (ctx) => {
      await ctx.sleep("1m");
      await ctx.until(() => false, { timeout: "1m" });
      await ctx.waitForSignal(go);
      await ctx.activity(ship);
    }),
  ];
  await app.startWorker({ queue: "orders", buildId: "v1", workflows, activities: [ship] });
  await start("order");
  await app.advance("3m");
  expect(await ops.steps("a")).toMatchObject({ focus: { step: 3 }, open: 1 });
  await ops.signal("a", "go", { input: "x".repeat(5000) });
  await app.advance(0);

  const { steps, marks, focus } = await ops.steps("a");
  expect(steps).toMatchObject([
    { kind: "sleep", state: "completed", endedAt: steps[0].dueAt, decidedBy: "v1", buildId: null },
    { kind: "condition", state: "timed_out" },
    { kind: "signal", name: "go", state: "ended" },
    { kind: "activity", state: "open", taskState: "delayed", attempt: 2, problem: "ship is down", buildId: "v1" },
  ]);
  expect(Number(steps[0].endedAt) - Number(steps[0].startedAt)).toBe(60_000);
  expect([focus.step, marks.map(({ type }) => type), marks[1].excerpt.length]).toEqual([
    4,
    ["started", "signal"],
    1001,
  ]);
  await ops.terminate("a");
  expect(await ops.steps("a")).toMatchObject({ focus: { step: 4 }, open: 0, steps: { 3: { state: "dropped" } } });
});

test("a single activity is its run's one step, and a run may have none", async () => {
  const { ops, workflow, deploy, start } = await shop();
  await deploy("v1", [workflow("order", () => 1)]);
  await start("step", "alone", { kind: "activity" });
  await start("order");
  expect(await ops.step("alone", 1)).toMatchObject({ state: "completed", input: "ship", result: "ship #1" });
  expect(await ops.steps("a")).toMatchObject({ total: 0, focus: null, steps: [], outline: [] });
});

test("resets, retries, parents and children name the very run, both ways", async () => {
  const { app, ops, down, workflow, deploy, start } = await shop();
  const child = workflow("child", (_, steps) => steps("ship"));
  await deploy("v1", [child, workflow("order", (ctx) => ctx.child(child))]);
  down.add("ship");
  const parents = [(await (await start("order")).describe()).runId];
  for (const again of ["reset", "retry", "retry"]) {
    await app.advance("1s");
    parents.push((await ops[again]("a")).runId);
    await app.advance(0);
  }

  for (const [at, runId] of parents.entries()) {
    const links = { previousRunId: parents[at - 1] ?? null, nextRunId: parents[at + 1] ?? null };
    expect(await ops.explain("a", { runId })).toMatchObject(links);
    const { childId, childRunId } = await ops.step("a", 1, { runId });
    expect(await ops.explain(childId, { runId: childRunId })).toMatchObject({ parentRunId: runId });
  }
});
