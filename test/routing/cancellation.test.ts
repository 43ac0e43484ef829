import { expect, test } from "vitest";
import { defineActivity, defineWorkflow, NonRetryableError } from "../../src/index.js";
import { aborted, coded, gate, go, sharedBed, times, until } from "./support.js";

const on = sharedBed();

function ledger() {
  const effects: string[] = [];
  const [wire, undoing] = [gate(), gate()];
  const charge = defineActivity({
    name: "charge",
    async run(ctx, outcome: string) {
      effects.push("sent");
      if (outcome === "declined") throw new NonRetryableError("declined");
      await aborted(ctx.signal);
      effects.push("aborted");
      await wire.opened;
      effects.push("charged");
      if (outcome === "throws") throw ctx.signal.reason;
    },
  });
  const refund = defineActivity({
    name: "refund",
    async run(ctx) {
      effects.push("refunding");
      await undoing.opened;
      effects.push(ctx.signal.aborted ? "cut short" : "refunded");
    },
  });
  const saga = defineWorkflow({
    name: "saga",
    async run(ctx, outcome: string) {
      try {
        await ctx.activity(charge, outcome);
        await ctx.waitForSignal(go);
      } catch (error) {
        await ctx.activity(refund);
        throw error;
      }
    },
  });
  const reached = (effect: string) => until(() => expect(effects).toContain(effect));
  return { effects, wire, undoing, charge, saga, reached, all: [charge, refund, saga] };
}

test.concurrent.for(["returns", "throws"])(
  "a charge on the wire that %s ends before its refund begins",
  async (outcome) => {
    const { effects, wire, undoing, saga, reached, all } = ledger();
    const { serve, start, tasks } = on(`wire-${outcome}`);
    await serve("v1", all);
    const run = await start(saga, outcome);
    await reached("sent");
    await run.cancel();
    await reached("aborted");
    expect(await tasks()).toMatchObject([{ type: "charge", state: "leased" }]);
    wire.open();
    undoing.open();
    await expect(run.result()).rejects.toMatchObject(coded("cancelled"));
    expect(effects).toEqual(["sent", "aborted", "charged", "refunding", "refunded"]);
  },
);

test.concurrent.for([
  ["returns", "completed"],
  ["throws", "cancelled"],
])("the run of a single activity that %s after a cancel closes only then, as %s", async ([outcome, status]) => {
  const { effects, wire, charge, reached } = ledger();
  const { serve, start } = on(`single-${outcome}`);
  await serve("v1", [charge]);
  const run = await start(charge, outcome);
  await reached("sent");
  await Promise.all([run.cancel(), run.cancel()]);
  await reached("aborted");
  expect((await run.describe()).status).toBe("running");
  wire.open();
  await run.result().catch(() => {});
  expect([(await run.describe()).status, effects]).toEqual([status, ["sent", "aborted", "charged"]]);
});

test.concurrent.for(["a cancel", "its parent's end"])("a refund under way outlasts %s", async (what) => {
  const { effects, undoing, saga, reached, all } = ledger();
  const parent = defineWorkflow({
    name: "parent",
    run: (ctx) => Promise.race([ctx.child(saga, "declined"), ctx.waitForSignal(go)]),
  });
  const { app, serve, start, events } = on(what === "a cancel" ? "refund" : "refund-child");
  await serve("v1", [...all, parent]);
  const run = await (what === "a cancel" ? start(saga, "declined") : start(parent));
  await reached("refunding");
  const id = ((await events(run.id)).find(({ type }) => type === "child_started")?.workflowId as string) ?? run.id;
  await (what === "a cancel" ? run.cancel() : run.signal(go, 1));
  await until(async () =>
    expect((await events(id)).slice(-2)).toMatchObject([{ type: "cancel_requested" }, { type: "workflow_decided" }]),
  );
  undoing.open();
  await expect(app.run(id).result()).rejects.toMatchObject(coded("run_failed", "declined"));
  expect(effects).toEqual(["sent", "refunding", "refunded"]);
});

test.concurrent("an activity that nobody runs does not hold up a cancel", async () => {
  const elsewhere = defineActivity({ name: "elsewhere" });
  const caller = defineWorkflow({
    name: "caller",
    run: (ctx) => ctx.activity(elsewhere, undefined, { queue: "nobody" }),
  });
  const { serve, start, diagnosed } = on("unserved");
  await serve("v1", [caller]);
  const run = await start(caller);
  await diagnosed(run.id, "no_compatible_worker");
  await run.cancel();
  await expect(run.result()).rejects.toMatchObject(coded("cancelled"));
});

test.concurrent.for(["a cancel", "its own end", "a continue-as-new"])(
  "a terminate reaches a grandchild that compensates after %s",
  async (what) => {
    const { undoing, wire, saga, reached, all } = ledger();
    const middle = defineWorkflow({
      name: "middle",
      async run(ctx, first: boolean) {
        if (first) await Promise.race([ctx.child(saga, "throws"), ctx.waitForSignal(go)]);
        if (first && what === "a continue-as-new") await ctx.continueAsNew(false);
        if (!first) await ctx.sleep("1d");
      },
    });
    const root = defineWorkflow({ name: "root", run: (ctx) => ctx.child(middle, true).then(() => ctx.sleep("1d")) });
    const { app, queue, serve, start } = on(`tree-${what.at(-1)}`);
    const open = async (type?: string) => (await app.ops.runs({ queue, type, status: "running" })).runs;
    await serve("v1", [...all, middle, root]);
    const run = await start(root);
    wire.open();
    await reached("sent");
    await (what === "a cancel" ? run.cancel() : app.run((await open("middle"))[0].workflowId).signal(go, 1));
    await reached("refunding");
    await run.terminate();
    await until(async () => expect(await open()).toEqual([]));
    undoing.open();
  },
);

test.concurrent("signals that arrive as a run ends are each taken or counted", async () => {
  const gather = defineWorkflow({
    name: "gather",
    async run(ctx) {
      let count = 0;
      while ((await ctx.waitForSignal(go, { timeout: 300 })) !== undefined) count++;
      return count;
    },
  });
  const { serve, start } = on("closing");
  await serve("v1", [gather]);
  await times(30, async (n) => {
    const run = await start(gather);
    await new Promise((resolve) => setTimeout(resolve, 240 + 4 * n));
    const accepted = (
      await times(3, (k) =>
        run.signal(go, k).then(
          () => true,
          () => false,
        ),
      )
    ).filter(Boolean);
    expect((await run.result()) as number).toBe(accepted.length - ((await run.describe()).unreadSignals as number));
  });
});

test.concurrent("unread signals follow an operator's retry, and their request ids still count", async () => {
  const both = defineWorkflow({
    name: "both",
    run: async (ctx) => [await ctx.waitForSignal(go), await ctx.waitForSignal(go)],
  });
  const { app, serve, start } = on("retried");
  const run = await start(both, undefined, { family: "v1" });
  await run.signal(go, "first", { requestId: "one" });
  expect((await run.describe()).unreadSignals).toBe(1);
  await run.terminate();
  expect((await run.describe()).unreadSignals).toBe(1);
  await app.ops.retry(run.id);
  await app.run(run.id).signal(go, "first", { requestId: "one" });
  await app.run(run.id).signal(go, "second");
  await serve("v1", [both]);
  expect(await app.run(run.id).result()).toEqual(["first", "second"]);
});

test.concurrent("a sleep until a deadline is due then, however late it was first decided", async () => {
  const alarm = defineWorkflow({ name: "alarm", run: (ctx, at: number) => ctx.sleep(at - ctx.now()) });
  const { app, serve, start, diagnosed } = on("deadline");
  const deadline = Date.now() + 3_600_000;
  const run = await start(alarm, deadline, { family: "v1" });
  await serve("v1", [alarm]);
  const { runId } = await diagnosed(run.id, "sleeping");
  expect(await app.router.context.store.tasksOfRuns([runId])).toMatchObject([{ at: deadline }]);
});

test.concurrent("a bug holds its run until a fixed build comes, or an operator gives up", async () => {
  const version = (run: () => unknown) => defineWorkflow({ name: "order", run });
  const { app, serve, start, diagnosed, tasks } = on("bug");
  const broken = await serve("v1", [version(() => (undefined as unknown as string).length)]);
  const [kept, dropped] = await times(2, () => start(version(() => {})));
  expect((await diagnosed(kept.id, "workflow_bug")).diagnosis.stack).toContain("cancellation.test");
  await diagnosed(dropped.id, "workflow_bug");
  const task = (await tasks()).find(({ workflowId }) => workflowId === dropped.id);
  await app.ops.fail(task?.taskId as string, { message: "hopeless" });
  await broken.stop({ grace: 0 });
  await serve("v1.1", [version(() => "fixed")], { current: "v1" });
  expect(await kept.result()).toBe("fixed");
  await expect(dropped.result()).rejects.toMatchObject({
    message: "hopeless",
    failure: { cause: { name: "TypeError" } },
  });
});
