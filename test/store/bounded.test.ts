import { describe, expect, test } from "vitest";
import { STORES } from "./both.js";
import { lease, run, step, task } from "./records.js";

const BLOB = JSON.stringify("x".repeat(1_100_000));

describe.each(STORES)("the bounded reads of the %s store", (_, open) => {
  test("a page of events begins at any index, and ends by count or by bytes", async () => {
    const heavy = (from: number) => ({
      runId: "b",
      from,
      events: [{ type: "signal_received", input: BLOB, at: from }],
    });
    const store = await open({
      segments: [step("a", 1, 3), step("a", 4, 2), step("ab", 1), ...[1, 2, 3, 4].map(heavy)],
    });
    const times = async (...page: [string, number, number]) => (await store.eventPage(...page)).map(({ at }) => at);
    expect(await times("a", 1, 9)).toEqual([1, 2, 3, 4, 5]);
    expect(await times("a", 3, 2)).toEqual([3, 4]);
    expect([await times("a", 5, 9), await times("a", 6, 9), await times("aa", 1, 9)]).toEqual([[5], [], []]);
    expect(await times("b", 2, 9)).toEqual([2, 3]);
    const sizes = await store.historyBytes(["a", "b", "none"]);
    expect([...sizes.keys()].sort()).toEqual(["a", "b"]);
    expect(sizes.get("b")).toBeCloseTo(4 * BLOB.length, -3);
  });

  test("a tail has the standing of the last segment alone", async () => {
    const standing = { steps: [], unreadSignals: 2 };
    const segments = [step("a", 1), { ...step("a", 2), standing }, { ...step("ab", 1), standing }, step("ab", 2, 3)];
    const tails = await (await open({ segments })).tails(["a", "ab", "none"]);
    expect(Object.fromEntries(tails)).toEqual({ a: { from: 2, standing }, ab: { from: 2 } });
  });

  test("a head has a small outcome, and the size of a large one", async () => {
    const closed = { status: "completed", closedAt: 2 } as const;
    const [small, large] = [run("s", { ...closed, result: "1" }), run("l", { ...closed, result: BLOB, input: BLOB })];
    const past = run("l", { ...closed, runId: "past", error: { name: "Error", message: "m".repeat(5000) } });
    const store = await open({ newRuns: [{ run: small }, { run: large }], pastRuns: [past] });
    const head = { ...run("l", closed), outcomeBytes: BLOB.length };
    expect(await store.findRuns({}, { limit: 9 })).toEqual([head, small]);
    expect(await store.heads(["l", "none"])).toEqual([head]);
    expect(await store.completed([large, run("none")])).toEqual([{ workflowId: "l", runId: "r-l", result: BLOB }]);
    expect(await store.completed([{ workflowId: "l", runId: "another" }])).toEqual([]);
    expect((await store.pastRuns("l", { limit: 9 }))[0].error).toBeUndefined();
    const outcomes = await store.outcomes([large, past, run("none")]);
    expect(Object.fromEntries(outcomes)).toEqual({ "r-l": { result: BLOB }, past: { error: past.error } });
  });

  test("a sample has one task of each sort, and checkpoints come latest first", async () => {
    const message = (id: string, at: number, body: object) => task(id, { kind: "message", at, message: body });
    const newTasks = [
      ...[1, 2, 3].map((n) => task(`a.${n}`, { input: BLOB, checkpoint: { value: `${n}`, at: n } })),
      task("a.4", { type: "refund" }),
      task("a.5", { state: "leased", lease: lease() }),
      message("a.6", 9, { type: "timer", runId: "a", step: 6 }),
      message("a.7", 8, { type: "timer", runId: "a", step: 7 }),
      message("a.p", 1, { type: "child_closed", outcome: { result: BLOB } }),
      task("b.1"),
    ];
    const store = await open({ newTasks });
    const sample = await store.sampleTasks(["a", "b"]);
    expect(sample.map(({ id }) => id)).toEqual(["a.1", "a.4", "a.5", "a.7", "a.p", "b.1"]);
    expect(JSON.stringify(sample).length).toBeLessThan(5000);
    expect((await store.checkpoints("a", 2)).map(({ checkpoint }) => checkpoint.value)).toEqual(["3", "2"]);
  });
});
