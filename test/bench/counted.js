// Apart from definitions.js, which 0.1.0 has to load.
import { defineQuery, defineWorkflow } from "../../dist/index.js";
import { next } from "./definitions.js";

export { next };
export const position = defineQuery("position");

export const counted = defineWorkflow({
  name: "counted",
  async run(ctx, steps) {
    let count = 0;
    ctx.handle(position, () => count);
    while (count < steps) count = await ctx.activity(next, count);
    await ctx.until(() => false);
  },
});
