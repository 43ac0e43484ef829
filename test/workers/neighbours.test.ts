import { AsyncLocalStorage } from "node:async_hooks";
import { expect, test, vi } from "vitest";
import { defineActivity, defineWorkflow } from "../../src/index.js";
import { createTestApp } from "../../src/testing/index.js";
import { aborted, coded, gate, sharedBed, times, until, where } from "../routing/support.js";

const on = sharedBed();

test("no handler or workflow sees the AsyncLocalStorage of a caller, or of another handler", async () => {
  const app = createTestApp();
  const tenant = new AsyncLocalStorage<number>();
  const peek = defineActivity({
    name: "peek",
    run(_, n: number) {
      const seen = tenant.getStore() ?? "none";
      tenant.enterWith(n);
      return seen;
    },
  });
  const twice = defineWorkflow({
    name: "twice",
    run: async (ctx, n: number) => [
      await ctx.activity(peek, n),
      await ctx.activity(peek, n),
      tenant.getStore() ?? "none",
    ],
  });
  await app.startWorker({ queue: "q", workflows: [twice], activities: [peek], concurrency: 2 });
  const seen = await times(8, (n) => tenant.run(n, async () => (await app.start(twice, n, { queue: "q" })).result()));
  await app.close();
  expect(new Set(seen.flat())).toEqual(new Set(["none"]));
});

test.concurrent("an unexpected error of the store fails only the call that causes it", async () => {
  const app = await on.connect();
  const { store } = app.router.context;
  const commit = store.commit.bind(store);
  vi.spyOn(store, "commit").mockImplementation((change) =>
    JSON.stringify(change).includes("poison") ? Promise.reject(new Error("Refused.")) : commit(change),
  );
  const outcomes = (calls: Promise<unknown>[]) =>
    Promise.all(calls.map((call) => call.then(() => "ok").catch((error) => error.message)));
  const inputs = ["a", "b", "poison", "c", "d"];
  const starts = inputs.map((input, n) => app.start("any", input, { queue: "batch", id: `batch-${n}` }));
  expect(await outcomes(starts)).toEqual(["ok", "ok", "Refused.", "ok", "ok"]);
  const signals = inputs.map((input) => app.run("batch-0").signal("note", input));
  expect(await outcomes(signals)).toEqual(["ok", "ok", "Refused.", "ok", "ok"]);
  const { events } = await app.ops.history("batch-0");
  expect(events.filter((event) => event.type === "signal_received")).toHaveLength(4);
});

test.concurrent.for([
  ["1h", 0],
  [0, "1h"],
  ["close", 0],
  [0, "close"],
] as const)("stopping with %s and then %s leaves nothing running or held", async (graces) => {
  const { app, queue, serve, start, tasks } = on(`stop-${graces.join("-")}`);
  const host = await on.connect();
  const { open, opened } = gate();
  let reason: Promise<Error> | undefined;
  const waits = defineActivity({
    name: "waits",
    run(ctx) {
      reason = aborted(ctx.signal);
      open();
      return reason.then(() => "too late");
    },
  });
  const worker = await serve("f1", [waits], {}, host);
  await start(waits);
  await opened;
  await Promise.all(graces.map((grace) => (grace === "close" ? host.close() : worker.stop({ grace }))));
  expect(await reason).toMatchObject(coded("closed"));
  expect(await tasks()).toMatchObject([{ state: "ready", attempt: 1, lostLeases: 0 }]);
  expect((await app.ops.workers({ queue })).workers).toEqual([]);
});

test.concurrent("an app that is closing starts no worker", async () => {
  const app = await on.connect();
  const closed = app.close();
  await expect(app.startWorker({ queue: "late", activities: [where] })).rejects.toMatchObject(coded("closed"));
  await closed;
});

test.concurrent("each failed attempt and run is logged once, with its ids and stacks", async () => {
  const { serve, start } = on("logs");
  function decline(): never {
    throw new Error("Declined.", { cause: new Error("No funds.") });
  }
  const charge = defineActivity({ name: "charge", retry: { attempts: 2, backoff: 0 }, run: decline });
  const order = defineWorkflow({ name: "order", run: (ctx) => ctx.activity(charge) });
  await serve("f1", [order, charge]);
  await expect((await start(order, undefined, { id: "logged" })).result()).rejects.toThrow("Declined.");
  const lines = () => on.logged.filter((line) => line.includes('"workflowId":"logged"'));
  await until(() => expect(lines()).toHaveLength(3));
  expect(lines()).toEqual([
    expect.stringMatching(
      /^An attempt failed.*"taskId".*"attempt":1,"worker".*at .*decline.*Caused by: Error: No funds/,
    ),
    expect.stringMatching(/^An attempt failed.*"attempt":2/),
    expect.stringMatching(/^A run failed.*"runId".*at .*decline/),
  ]);
});
