import { describe, expect, test } from "vitest";
import type { Commit } from "../../src/core/commit.js";
import type { Task } from "../../src/core/model.js";
import { beginRollout, planOf } from "../../src/core/rollout/record.js";
import { MemoryStore } from "../../src/store/memory/index.js";
import type { Store, TaskFilter } from "../../src/store/store.js";
import { STORES, write } from "./both.js";
import { change, lease, run, step, task, worker } from "./records.js";

const ALL = { limit: 100 };
const ids = (records: { id: string }[]) => records.map(({ id }) => id);
const sorted = <T>(records: T[]) => records.toSorted((a, b) => text(a).localeCompare(text(b)));
const text = (record: unknown) => JSON.stringify(Object.entries(record as object).sort());

async function times(store: Store, runId: string, from = 1) {
  return (await store.events([{ runId, from }])).get(runId)?.map(({ at }) => at);
}

describe.each(STORES)("the %s store", (_, open) => {
  test("keeps one rollout for each queue by its version, and one tally for each process", async () => {
    const store = await open();
    const first = beginRollout("r", { queue: "q", buildId: "b", family: "b", baseline: "a", startedAt: 1 }, planOf({}));
    expect([await store.saveRollout(first), await store.saveRollout(first)]).toEqual([true, false]);
    expect(await store.rollouts({ active: true })).toEqual([first]);
    const ended = { ...first, active: undefined, version: 2 };
    expect([await store.saveRollout(ended), await store.saveRollout(ended)]).toEqual([true, false]);
    expect([await store.rollouts({ active: true }), await store.rollouts({ queue: "other" })]).toEqual([[], []]);
    const { comparisons: _, shares: __, samples: ___, ...brief } = ended;
    expect(await store.briefRollouts()).toEqual([brief]);

    const tally = (rolloutId: string) => ({ rolloutId, processId: "p", rows: [] });
    for (const id of ["r", "r", "r2"]) await store.saveTally(tally(id), store.now());
    expect(await store.tallies("r")).toEqual([tally("r")]);
    await store.removeTallies("r");
    expect([await store.tallies("r"), await store.tallies("r2")]).toEqual([[], [tally("r2")]]);
  });

  test("starts empty, answers a ping and tells the time in whole milliseconds", async () => {
    const store = await open();
    await store.ping();
    expect(Number.isInteger(store.now())).toBe(true);
    expect(Math.abs(store.now() - Date.now())).toBeLessThan(60_000);
    expect(await store.counts()).toEqual({ openRuns: [], tasks: [], diverged: [], bugs: [], failed: [] });
    expect(await store.openRuns("f1", 3)).toEqual({ count: 0, examples: [] });
    expect([await store.runs([]), await store.tasks([]), await store.tasksOfRuns([])]).toEqual([[], [], []]);
    expect(await store.events([])).toEqual(new Map());
    expect(await store.endIdleTransactions(0)).toBe(0);
  });

  test("a commit applies whole, and any one failed condition leaves everything as it was", async () => {
    const store = await open({
      segments: [step("r-a", 1)],
      newRuns: [{ run: run("a") }, { run: run("b") }],
      newTasks: ["change", "finish", "abort", "other"].map((name) => task(`r-a.${name}`)),
      receipts: ["known"],
    });
    await store.saveWorker(worker("w1"));
    await store.saveQueue({ name: "q", version: 1, builds: [] });
    const closed = run("a", { status: "completed", closedAt: 9, result: "1" });
    const changed = task("r-a.change", { state: "leased", version: 2, lease: lease() });
    const good = change({
      grants: [{ workerId: "w1", epoch: "e1", at: 7 }],
      segments: [step("r-a", 2)],
      newRuns: [{ run: run("c") }, { run: run("b", { runId: "b2" }), replaces: "r-b" }],
      changedRuns: [closed],
      pastRuns: [run("b", { nextRunId: "b2" })],
      newTasks: [task("r-c.new")],
      changedTasks: [{ task: changed, was: 1 }],
      finishedTasks: [{ id: "r-a.finish", was: 1 }],
      abortedTasks: ["r-a.abort", "r-a.never"],
      receipts: ["fresh"],
      queues: [["q", 1]],
    });
    const faults: Record<string, Partial<Commit>> = {
      "an old epoch": { grants: [{ workerId: "w1", epoch: "e0", at: 7 }] },
      "an unknown worker": { grants: [{ workerId: "w2", epoch: "e1", at: 7 }] },
      "a step that exists": { segments: [step("r-a", 1)] },
      "one step twice": { segments: [step("r-a", 2)] },
      "a workflow id in use": { newRuns: [{ run: run("a", { runId: "a2" }) }] },
      "one workflow id twice": { newRuns: [{ run: run("c", { runId: "c2" }) }] },
      "replacing another run": { newRuns: [{ run: run("a", { runId: "a2" }), replaces: "a0" }] },
      "replacing no run": { newRuns: [{ run: run("d"), replaces: "d0" }] },
      "changing no run": { changedRuns: [run("d")] },
      "a task id in use": { newTasks: [task("r-a.other")] },
      "changing another version": { changedTasks: [{ task: task("r-a.other", { version: 3 }), was: 2 }] },
      "changing no task": { changedTasks: [{ task: { ...changed, id: "r-a.none" }, was: 1 }] },
      "finishing another version": { finishedTasks: [{ id: "r-a.other", was: 2 }] },
      "finishing no task": { finishedTasks: [{ id: "r-a.none", was: 1 }] },
      "finishing one task twice": { finishedTasks: [{ id: "r-a.finish", was: 1 }] },
      "a known receipt": { receipts: ["known"] },
      "another version of a queue": { queues: [["q", 2]] },
    };
    const state = async () => ({
      runs: sorted(await store.runs(["a", "b", "c", "d"])),
      past: await store.pastRun("r-b"),
      history: await times(store, "r-a"),
      tasks: await store.findTasks({}, ALL),
      workers: await store.workers(),
      receipt: (await store.receipts(["fresh"])).has("fresh"),
    });

    const before = await state();
    for (const [name, fault] of Object.entries(faults)) {
      const lists = Object.entries(fault).map(([key, list]) => [key, [...good[key as keyof Commit], ...list]]);
      expect(await store.commit({ ...good, ...Object.fromEntries(lists) }), name).toBe(false);
      expect(await state(), name).toStrictEqual(before);
    }
    await write(store, good);
    expect(await state()).toStrictEqual({
      runs: sorted([closed, run("b", { runId: "b2" }), run("c")]),
      past: run("b", { nextRunId: "b2" }),
      history: [1, 2],
      tasks: [changed, task("r-a.other"), task("r-c.new")],
      workers: [worker("w1", { lastClaimAt: 7 })],
      receipt: true,
    });
  });

  test("a commit may do nothing but abort tasks", async () => {
    const store = await open({ newTasks: [task("r.1", { state: "leased", version: 4, lease: lease() })] });
    await write(store, { abortedTasks: ["r.1", "r.2"] });
    expect(await store.tasks(["r.1"])).toEqual([]);
  });

  test("of several writers of one step or one task, exactly one wins", async () => {
    const store = await open({ newTasks: [task("r.1")] });
    const claim = { changedTasks: [{ task: task("r.1", { version: 2 }), was: 1 }] };
    for (const parts of [{ segments: [step("r", 1)] }, claim]) {
      const verdicts = await Promise.all(Array.from({ length: 8 }, () => store.commit(change(parts))));
      expect(verdicts.filter(Boolean)).toHaveLength(1);
    }
  });

  test("a change keeps the input, removes absent fields and follows a new family", async () => {
    const problem = { code: "lease_expired", message: "lost" } as const;
    const store = await open({
      newRuns: [{ run: run("a", { input: "1", result: undefined }) }],
      newTasks: ["r.1", "r.2"].map((id) => task(id, { input: "2", lease: lease(), problem })),
    });
    const moved = { family: "f2", version: 2 };
    await write(store, {
      changedRuns: [run("a", { input: "1", family: "f2", pinnedBy: "move" })],
      changedTasks: ["r.1", "r.2"].map((id) => ({ task: task(id, moved), was: 1 })),
    });
    expect(await store.runs(["a"])).toStrictEqual([run("a", { input: "1", family: "f2", pinnedBy: "move" })]);
    expect(await store.tasks(["r.2", "r.2", "r.3"])).toStrictEqual([task("r.2", { ...moved, input: "2" })]);
    expect(await store.lanes("ready", 10)).toEqual([{ kind: "activity", queue: "q", family: "f2" }]);
  });

  test("a run that is changed and replaced in one commit leaves its successor untouched", async () => {
    const store = await open({ newRuns: [{ run: run("a") }] });
    const next = run("a", { runId: "a2" });
    await write(store, { changedRuns: [run("a", { status: "failed" })], newRuns: [{ run: next, replaces: "r-a" }] });
    expect(await store.runs(["a"])).toStrictEqual([next]);
  });

  test("what goes in and what comes out are copies", async () => {
    const given = task("r.1", { lease: lease() });
    const store = await open({ newTasks: [given] });
    expect(given).toStrictEqual(task("r.1", { lease: lease() }));
    for (const held of [given, ...(await store.tasks(["r.1"]))]) Object.assign(held.lease ?? {}, { fence: 99 });
    expect(await store.tasks(["r.1"])).toStrictEqual([task("r.1", { lease: lease() })]);
  });

  test("a commit of 20,000 writes and 40 MB applies, or fails whole at its last write", async () => {
    const store = await open();
    const input = JSON.stringify("x".repeat(2000));
    const newTasks = Array.from({ length: 20_000 }, (_, n) => task(`r.${n}`, { input }));
    expect(await store.commit(change({ newTasks, finishedTasks: [{ id: "r.none", was: 1 }] }))).toBe(false);
    await write(store, { newTasks });
    expect(await store.tasksOfRuns(["r"])).toHaveLength(20_000);
    await write(store, { finishedTasks: newTasks.map(({ id }) => ({ id, was: 1 })) });
    expect((await store.counts()).tasks).toEqual([]);
  });

  test("events come in order from any length that the history had, and stop at a gap", async () => {
    const store = await open({
      segments: [step("r", 10, 91), step("r", 1, 2), step("r", 3, 7), step("r", 102), step("r1", 1), step("r1", 2)],
    });
    expect(await times(store, "r")).toEqual(Array.from({ length: 100 }, (_, n) => n + 1));
    expect(await times(store, "r", 10)).toHaveLength(91);
    const wanted = [
      { runId: "r", from: 101 },
      { runId: "r1", from: 2 },
      { runId: "none", from: 1 },
    ];
    expect(Object.fromEntries(await store.events(wanted))).toEqual({ r: [], r1: step("r1", 2).events, none: [] });
  });

  test("the events and tasks of hundreds of runs are read in one call", async () => {
    const runIds = Array.from({ length: 250 }, (_, n) => `r${n}`);
    const store = await open({
      segments: runIds.flatMap((runId) => [step(runId, 1), step(runId, 2)]),
      newTasks: runIds.map((runId) => task(`${runId}.1`, { input: "1" })),
    });
    const histories = await store.events(runIds.map((runId) => ({ runId, from: 1 })));
    expect([...histories.values()].map((events) => events.length)).toEqual(runIds.map(() => 2));
    expect(await store.tasksOfRuns([...runIds, "r1"])).toHaveLength(250);
    expect(await store.tasksOfRuns(["r1"])).toStrictEqual([task("r1.1")]);
  });

  test("runs are filtered and paged in the order of their ids' bytes, without input", async () => {
    const runs = [
      run("B", { input: "1" }),
      run("a", { queue: "q2", type: "refund" }),
      run("～", { status: "failed", closedAt: 1 }),
      run("😀", { family: "f2" }),
    ];
    const store = await open({ newRuns: runs.toReversed().map((run) => ({ run })) });
    const find = async (...args: Parameters<Store["findRuns"]>) =>
      (await store.findRuns(...args)).map((run) => run.workflowId);
    expect(await store.findRuns({}, { limit: 1 })).toStrictEqual([run("B")]);
    expect(await find({ queue: undefined }, { after: "B", limit: 2 })).toEqual(["a", "～"]);
    expect(await find({}, { after: "～", limit: 2 })).toEqual(["😀"]);
    expect(await find({ statuses: ["running"], family: "f1" }, ALL)).toEqual(["B", "a"]);
    expect(await find({ statuses: ["failed", "cancelled"] }, ALL)).toEqual(["～"]);
    expect([await find({ queue: "q2" }, ALL), await find({ type: "refund" }, ALL)]).toEqual([["a"], ["a"]]);
    expect([await find({ statuses: [] }, ALL), await find({}, { limit: 0 })]).toEqual([[], []]);
    expect(await store.openRuns("f1", 1)).toEqual({ count: 2, examples: ["B"] });
    expect(await store.openRuns("f1", 0)).toEqual({ count: 2, examples: [] });
  });

  const timer = { kind: "message", state: "delayed", message: { type: "cancel" } } as const;
  const diverged = { code: "replay_diverged", message: "step 2" } as const;
  const tasks: Task[] = [
    task("r.1", { at: 30, input: "1" }),
    task("r.2", { at: 20, input: "1", lease: lease() }),
    task("r.3", { at: 40, family: "f2", type: "ship" }),
    task("r.4", { state: "leased", lease: lease() }),
    task("r.5", { state: "leased", kind: "workflow", lease: lease({ buildId: "b2", workerId: "w2" }) }),
    task("r.6", { state: "leased", queue: "q2", lease: lease() }),
    task("r.7", { state: "delayed", kind: "workflow", problem: diverged }),
    task("r.8", timer),
  ];

  test("tasks are filtered and paged, without messages or input", async () => {
    const store = await open({ newTasks: tasks });
    const find = async (filter: TaskFilter) => ids(await store.findTasks(filter, ALL)).join(" ");
    expect(await find({})).toBe("r.1 r.2 r.3 r.4 r.5 r.6 r.7");
    expect(await find({ state: "ready", family: "f1" })).toBe("r.1 r.2");
    expect(await find({ kind: "workflow" })).toBe("r.5 r.7");
    expect(await find({ buildId: "b1", queue: "q" })).toBe("r.2 r.4");
    expect([await find({ workerId: "w2" }), await find({ type: "ship" })]).toEqual(["r.5", "r.3"]);
    expect([await find({ id: "r.8" }), await find({ queue: "none" })]).toEqual(["", ""]);
    expect(await store.findTasks({ id: "r.1" }, ALL)).toStrictEqual([task("r.1", { at: 30 })]);
    expect(ids(await store.findTasks({}, { after: "r.2", limit: 2 }))).toEqual(["r.3", "r.4"]);
  });

  test("lanes and their oldest tasks are those that are due", async () => {
    const store = await open({ newTasks: tasks });
    const lane = { kind: "activity", queue: "q", family: "f1" } as const;
    expect(await store.lanes("ready", 19)).toEqual([]);
    expect(await store.lanes("ready", 20)).toEqual([lane]);
    expect(sorted(await store.lanes("ready", 40))).toEqual([lane, { ...lane, family: "f2" }]);
    expect(await store.lanes("delayed", 10)).toContainEqual({ ...lane, kind: "message" });
    const { message: _, ...withoutMessage } = task("r.8", timer);
    expect(await store.oldest({ ...lane, kind: "message" }, "delayed", 10, 5)).toMatchObject([withoutMessage]);
    expect(ids(await store.oldest(lane, "ready", 30, 5))).toEqual(["r.2", "r.1"]);
    expect(ids(await store.oldest(lane, "ready", 29, 5))).toEqual(["r.2"]);
    expect(await store.oldest(lane, "ready", 30, 1)).toStrictEqual([task("r.2", { at: 20, lease: lease() })]);
    expect(await store.oldest(lane, "ready", 30, 0)).toEqual([]);
  });

  test("recovered tasks are the ready ones whose lease expired", async () => {
    const problem = { code: "lease_expired", message: "" } as const;
    const others = [
      task("r.1", { at: 1 }),
      task("r.2", { at: 1, problem, state: "leased" }),
      task("r.3", { at: 9, problem }),
    ];
    const store = await open({
      newTasks: [...others, task("r.4", { at: 5, problem }), task("r.5", { at: 4, problem })],
    });
    const lane = { kind: "activity", queue: "q", family: "f1" } as const;
    expect([ids(await store.recovered(lane, 8, 5)), ids(await store.recovered(lane, 9, 1))]).toEqual([
      ["r.5", "r.4"],
      ["r.5"],
    ]);
  });

  test("counts cover open runs, tasks, divergence and leases", async () => {
    const runs = [run("a"), run("b"), run("c", { kind: "activity" }), run("d", { status: "failed", closedAt: 1 })];
    const store = await open({ newTasks: tasks, newRuns: runs.map((run) => ({ run })) });
    const counts = await store.counts();
    const activity = { kind: "activity", queue: "q", family: "f1", count: 1 };
    const workflow = { ...activity, kind: "workflow" };
    expect(sorted(counts.openRuns)).toEqual(sorted([activity, { ...workflow, count: 2 }]));
    expect(sorted(counts.tasks)).toEqual(
      sorted([
        { ...activity, state: "ready", count: 2, oldestAt: 20 },
        { ...activity, state: "ready", family: "f2", oldestAt: 40 },
        { ...activity, state: "leased", oldestAt: 10 },
        { ...activity, state: "leased", queue: "q2", oldestAt: 10 },
        { ...workflow, state: "leased", oldestAt: 10 },
        { ...workflow, state: "delayed", oldestAt: 10 },
      ]),
    );
    expect(counts.diverged).toEqual([{ queue: "q", family: "f1", count: 1 }]);
    expect(Object.fromEntries(await store.leases("q"))).toEqual({ b1: 1, b2: 1 });
  });

  test("a queue is saved only over the version before it", async () => {
    const store = await open();
    const save = (name: string, version: number) => store.saveQueue({ name, version, builds: [] });
    expect(await save("q", 2)).toBe(false);
    expect(await store.saveQueue({ name: "q", version: 1, builds: [], promoted: true })).toBe(true);
    expect([await save("q", 1), await save("q", 3), await save("q2", 1)]).toEqual([false, false, true]);
    expect((await Promise.all([save("q", 2), save("q", 2)])).sort()).toEqual([false, true]);
    expect(await store.queues("q")).toStrictEqual([{ name: "q", version: 2, builds: [] }]);
    expect(await store.queues()).toHaveLength(2);
  });

  test("workers are replaced, touched and removed", async () => {
    const store = await open();
    await store.saveWorker(worker("w1", { lastClaimAt: 3 }));
    await store.saveWorker(worker("w1"));
    await store.saveWorker(worker("w2", { queue: "q2" }));
    expect(await store.workers({ queue: "q" })).toStrictEqual([worker("w1")]);
    await store.touchWorker("w1", { heartbeatAt: 2, stopping: true });
    const touched = worker("w1", { heartbeatAt: 3, stopping: true });
    expect(await store.touchWorker("w1", { heartbeatAt: 3, stopping: undefined })).toStrictEqual(touched);
    expect(await store.touchWorker("w3", { heartbeatAt: 3 })).toBeUndefined();
    await store.removeWorker("w1", 2);
    expect(await store.workers({ id: "w1" })).toStrictEqual([touched]);
    await store.removeWorker("w1", 3);
    expect(ids(await store.workers())).toEqual(["w2"]);
    await store.removeWorker("w2");
    expect(await store.workers()).toEqual([]);
  });

  test("fencing a build refuses its workers' old epoch, and no other's", async () => {
    const store = await open();
    const workers = [worker("w1"), worker("w2"), worker("w3", { buildId: "b2" }), worker("w4", { queue: "q2" })];
    for (const each of workers) await store.saveWorker(each);
    await store.replaceEpochs("q", "b1", "e2");
    const grant = (workerId: string, epoch: string) => store.commit(change({ grants: [{ workerId, epoch, at: 1 }] }));
    expect(await Promise.all(workers.map(({ id }) => grant(id, "e1")))).toEqual([false, false, true, true]);
    expect([await grant("w1", "e2"), await grant("w1", "e2")]).toEqual([true, true]);
  });

  test("a route is new once, and holds nothing but its queue and family", async () => {
    const store = await open();
    const route = { queue: "q", family: "f1" };
    expect((await Promise.all([store.addRoute(task("r.1")), store.addRoute(route)])).sort()).toEqual([false, true]);
    await store.addRoute({ ...route, queue: "q2" });
    expect(await store.routes("q")).toStrictEqual([route]);
    await store.removeRoute(route);
    expect(await store.routes()).toEqual([{ ...route, queue: "q2" }]);
  });

  test("the audit is replaced by id and read newest first", async () => {
    const store = await open();
    const entry = (id: string, action = "drain") => ({ id, at: 1, action, source: "cli", request: "{}", count: 0 });
    for (const each of [entry("2", "move"), entry("1"), entry("3"), { ...entry("3"), outcome: "done" }]) {
      await store.saveAudit(each);
    }
    expect(await store.audit({}, { limit: 1 })).toStrictEqual([{ ...entry("3"), outcome: "done" }]);
    expect(ids(await store.audit({}, { after: "3", limit: 5 }))).toEqual(["2", "1"]);
    expect(ids(await store.audit({ action: "drain" }, ALL))).toEqual(["3", "1"]);
  });

  test("purge removes old closed runs with their histories, up to its limit", async () => {
    const closed = (id: string, closedAt: number) => run(id, { status: "completed", closedAt });
    const store = await open({
      newRuns: [closed("a", 1), closed("b", 2), closed("ab", 5), run("open")].map((run) => ({ run })),
      pastRuns: [{ ...closed("open", 1), runId: "old" }, closed("late", 5)],
      segments: ["r-a", "r-b", "r-ab", "r-open", "old"].flatMap((runId) => [step(runId, 1), step(runId, 2)]),
    });
    const purged = [];
    for (const limit of [0, 2, 2, 2]) purged.push(await store.purge(5, limit, 1));
    expect(purged).toEqual([0, 2, 1, 0]);
    expect((await store.findRuns({}, ALL)).map((run) => run.workflowId)).toEqual(["ab", "open"]);
    expect([await store.pastRun("old"), await store.pastRun("r-late")]).toEqual([undefined, closed("late", 5)]);
    const left = await Promise.all(["r-a", "r-b", "old", "r-ab", "r-open"].map((runId) => times(store, runId, 2)));
    expect(left).toEqual([[], [], [], [2], [2]]);
  });

  test("names are only ever values", async () => {
    const store = await open();
    const names = [
      "$queue",
      "$$ROOT",
      "a.b",
      ".*",
      '{"$ne":1}',
      "__proto__",
      "注文",
      "طلب",
      "é",
      "e\u0301",
      "😀".repeat(255),
    ];
    for (const [index, name] of names.entries()) {
      const route = { queue: name, family: name };
      const open = run(name, { ...route, runId: `r${index}`, type: name });
      const held = lease({ workerId: name, buildId: name, requestId: name });
      const problem = { code: "attempt_failed", message: name } as const;
      const ready = task(`r${index}.1`, { ...route, workflowId: name, type: name });
      const leased: Task = { ...ready, state: "leased", version: 2, lease: held, problem };
      await store.saveWorker(worker(name, { queue: name, buildId: name }));
      await store.replaceEpochs(name, name, name);
      await write(store, { newRuns: [{ run: open }], newTasks: [ready], receipts: [name] });
      await write(store, {
        grants: [{ workerId: name, epoch: name, at: 1 }],
        changedRuns: [{ ...open, result: name }],
        changedTasks: [{ task: leased, was: 1 }],
      });
      expect(await store.addRoute(route)).toBe(true);
      expect(await store.saveQueue({ name, version: 1, builds: [], defaultFamily: name })).toBe(true);

      expect(await store.findRuns({ ...route, type: name }, ALL)).toEqual([{ ...open, result: name }]);
      expect(await store.openRuns(name, 5)).toEqual({ count: 1, examples: [name] });
      expect(await store.findTasks({ ...route, buildId: name, workerId: name }, ALL)).toEqual([leased]);
      expect(await store.oldest(leased, "leased", 10, 5)).toEqual([leased]);
      expect(await store.leases(name)).toEqual(new Map([[name, 1]]));
      expect(await store.routes(name)).toEqual([route]);
      expect(await store.queues(name)).toMatchObject([{ name, defaultFamily: name }]);
      expect(await store.receipts([name, "unknown"])).toEqual(new Set([name]));
    }
    expect((await store.counts()).tasks.map(({ family }) => family).sort()).toEqual(names.toSorted());
  });
});

test("the memory store forgets receipts after 7 days and the audit after 400, on its own clock", async () => {
  let days = 0;
  const store = new MemoryStore(() => days * 86_400_000);
  await write(store, { receipts: ["r"] });
  await store.saveAudit({ id: "1", at: 0, action: "drain", source: "cli", request: "{}", count: 0 });
  const kept = [];
  for (days of [6, 7, 399, 400])
    kept.push([(await store.receipts(["r"])).has("r"), (await store.audit({}, ALL)).length]);
  expect(kept).toEqual([
    [true, 1],
    [false, 1],
    [false, 1],
    [false, 0],
  ]);
});
