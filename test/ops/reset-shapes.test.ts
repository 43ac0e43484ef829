// Resets of runs with branches, descendants and earlier resets.
import { expect, test, vi } from "vitest";
import { defineWorkflow } from "../../src/index.js";
import { go, shop } from "./shop.js";

const shipping = defineWorkflow({ name: "shipping", run: (ctx) => ctx.waitForSignal(go) });

test("a branch that went on beside the failed step is not repeated, although its input holds the time", async () => {
  const { app, ops, calls, workflow, deploy, start, result } = await shop();
  await deploy("v1", [
    workflow("order", (ctx, steps) => {
      const billing = steps("charge").then(() => steps(`invoice ${ctx.now()}`));
      return Promise.all([billing, ctx.child(shipping)]);
    }),
    shipping,
  ]);
  await start("order");
  const [child] = (await ops.runs({ type: "shipping" })).runs;
  await ops.terminate(child.workflowId);
  await app.advance("1h");
  await ops.reset("a");
  await app.advance(0);
  await app.run(child.workflowId).signal(go, 1);
  await result();
  expect(calls()).toEqual(["charge", expect.stringContaining("invoice")]);
});

test("a fix that changes every input of a fan-out reaches only the step that failed", async () => {
  const { ops, calls, down, workflow, deploy, start, result } = await shop();
  const order = (suffix: string) =>
    workflow("order", async (_, steps) => {
      const all = ["a", "b", "c"].map((item) => steps(item + suffix));
      await Promise.allSettled(all);
      return Promise.all(all);
    });
  await deploy("v1", [order("")]);
  await deploy("v2", [order(" fixed")]);
  down.add("b");
  await start("order", "a", { family: "v1" });
  await ops.reset("a", { family: "v2" });
  await result();
  expect(calls()).toEqual(["a", "b", "c", "b fixed"]);
});

test("a step that is redone does not take the key of a later one just like it", async () => {
  const { app, ops, down, workflow, deploy, start, keys, result } = await shop();
  await deploy("v1", [
    workflow("order", async (ctx, steps) => [await steps("x"), await ctx.waitForSignal(go), await steps("x")]),
  ]);
  const run = await start("order");
  down.add("x");
  await run.signal(go, 1);
  await app.advance(0);
  down.clear();
  await ops.reset("a", { step: 1 });
  await result();
  const [first, failed, redone, resumed] = keys("x");
  expect([new Set([first, failed, redone]).size, resumed]).toEqual([3, failed]);
});

test("a key outlasts a reset that is reset before any worker has seen it", async () => {
  const { ops, down, workflow, deploy, start, keys, result } = await shop();
  await deploy("v1", [workflow("order", (_, steps) => steps("charge", "ship"))]);
  down.add("ship");
  await start("order");
  down.clear();
  await ops.drain("orders", "v1");
  await ops.reset("a");
  await ops.reset("a", { step: 1 });
  await ops.resume("orders", "v1");
  await result();
  expect([new Set(keys("charge")).size, new Set(keys("ship")).size]).toEqual([2, 1]);
});

test("a child that was adopted and then failed reports to the run of the second reset", async () => {
  const { app, ops, down, workflow, deploy, start, result } = await shop();
  const child = workflow("child", async (ctx, steps) => [await ctx.waitForSignal(go), (await steps("ship")).length]);
  await deploy("v1", [child, workflow("order", (ctx) => ctx.child(child))]);
  await start("order");
  await ops.reset("a");
  await app.advance(0);
  down.add("ship");
  await app.run((await ops.runs({ type: "child" })).runs[0].workflowId).signal(go, 7);
  await app.advance(0);
  down.clear();
  await ops.reset("a");
  expect(await result()).toEqual([7, 1]);
});

test("a selection takes along a grandchild below a child that continued and was retried", async () => {
  const { ops, calls, down, workflow, deploy, start, step, result } = await shop();
  const leaf = workflow("leaf", (_, steps) => steps("pack", "ship"));
  const middle = defineWorkflow({
    name: "middle",
    retry: { attempts: 2, backoff: 0 },
    async run(ctx, again?: boolean) {
      if (again) return ctx.child(leaf);
      await ctx.activity(step, "charge");
      return ctx.continueAsNew(true);
    },
  });
  await deploy("v1", [leaf, middle, workflow("order", (ctx) => ctx.child(middle))]);
  down.add("ship");
  await start("order");
  await expect(result()).rejects.toThrow("ship is down");
  down.clear();
  const before = calls().length;
  const done = await ops.reset({ from: "v1" });
  expect(done).toMatchObject({ reset: 1, skipped: [], warnings: [expect.stringContaining("count: 3")] });
  await result();
  expect(calls().slice(before)).toEqual(["ship"]);
});

test("a child that an operator has started again is adopted as it runs", async () => {
  const { app, ops, workflow, deploy, start, result } = await shop();
  await deploy("v1", [shipping, workflow("order", (ctx) => ctx.child(shipping))]);
  await start("order");
  const [{ workflowId }] = (await ops.runs({ type: "shipping" })).runs;
  await ops.terminate(workflowId);
  await app.advance(0);
  await ops.retry(workflowId);
  await ops.reset("a");
  await app.advance(0);
  await app.run(workflowId).signal(go, 3);
  expect(await result()).toBe(3);
});

test("a child goes to another family only if that can replay it, although its parent is there already", async () => {
  const { app, ops, down, workflow, deploy, start } = await shop();
  const code = (first: boolean) => {
    const child = workflow("child", async (ctx, steps) => [
      first && (await ctx.sleep(0)),
      await ctx.waitForSignal(go),
      await steps("ship"),
    ]);
    return [child, workflow("order", (ctx) => ctx.child(child))];
  };
  await deploy("v1", code(true));
  await deploy("v2", code(false));
  await start("order", "a", { family: "v1" });
  await app.advance("1s");
  await ops.reset("a", { family: "v2" });
  await app.advance(0);
  down.add("ship");
  await app.run((await ops.runs({ type: "child" })).runs[0].workflowId).signal(go, 1);
  await app.advance(0);
  await expect(ops.reset("a", { family: "v2" })).rejects.toMatchObject({ code: "replay_diverged" });
});

test("work that a cancellation had asked to stop is asked again", async () => {
  const { app, ops, workflow, deploy, start, result } = await shop();
  const stubborn = workflow("stubborn", async (ctx) => {
    await ctx.shield((safe) => safe.waitForSignal(go));
    await ctx.waitForSignal(go);
  });
  await deploy("v1", [stubborn, workflow("order", (ctx) => ctx.child(stubborn))]);
  await (await start("order")).cancel();
  await app.advance(0);
  const [{ workflowId }] = (await ops.runs({ type: "stubborn" })).runs;
  await ops.reset("a");
  await app.run(workflowId).signal(go, 1);
  await expect(result()).rejects.toMatchObject({ name: "CancelledError" });
});

test("tags and patches of the kept part stay as they were, in a run that was moved", async () => {
  const { app, ops, calls, down, workflow, deploy, start, result } = await shop();
  const order = (fixed: boolean) =>
    workflow("order", async (ctx, steps) => {
      ctx.tag({ customer: "c1" });
      await steps(fixed && ctx.patched("early") ? "new charge" : "charge");
      await ctx.waitForSignal(go);
      return steps(fixed && ctx.patched("late") ? "new ship" : "ship");
    });
  await deploy("v1", [order(false)]);
  await deploy("v2", [order(false)]);
  await deploy("v3", [order(true)]);
  const run = await start("order", "a", { family: "v1" });
  await ops.move({ workflows: [order(false)] }, { from: "v1", to: "v2" });
  down.add("ship");
  await run.signal(go, 1);
  await app.advance(0);
  expect(await ops.reset("a", { step: 1, dryRun: true })).toMatchObject({ compatibility: "v2" });
  expect(await ops.reset("a", { family: "v3" })).toMatchObject({ compatibility: "v3", tags: { customer: "c1" } });
  await result();
  expect(calls()).toEqual(["charge", "ship", "new ship"]);
});

test("a fan-out of 2,000 runs only its failed step again", { timeout: 60_000 }, async () => {
  const { ops, calls, down, workflow, deploy, start, result } = await shop();
  await deploy("v1", [
    workflow("order", async (_, steps) => {
      const all = Array.from({ length: 2000 }, (_, n) => steps(`item ${n}`));
      await Promise.allSettled(all);
      return (await Promise.all(all)).length;
    }),
  ]);
  down.add("item 5");
  await expect((await start("order")).result()).rejects.toThrow("item 5");
  down.clear();
  await ops.reset("a");
  expect([await result(), calls().slice(2000)]).toEqual([2000, ["item 5"]]);
});

test("an earlier step that the undone cancel had stopped goes on", async () => {
  const { app, ops, slow, workflow, deploy, start, keys, result } = await shop();
  await deploy("v1", [workflow("order", (ctx, steps) => Promise.all([steps("slow"), ctx.waitForSignal(go)]))]);
  slow.add("slow");
  const run = await start("order");
  await run.cancel();
  await expect(run.result()).rejects.toMatchObject({ name: "CancelledError" });
  slow.clear();
  await ops.reset("a", { step: 2 });
  await app.run("a").signal(go, 1);
  expect([await result(), new Set(keys("slow")).size]).toEqual([[["slow #2"], 1], 1]);
});

test("a run that closes between the look at its children and the commit is looked at again", async () => {
  const { app, ops, workflow, deploy, start, result } = await shop();
  const child = workflow("child", async (ctx, steps) => {
    try {
      await steps("charge");
      await ctx.sleep("1h");
    } finally {
      await ctx.shield((safe) => safe.waitForSignal(go));
      await steps("refund");
    }
  });
  await deploy("v1", [child, workflow("order", (ctx) => ctx.child(child))]);
  await (await start("order")).cancel();
  await app.advance(0);
  const { runs } = app.router;
  const reset = runs.reset.bind(runs);
  vi.spyOn(runs, "reset").mockImplementationOnce(async (...args) => {
    await app.run((await ops.runs({ type: "child" })).runs[0].workflowId).signal(go, 1);
    await app.advance(0);
    return reset(...args);
  });
  await expect(ops.reset("a")).rejects.toThrow(/may have undone the work/);
  await expect(result()).rejects.toMatchObject({ name: "CancelledError" });
});
