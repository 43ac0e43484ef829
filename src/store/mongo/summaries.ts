// The reads that group many documents. Once the namespace has its indexes, all but `leases` read one alone.
import {
  KINDS,
  type Lane,
  laneKey,
  type Problem,
  type Route,
  routeKey,
  type TaskKind,
  type TaskState,
} from "../../core/model.js";
import { type Counts, RECENT_MS, type RouteCount } from "../store.js";
import type { Collections } from "./collections.js";
import { LONG, QUICK } from "./connection.js";
import { inAnyFormat, toLane, toState, under } from "./documents.js";

// The groups are few. Where it may use the disk, conda-forge's mongod spills at every second key, which is over
// ten times slower. One batch holds them all, since a cursor's later batches have only the quick limit.
const GROUP = { allowDiskUse: false, batchSize: 1_000_000 };
const LOOKUP = { ...QUICK, ...GROUP };
const SCAN = { ...LONG, ...GROUP };

/** The lanes that hold a task in one of these states with `at <= by`, once for each state and format. */
export async function lanes(
  { tasks }: Collections,
  states: readonly TaskState[],
  by = Infinity,
): Promise<Lane<TaskKind>[]> {
  // Each state that it passes costs a walk over the tasks that have just left it.
  const stored = await tasks.distinct(
    "state",
    states.length === 1 ? { state: inAnyFormat(states[0] as TaskState) } : {},
    QUICK,
  );
  const lanesOf = async (state: string): Promise<Lane<TaskKind>[]> => {
    // `$first` in the order of the index makes the server jump from lane to lane. A match on `at` before it would not.
    const pipeline = [
      { $match: { state } },
      { $sort: { state: 1, lane: 1, at: 1 } },
      { $group: { _id: "$lane", at: { $first: "$at" } } },
      { $match: { at: { $lte: by } } },
    ];
    const { state: _, ...format } = toState(state);
    const rows = await tasks.aggregate<{ _id: string }>(pipeline, LOOKUP).toArray();
    return rows.map(({ _id }) => ({ ...toLane(_id), ...format }));
  };
  return (await Promise.all(stored.filter((state) => states.includes(toState(state).state)).map(lanesOf))).flat();
}

export async function openRuns(
  { runs }: Collections,
  family: string,
  examples: number,
): Promise<{ count: number; examples: string[] }> {
  const pipeline = [
    { $match: { status: "running", family } },
    { $group: { _id: null, count: { $sum: 1 }, ids: { $firstN: { input: "$_id", n: Math.max(1, examples) } } } },
  ];
  const [open] = await runs
    .aggregate<{ count: number; ids: string[] }>(pipeline, { ...SCAN, hint: "open", readConcern: "snapshot" })
    .toArray();
  return { count: open?.count ?? 0, examples: open?.ids.slice(0, examples) ?? [] };
}

export async function counts(collections: Collections, now: number): Promise<Counts> {
  const [openRuns, tasks, diverged, bugs, failed] = await Promise.all([
    countRuns(collections),
    countTasks(collections),
    countHeld(collections, "replay_diverged", "diverged"),
    countHeld(collections, "workflow_bug"),
    countFailed(collections, now - RECENT_MS),
  ]);
  return { openRuns, tasks, diverged, bugs, failed };
}

/** The index of all open runs lacks their format, so those above format 1 are counted again, and taken out of the rest. */
async function countRuns({ runs }: Collections): Promise<Counts["openRuns"]> {
  const lane = { kind: "$kind", queue: "$queue", family: "$family" };
  const count = async (match: object, _id: object, hint?: string): Promise<Counts["openRuns"]> => {
    const pipeline = [{ $match: { status: "running", ...match } }, { $group: { _id, count: { $sum: 1 } } }];
    const rows = await runs.aggregate<{ _id: Lane; count: number }>(pipeline, { ...SCAN, hint }).toArray();
    return rows.map(({ _id, count }) => ({ ..._id, count }));
  };
  const [all, later] = await Promise.all([
    count({}, lane, "open"),
    count({ format: { $gt: 1 } }, { ...lane, format: "$format" }),
  ]);
  const first = new Map(all.map((row) => [laneKey(row), row]));
  for (const row of later) {
    const rest = first.get(laneKey(row));
    if (rest) rest.count -= row.count;
  }
  return [...all.filter((row) => row.count > 0), ...later];
}

async function countTasks({ tasks }: Collections): Promise<Counts["tasks"]> {
  // Messages sort between the two kinds, so the scan jumps over every sleeping run's timer.
  const work = KINDS.map((kind) => ({ lane: under(kind, "\n") }));
  const pipeline = (lane: object): object[] => [
    { $match: { state: { $gte: "" }, ...lane } },
    { $group: { _id: { state: "$state", lane: "$lane" }, count: { $sum: 1 }, oldestAt: { $min: "$at" } } },
  ];
  type Row = { _id: { state: string; lane: string }; count: number; oldestAt: number };
  const rows = await Promise.all(
    work.map((lane) => tasks.aggregate<Row>(pipeline(lane), { ...SCAN, hint: "due" }).toArray()),
  );
  return rows.flat().map(({ _id, ...sums }) => ({ ...(toLane(_id.lane) as Lane), ...toState(_id.state), ...sums }));
}

async function countHeld({ tasks }: Collections, code: Problem["code"], hint?: string): Promise<RouteCount[]> {
  const pipeline = [{ $match: { "problem.code": code } }, { $group: { _id: "$lane", count: { $sum: 1 } } }];
  const rows = await tasks.aggregate<{ _id: string; count: number }>(pipeline, { ...SCAN, hint }).toArray();
  const routes = new Map<string, RouteCount>();
  for (const { _id, count } of rows) {
    const { queue, family } = toLane(_id);
    const key = routeKey({ queue, family });
    routes.set(key, { queue, family, count: count + (routes.get(key)?.count ?? 0) });
  }
  return [...routes.values()];
}

async function countFailed({ runs }: Collections, since: number): Promise<RouteCount[]> {
  const pipeline = [
    { $match: { status: "failed", closedAt: { $gte: since } } },
    { $group: { _id: { queue: "$queue", family: "$family" }, count: { $sum: 1 } } },
  ];
  const rows = await runs.aggregate<{ _id: Route; count: number }>(pipeline, SCAN).toArray();
  return rows.map(({ _id, count }) => ({ ..._id, count }));
}

export async function leases({ tasks }: Collections, queue: string): Promise<Map<string, number>> {
  const pipeline = [
    {
      $match: { $or: KINDS.map((kind) => ({ state: inAnyFormat("leased"), lane: under(`${kind}\n${queue}`, "\n") })) },
    },
    { $group: { _id: "$lease.buildId", count: { $sum: 1 } } },
  ];
  // One commit can finish a task and lease the next, and a scan across that commit could miss both.
  const rows = await tasks
    .aggregate<{ _id: string; count: number }>(pipeline, { ...LOOKUP, readConcern: "snapshot" })
    .toArray();
  return new Map(rows.map(({ _id, count }) => [_id, count]));
}
