import { onTestFinished } from "vitest";
import { type App, defineSignal, defineWorkflow } from "../../src/index.js";
import { createTestApp } from "../../src/testing/index.js";

export const queue = "jobs";
export const finish = defineSignal("finish");
export const report = defineWorkflow({ name: "report", run: async (ctx) => new Date(ctx.now()).toISOString() });
export const slow = defineWorkflow({ name: "slow", run: (ctx, duration: string) => ctx.sleep(duration) });
export const held = defineWorkflow({ name: "held", run: (ctx) => ctx.waitForSignal(finish) });
export const workflows = [report, slow, held];

export async function appAt(now: string) {
  const logged: object[] = [];
  const log = (fields: object, message: string) => void logged.push({ message, ...fields });
  const app = createTestApp({ now, logger: { info() {}, warn: log, error: log } });
  onTestFinished(() => app.close());
  await app.startWorker({ queue, buildId: "b1", workflows });
  /** Time passes, and no sweeper looks. */
  const outage = (ms: number) => {
    app.clock.offsetMs += ms;
  };
  return { app, logged, outage };
}

export async function runsOf(app: App, schedule: string) {
  const { runs } = await app.ops.runs({ tags: { schedule }, limit: 1000 });
  return runs.toSorted((a, b) => a.workflowId.localeCompare(b.workflowId));
}

export const timesOf = async (app: App, id: string) =>
  (await runsOf(app, id)).map(({ workflowId }) => workflowId.slice(id.length + 1));
export const shown = async (app: App) => (await app.ops.schedules()).schedules[0];
