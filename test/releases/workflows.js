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
  run: (ctx) => ctx.activity(hang).catch(async (error) => [error.name, await ctx.activity(who)]),
});

export const elder = defineWorkflow({ name: "elder", run: (ctx) => ctx.child(parked) });

export const caller = defineWorkflow({ name: "caller", run: (ctx, queue) => ctx.activity(who, null, { queue }) });
