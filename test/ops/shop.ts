import { onTestFinished } from "vitest";
import { defineActivity, defineSignal, defineWorkflow, type WorkflowContext } from "../../src/index.js";
import { createTestApp } from "../../src/testing/index.js";

const queue = "orders";
export const go = defineSignal<number>("go");
const quiet = { info() {}, warn() {}, error() {} };

/** One activity, `step`, that fails for the inputs in `down`, and never ends for those in `slow`. */
export async function shop() {
  const app = createTestApp({ logger: quiet, patience: "20ms" });
  onTestFinished(() => app.close());
  const calls: { input: string; key: string }[] = [];
  const [down, slow] = [new Set<string>(), new Set<string>()];
  const step = defineActivity({
    name: "step",
    retry: { attempts: 1 },
    async run(ctx, input: string) {
      calls.push({ input, key: ctx.idempotencyKey });
      if (slow.has(input)) await new Promise((resolve) => ctx.signal.addEventListener("abort", resolve));
      if (down.has(input) || ctx.signal.aborted) throw new Error(`${input} is down`);
      return `${input} #${calls.length}`;
    },
  });
  type Steps = (...inputs: string[]) => Promise<string[]>;
  const workflow = (name: string, code: (ctx: WorkflowContext, steps: Steps) => unknown) =>
    defineWorkflow({
      name,
      run: (ctx) =>
        code(ctx, async (...inputs) => {
          const results: string[] = [];
          for (const input of inputs) results.push(await ctx.activity(step, input));
          return results;
        }),
    });
  const deploy = (buildId: string, workflows: ReturnType<typeof workflow>[], current = buildId) =>
    app.startWorker({ queue, buildId, current, workflows, activities: [step] });
  const start = async (type: string, id = "a", options = {}) => {
    const run = await app.start(type, type === "step" ? "ship" : undefined, { queue, id, ...options });
    await app.advance(0);
    return run;
  };
  const keys = (input: string) => calls.filter((call) => call.input === input).map(({ key }) => key);
  const result = (id = "a") => app.run(id).result();
  return {
    app,
    ops: app.ops,
    step,
    calls: () => calls.map(({ input }) => input),
    down,
    slow,
    workflow,
    deploy,
    start,
    keys,
    result,
  };
}
