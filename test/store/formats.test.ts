// The part of the stores' contract that keeps formats apart.
import { describe, expect, test } from "vitest";
import { TASK_STATES } from "../../src/core/model.js";
import { STORES } from "./both.js";
import { change, lease, run, step, task } from "./records.js";

/** 10 sorts before 2 as text. */
const FORMATS = [undefined, 2, 10];
const LANE = { kind: "activity", queue: "q", family: "f1" } as const;
const ids = (records: { id: string }[]) => records.map(({ id }) => id);
const byFormat = <T extends { format?: number }>(rows: T[]) =>
  rows.toSorted((a, b) => (a.format ?? 1) - (b.format ?? 1));

describe.each(STORES)("the %s store", (_, open) => {
  test("finds and counts tasks in every state, with a lane for each format", async () => {
    const newTasks = TASK_STATES.flatMap((state) =>
      FORMATS.map((format, n) => task(`${state}.${n}`, { state, format, at: n, lease: lease() })),
    );
    const store = await open({ newTasks });
    const lanes = FORMATS.map((format) => ({ ...LANE, format }));
    const counts = (await store.counts()).tasks;
    for (const state of TASK_STATES) {
      const own = newTasks.filter((each) => each.state === state);
      expect(byFormat(await store.lanes(state, 2))).toEqual(lanes);
      expect(byFormat(await store.lanes(state, 1))).toEqual(lanes.slice(0, 2));
      for (const [n, lane] of lanes.entries()) expect(await store.oldest(lane, state, 9, 9)).toEqual([own[n]]);
      expect(await store.findTasks({ state, family: "f1" }, { limit: 9 })).toEqual(own);
      const some = [lanes[1], { ...lanes[0], queue: "another" }];
      expect(await store.findTasks({ state, lanes: some }, { limit: 9 })).toEqual([own[1]]);
      expect(ids(await store.findTasks({ state }, { after: `${state}.0`, limit: 1 }))).toEqual([`${state}.1`]);
      expect(byFormat(counts.filter((row) => row.state === state))).toEqual(
        lanes.map((lane, oldestAt) => ({ ...lane, state, count: 1, oldestAt })),
      );
    }
    expect(await store.leases("q")).toEqual(new Map([["b1", 3]]));
  });

  test("counts each open run once, under its format", async () => {
    const runs = [run("a"), run("b"), run("c", { format: 2 }), run("d", { format: 10, family: "f2" })];
    const closed = run("e", { format: 2, status: "completed", closedAt: 1 });
    const store = await open({ newRuns: [...runs, closed].map((each) => ({ run: each })) });
    const lane = { ...LANE, kind: "workflow" };
    expect(byFormat((await store.counts()).openRuns)).toEqual([
      { ...lane, count: 2 },
      { ...lane, format: 2, count: 1 },
      { ...lane, family: "f2", format: 10, count: 1 },
    ]);
    expect((await store.openRuns("f1", 0)).count).toBe(3);
  });

  test("raises the tasks that exist, and a write that rests on their old version then fails", async () => {
    const held = task("r.1", { state: "leased", lease: lease() });
    const [ready, other] = [task("r.2", { format: 2 }), task("r.3")];
    const store = await open({ newTasks: [held, ready, other] });
    const raisedTasks = [{ ids: ["r.1", "r.2", "r.gone"], format: 3 }];
    expect(await store.commit(change({ raisedTasks, finishedTasks: [{ id: "r.3", was: 7 }] }))).toBe(false);
    expect(await store.commit(change({ raisedTasks }))).toBe(true);
    const raised = [held, ready].map((each) => ({ ...each, format: 3, version: 2 }));
    expect(await store.findTasks({}, { limit: 9 })).toEqual([...raised, other]);
    expect(await store.oldest(LANE, "ready", 99, 9)).toEqual([other]);
    expect(await store.oldest({ ...LANE, format: 3 }, "leased", 99, 9)).toEqual([raised[0]]);
    expect(await store.commit(change({ finishedTasks: [{ id: "r.1", was: 1 }] }))).toBe(false);

    const passedUp = { ...other, format: 4, version: 2 };
    expect(await store.commit(change({ changedTasks: [{ task: passedUp, was: 1 }] }))).toBe(true);
    expect(await store.oldest({ ...LANE, format: 4 }, "ready", 99, 9)).toEqual([passedUp]);
  });

  test("purges no run above the given format, and is not held up by one", async () => {
    const closed = (id: string, closedAt: number, format?: number) =>
      run(id, { status: "completed", closedAt, format });
    const store = await open({
      newRuns: [closed("c", 1, 3), closed("b", 2, 2), closed("a", 3)].map((each) => ({ run: each })),
      pastRuns: [closed("past", 1, 3)],
      segments: [step("r-c", 1)],
    });
    const purge = (format: number, limit = 1) => store.purge(9, limit, format);
    expect([await purge(2), await purge(2), await purge(2)]).toEqual([1, 1, 0]);
    expect(await store.runs(["a", "b", "c"])).toMatchObject([{ workflowId: "c" }]);
    expect((await store.events([{ runId: "r-c", from: 1 }])).get("r-c")).toHaveLength(1);
    expect(await purge(3, 9)).toBe(2);
  });
});
