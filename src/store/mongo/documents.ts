// How records are stored. A record's key becomes `_id` and is not stored a second time.
import {
  type AuditEntry,
  type GateRecord,
  type Lane,
  type ListedRoute,
  laneKey,
  type QueueRecord,
  type Run,
  type Task,
  type TaskKind,
  type TaskState,
  type WorkerRecord,
} from "../../core/model.js";
import type { Retention } from "../../core/retention.js";
import type { Rollout } from "../../core/rollout/record.js";
import type { Tally } from "../../core/rollout/tally.js";
import { dueAt, type Schedule } from "../../core/schedules.js";
import { tagPairs, tagsOfPairs } from "../../core/tags.js";

export type Keyed<T, K extends keyof T> = Omit<T, K> & { _id: string };

export interface Documents {
  runs: Omit<Keyed<Run, "workflowId">, "start" | "tags"> & { start: string; tags?: string[] };
  past_runs: Omit<Keyed<Run, "runId">, "tags"> & { tags?: string[]; startTags?: string[] };
  /** The segments of histories, and shelves. `events`, `standing` and `shelved` are JSON text. */
  steps: { _id: string; events: string; standing?: string; shelved?: string; shelvedBytes?: number };
  tasks: Omit<Keyed<Task, "id">, keyof Lane | "state" | "policy" | "message" | "start"> & {
    lane: string;
    state: string;
    spec: string;
  };
  gates: Keyed<GateRecord, "id"> & { expiresAt: Date };
  schedules: Keyed<Schedule, "id"> & { dueAt?: number };
  /** `answer` is JSON text. */
  receipts: { _id: string; expiresAt: Date; answer?: string };
  audit: Keyed<AuditEntry, "id"> & { expiresAt: Date };
  queues: Keyed<QueueRecord, "name">;
  rollouts: Keyed<Rollout, "queue">;
  tallies: Tally & { _id: string; expiresAt: Date };
  workers: Keyed<WorkerRecord, "id"> & { grants?: number };
  routes: ListedRoute & { _id: string };
  meta: { _id: string; version: number } & Partial<Retention>;
}

export function toDocument<T extends Record<K, string>, K extends keyof T>(record: T, key: K): Keyed<T, K> {
  const { [key]: _id, ...fields } = record;
  return { _id, ...fields };
}

// Runs and tasks pass here several times each. Their parts that no query reads are JSON text, which costs the driver far less.
// Tags are stored as `key=value`, which one index serves, and in which a user's key is never a field's name.
export function fromRun({ workflowId, start, tags, ...fields }: Run): Documents["runs"] {
  return { _id: workflowId, start: JSON.stringify(start), tags: tags && tagPairs(tags), ...fields };
}

export function toRun({ _id, start, tags, ...fields }: Documents["runs"]): Run {
  const run: Run = { workflowId: _id, start: JSON.parse(start), ...fields };
  if (tags) run.tags = tagsOfPairs(tags);
  return run;
}

export function fromPastRun({ runId, tags, start: { tags: first, ...start }, ...fields }: Run): Documents["past_runs"] {
  return { _id: runId, start, tags: tags && tagPairs(tags), startTags: first && tagPairs(first), ...fields };
}

export function toPastRun({ _id, tags, startTags, ...fields }: Documents["past_runs"]): Run {
  const run: Run = { runId: _id, ...fields };
  if (tags) run.tags = tagsOfPairs(tags);
  if (startTags) run.start.tags = tagsOfPairs(startTags);
  return run;
}

export function toRollout({ _id, ...fields }: Documents["rollouts"]): Rollout {
  return { queue: _id, ...fields };
}

export function fromSchedule(schedule: Schedule): Documents["schedules"] {
  return { ...toDocument(schedule, "id"), dueAt: dueAt(schedule) };
}

export function toSchedule({ _id, dueAt: _, ...fields }: Documents["schedules"]): Schedule {
  return { id: _id, ...fields };
}

export function toWorker({ _id, grants: _, ...fields }: Documents["workers"]): WorkerRecord {
  return { id: _id, ...fields };
}

const FOLDED = new Set(["id", "kind", "queue", "family", "priority", "state", "format", "policy", "message", "start"]);

export function fromTask(task: Task): Documents["tasks"] {
  const { id, state, format, policy, message, start } = task;
  const spec = JSON.stringify({ policy, message, start });
  const document: Record<string, unknown> = { _id: id, state: fromState(state, format), lane: laneKey(task), spec };
  // A rest pattern takes several times as long.
  for (const field in task) {
    const value = task[field as keyof Task];
    if (value !== undefined && !FOLDED.has(field)) document[field] = value;
  }
  return document as Documents["tasks"];
}

export function toTask({ _id, lane, state, spec = "{}", ...fields }: Documents["tasks"]): Task {
  return { id: _id, ...toLane(lane), ...toState(state), ...JSON.parse(spec), ...fields };
}

/** A task's format is stored in its state, as in `ready@2`, so that no search for the work of one format finds another's. */
export function fromState(state: TaskState, format = 1): string {
  return format > 1 ? `${state}@${format}` : state;
}

export function toState(stored: string): Pick<Task, "state" | "format"> {
  const [state, format] = stored.split("@") as [TaskState, string?];
  return format === undefined ? { state } : { state, format: Number(format) };
}

/** The stored values of this state, whatever the format. */
export function inAnyFormat(state: TaskState): Range {
  return under(state, "@", state);
}

export function toLane(key: string): Lane<TaskKind> {
  const [kind, queue, family, priority] = key.split("\n") as [TaskKind, string, string, Lane["priority"]];
  return priority ? { kind, queue, family, priority } : { kind, queue, family };
}

/** Padded, so that a run's segments sort in their order. */
export function segmentId(runId: string, from: number): string {
  return `${runId}:${String(from).padStart(7, "0")}`;
}

export function readSegmentId(id: string): { runId: string; from: number } {
  const [runId, from] = id.split(":") as [string, string];
  return { runId, from: Number(from) };
}

export interface Range {
  $gte: string;
  $lt: string;
}

/** The strings that begin with `head` and then `separator`, from `first` on. */
export function under(head: string, separator: string, first = head + separator): Range {
  return { $gte: first, $lt: head + String.fromCharCode(separator.charCodeAt(0) + 1) };
}

const RANGES_PER_QUERY = 100;

/** Filters that together match these ranges of `_id`. Planning an `$or` costs more than linearly in its length. */
export function idFilters(ranges: Range[]): { $or: { _id: Range }[] }[] {
  return Array.from({ length: Math.ceil(ranges.length / RANGES_PER_QUERY) }, (_, index) => ({
    $or: ranges.slice(index * RANGES_PER_QUERY, (index + 1) * RANGES_PER_QUERY).map((_id) => ({ _id })),
  }));
}
