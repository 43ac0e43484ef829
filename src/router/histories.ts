import type { Run } from "../core/model.js";
import type { RunHead } from "../core/pages.js";
import type { RunState } from "../core/run-state.js";
import type { Store } from "../store/store.js";

/** A history may be 64 MiB, so a reader of many takes them in small groups. */
export const HISTORIES_AT_ONCE = 25;

/** Replaying this many events takes less time than a lease would. */
export const SHORT_HISTORY = 100;

/** Roughly what a run costs in memory beside its events, with the room that V8 leaves for garbage. */
const LIVE_WORKFLOW_BYTES = 16_000;

export function sizeInMemory(state: RunState): number {
  let bytes = LIVE_WORKFLOW_BYTES + state.heldBytes;
  for (const follower of state.followers?.values() ?? []) bytes += follower.bytes;
  return bytes;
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
  as: "runs" | "heads" = "runs",
): Promise<(RunHead | undefined)[]> {
  const current = await store[as]([...new Set(wanted.map(({ workflowId }) => workflowId))]);
  return Promise.all(wanted.map(({ runId }) => current.find((run) => run.runId === runId) ?? store.pastRun(runId)));
}
