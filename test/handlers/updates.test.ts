import { expect, test } from "vitest";
import { defineWorkflow, HandlerError } from "../../src/index.js";
import { add, cart, failure, finish, items, price, put, queue, started } from "./support.js";

const late = defineWorkflow({
  name: "cart",
  async run(ctx, input) {
    await ctx.waitForSignal(finish);
    return cart.run(ctx, input);
  },
});

test("an update gives its handler's result or error, and the run goes on", async () => {
  const { run, events } = await started();
  expect(await run.update(add, "priced")).toBe(1);
  const error = await failure(run.update(add, "bad"));
  expect(error).toBeInstanceOf(HandlerError);
  expect(error).toMatchObject({ code: "update_failed", message: "No such item.", cause: { name: "TypeError" } });
  expect(await run.update("add", "b")).toBe(2);
  expect((await run.describe()).diagnosis.code).toBe("waiting_for_condition");
  expect(await events("update_received")).toHaveLength(3);
  expect(await events("update_answered")).toMatchObject([{ result: 1 }, { error: {} }, { result: 2 }]);
});

test("a repeat gets the first answer: at once, in a later run, after the close and with no worker", async () => {
  const { run, worker } = await started(cart, { perRun: 1 });
  const repeat = () => run.update(add, "a", { requestId: "r" });
  expect(await Promise.all([repeat(), repeat()])).toEqual([1, 1]);
  await run.signal(put, "b", { requestId: "r" });
  expect(await repeat()).toBe(1);
  await run.signal(finish);
  expect(await run.result()).toEqual(["a", "b"]);
  await worker.stop();
  expect(await repeat()).toBe(1);
  await expect(run.update(add, "c")).rejects.toMatchObject({ code: "run_closed" });
});

test("none is dropped or doubled at a continue-as-new", async () => {
  const { run } = await started(cart, { perRun: 3 });
  const sent = Array.from({ length: 20 }, (_, n) => `item ${n}`);
  expect(await Promise.all(sent.map((item) => run.update(add, item)))).toEqual(sent.map((_, n) => n + 1));
  expect(await run.query(items)).toEqual(sent);
});

test("one that has not begun follows a retry run", async () => {
  const run = async (ctx, input) => {
    if (ctx.now() < failsUntil) await ctx.sleep("1h").then(() => Promise.reject(new Error("Not yet.")));
    return cart.run(ctx, input);
  };
  const failsUntil = Date.now() + 600_000;
  const { app, run: handle } = await started(defineWorkflow({ name: "cart", retry: { attempts: 2 }, run }));
  const answer = handle.update(add, "a");
  await app.advance("2h");
  expect(await answer).toBe(1);
});

test.for([
  ["continues as new", (run) => run.signal(put, "a")],
  ["completes", (run) => run.signal(finish)],
  ["is terminated", (run) => run.terminate()],
])("one that has begun when its run %s gives run_closed, also when repeated", async ([, end]) => {
  const { app, run } = await started(cart, { perRun: 1 });
  const send = () => failure(run.update(add, "slow", { requestId: "r" }));
  const first = send();
  await app.advance(0);
  await end(run);
  expect([await first, await send()]).toMatchObject([{ code: "run_closed" }, { code: "run_closed" }]);
});

test("one that is left gives run_closed, and an operator's retry brings only the signals", async () => {
  const { app, run } = await started(late);
  const left = failure(run.update(add, "a"));
  await run.signal(put, "b");
  await run.terminate();
  expect(await left).toMatchObject({ code: "run_closed" });
  expect((await run.describe()).unreadSignals).toBe(1);
  await app.ops.retry(run.id);
  await app.run(run.id).signal(finish);
  expect(await app.run(run.id).query(items)).toEqual(["b"]);
  await expect(run.update(add, "c")).rejects.toMatchObject({ code: "run_closed" });
});

test("a timeout ends the wait and not the update", async () => {
  const { run } = await started(late);
  await expect(run.update(add, "a", { requestId: "r", timeout: 5 })).rejects.toMatchObject({ code: "update_pending" });
  await run.signal(finish);
  expect(await run.update(add, "a", { requestId: "r" })).toBe(1);
});

test("a reset delivers those after its point again, once and in order", async () => {
  const run = async (ctx, input) => (await ctx.activity(price, "first")) && cart.run(ctx, input);
  const { app, run: handle } = await started(defineWorkflow({ name: "cart", run }));
  await handle.update(add, "a", { requestId: "r" });
  await handle.signal(put, "b");
  await handle.update(add, "c");
  await app.ops.reset(handle.id, { step: 1 });
  expect(await handle.update(add, "a", { requestId: "r" })).toBe(1);
  expect(await handle.update(add, "d")).toBe(4);
  expect(await handle.query(items)).toEqual(["a", "b", "c", "d"]);
});

test("with no compatible worker the caller is told, and nothing is stored", async () => {
  const { app, run, worker, events } = await started();
  await app.startWorker({ queue, buildId: "v2", current: "v2", supported: ["v2"], workflows: [cart] });
  await app.ops.drain(queue, "v1");
  await expect(run.update(add, "a")).rejects.toMatchObject({ code: "no_compatible_worker", cause: "draining" });
  expect(await run.query(items)).toEqual([]);
  await worker.stop();
  await expect(run.query(items)).rejects.toMatchObject({ code: "no_compatible_worker" });
  expect(await events("update_received")).toEqual([]);
});

test("closing the app ends the wait", async () => {
  const { app, run } = await started();
  const waiting = failure(run.update(add, "slow"));
  await app.advance(0);
  await app.close();
  expect(await waiting).toMatchObject({ code: "closed" });
});
