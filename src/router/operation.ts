import type { Draft, Stale } from "../core/draft.js";
import { hasCode } from "../core/errors.js";
import type { Task, WorkerRecord } from "../core/model.js";
import type { Owner } from "../core/tasks.js";
import type { Store } from "../store/store.js";

/** The reads that rules make on their own during one try at writing a batch. */
export class Reads {
  /** An earlier try collided, so nothing cached is to be trusted. */
  readonly fresh: boolean;
  private readonly made = new Map<string, Promise<unknown>>();

  constructor(fresh: boolean) {
    this.fresh = fresh;
  }

  /** Shares one read among the calls of the batch. */
  once<T>(key: string, read: () => Promise<T>): Promise<T> {
    if (!this.made.has(key)) this.made.set(key, read());
    return this.made.get(key) as Promise<T>;
  }
}

/** `ending`: of a lease or a wait. `takeover`: the claim of a task that has queued once already. */
export type Line = "renewal" | "claim" | "takeover" | "ending" | "other";

/** What a call needs read, and the rule that it applies. */
export interface Operation<T> {
  /** Left out, it is that of the first task. */
  workflowId?: string;
  taskIds?: string[];
  /** If this process wrote that lease last, the task needs no read. Only for a call that is sure to write it. */
  owner?: Owner;
  /**
   * How much must be known of the run. `guess`: nothing on the first try, as a wrong guess collides.
   * `cached`: a history that may be behind will do, for the same reason. `fresh`: it is brought up to date.
   * `whole`: also a closed run comes with its history.
   */
  run(task: Task | undefined): "none" | "guess" | "cached" | "fresh" | "whole";
  bytes?: number;
  /** It changes nothing of a later format, so meeting such a run or task does not refuse it. */
  anyFormat?: boolean;
  /** Other processes are likely to make the same call now, so it is kept from spoiling the main batch. */
  mayCollide?: boolean;
  /** Where it waits for a commit. Calls keep their order only within a line. */
  line?: Line;
  /** May run several times, each on a new draft. */
  apply(draft: Draft, reads: Reads): T | Stale | Promise<T | Stale>;
  /** Runs after all the calls on the run, for the first of them that has one, and gives that call's answer. */
  followUp?(draft: Draft, reads: Reads, answer: T): Promise<T | Stale>;
}

export interface Call {
  operation: Operation<unknown>;
  bytes?: number;
  line: number;
  firstCollisionAt?: number;
  resolve(value: unknown): void;
  reject(error: unknown): void;
}

/** The ways back for calls that a batch has left out. Both keep them before the later calls on their runs that wait. */
export interface Lines {
  /** To the head of their lines, for calls that have waited elsewhere. */
  putBack(calls: Call[]): void;
  /** To the end, for calls that were too heavy for their batch, so that light ones do not wait for them all. */
  defer(calls: Call[]): void;
}

/** The calls on one workflow id. They share a draft, which is how the results of one run merge. */
export interface Group {
  workflowId: string;
  calls: Call[];
}

/** What goes into one transaction, with the tasks that its calls name. */
export interface Batch {
  groups: Group[];
  tasks: ReadonlyMap<string, Task>;
  reads: Reads;
}

/** An outage is every call's. Any other error may be one call's alone. */
export function isOutage(error: unknown): boolean {
  return hasCode(error, "unavailable", "unauthorized", "closed");
}

export function firstTask({ operation }: Call, tasks: Batch["tasks"]): Task | undefined {
  return tasks.get(operation.taskIds?.[0] ?? "");
}

export async function ownerOf(store: Store, { lease }: Task, reads: Reads): Promise<WorkerRecord | undefined> {
  const id = lease?.workerId;
  return id ? (await reads.once(`owner ${id}`, () => store.workers({ id })))[0] : undefined;
}
