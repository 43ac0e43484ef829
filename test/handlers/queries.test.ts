import { expect, test, vi } from "vitest";
import { defineQuery, defineWorkflow } from "../../src/index.js";
import { add, cart, failure, finish, items, price, put, queue, started } from "./support.js";

async function undecided(workflow = cart, input = {}) {
  const bed = await started(workflow, input);
  await bed.app.ops.drain(queue, "v1");
  return bed;
}

test("a query works on a run that has not begun, sees what no decision has, and writes nothing", async () => {
  const { app } = await undecided();
  const run = await app.start(cart, { held: ["a"] }, { queue, family: "v1" });
  expect(await run.query(items)).toEqual(["a"]);
  await run.signal(put, "b");
  const commit = vi.spyOn(app.router.context.store, "commit");
  expect(await Promise.all([run.query(items), run.query("items")])).toEqual(Array(2).fill(["a", "b"]));
  expect(commit).not.toHaveBeenCalled();
});

test("it follows the continue-as-new that undecided signals will cause", async () => {
  const { run } = await undecided(cart, { perRun: 2 });
  for (const item of "abcde") await run.signal(put, item);
  expect(await run.query(items)).toEqual([..."abcde"]);
});

test("it works on a closed run, and a handle stays with its own", async () => {
  const { app, run } = await started();
  await run.update(add, "a");
  await run.signal(finish);
  await run.result();
  await app.start(cart, { held: ["new"] }, { queue, id: run.id, reuse: true });
  expect([await run.query(items), await app.run(run.id).query(items)]).toEqual([["a"], ["new"]]);
});

test("it does not show an update that the run closed without", async () => {
  const { app, run } = await started();
  vi.spyOn(app.router.context.broker, "publish").mockResolvedValue([]);
  const left = failure(run.update(add, "a"));
  await expect.poll(() => run.query(items)).toEqual(["a"]);
  await run.terminate();
  expect(await left).toMatchObject({ code: "run_closed" });
  expect(await run.query(items)).toEqual([]);
});

test("a warm run is not replayed again", async () => {
  const calls = vi.fn(cart.run);
  const { app, run } = await started(defineWorkflow({ name: "cart", run: calls }));
  await run.query(items);
  calls.mockClear();
  for (const item of ["a", "priced", "b"]) {
    await Promise.all([run.signal(put, item).then(() => run.query(items)), run.update(add, item)]);
    await app.advance(0);
  }
  expect(await run.query(items)).toHaveLength(6);
  expect(calls).not.toHaveBeenCalled();
});

test.for([
  ["is not handled", undefined, "unknown_query", 'no handler for the query "wrong". It handles "items".'],
  ["calls ctx", (ctx) => void ctx.activity(price, "a"), "query_failed", "but it called ctx.activity"],
  ["awaits a ctx call", async (ctx) => await ctx.sleep(1), "query_failed", "but it called ctx.sleep"],
  ["waits", () => new Promise(() => {}), "query_failed", "must answer at once"],
  ["throws", () => JSON.parse("{"), "query_failed", "JSON"],
  ["gives a Map", () => new Map(), "query_failed", "it is a Map"],
])("a query that %s names the cause, and does not harm the run", async ([, handler, code, cause]) => {
  const workflow = defineWorkflow({
    name: "cart",
    run(ctx, input) {
      if (handler) ctx.handle(defineQuery("wrong"), () => handler(ctx));
      return cart.run(ctx, input);
    },
  });
  const { run } = await started(workflow);
  expect(await failure(run.query("wrong"))).toMatchObject({ code, message: expect.stringContaining(cause) });
  await run.update(add, "a");
  expect(await run.query(items)).toEqual(["a"]);
});

test("a single activity takes neither queries nor updates", async () => {
  const { app } = await started();
  const run = await app.start(price, "a", { queue });
  const refused = { code: "invalid_argument", message: expect.stringContaining("single activity") };
  expect([await failure(run.query(items)), await failure(run.update(add, "a"))]).toMatchObject([refused, refused]);
});
