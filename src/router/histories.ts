import { LRUCache } from "lru-cache";
import { runOfFirstTask } from "../core/effects.js";
import { HISTORY_BYTES } from "../core/limits.js";
import { type Run, runIdOf, type Task } from "../core/model.js";
import { RunState } from "../core/run-state.js";
import type { Store } from "../store/store.js";

/** A history may be 64 MiB, so a reader of many takes them in small groups. */
export const HISTORIES_AT_ONCE = 25;

/** Replaying this many events takes less time than a lease would. */
export const SHORT_HISTORY = 100;

/** Roughly what a run costs in memory beside its events, with the room that V8 leaves for garbage. */
const LIVE_WORKFLOW_BYTES = 16_000;

export function sizeInMemory(state: RunState): number {
  return Math.min(LIVE_WORKFLOW_BYTES + state.bytes, HISTORY_BYTES);
}

/** Brings runs up to date with their stored histories. */
export async function catchUp(store: Store, states: RunState[]): Promise<void> {
  if (states.length === 0) return;
  const news = await store.events(states.map(({ run, events }) => ({ runId: run.runId, from: events.length })));
  for (const state of states) for (const event of news.get(state.run.runId) ?? []) state.append(event);
}

/** Current or earlier runs, in order. One that is no longer stored leaves a hole. */
export async function readRuns(
  store: Store,
  wanted: Pick<Run, "workflowId" | "runId">[],
): Promise<(Run | undefined)[]> {
  const current = await store.runs([...new Set(wanted.map(({ workflowId }) => workflowId))]);
  return Promise.all(wanted.map(({ runId }) => current.find((run) => run.runId === runId) ?? store.pastRun(runId)));
}

/** Whole histories, for a reader that shares them with nobody. */
export async function readHistories(store: Store, runs: Run[]): Promise<RunState[]> {
  const states = runs.map((run) => new RunState(run));
  await catchUp(store, states);
  return states;
}

/**
 * The open runs that this process has touched, so that a step costs the same at event 10,000 as at event 10.
 * An entry may be behind; a write that rests on one then collides with the segment that it missed.
 */
export class HistoryCache {
  private readonly store: Store;
  private readonly states = new LRUCache<string, RunState>({ maxSize: HISTORY_BYTES });

  constructor(store: Store) {
    this.store = store;
  }

  /** A task exists only while its run is the open, current one, so that run needs no read if we have it. */
  ofTask(task: Task): RunState | undefined {
    const cached = this.states.get(task.workflowId);
    if (cached?.run.runId === runIdOf(task.id)) return cached;
    const run = runOfFirstTask(task);
    return run && new RunState(run);
  }

  /**
   * A closed run comes without its history, unless it is among `whole`. `behind` is brought up to date by the same read: one of its own could
   * outlive a failure of this call, and append to a cached history that the next batch has already extended.
   */
  async load(workflowIds: string[], behind: RunState[], whole: ReadonlySet<string>): Promise<RunState[]> {
    const runs = workflowIds.length > 0 ? await this.store.runs(workflowIds) : [];
    const states = runs.map((run) => {
      const cached = this.states.get(run.workflowId);
      return run.status === "running" && cached?.run.runId === run.runId ? cached : new RunState(run);
    });
    await catchUp(this.store, [
      ...behind,
      ...states.filter((state) => state.running || whole.has(state.run.workflowId)),
    ]);
    return states;
  }

  keep(state: RunState): void {
    this.states.delete(state.run.workflowId);
    if (state.running) this.states.set(state.run.workflowId, state, { size: sizeInMemory(state) });
  }
}
