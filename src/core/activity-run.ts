// Cancelling the run of a single activity. Its caller may undo the work as soon as the run has closed.
import type { Draft } from "./draft.js";
import { RULES } from "./events.js";
import { canRead } from "./format.js";
import type { Task, WorkerRecord } from "./model.js";
import type { RunState } from "./run-state.js";
import { cancel } from "./runs.js";
import { stop } from "./tasks.js";

const STOPPING = { type: "cancel_requested", rules: RULES, format: 2 } as const;

/** Under a lease the run stays open until the handler has ended, provided that its worker can read the request. */
export function cancelActivityRun(draft: Draft, state: RunState, task: Task, owner: WorkerRecord | undefined): boolean {
  if (state.cancelRequested || task.state !== "leased") return cancel(draft, state);
  if (!owner || !canRead(owner, STOPPING)) {
    draft.interrupted.push(task.id);
    return cancel(draft, state);
  }
  draft.append(state, STOPPING);
  stop(draft, task.id);
  return true;
}
