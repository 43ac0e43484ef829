// A checkout service that works. As a process of its own:
//   KINROUTE_BUILD_ID=r41 kinroute worker examples/rollout/r41.js --queue checkout
import { defineActivity, defineWorkflow } from "kinroute";

/** The bank's books: one entry for each call, with no idempotency key to hide a second one. */
export const charges = [];

export const charge = defineActivity({ name: "charge", run: (ctx) => void charges.push(ctx.workflowId) });
export const label = defineActivity({
  name: "label",
  retry: { attempts: 1 },
  run: (_ctx, { city, postcode = "" }) => `${postcode.toUpperCase()} ${city}`,
});

export const checkout = defineWorkflow({
  name: "checkout",
  async run(ctx, address) {
    await ctx.activity(charge);
    return ctx.activity(label, address);
  },
});
