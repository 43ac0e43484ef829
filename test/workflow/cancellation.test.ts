import { describe, expect, test } from "vitest";
import { defineActivity, type WorkflowContext } from "../../src/index.js";
import { a, b, type Code, cancelled, done, failed, fired, go, kid, sent, story } from "./story.js";

const [refund, free] = [defineActivity({ name: "refund" }), defineActivity({ name: "free" })];
const aborted = (step: number) => failed(step, "aborted");
const saga =
  (work: Code, undo: Code = (ctx) => ctx.activity(refund)): Code =>
  async (ctx) => {
    try {
      return await work(ctx);
    } catch (error) {
      await undo(ctx);
      throw error;
    }
  };
const twoSteps = (ctx: WorkflowContext) => ctx.activity(refund).then(() => ctx.activity(free));

describe("clean-up never overtakes", () => {
  test.each<[string, Code]>([
    ["an activity", (ctx) => ctx.activity(a)],
    ["an activity beside a sleep", (ctx) => Promise.all([ctx.activity(a), ctx.sleep("1d")])],
    ["an activity in a race", (ctx) => Promise.race([ctx.activity(a), ctx.waitForSignal(go)])],
  ])("%s", async (_, work) => {
    const run = story(saga(work));
    await run.decide();
    expect(await run.decide(cancelled)).toMatchObject({ stopped: [1], commands: [] });
    const { commands } = await run.decide(aborted(1));
    await run.decide(done(commands[0].step));
    expect([run.calls(), run.state.run.status]).toEqual([["a", "refund"], "cancelled"]);
  });

  test("the slower of two branches, whether the quicker failed or completed", async () => {
    for (const first of [aborted(1), done(1)]) {
      const run = story(saga((ctx) => Promise.all([ctx.activity(a).then(() => ctx.activity(a)), ctx.child(kid)])));
      await run.play(cancelled, first);
      expect(run.calls()).toEqual(["a"]);
      await run.decide({ type: "child_closed", step: 2, status: "cancelled" });
      expect(run.calls()).toEqual(["a", "refund"]);
    }
  });

  test("work that completed gives its result, and the next call gets the cancellation", async () => {
    const run = story(async (ctx) => [await ctx.activity(a), await ctx.activity(b).catch((error) => error.code)]);
    expect(await run.play(cancelled, done(1, "charged"))).toEqual(["charged", "cancelled"]);
    expect(run.calls()).toEqual(["a"]);
  });

  test("an activity that the same decision would have scheduled never runs", async () => {
    const run = story(saga((ctx) => ctx.activity(a)));
    expect(await run.decide(cancelled)).toMatchObject({ dropped: [1], stopped: [] });
    expect([run.state.openTaskIds(), run.state.run.format]).toEqual([["r.2"], undefined]);
  });
});

describe("clean-up is not cut short", () => {
  test("in a catch, whether or not a worker saw the failure before the cancel", async () => {
    for (const apart of [true, false]) {
      const run = story(saga((ctx) => ctx.activity(a)));
      await run.decide();
      if (apart) await run.decide(failed(1, "declined"));
      else run.add(failed(1, "declined"));
      expect(await run.decide(cancelled)).toMatchObject({ stopped: [], dropped: [] });
      await run.decide(done(2));
      expect(run.state.run).toMatchObject({ status: "failed", error: { message: "declined" } });
    }
  });

  test("its second step is, and the outcome keeps the failure", async () => {
    const run = story(saga((ctx) => ctx.activity(a), twoSteps));
    await run.play(failed(1, "declined"), cancelled, done(2));
    expect(run.calls()).toEqual(["a", "refund"]);
    expect(run.state.run).toMatchObject({ status: "cancelled", error: { cause: { message: "declined" } } });
  });

  test.each<[string, Code]>([
    ["has cleaned up", saga((ctx) => ctx.sleep("1d"), twoSteps)],
    ["had nothing to undo", (ctx) => ctx.sleep("1d")],
  ])("in one branch, by another that %s", async (_, other) => {
    const run = story((ctx) => Promise.all([other(ctx), saga((ctx) => ctx.sleep("1d"), twoSteps)(ctx)]));
    await run.play(cancelled);
    while (run.state.running) await run.decide(done([...run.state.open.keys()][0]));
    expect([run.state.open.size, run.calls().at(-1), run.state.run.status]).toEqual([0, "free", "cancelled"]);
  });

  test("unless the workflow has raced it against a deadline", async () => {
    const bounded: Code = (ctx) => Promise.race([ctx.activity(refund), ctx.sleep("1m")]);
    const run = story(saga((ctx) => ctx.sleep("1d"), bounded));
    await run.play(cancelled, fired(3));
    expect([run.state.run.status, run.state.run.format]).toEqual(["cancelled", undefined]);
  });

  test("under a shield, after which the cancellation still comes", async () => {
    const run = story(async (ctx) => {
      await Promise.race([ctx.sleep("1d"), ctx.shield((safe) => safe.sleep("1h").then(() => twoSteps(safe)))]);
      return ctx.activity(a).catch((error) => error.code);
    });
    expect(await run.play(cancelled, fired(2), done(3), done(4))).toBe("cancelled");
    expect(run.calls()).toEqual(["refund", "free"]);
  });
});

describe("the function's end", () => {
  const chained: Code = (ctx) =>
    ctx.activity(a).catch((error) => ctx.activity(refund).then(() => Promise.reject(error)));

  test.each<[string, Code]>([
    ["an async function", saga((ctx) => ctx.activity(a))],
    ["a chain of promises", chained],
  ])("waits for the refund of a second branch that failed, in %s", async (_, branch) => {
    const run = story((ctx) => Promise.all([branch(ctx), branch(ctx)]));
    await run.play(failed(1, "first"), failed(2, "second"), done(3));
    expect([run.state.running, [...run.state.open.keys()]]).toEqual([true, [4]]);
    await run.decide(done(4));
    expect(run.state.run).toMatchObject({ status: "failed", error: { message: "first" } });
  });

  test.each<[string, Code, string]>([
    ["a return", () => "left", "completed"],
    ["an error", () => Promise.reject(new Error("left")), "failed"],
    ["a continue-as-new", (ctx) => ctx.continueAsNew(), "completed"],
  ])("by %s waits for a shield, and for no other branch", async (_, leave, status) => {
    const run = story(async (ctx) => {
      const working = ctx.activity(a).then(() => ctx.activity(b));
      await Promise.race([working, ctx.shield(async (safe) => await twoSteps(safe)), ctx.waitForSignal(go)]);
      void ctx.waitForSignal(go).then(() => ctx.activity(b));
      return leave(ctx);
    });
    await run.play(sent(1), sent(2), cancelled, done(2));
    expect([run.calls(), run.state.open.size, run.state.unreadSignals.length]).toEqual([["a", "refund", "free"], 1, 1]);
    await run.decide(done([...run.state.open.keys()][0]));
    expect(run.state.run.status).toBe(status);
  });

  test.each<[string, Code]>([
    ["that was raced against a deadline", (ctx) => Promise.race([twoSteps(ctx), ctx.sleep("1m")])],
    ["that nothing ever awaited", (ctx) => [ctx.child(kid), ctx.sleep("1m")][1]],
  ])("does not wait for work %s", async (_, undo) => {
    const run = story(saga((ctx) => ctx.activity(a), undo));
    await run.play(failed(1, "declined"), fired(3));
    expect([run.state.run.status, run.state.run.format]).toEqual(["failed", undefined]);
  });

  test("does not wait for a loop of retries", async () => {
    const run = story((ctx) => {
      const poll = async () => {
        for (;;) {
          try {
            return await ctx.activity(a);
          } catch {}
        }
      };
      return Promise.race([poll(), ctx.waitForSignal(go)]);
    });
    await run.play(failed(1, "no"), sent("over"));
    await run.decide(failed(3, "no"));
    expect(run.state.run.status).toBe("completed");
  });
});

describe("a cancellation is not held up for ever", () => {
  test.each<[string, Code, ReturnType<typeof done>[]]>([
    ["a catch that waits for a signal", (ctx) => ctx.activity(a).catch(() => ctx.waitForSignal(go)), []],
    ["a sleep after a failure that was passed over", (ctx) => ctx.activity(a).catch(() => ctx.sleep("30d")), []],
    [
      "a loop of retries",
      async (ctx) => {
        for (;;) await ctx.activity(a).catch((error) => error.code === "activity_failed" || Promise.reject(error));
      },
      [failed(2, "again")],
    ],
    [
      "a loop that falls back from one activity to another",
      async (ctx) => {
        const passOver = (error) => error.code === "activity_failed" || Promise.reject(error);
        for (;;) for (const provider of [a, b]) await ctx.activity(provider).catch(passOver);
      },
      [failed(2, "again"), failed(3, "and again")],
    ],
    [
      "the loser of a shielded race",
      async (ctx) => {
        await ctx.shield((safe) => Promise.race([safe.activity(a).catch(() => {}), safe.waitForSignal(go)]));
        await ctx.sleep("1d");
      },
      [],
    ],
    [
      "a promise of the workflow's own",
      (ctx) => ctx.activity(a).catch(() => new Promise((resolve) => ctx.waitForSignal(go).then(resolve))),
      [],
    ],
  ])("by %s", async (_, code, after) => {
    const run = story(code);
    await run.play(failed(1, "declined"), cancelled, ...after);
    expect(run.state.run.status).toBe("cancelled");
  });
});

test("a cancellation that was wrapped in another error still cancels", async () => {
  const run = story((ctx) => ctx.sleep("1d").catch((cause) => Promise.reject(new Error("step failed", { cause }))));
  await run.play(cancelled);
  expect(run.state.run).toMatchObject({
    status: "cancelled",
    format: undefined,
    error: { cause: { message: "step failed" } },
  });
});

test("a cancellation that a run has not been given follows its continue-as-new, and one that it swallowed does not", async () => {
  const unheard = story((ctx) => ctx.activity(a).then(() => ctx.continueAsNew()));
  const swallowed = story((ctx) => ctx.waitForSignal(go).catch(() => ctx.continueAsNew()));
  await Promise.all([unheard.play(cancelled, done(1)), swallowed.play(sent(1, "other"), cancelled)]);
  expect([unheard, swallowed].map((run) => run.successor()?.cancelRequested)).toEqual([true, false]);
});
