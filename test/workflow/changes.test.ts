import { describe, expect, test } from "vitest";
import type { HistoryEvent } from "../../src/core/events.js";
import { defineWorkflow } from "../../src/index.js";
import { Replay } from "../../src/workflow/replay.js";
import { a, b, type Code, done, failed, fired, go, sent, story } from "./story.js";

const calling =
  (...inputs: unknown[]): Code =>
  async (ctx) => {
    for (const input of inputs) await ctx.activity(a, input);
    await ctx.waitForSignal(go);
  };

describe("calls of one activity", () => {
  test.each([
    ["that swap places", ["y", "x", "z"], 3],
    ["that rotate", ["y", "z", "x"], 3],
    ["that swap places before the second is recorded", ["x", "z", "y"], 2],
  ])("diverge: %s", async (_, inputs, finished) => {
    const run = story(calling("x", "y", "z"));
    await run.play(...[1, 2].slice(0, finished - 1).map((step) => done(step)));
    run.add(done(finished));
    const outcome = await run.replayOn(calling(...inputs));
    expect(outcome).toMatchObject({ code: "replay_diverged", message: expect.stringContaining("changed places") });
  });

  test("with other inputs replay, and are listed", async () => {
    const run = story(calling(1, 2, 3));
    await run.play(done(1), done(2), done(3));
    const replay = new Replay(defineWorkflow({ name: "story", run: calling(1, 3, 4) }));
    expect(await replay.decide(run.state.events)).toMatchObject({ commands: [] });
    expect(replay.changedInputs).toEqual([2, 3]);
  });
});

test("code never holds a stored failure", async () => {
  const run = story(async (ctx) => {
    const { failure } = await ctx.activity(a).catch((error) => error);
    failure.message += "!";
    await ctx.sleep("1h");
    return failure.message;
  });
  expect(await run.play(failed(1, "no"), fired(2))).toBe("no!");
});

describe("a bug", () => {
  test.each([TypeError, ReferenceError, RangeError, SyntaxError])("%o holds the run, with its stack", async (Bug) => {
    const outcome = await story(() => {}).replayOn(() => Promise.reject(new Bug("oops")));
    expect(outcome).toMatchObject({
      code: "workflow_bug",
      failure: { stack: expect.stringContaining("changes.test") },
    });
  });

  test("of an activity, or one that was wrapped, fails it", async () => {
    const run = story((ctx) => ctx.activity(a));
    await run.play({ type: "activity_failed", step: 1, attempt: 1, error: { name: "TypeError", message: "oops" } });
    const wrapped = story(() => Promise.reject(new Error("no", { cause: new TypeError("oops") })));
    await wrapped.play();
    expect([run.state.run.status, wrapped.state.run.status]).toEqual(["failed", "failed"]);
  });

  test("is what an endless loop of refused calls is taken for", async () => {
    const outcome = await story(() => {}).replayOn(async (ctx) => {
      for (;;) await ctx.sleep("soon").catch(() => {});
    });
    expect(outcome).toMatchObject({ code: "workflow_bug", message: expect.stringContaining("not a duration") });
  });
});

describe("a patch", () => {
  const before: Code = async (ctx) => [await ctx.activity(a), await ctx.activity(a), await ctx.waitForSignal(go)];
  const step = (ctx: Parameters<Code>[0], name = "fix") => ctx.activity(ctx.patched(name) ? b : a);
  const patched: Code = async (ctx) => [await step(ctx), await step(ctx), await ctx.waitForSignal(go)];

  test("is false for the whole of a run that has passed it", async () => {
    const run = story(before);
    await run.decide();
    run.add(done(1));
    expect(await run.replayOn(patched)).toMatchObject({ commands: [{ name: "a" }], patches: [] });
  });

  test("reaches a run that has not, and is recorded once", async () => {
    const run = story(patched);
    await run.play(done(1), done(2));
    expect(run.calls()).toEqual(["b", "b"]);
    expect(run.state.events.flatMap((event) => ("patches" in event && event.patches) || [])).toEqual(["fix"]);
  });

  test("can be removed beside another", async () => {
    const run = story((ctx) => Promise.all([step(ctx, "one"), step(ctx, "two")]));
    await run.decide();
    expect(await run.replayOn((ctx) => Promise.all([ctx.activity(b), step(ctx, "two")]))).toMatchObject({
      commands: [],
    });
  });
});

test("tags are recorded when they change, and a wrong one holds the run", async () => {
  const run = story(async (ctx) => {
    ctx.tag({ " customer ": "c-17" });
    await ctx.activity(a);
    ctx.tag({ stage: "paid" });
    await ctx.activity(b);
    await ctx.continueAsNew();
  });
  await run.play(done(1), done(2));
  expect(run.state.events.filter((event) => "tags" in event && event.tags)).toHaveLength(2);
  expect(run.successor()?.run).toMatchObject({ format: 2, tags: { customer: "c-17", stage: "paid" } });
  expect(await story(() => {}).replayOn((ctx) => ctx.tag({ "a=b": "c" }))).toMatchObject({ code: "workflow_bug" });
});

describe("a history of the first rules replays as it ran", () => {
  const stamp = { taskId: "t", fence: 2, workerId: "w", buildId: "b", family: "f1" };
  const decided = (seen: number, end?: string) => ({ type: "workflow_decided", seen, end, ...stamp });
  const scheduled = (step: number, input?: string) => ({
    type: "activity_scheduled",
    step,
    name: "a",
    queue: "q",
    input,
  });
  const awaited = (step: number, durationMs?: number) => ({ type: "signal_awaited", step, name: "go", durationMs });

  test.each<[string, Code, object[], string]>([
    [
      "a wait that lost a race took a signal",
      (ctx) => Promise.race([ctx.waitForSignal(go), ctx.activity(a)]).then(() => ctx.waitForSignal(go)),
      [decided(1), awaited(1), scheduled(2), done(2), sent("swallowed"), decided(6), awaited(3), sent("seen")],
      "seen",
    ],
    [
      "a signal beat a timer that was overdue",
      async (ctx) => [await ctx.waitForSignal(go, { timeout: 1 }), await ctx.activity(a)][0],
      [decided(1), awaited(1, 1), sent("late"), decided(4), scheduled(2), done(2)],
      "late",
    ],
    [
      "a cancel dropped a running activity",
      (ctx) => ctx.activity(a).catch(() => ctx.activity(a)),
      [
        decided(1),
        scheduled(1),
        { type: "steps_dropped", steps: [1] },
        { type: "cancel_requested" },
        decided(5),
        scheduled(2),
        done(2, "undone"),
      ],
      "undone",
    ],
    [
      "a cancel that dropped its steps still waits for its decision",
      (ctx) => ctx.activity(a).catch((error) => error.code),
      [decided(1), scheduled(1), { type: "steps_dropped", steps: [1] }, { type: "cancel_requested" }],
      "cancelled",
    ],
    [
      "an error was an input",
      (ctx) => ctx.activity(a, new Error("no")),
      [decided(1), scheduled(1, "{}"), done(1, "ok")],
      "ok",
    ],
  ])("%s", async (_, code, events, result) => {
    const run = story(code);
    for (const [n, event] of events.entries()) run.state.append({ ...event, at: 2000 + 100 * n } as HistoryEvent);
    expect(await run.replayOn(code)).toMatchObject({ end: { result: JSON.stringify(result) } });
  });
});
