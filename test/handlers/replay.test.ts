// Each decision of a story is made warm and cold, and the two must agree.
import { expect, test } from "vitest";
import { defineSignal, defineUpdate } from "../../src/index.js";
import { a, b, cancelled, done, fired, go, sent, story } from "../workflow/story.js";

const other = defineSignal("other");
const change = defineUpdate<unknown>("change");
const update = (input: unknown) => ({ ...sent(input, "change"), update: true, requestId: `r${input}`, format: 2 });

test("until takes no step if its condition holds, and gives false at its timeout", async () => {
  const run = story(async (ctx) => [await ctx.until(() => true), await ctx.until(() => false, { timeout: 50 })]);
  expect(await run.play(fired(1))).toEqual([true, false]);
  expect(run.state.run.format).toBe(2);
});

test("a signal after the timeout is late, although no timer was fired", async () => {
  const run = story((ctx) => {
    let came = false;
    ctx.handle(go, () => (came = true));
    return ctx.until(() => came, { timeout: 50 });
  });
  expect(await run.play(sent(1))).toBe(false);
  expect(run.state.run.unreadSignals).toBe(1);
});

test("earlier signals and updates reach their handlers in the order in which they came", async () => {
  const run = story(async (ctx) => {
    await ctx.activity(a);
    const seen = [];
    for (const definition of [change, other, go]) ctx.handle(definition, (input) => seen.push(input));
    await ctx.until(() => seen.length === 4);
    return seen;
  });
  expect(await run.play(sent(1), update(2), sent(3, "other"), sent(4), done(1))).toEqual([1, 2, 3, 4]);
});

test("an awaited wait comes before the handler, and one that lost a race does not", async () => {
  const run = story(async (ctx) => {
    const handled = [];
    ctx.handle(go, (input) => handled.push(input));
    const first = await ctx.waitForSignal(go);
    await Promise.race([ctx.waitForSignal(go), ctx.activity(a)]);
    await ctx.until(() => handled.length > 0);
    return [first, handled];
  });
  expect(await run.play(sent(1), done(3), sent(2))).toEqual([1, [2]]);
});

test("conditions end one at a time, so one can be a lock", async () => {
  const run = story(async (ctx) => {
    let busy = false;
    ctx.handle(change, async () => {
      await ctx.until(() => !busy);
      busy = true;
      await ctx.activity(a);
      busy = false;
    });
    await ctx.until(() => false);
  });
  await run.play(update(1), update(2), update(3), done(2));
  expect(run.calls()).toEqual(["a", "a"]);
  expect([...run.state.mailbox.begun.keys()]).toEqual(["r2", "r3"]);
});

test("an error that leaves a signal's handler fails the run, and a bug holds it", async () => {
  const throwing = (error: Error) =>
    story((ctx) => {
      ctx.handle(go, () => Promise.reject(error));
      return ctx.until(() => false);
    });
  const failing = throwing(new Error("No."));
  await failing.play(sent(1));
  expect(failing.state.run).toMatchObject({ status: "failed", error: { message: "No." } });
  await expect(throwing(new TypeError("Oops.")).play(sent(1))).rejects.toThrow("it threw TypeError: Oops.");
});

test("a cancellation interrupts a handler and a condition, and the function's clean-up goes on", async () => {
  const run = story(async (ctx) => {
    ctx.handle(go, () => ctx.sleep("1h"));
    ctx.handle(change, () => ctx.sleep("1h"));
    const { name } = await ctx.until(() => false).catch((error) => error);
    await ctx.sleep("1h");
    await ctx.activity(b);
    return name;
  });
  expect(await run.play(sent(1), update(2), cancelled, fired(4), done(5))).toBe("CancelledError");
  const answers = run.state.events.filter(({ type }) => type === "update_answered");
  expect(answers).toMatchObject([{ requestId: "r2", error: { name: "CancelledError" } }]);
});

test("a shielded condition holds a cancellation back", async () => {
  const run = story(async (ctx) => {
    let came = false;
    ctx.handle(go, () => (came = true));
    return [await ctx.shield((safe) => safe.until(() => came)), await ctx.sleep(1).catch(({ name }) => name)];
  });
  expect(await run.play(cancelled, sent(1))).toEqual([true, "CancelledError"]);
});

test.for([
  ["is a value", () => true, "takes a function"],
  ["is async", () => async () => false, "takes a function"],
  ["calls ctx", (ctx) => () => ctx.random() > 1, "it called ctx.random"],
])("a condition that %s holds the run with the cause", async ([, condition, cause]) => {
  await expect(story((ctx) => ctx.until(condition(ctx))).play()).rejects.toThrow(cause);
});

test("a handler can be added to a run in flight, and not taken from one that it has served", async () => {
  const code = (handles: boolean) => async (ctx) => {
    const seen = [];
    if (handles) ctx.handle(go, (input) => seen.push(input));
    await ctx.activity(a);
    await ctx.activity(b);
    return seen;
  };
  const before = story(code(false));
  await before.play(sent(1));
  before.add(done(1));
  expect(await before.replayOn(code(true))).toMatchObject({ taken: [3] });

  const served = story(code(true));
  await served.play(sent(1));
  const message = expect.stringContaining('has taken the signal "go"');
  expect(await served.replayOn(code(false))).toMatchObject({ code: "replay_diverged", message });
});
