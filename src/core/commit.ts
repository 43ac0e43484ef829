import type { HistoryEvent } from "./events.js";
import type { Answer, GateRecord, Run, Task } from "./model.js";
import type { Schedule } from "./schedules.js";
import type { StoredStanding } from "./standing.js";

/**
 * Everything that one transaction writes. It applies whole, or not at all if any of its conditions fails.
 * It names a task, or the current run of a workflow id, at most once.
 */
export interface Commit {
  /** Condition: the worker exists with this epoch. Writes its `lastClaimAt`, so that a drain cannot slip between. */
  grants: { workerId: string; epoch: string; at: number }[];
  /**
   * Appends to a history at index `from`. Condition: no segment of this run starts there yet.
   * Index 0 is never stored: that event is made from the run. No segment is larger than a document may be.
   * `standing` is that of the run after the segment.
   */
  segments: { runId: string; from: number; events: HistoryEvent[]; standing?: StoredStanding }[];
  /** Condition: the workflow id has no run or, with `replaces`, its current run has that run id. */
  newRuns: { run: Run; replaces?: string }[];
  /** Each replaces the stored run whole. It always comes with a segment, which guards it. */
  changedRuns: Run[];
  /** Runs that are no longer the current one of their workflow id, kept by run id. */
  pastRuns: Run[];
  /** Condition: the id is free. */
  newTasks: Task[];
  /** Condition: the stored task has version `was`. Only the fields of `TaskProgress` differ. */
  changedTasks: { task: Task; was: number }[];
  /** Removed. Condition: the stored task has version `was`. */
  finishedTasks: { id: string; was: number }[];
  /** Removed if they exist, whoever holds them. */
  abortedTasks: string[];
  /** Given this format and a new version if they exist, whoever holds them. */
  raisedTasks: { ids: string[]; format: number }[];
  /** Condition: the stored version is one less, or there is none for version 1. Kept while its rate needs it. */
  gates: GateRecord[];
  /** Condition: the stored one has the revision `was` or, without that, there is none. */
  schedules: { schedule: Schedule; was?: string }[];
  /** Request ids to remember. Condition: none is known. */
  receipts: string[];
  /** The answers of updates. Each is kept as long as a receipt, and replaces the one from before a reset. */
  answers: [receipt: string, answer: Answer][];
  /** Condition: each named queue's record has this version. It is not written, and not held against a change. */
  queues: [name: string, version: number][];
}

/** The tasks that exist after it, as it leaves them. */
export function savedTasks({ newTasks, changedTasks }: Commit): Task[] {
  return [...newTasks, ...changedTasks.map(({ task }) => task)];
}

export function emptyCommit(): Commit {
  return {
    grants: [],
    segments: [],
    newRuns: [],
    changedRuns: [],
    pastRuns: [],
    newTasks: [],
    changedTasks: [],
    finishedTasks: [],
    abortedTasks: [],
    raisedTasks: [],
    gates: [],
    schedules: [],
    receipts: [],
    answers: [],
    queues: [],
  };
}

export function countRecords(commit: Commit): number {
  return Object.values(commit).reduce((sum, list) => sum + list.length, 0);
}
