import { describe, expect, test, vi } from "vitest";
import type { WorkflowContext } from "../../src/index.js";
import { go, shop } from "./shop.js";

test("goes on from the failed step, which keeps its key, and each run names the other", async () => {
  const { app, ops, calls, down, workflow, deploy, start, keys, result } = await shop();
  const seen: number[][] = [];
  await deploy("v1", [
    workflow("order", async (ctx, steps) => {
      const early = [ctx.now(), ctx.random()];
      const [charge] = await steps("charge");
      seen.push([...early, ctx.now()]);
      return [charge, await Promise.race([steps("ship"), ctx.sleep("1m")])];
    }),
  ]);
  down.add("ship");
  const failed = await (await start("order")).describe();
  expect(failed.diagnosis.remedy).toMatch(
    /^.*: kinroute reset a\n.*repeats the steps that completed: kinroute retry a$/,
  );
  await app.advance("1h");
  down.clear();

  const plan = { fromStep: 2, kept: [{ step: 1 }], again: [{ step: 2, completed: false }] };
  expect(await ops.reset("a", { dryRun: true })).toMatchObject({ ...plan, runId: failed.runId, status: "failed" });
  const next = await ops.reset("a");
  expect(next).toMatchObject({ ...plan, origin: "reset", previousRunId: failed.runId });
  expect(await result()).toEqual(["charge #1", ["ship #3"]]);
  expect([calls(), new Set(keys("ship")).size, seen.at(-1)]).toEqual([["charge", "ship", "ship"], 1, seen[0]]);
  expect(await app.router.context.store.pastRun(failed.runId)).toMatchObject({ nextRunId: next.runId });
});

test("repeats nothing of a fan-out, however often it takes", async () => {
  const { app, ops, calls, down, workflow, deploy, start, result } = await shop();
  await deploy("v1", [
    workflow("order", async (_, steps) => {
      const all = await Promise.allSettled(
        [steps("a"), steps("b"), steps("c", "d"), steps("e")].map(async (each) => each),
      );
      return all
        .map((each) => (each.status === "fulfilled" ? each.value.length : Promise.reject(each.reason)))
        .reduce(async (sum, each) => (await sum) + (await each));
    }),
  ]);
  down.add("b").add("e");
  await start("order");
  await expect(ops.reset("a")).rejects.toMatchObject({
    code: "compensated",
    message: expect.stringContaining("step 5"),
  });
  down.delete("b");
  await ops.reset("a", { step: 2 });
  await app.advance(0);
  down.clear();
  await ops.reset("a", { step: 4 });
  expect(await result()).toBe(5);
  expect(calls().filter((input) => "ac".includes(input))).toEqual(["a", "c"]);
});

test("keeps the siblings of a failed step, also those after it", async () => {
  const { ops, calls, down, slow, workflow, deploy, start, keys, result } = await shop();
  await deploy("v1", [
    workflow("order", (_, steps) => Promise.all([steps("slow"), steps("a"), steps("bad"), steps("z")])),
  ]);
  down.add("bad");
  slow.add("slow");
  await start("order");
  down.clear();
  slow.clear();
  await ops.reset("a");
  await result();
  expect(calls().toSorted()).toEqual(["a", "bad", "bad", "slow", "slow", "z"]);
  expect(new Set(keys("slow")).size).toBe(1);
});

test("a step that is redone on purpose, or with another input, gets a new key", async () => {
  const { ops, down, workflow, deploy, start, keys, result } = await shop();
  await deploy("v1", [workflow("order", (_, steps) => steps("reserve", "charge", "typo"))]);
  await deploy("v2", [workflow("order", (_, steps) => steps("reserve", "charge", "ship"))]);
  down.add("typo");
  await start("order");
  expect(await ops.reset("a", { step: 2, family: "v2" })).toMatchObject({
    compatibility: "v2",
    again: [{ completed: true }, {}],
  });
  await result();
  expect(keys("reserve")).toHaveLength(1);
  expect(new Set([...keys("charge"), ...keys("typo"), ...keys("ship")]).size).toBe(4);
});

test("signals after the point come again, once and in order, and their request ids still count", async () => {
  const { app, ops, workflow, deploy, start, result } = await shop();
  const wait = (ctx: WorkflowContext) => ctx.waitForSignal(go);
  await deploy("v1", [
    workflow("order", async (ctx, steps) => [
      await wait(ctx),
      (await steps("x")).length,
      await wait(ctx),
      await wait(ctx),
      await wait(ctx),
    ]),
  ]);
  const run = await start("order");
  for (const n of [1, 2, 3]) await run.signal(go, n, { requestId: `r${n}` }).then(() => app.advance(0));
  const old = await run.describe();
  await ops.reset("a", { step: 2 });
  await run.signal(go, 2, { requestId: "r2" });
  await run.signal(go, 4);
  expect([await run.result(), await result()]).toEqual(Array(2).fill([1, 1, 2, 3, 4]));
  expect(await app.router.context.store.pastRun(old.runId)).toMatchObject({ status: "terminated" });
});

describe("children", () => {
  test("one that failed goes on from its own step, and is not reset apart from its parent", async () => {
    const { ops, calls, down, workflow, deploy, start, result } = await shop();
    const [done, broken] = [
      workflow("done", (_, steps) => steps("x")),
      workflow("broken", (_, steps) => steps("pack", "ship")),
    ];
    await deploy("v1", [
      done,
      broken,
      workflow("order", async (ctx) => [await ctx.child(done), await ctx.child(broken)]),
    ]);
    down.add("ship");
    await Promise.all(["a", "z"].map((id) => start("order", id)));
    down.clear();
    const [child] = (await ops.runs({ type: "broken" })).runs;
    expect(child.diagnosis.remedy).toContain(`kinroute explain ${child.parentWorkflowId}`);
    await expect(ops.reset(child.workflowId)).rejects.toThrow(`kinroute reset ${child.parentWorkflowId}`);
    expect(await ops.reset({ failedActivity: "step" })).toMatchObject({ reset: 2, skipped: [] });
    expect([await result("a"), await result("z")]).toMatchObject(
      Array(2).fill([[expect.any(String)], [expect.any(String), expect.any(String)]]),
    );
    expect(calls().toSorted()).toEqual(["pack", "pack", "ship", "ship", "ship", "ship", "x", "x"]);
  });

  test("an open one from before the point reports to the new run, and a later one is cancelled", async () => {
    const { app, ops, workflow, deploy, start, result } = await shop();
    const waiter = workflow("waiter", (ctx) => ctx.waitForSignal(go));
    await deploy("v1", [
      waiter,
      workflow("order", (ctx, steps) => Promise.all([ctx.child(waiter), steps("x").then(() => ctx.child(waiter))])),
    ]);
    await start("order");
    await ops.reset("a", { step: 2 });
    await app.advance(0);
    const { runs } = await ops.runs({ type: "waiter" });
    expect(runs.map(({ status }) => status).toSorted()).toEqual(["cancelled", "running", "running"]);
    for (const { workflowId } of runs.filter(({ status }) => status === "running")) {
      await app.run(workflowId).signal(go, Number(workflowId.at(-1)));
    }
    expect(await result()).toEqual([1, 3]);
  });

  test("one that ends badly before it is adopted stays in its family, since the new one has not replayed it", async () => {
    const { app, ops, workflow, deploy, start, result } = await shop();
    const waiter = workflow("waiter", (ctx) => ctx.waitForSignal(go));
    const order = workflow("order", (ctx) => ctx.child(waiter));
    await deploy("v1", [waiter, order]);
    await deploy("v2", [waiter, order]);
    await start("order");
    const [{ workflowId }] = (await ops.runs({ type: "waiter" })).runs;
    const { deliveries, sweeper } = app.router;
    const held = [vi.spyOn(deliveries, "expect").mockReturnValue(), vi.spyOn(sweeper, "wakeDue").mockResolvedValue()];
    await ops.reset("a", { family: "v2" });
    await ops.terminate(workflowId);
    for (const spy of held) spy.mockRestore();
    await app.advance(0);
    expect(await ops.explain(workflowId)).toMatchObject({ origin: "reset", compatibility: "v1" });
    await app.run(workflowId).signal(go, 7);
    expect(await result()).toBe(7);
  });

  test.for(["terminated", "failed"])("one that was %s after a cancel goes on with its parent", async (status) => {
    const { app, ops, step, down, workflow, deploy, start, result } = await shop();
    const waiter = workflow("waiter", async (ctx) => {
      await ctx.shield((safe) => safe.waitForSignal(go).then(() => safe.activity(step, "ship")));
      await ctx.sleep(1);
    });
    await deploy("v1", [waiter, workflow("order", (ctx) => Promise.all([ctx.child(waiter), ctx.waitForSignal(go)]))]);
    await start("order");
    const [{ workflowId }] = (await ops.runs({ type: "waiter" })).runs;
    await ops.cancel("a");
    await app.advance(0);
    down.add("ship");
    await (status === "failed" ? app.run(workflowId).signal(go, 1) : ops.terminate("a"));
    await app.advance(0);
    expect(await ops.explain(workflowId)).toMatchObject({ status });
    down.clear();
    await ops.reset("a", { step: 2 });
    await app.advance(0);
    for (const id of status === "failed" ? ["a"] : [workflowId, "a"]) await app.run(id).signal(go, 1);
    await app.advance("1s");
    expect(await result()).toHaveLength(2);
  });
});

test("a run that compensated is skipped, naming the steps, unless a step is named", async () => {
  const { ops, calls, down, workflow, deploy, start, result } = await shop();
  await deploy("v1", [
    workflow("order", (_, steps) =>
      steps("charge", "ship").catch(async (error) => (await steps("refund")) && Promise.reject(error)),
    ),
  ]);
  down.add("ship");
  await start("order");
  down.clear();
  const skipped = [{ workflowId: "a", reason: "compensated", message: expect.stringContaining("step 3") }];
  expect(await ops.reset({ from: "v1" })).toMatchObject({ reset: 0, skipped });
  await ops.reset("a", { step: 1 });
  await result();
  expect(calls()).toEqual(["charge", "ship", "refund", "charge", "ship"]);
});

test("goes back to before a bad build, into a family that can replay what is kept", async () => {
  const { app, ops, calls, workflow, deploy, start, result } = await shop();
  const order = (first: string, second: string) =>
    workflow("order", async (ctx, steps) => [
      await (first ? steps(first) : ctx.sleep(1)),
      await ctx.waitForSignal(go),
      await steps(second),
      await ctx.waitForSignal(go),
    ]);
  const good = await deploy("good", [order("charge", "ship")], "v1");
  const run = await start("order");
  await start("order", "untouched");
  await good.stop({ grace: 0 });
  await deploy("bad", [order("charge", "wrong")], "v1");
  await run.signal(go, 1);
  await app.advance(0);
  await deploy("other", [order("", "ship")]);
  await deploy("fixed", [order("charge", "ship")]);

  const before = await ops.explain("a");
  await expect(ops.reset("a", { beforeBuild: "bad", family: "other" })).rejects.toMatchObject({
    code: "replay_diverged",
  });
  await expect(ops.reset("a", { family: "nobody" })).rejects.toMatchObject({ code: "no_compatible_worker" });
  await expect(ops.reset("a", { step: 9 })).rejects.toThrow("There is no step 9: the run has steps 1 to 4.");
  expect(await ops.explain("a")).toEqual(before);

  expect(await ops.reset({ beforeBuild: "bad", family: "fixed" })).toMatchObject({ reset: 1, skipped: [] });
  await run.signal(go, 2);
  expect(await result()).toMatchObject([["charge #1"], 1, [expect.stringContaining("ship")], 2]);
  expect(calls()).toEqual(["charge", "charge", "wrong", "ship"]);
});

test("a bulk reset that is interrupted and run again resets no run twice, and a later one does", async () => {
  const { app, ops, calls, down, workflow, deploy, start } = await shop();
  await deploy("v1", [workflow("order", (_, steps) => steps("ship"))]);
  down.add("ship");
  await Promise.all(Array.from({ length: 250 }, (_, n) => start("order", `o-${n}`)));
  const stop = new AbortController();
  expect(await ops.reset({ from: "v1", signal: stop.signal, onProgress: () => stop.abort() })).toMatchObject({
    reset: 200,
    interrupted: true,
  });
  await app.advance("1s");
  expect(await ops.reset({ from: "v1" })).toMatchObject({ reset: 50 });
  await app.advance("1s");
  expect(calls()).toHaveLength(500);
  expect(await ops.reset({ from: "v1" })).toMatchObject({ reset: 250 });
});

test("a single activity keeps its key, and a cancelled run goes on only when asked by name", async () => {
  const { app, ops, down, workflow, deploy, start, keys, result } = await shop();
  await deploy("v1", [workflow("order", async (ctx, steps) => [await steps("charge"), await ctx.waitForSignal(go)])]);
  down.add("ship");
  await start("step", "-one", { kind: "activity" });
  expect((await ops.explain("-one")).diagnosis.remedy).toContain("kinroute reset -- -one");
  await (await start("order")).cancel();
  await app.advance(0);
  down.clear();
  expect(await ops.reset({ from: "v1" })).toMatchObject({ reset: 1 });
  await ops.reset("a");
  await app.run("a").signal(go, 1);
  expect([await result(), await result("-one")]).toEqual([[["charge #2"], 1], "ship #3"]);
  expect(new Set(keys("ship")).size).toBe(1);
  await expect(ops.reset("a")).rejects.toMatchObject({
    code: "run_not_retryable",
    message: expect.stringContaining("--step"),
  });
});
