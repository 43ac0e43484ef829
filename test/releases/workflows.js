// What the workers of both releases run. The old one loads a copy, which imports its own Kinroute.
import { defineActivity, defineSignal, defineWorkflow } from "kinroute";

const go = defineSignal("go");

export const who = defineActivity({ name: "who", run: (ctx) => ctx.buildId });

/** Runs until it is aborted. */
export const hang = defineActivity({
  name: "hang",
  run: ({ signal }) => new Promise((_, reject) => signal.addEventListener("abort", () => reject(signal.reason))),
});

export const nap = defineWorkflow({
  name: "nap",
  async run(ctx, duration) {
    await ctx.sleep(duration);
    return ctx.activity(who);
  },
});

export const parked = defineWorkflow({
  name: "parked",
  run: async (ctx) => [await ctx.waitForSignal(go), await ctx.activity(who)],
});

/** Every kind of step that format 1 has, around a signal, and a continuation. */
export const tour = defineWorkflow({
  name: "tour",
  async run(ctx, done) {
    if (done) return [...done, await ctx.child(nap, "10ms")];
    return ctx.continueAsNew([await ctx.activity(who), await ctx.waitForSignal(go)]);
  },
});

export const undo = defineWorkflow({
  name: "undo",
  run: (ctx, queue) =>
    ctx
      .activity(hang, null, { queue: queue ?? undefined })
      .catch(async (error) => [error.name, await ctx.activity(who)]),
});

export const elder = defineWorkflow({ name: "elder", run: (ctx) => ctx.child(parked) });

export const caller = defineWorkflow({ name: "caller", run: (ctx, queue) => ctx.activity(who, null, { queue }) });

/** Its last steps go to a queue where they can be made to fail. */
export const errands = defineWorkflow({
  name: "errands",
  async run(ctx, queue) {
    const first = await ctx.activity(who);
    await ctx.sleep(1);
    const all = [1, 2].map((n) => ctx.activity(who, n, { queue }));
    await Promise.allSettled(all);
    return [first, ...(await Promise.all(all))];
  },
});

export const delegate = defineWorkflow({ name: "delegate", run: (ctx, queue) => ctx.child(errands, queue) });

/** Calls that raise a run. Each one that is listed here gets a test. 0.1.0 would throw at any of them. */
export const FEATURES = {
  tag: (ctx) => ctx.tag({ customer: "c1" }),
  patched: (ctx) => ctx.patched("fix"),
};

/** Is of format 1 until its first signal. */
export const raising = defineWorkflow({
  name: "raising",
  async run(ctx, feature) {
    const first = await ctx.activity(who);
    await ctx.waitForSignal(go);
    await FEATURES[feature](ctx);
    await ctx.waitForSignal(go);
    return [first, await ctx.activity(who)];
  },
});

export const stuckIfOld = defineActivity({
  name: "stuckIfOld",
  run: (ctx) => (ctx.buildId === "old" ? hang.run(ctx) : ctx.buildId),
});

export const raisingMeanwhile = defineWorkflow({
  name: "raisingMeanwhile",
  async run(ctx, queue) {
    const work = ctx.activity(stuckIfOld, null, { queue });
    await ctx.waitForSignal(go);
    FEATURES.tag(ctx);
    return work;
  },
});

export const shielded = defineWorkflow({
  name: "shielded",
  run: (ctx) => ctx.shield(async (ctx) => [await ctx.waitForSignal(go), await ctx.activity(who)]),
});
