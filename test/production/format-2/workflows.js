// The code that the saved runs began on. They replay on it, so its calls to `ctx` must stay as they are.
import { defineActivity, defineQuery, defineSignal, defineUpdate, defineWorkflow } from "kinroute";

export const go = defineSignal("go");
export const add = defineUpdate("add");
export const total = defineQuery("total");

const aborted = (signal) => new Promise((resolve) => signal.addEventListener("abort", resolve));
const workflow = (name, run) => defineWorkflow({ name, run });

/** While `broken`, some activities fail or hang, and one workflow has a bug. */
export function definitions(broken) {
  const activity = (name, run, more) => defineActivity({ name, retry: { attempts: 1 }, run, ...more });
  const key = activity("key", (ctx) => ctx.idempotencyKey);
  const echo = activity("echo", (_, text) => text);
  const held = activity("held", () => "unpaused");
  const ship = activity("ship", () => (broken ? Promise.reject(new Error("down")) : "shipped"));
  const hang = activity("hang", () => (broken ? new Promise(() => {}) : "ended"));
  const single = activity("single", (ctx, { n }) => (broken ? aborted(ctx.signal) : n), {
    limit: { concurrency: 1, key: "vendor" },
  });
  const resumable = activity("resumable", async (ctx) => {
    if (!broken) return ctx.lastCheckpoint;
    await ctx.checkpoint({ row: 7 });
    await aborted(ctx.signal);
  });

  const order = workflow("order", async (ctx) => {
    const drawn = await ctx.activity(echo, ctx.random());
    const [shipped, first] = await Promise.all([ctx.activity(ship), ctx.activity(key)]);
    return [drawn < 1, shipped, first.endsWith(".3")];
  });
  const workflows = [
    order,
    workflow("parent", (ctx) => ctx.child(order)),
    workflow("tagged", async (ctx) => {
      ctx.tag({ "stage.$": "waiting" });
      return [ctx.patched("fix"), await ctx.waitForSignal(go)];
    }),
    workflow("raced", async (ctx) => {
      await Promise.race([ctx.waitForSignal(go), ctx.activity(echo)]);
      await ctx.sleep("1d");
      return ctx.waitForSignal(go);
    }),
    workflow("saga", (ctx) => ctx.activity(hang).catch((error) => ctx.activity(echo, `undone after ${error.code}`))),
    workflow("buggy", () => (broken ? null.field : "fixed")),
    workflow("counter", async (ctx) => {
      let sum = 0;
      ctx.handle(total, () => sum);
      ctx.handle(add, (n) => {
        sum += n;
        return sum;
      });
      await ctx.until(() => sum >= 10);
      return sum;
    }),
  ];
  return { workflows, activities: [key, echo, held, ship, hang, single, resumable] };
}
