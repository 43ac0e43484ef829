// The reads about gates. Only a task that is parked, or has a limit, names a gate and so is in their index.
import { FORMAT } from "../../core/format.js";
import { type Gate, PARKED_STATES, type Task, type TaskState } from "../../core/model.js";
import { readGate } from "../../core/parking.js";
import type { Page } from "../store.js";
import type { Collections } from "./collections.js";
import { QUICK } from "./connection.js";
import { fromState, inAnyFormat, toState, toTask } from "./documents.js";

const KEYS_PER_LOOK = 200;

/** Named one by one, since the index gives its order only within a state. */
function stored(states: readonly TaskState[], format: number): { $in: string[] } {
  return { $in: states.flatMap((state) => Array.from({ length: format }, (_, below) => fromState(state, below + 1))) };
}

export async function gates({ gates, tasks }: Collections, ids: string[], calledSince: number): Promise<Gate[]> {
  // The records come first: a lease that the count below misses has raised its gate's version since.
  const records = await gates.find({ _id: { $in: ids } }, { ...QUICK, batchSize: ids.length + 1 }).toArray();
  const gate = { $in: ids };
  const called = { state: inAnyFormat("ready"), gate, parkedAt: { $gte: 0 }, at: { $gte: calledSince } };
  const pipeline = [
    { $match: { $or: [{ state: inAnyFormat("leased"), gate }, called] } },
    { $group: { _id: { gate: "$gate", state: "$state" }, count: { $sum: 1 } } },
  ];
  type Row = { _id: { gate: string; state: string }; count: number };
  const [rows, lines] = await Promise.all([
    // Without a snapshot, a scan could miss a lease that is renewed or raised under it.
    tasks.aggregate<Row>(pipeline, { ...QUICK, readConcern: "snapshot", batchSize: 100_000 }).toArray(),
    tasks.distinct("gate", { state: stored(["limited"], FORMAT), gate }, QUICK),
  ]);
  const found = new Map<string, Gate>(
    ids.map((id) => [id, { id, version: 0, spent: [], leased: 0, called: 0, hasLine: lines.includes(id) }]),
  );
  for (const { _id, version, spent } of records) Object.assign(found.get(_id) as Gate, { version, spent });
  for (const { _id, count } of rows) {
    (found.get(_id.gate) as Gate)[toState(_id.state).state === "leased" ? "leased" : "called"] += count;
  }
  return ids.map((id) => found.get(id) as Gate);
}

/** Each look goes on behind the last gate that it saw, so a long line costs no more than a short one. */
export async function parkedGates({ tasks }: Collections, { after = "", limit }: Page): Promise<string[]> {
  const options = { ...QUICK, projection: { _id: 0, gate: 1 }, sort: { gate: 1 }, limit: KEYS_PER_LOOK } as const;
  const found: string[] = [];
  while (found.length < limit) {
    const filter = { state: stored(PARKED_STATES, FORMAT), gate: { $gt: found.at(-1) ?? after } };
    const rows = await tasks.find(filter, { ...options, batchSize: KEYS_PER_LOOK }).toArray();
    found.push(...new Set(rows.map((row) => row.gate as string)));
    if (rows.length < KEYS_PER_LOOK) break;
  }
  return found.slice(0, limit);
}

export async function parked({ tasks }: Collections, gate: string, format: number, limit: number): Promise<Task[]> {
  const filter = { state: stored([readGate(gate).state], format), gate };
  const options = { ...QUICK, projection: { input: 0 }, sort: { parkedAt: 1 }, limit, batchSize: limit } as const;
  return (await tasks.find(filter, options).toArray()).map(toTask);
}
