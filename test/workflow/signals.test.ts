import { describe, expect, test } from "vitest";
import { defineSignal } from "../../src/index.js";
import { a, type Code, done, failed, fired, go, sent, story } from "./story.js";

const stop = defineSignal<unknown>("stop");

describe("a wait that nothing awaits leaves a signal alone", () => {
  test.each<[string, Code]>([
    ["a race", (ctx) => Promise.race([ctx.waitForSignal(go), ctx.sleep("1h")])],
    [
      "a race of mapped members",
      (ctx) => Promise.race([ctx.waitForSignal(go).then(String), ctx.sleep("1h").then(String)]),
    ],
    [
      "a race against an async function",
      (ctx) => Promise.race([ctx.waitForSignal(go), (async () => ctx.sleep("1h"))()]),
    ],
    ["a race within a race", (ctx) => Promise.race([Promise.all([ctx.waitForSignal(go)]), ctx.sleep("1h")])],
    ["a race of a set", (ctx) => Promise.race(new Set([ctx.waitForSignal(go), ctx.sleep("1h")]))],
    [
      "a race of a shielded wait",
      (ctx) => Promise.race([ctx.shield((safe) => safe.waitForSignal(go)), ctx.sleep("1h")]),
    ],
    ["any", (ctx) => Promise.any([ctx.waitForSignal(go), ctx.sleep("1h")])],
    ["a wait that is only kept", (ctx) => [ctx.waitForSignal(go), ctx.sleep("1h")][1]],
    ["a wait with only a catch", (ctx) => [ctx.waitForSignal(go).catch(() => {}), ctx.sleep("1h")][1]],
  ])("after %s", async (_, loser) => {
    const run = story(async (ctx) => {
      await loser(ctx);
      await ctx.activity(a);
      return ctx.waitForSignal(go);
    });
    expect(await run.play(fired(2), sent("kept"), done(3))).toBe("kept");
    expect(run.state.run.unreadSignals).toBeUndefined();
  });

  test("after an all that failed", async () => {
    const run = story((ctx) =>
      Promise.all([ctx.waitForSignal(go), ctx.activity(a)]).catch(() => ctx.waitForSignal(go)),
    );
    expect(await run.play(failed(2, "no"), sent("kept"))).toBe("kept");
  });

  test("in a race of two whose signals are both there", async () => {
    const run = story(async (ctx) => {
      const either = () => Promise.race([ctx.waitForSignal(go), ctx.waitForSignal(stop)]);
      await ctx.activity(a);
      return [await either(), await either()];
    });
    expect(await run.play(sent(1, "stop"), sent(2), done(1))).toEqual([1, 2]);
  });

  test("so that it follows a continue-as-new", async () => {
    const run = story((ctx) => [ctx.waitForSignal(go), ctx.activity(a).then(() => ctx.continueAsNew())][1]);
    await run.play(sent("kept"), done(2));
    expect(run.successor()?.unreadSignals).toMatchObject([{ input: '"kept"' }]);
  });

  test("until it is awaited again, also after its timeout", async () => {
    const code: Code = async (ctx) => {
      const kept = ctx.waitForSignal(go, { timeout: "1h" });
      await ctx.activity(a);
      return String(await kept);
    };
    expect(await story(code).play(sent("in time"), fired(1), done(2))).toBe("in time");
    expect(await story(code).play(fired(1), sent("late"), done(2))).toBe("undefined");
  });
});

test("a wait with a callback takes its signal although nothing awaits the callback", async () => {
  const run = story(async (ctx) => {
    const seen: unknown[] = [];
    void ctx.waitForSignal(go).then((value) => seen.push(value));
    await ctx.activity(a);
    return seen;
  });
  expect(await run.play(sent(1), done(2))).toEqual([1]);
});

test("plain waits leave the run at format 1, whenever their signals come", async () => {
  const run = story(async (ctx) => [await ctx.waitForSignal(go), await ctx.activity(a), await ctx.waitForSignal(go)]);
  expect(await run.play(sent(1), sent(2), done(2, "a"))).toEqual([1, "a", 2]);
  expect(run.state.run.format).toBeUndefined();
});

test.each<[string, Code, number | undefined]>([
  ["is given by an async function", async (ctx) => ctx.waitForSignal(go), undefined],
  ["is given by a callback", (ctx) => Promise.resolve().then(() => ctx.waitForSignal(go)), undefined],
  ["loses a race to a value", (ctx) => Promise.race([ctx.waitForSignal(go), "none"]), 2],
  ["has a branch beside it", (ctx) => Promise.all([ctx.waitForSignal(go), Promise.resolve().then(ctx.random)]), 2],
])("a wait whose signal is there, and that %s, has the format that says what it saw", async (_, wait, format) => {
  const run = story(async (ctx) => [await ctx.activity(a), await wait(ctx)]);
  await run.play(sent(1), done(1));
  expect([run.state.run.status, run.state.run.format]).toEqual(["completed", format]);
});

test("what a run leaves unread is counted, also a signal that came while it decided", async () => {
  const run = story((ctx) => ctx.waitForSignal(go));
  run.add(sent(1), sent(2));
  const decision = await run.warm.decide(run.state.events);
  run.add(sent(3));
  run.commit(decision as never);
  expect(run.state.run).toMatchObject({ result: "1", unreadSignals: 2 });
});

describe("time does not depend on when a worker looked", () => {
  const timed: Code = async (ctx) => String(await ctx.waitForSignal(go, { timeout: "2s" }));

  test.each([
    [1000, "sent"],
    [4000, "undefined"],
  ])("a signal %i ms into a wait of 2 s gives %s, recorded or not", async (gapMs, result) => {
    const unrecorded = story(timed, "r", gapMs);
    await unrecorded.decide(sent("sent"));
    expect([
      await story(timed, "r", gapMs).play(sent("sent")),
      JSON.parse(unrecorded.state.run.result as string),
    ]).toEqual([result, result]);
  });

  test("a result that came after the deadline loses its race", async () => {
    const run = story((ctx) => Promise.race([ctx.activity(a), ctx.sleep("2s").then(() => ctx.now())]), "r", 4000);
    expect(await run.play(done(1, "late"))).toBe(3000);
  });

  test("a timer keeps its recorded deadline when the code's duration changes", async () => {
    const run = story(timed, "r", 1000);
    await run.play(sent("sent"));
    const hasty: Code = async (ctx) => String(await ctx.waitForSignal(go, { timeout: "1ms" }));
    expect(await run.replayOn(hasty)).toMatchObject({ end: { result: '"sent"' } });
  });

  test("a loop of empty sleeps still gets to the next event", async () => {
    const run = story(async (ctx) => {
      let stopped = false;
      void ctx.waitForSignal(go).then(() => {
        stopped = true;
      });
      while (!stopped) await ctx.sleep(0);
      return "stopped";
    });
    expect(await run.play(sent(1), fired(3))).toBe("stopped");
  });
});
