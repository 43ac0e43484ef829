import { onTestFinished } from "vitest";
import { defineActivity, defineQuery, defineSignal, defineUpdate, defineWorkflow } from "../../src/index.js";
import { createTestApp } from "../../src/testing/index.js";

export const queue = "carts";
export const items = defineQuery<void, string[]>("items");
export const add = defineUpdate<string, number>("add");
export const put = defineSignal<string>("put");
export const finish = defineSignal("finish");
export const price = defineActivity({ name: "price", run: (_, item: string) => item.length });

/** It continues as new once it has had `perRun` more items. */
export const cart = defineWorkflow({
  name: "cart",
  async run(ctx, { held = [], perRun = Infinity }: { held?: string[]; perRun?: number }) {
    const all = [...held];
    let finished = false;
    ctx.handle(items, () => all);
    ctx.handle(put, (item) => all.push(item));
    ctx.handle(finish, () => (finished = true));
    ctx.handle(add, async (item) => {
      if (item === "bad") throw new TypeError("No such item.");
      if (item === "slow") await ctx.sleep("1h");
      if (item === "priced") await ctx.activity(price, item);
      return all.push(item);
    });
    await ctx.until(() => finished || all.length - held.length >= perRun);
    return finished ? all : ctx.continueAsNew({ held: all, perRun });
  },
});

export const definitions = { workflows: [cart], activities: [price] };

export async function started(workflow = cart, input = {}) {
  const app = createTestApp({ buildId: "v1", logger: { info() {}, warn() {}, error() {} } });
  onTestFinished(() => app.close());
  const worker = await app.startWorker({ queue, ...definitions, workflows: [workflow] });
  const run = await app.start(workflow, input, { queue });
  await app.advance(0);
  const events = async (type: string) => (await app.ops.history(run.id)).events.filter((event) => event.type === type);
  return { app, worker, run, events };
}

export const failure = (call: Promise<unknown>) =>
  call.then(
    (value) => ({ unexpected: value }),
    (error) => error,
  );
