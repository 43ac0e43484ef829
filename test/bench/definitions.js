import { once } from "node:events";
import { defineActivity, defineWorkflow } from "../../dist/index.js";
import { readId, step } from "./rows.js";

export const next = defineActivity({ name: "next", run: (_, count) => step(count) });
export const single = defineActivity({ name: "single", run: (_, payload) => readId(payload) });

export const chain = defineWorkflow({
  name: "chain",
  async run(ctx, { from, steps }) {
    let count = from;
    for (let left = steps; left > 0; left--) count = await ctx.activity(next, count);
    return count;
  },
});

export const fanOut = defineWorkflow({
  name: "fanOut",
  async run(ctx, width) {
    const ones = await Promise.all(Array.from({ length: width }, () => ctx.activity(next, 0)));
    return ones.reduce((sum, one) => sum + one);
  },
});

export const sleeper = defineWorkflow({
  name: "sleeper",
  run: (ctx, until) => ctx.sleep(Math.max(0, until - ctx.now())),
});

// 0.1.0 runs this module too, and ignores a limit.
/** Without an answer, it keeps its permit until it is aborted. */
export const keyed = defineActivity({
  name: "keyed",
  limit: { concurrency: 10, key: "key" },
  run: ({ signal }, { answer }) => answer ?? once(signal, "abort"),
});

export const paced = defineActivity({
  name: "paced",
  limit: { rate: { count: 100, per: "1s" } },
  run: () => Date.now(),
});
