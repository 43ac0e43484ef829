import { describe, expect, test } from "vitest";
import { judge } from "../../src/core/rollout/judge.js";
import { beginRollout, parseSteps, planOf } from "../../src/core/rollout/record.js";
import { trial, trials } from "./trials.js";

const [PER_SECOND, MINUTE] = [3, 60_000];

/** The default steps with as many runs in each as `npm run trials` has, in a fifth of the looks. */
const quickly = (kind: string, plan = {}) => trials(kind, 5 * PER_SECOND, 1000, { bakeMs: 2 * MINUTE, ...plan });

describe("over 1,000 seeds", { timeout: 240_000 }, () => {
  test("an equal build is rolled back at most 1% of the time", () => {
    const { rolled_back, promoted } = quickly("An equal build");
    expect(rolled_back).toBeLessThanOrEqual(10);
    expect(promoted).toBeGreaterThanOrEqual(980);
  });

  test("one that fails 30% is rolled back, after a median of at most 30 of its runs", () => {
    const { rolled_back, medianRuns } = trials("Fails 30%", PER_SECOND);
    expect(rolled_back).toBeGreaterThanOrEqual(990);
    expect(medianRuns).toBeLessThanOrEqual(30);
  });

  test("one that fails 5% is promoted at most 5% of the time", () => {
    expect(quickly("Fails 5%").promoted).toBeLessThanOrEqual(50);
  });

  test("an outage of both sides is called neither good nor bad", () => {
    const ends = quickly("An outage of both that lasts", { timeoutMs: 7 * MINUTE });
    expect(ends.promoted).toBe(0);
    expect(ends.rolled_back).toBeLessThanOrEqual(5);
  });
});

test.for([
  ["An outage of both for 5 minutes", "promoted"],
  ["A type in 1% of runs always fails", "rolled_back"],
  ["Equal, with 20 types that 0.5% of runs call each", "promoted"],
  ["Equal, both fail for 20 s in every 5 minutes", "promoted"],
  ["Equal, each fails by itself for 2 s in every 5 minutes", "promoted"],
  ["Only the build fails for 20 s in every 5 minutes", "rolled_back"],
])("%s: %s", ([kind, verdict]) => {
  expect(trials(kind, PER_SECOND, 20)[verdict]).toBeGreaterThanOrEqual(19);
});

test("a build that goes bad at 100% is compared side by side again, and rolled back", () => {
  const late = () => ({ canary: (now) => (now > 25 * MINUTE ? 0.4 : 0.01), baseline: () => 0.01 });
  const { verdict, rollout } = trial(late, 1, PER_SECOND);
  expect([verdict, rollout.shares.map(({ percent }) => percent)]).toEqual(["rolled_back", [5, 25, 100, 50]]);
  expect(trial("Fails 30%", 1, PER_SECOND, { steps: [100] }).verdict).toBe("rolled_back");
});

test("a build that mends a failing baseline is promoted, and one with too few runs is not", () => {
  expect(trial(() => ({ canary: () => 0.01, baseline: () => 0.9 }), 1, PER_SECOND).verdict).toBe("promoted");
  expect(trial("An equal build", 1, 0.01).rollout.reason).toMatch(/^No verdict within 2h\. Too few runs/);
});

test("time in which nobody could look neither bakes the build nor counts as blocked", () => {
  const contest = { queue: "q", buildId: "new", family: "new", baseline: "old", startedAt: 0 };
  const begun = judge(beginRollout("gap", contest, planOf({})), { now: 0, rows: [] });
  const rows = [{ side: "canary", buildId: "new", measure: "run", type: "job", tried: 30, failed: 0, examples: [] }];
  expect(judge(begun, { now: 11 * MINUTE, rows })).toMatchObject({ percent: 5, hold: "baking" });
  const blocked = { canary: "No worker." };
  const held = judge(begun, { now: 5000, rows, blocked });
  expect(judge(held, { now: 11 * MINUTE, rows, blocked }).verdict).toBeUndefined();
});

test("the samples of a long rollout stay bounded, and span it", () => {
  const { samples } = trial("An outage of both that lasts", 1, 1, { timeoutMs: 600 * MINUTE }).rollout;
  expect(samples.length).toBeGreaterThanOrEqual(60);
  expect(samples.length).toBeLessThanOrEqual(120);
  expect(samples.at(-1).at).toBe(600 * MINUTE);
  expect(Math.max(...samples.map(({ at }, n) => at - (samples[n - 1]?.at ?? 0)))).toBeLessThan(60 * MINUTE);
});

test("steps are read as people type them, and refused with the cause", () => {
  for (const typed of ["5,25,100", " 5 %, 25%, 100% ", "5 25 100", [5, 25, 100]])
    expect(parseSteps(typed)).toEqual([5, 25, 100]);
  for (const typed of ["", "0,100", "5,,100", "5,x,100", "50,101", []])
    expect(() => parseSteps(typed)).toThrow("like 5,25,100");
  expect(() => parseSteps("25,25,100")).toThrow("do not rise");
  expect(() => parseSteps("5,25")).toThrow("do not end at 100");
});
