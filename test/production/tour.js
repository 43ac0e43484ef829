// Uses every kind of access that Kinroute has to its services, and prints what came of it. Warnings go to stderr.
import { setTimeout as delay } from "node:timers/promises";
import { connect, defineActivity, defineSignal, defineWorkflow } from "kinroute";

const queue = "orders";
const word = defineSignal("word");
const shout = defineActivity({ name: "shout", run: (_, text) => text.toUpperCase() });
const greet = defineWorkflow({ name: "greet", run: async (ctx) => ctx.activity(shout, await ctx.waitForSignal(word)) });

async function tour(app) {
  const { sweeper, context } = app.router;
  const startBuild = (buildId) => app.startWorker({ queue, buildId, workflows: [greet], activities: [shout] });
  const old = await startBuild("v1");
  const run = await app.start(greet, undefined, { queue });
  await run.signal(word, "hello");
  const result = await run.result();

  await startBuild("v2");
  const { checkedClosed: checked } = await app.ops.check({ family: "v1", on: "v2" });
  await app.ops.promote(queue, "v2");
  await app.ops.drain(queue, "v1", { wait: true });
  await old.stop();
  await Promise.all([app.ops.status(), app.ops.builds(queue), app.ops.tasks(), app.ops.history(run.id)]);
  await context.broker.depth({ kind: "workflow", queue, family: "v1" });
  const { retired } = await app.ops.retire("v1");

  await delay(200);
  await Promise.all([sweeper.applyRetention(), sweeper.tidyFleet(), sweeper.wakeDue("leased")]);
  return {
    result,
    checked,
    retired,
    left: (await app.ops.runs()).runs.length,
    audited: (await app.ops.audit()).entries.length,
  };
}

const outcome = await connect({ retention: "100ms" }).then(
  (app) => {
    // Only the pass above may remove the run.
    app.router.sweeper.start = () => {};
    return tour(app).finally(() => app.close());
  },
  (error) => ({ refused: `${error.code}: ${error.message}` }),
);
console.log(JSON.stringify(outcome));
