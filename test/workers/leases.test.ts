import { expect, test } from "vitest";
import { defineActivity, defineWorkflow } from "../../src/index.js";
import { aborted, coded, gate, onQueue, times, until } from "../routing/support.js";
import { testBed } from "../support/app.js";

async function setUp(options: Parameters<typeof testBed>[0]) {
  const bed = testBed(options);
  const app = await bed.connect();
  app.router.sweeper.start();
  const lines = (message: string) => bed.logged.filter((line) => line.startsWith(message));
  return { lines, ...onQueue(bed, app, app, "q") };
}

const brief = defineActivity({ name: "brief", timeout: "300ms", retry: { attempts: 1 }, run: (ctx) => ctx.attempt });

test.for(["stays silent", "starts again under its id"])(
  "a worker that dies under a timeout within the lease, and %s, spends no attempt",
  async (then) => {
    const { serve, start, byHand, tasks } = await setUp({ lease: "1s" });
    const doomed = await byHand("f1");
    const run = await start(brief);
    await doomed.own((await tasks())[0].taskId);
    if (then !== "stays silent") {
      await new Promise((resolve) => setTimeout(resolve, 350));
      await byHand("f1");
    }
    await until(async () => expect(await tasks()).toMatchObject([{ state: "ready", lostLeases: 1, attempt: 1 }]));
    await serve("f1", [brief]);
    expect(await run.result()).toBe(1);
  },
);

test.for(["heartbeat", "renewal", "result"] as const)(
  "a %s after the timeout makes it a failed attempt",
  async (word) => {
    const { app, start, byHand, tasks } = await setUp({});
    const { registry, tasks: calls } = app.router;
    const slow = await byHand("f1");
    const run = await start(brief);
    const owner = await slow.own((await tasks())[0].taskId);
    const [{ at }] = await tasks();
    await until(async () => expect((await tasks())[0].at).not.toEqual(at));
    const answer = await {
      heartbeat: () => registry.heartbeat(slow.workerId),
      renewal: () => calls.renew(owner),
      result: () => calls.settle(owner, { type: "complete", result: "1" }),
    }[word]();
    expect(answer).toMatchObject(word === "heartbeat" ? { status: "active" } : { refused: "stale_fence" });
    await expect(run.result()).rejects.toMatchObject(coded("run_failed", "timed out after 300ms"));
  },
);

test("a handler that blocks past its lease and then awaits loses it, with the cause, until its task is dead", async () => {
  const { serve, start, diagnosed, tasks, lines } = await setUp({ lease: "200ms" });
  const blocker = defineActivity({
    name: "blocker",
    retry: { attempts: 1 },
    async run() {
      Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 300);
      await new Promise((resolve) => setTimeout(resolve, 100));
    },
  });
  await serve("f1", [blocker]);
  await start(blocker, undefined, { id: "blocks" });
  await diagnosed("blocks", "dead_task");
  expect(await tasks()).toMatchObject([{ lostLeases: 5, attempt: 1 }]);
  expect(lines("A lease was lost").join()).toMatch(/"workflowId":"blocks".*The event loop was blocked/);
});

/** A saga that is cancelled while its charge, which ignores the abort, is on the wire. */
async function cancelledCharge() {
  const bed = await setUp({ lease: "1s" });
  const [began, wire] = [gate(), gate()];
  const effects: string[] = [];
  const charge = defineActivity({
    name: "charge",
    async run(ctx) {
      began.open();
      effects.push((await aborted(ctx.signal)).name);
      await wire.opened;
      effects.push("charged");
    },
  });
  const refund = defineActivity({ name: "refund", run: () => void effects.push("refunded") });
  const saga = defineWorkflow({
    name: "saga",
    async run(ctx) {
      try {
        await ctx.activity(charge);
        await ctx.sleep("1h");
      } catch (error) {
        await ctx.activity(refund);
        throw error;
      }
    },
  });
  const worker = await bed.serve("f1", [saga, charge, refund]);
  const run = await bed.start(saga);
  await began.opened;
  await run.cancel();
  await until(() => expect(effects).toEqual(["CancelledError"]));
  return { ...bed, worker, run, wire, effects };
}

test("a cancelled handler keeps its lease until it ends, and the clean-up comes after it", async () => {
  const { run, wire, effects, tasks, events } = await cancelledCharge();
  const firstEnd = Number((await tasks())[0].at);
  await until(async () => expect(Number((await tasks())[0].at)).toBeGreaterThan(firstEnd + 1500));
  wire.open();
  await expect(run.result()).rejects.toMatchObject(coded("cancelled"));
  expect(effects).toEqual(["CancelledError", "charged", "refunded"]);
  expect(await events(run.id)).toContainEqual(expect.objectContaining({ type: "activity_completed", step: 1 }));
});

test("a worker that stops leaves the lease of a cancelled handler to expire", async () => {
  const { app, worker, tasks } = await cancelledCharge();
  await app.router.sweeper.stop();
  await worker.stop({ grace: 0 });
  expect(await tasks()).toMatchObject([{ type: "charge", state: "leased" }]);
  app.router.sweeper.start();
  await until(async () => expect(await tasks()).toMatchObject([{ type: "saga", state: "ready" }]));
});

test("handlers that ignore their abort keep their slots, and a worker full of them gives no coverage", async () => {
  const { app, serve, start, lines } = await setUp({});
  const { open, opened } = gate();
  let begun = 0;
  const deaf = defineActivity({
    name: "deaf",
    timeout: "300ms",
    retry: { attempts: 5, backoff: 0 },
    run: () => void begun++ ?? opened,
  });
  await serve("f1", [deaf], { concurrency: 4 });
  const runs = await times(12, () => start(deaf));
  const route = async () => (await app.ops.status()).routes[0];
  await until(async () => expect(await route()).toMatchObject({ cause: "impaired", blockedTasks: 12 }));
  expect((await route()).message).toContain("aborted and have not ended");
  expect([begun, lines("The worker cannot take tasks").length]).toEqual([4, 1]);
  open();
  await Promise.all(runs.map((run) => run.result()));
  await until(async () => expect((await route()).status).toBe("covered"));
});
