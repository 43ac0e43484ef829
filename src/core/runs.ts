// What can happen to a run.
import type { Draft } from "./draft.js";
import { addWorkflowTask, beginRun, send } from "./effects.js";
import { KinrouteError } from "./errors.js";
import { type News, RULES } from "./events.js";
import { HISTORY_WITH_RESERVE, LIMIT_IN_WORDS, passes } from "./limits.js";
import type { Outcome, Pin } from "./model.js";
import { quote } from "./names.js";
import type { RunState } from "./run-state.js";
import { kindOf } from "./steps/index.js";

export function isOverLimit(state: RunState, limit = HISTORY_WITH_RESERVE, more = { events: 0, bytes: 0 }): boolean {
  return passes({ events: state.events.length + more.events, bytes: state.bytes + more.bytes }, limit);
}

export function closeOverLimit(draft: Draft, state: RunState): void {
  const message = `The history passed its limit of ${LIMIT_IN_WORDS}, and the reserve beyond it. Use continueAsNew before that.`;
  close(draft, state, { status: "failed", error: { name: "LimitExceeded", message } });
}

/** Records news for a workflow. If its task is already open, the decision's commit makes the next one. */
export function tell(draft: Draft, state: RunState, news: News, at?: number): void {
  const awake = state.workflowTaskId !== undefined;
  draft.append(state, news, at);
  if (!awake) addWorkflowTask(draft, state);
  if (isOverLimit(state)) closeOverLimit(draft, state);
}

/** Stops the activities and timers of these steps, and asks their children to cancel. */
export function dropSteps(draft: Draft, state: RunState, steps: number[]): void {
  const commands = steps.flatMap((step) => state.open.get(step) ?? []);
  for (const command of commands) {
    const taskId = state.stepTaskId(command);
    if (taskId) draft.remove(taskId);
    kindOf(command).drop?.(draft, state, command, "cancel");
  }
  if (commands.length > 0) draft.append(state, { type: "steps_dropped", steps: commands.map(({ step }) => step) });
}

export function stopSteps(draft: Draft, state: RunState, steps: number[]): void {
  const commands = steps.flatMap((step) => state.open.get(step) ?? []);
  for (const command of commands) kindOf(command).stop?.(draft, state, command);
  if (commands.length > 0) draft.append(state, { type: "steps_stopped", steps: commands.map(({ step }) => step) });
}

export function close(
  draft: Draft,
  state: RunState,
  ending: Outcome,
  next?: { nextRunId: string; continued?: boolean; reset?: boolean },
): void {
  for (const id of state.openTaskIds()) draft.remove(id);
  const how = ending.status === "terminated" ? "terminate" : "cancel";
  // The children of a run that is reset are its successor's.
  if (!next?.reset) endChildren(draft, state, how);

  const left = how === "terminate" ? [] : [...state.open.values(), ...state.leaving.values()];
  const orphans = left.flatMap((command) => ("workflowId" in command ? command.workflowId : []));
  const outcome = orphans.length > 0 ? { orphans, ...ending } : ending;
  const unreadSignals = (!next && state.unreadSignals.length) || undefined;
  draft.append(state, { type: "run_closed", ...outcome, ...next, unreadSignals });
  draft.closed.push([state.run, state.lastBuild]);
  const { parent } = state.run.start;
  if (parent && !next) {
    const { workflowId, runId, step } = parent;
    send(draft, state, "p", workflowId, { type: "child_closed", runId, step, outcome });
  }
}

function endChildren(draft: Draft, state: RunState, how: "cancel" | "terminate"): void {
  const reached = [...state.open.values(), ...(how === "terminate" ? state.leaving.values() : [])];
  for (const command of reached) kindOf(command).drop?.(draft, state, command, how);
  if (how === "terminate") terminateOrphans(draft, state, state.run.start.orphans);
}

export function terminateOrphans(draft: Draft, state: RunState, workflowIds: string[] = []): void {
  for (const id of workflowIds) send(draft, state, `o${draft.chance.id()}`, id, { type: "terminate" });
}

export function runNotFound(workflowId: string): KinrouteError {
  return new KinrouteError(
    "run_not_found",
    `No run has the id ${quote(workflowId)}. "kinroute runs" lists those that exist.`,
  );
}

export function requireOpen({ run, running }: RunState): void {
  if (!running) throw new KinrouteError("run_closed", `Run ${quote(run.workflowId)} is already ${run.status}.`);
}

export const CANCELLED: Outcome = {
  status: "cancelled",
  error: { name: "CancelledError", message: "The run was cancelled." },
};

/** To a workflow it is news, and its decision says what stops. Says whether it changed anything. Repeating it succeeds. */
export function cancel(draft: Draft, state: RunState): boolean {
  if (state.cancelRequested || state.run.status === "cancelled") return false;
  requireOpen(state);
  // A run that has not begun has nothing to undo, and its delay or backoff may be long.
  const { origin, beginsAt = 0 } = state.run.start;
  const unbegun = (origin === "retry" || beginsAt > draft.now) && state.workflowTaskId === state.taskId("w0");
  if (state.run.kind === "activity" || unbegun) {
    close(draft, state, CANCELLED);
  } else {
    tell(draft, state, { type: "cancel_requested", rules: RULES });
  }
  return true;
}

export function terminate(draft: Draft, state: RunState): boolean {
  if (state.run.status === "terminated") return false;
  requireOpen(state);
  close(draft, state, { status: "terminated", error: { name: "Terminated", message: "The run was terminated." } });
  return true;
}

/** Starts a closed, unsuccessful run afresh. A parent has had its answer, so the new run has none. */
export function retry(draft: Draft, { run }: RunState, runId: string, family?: string): RunState {
  if (run.status === "running" || run.status === "completed") {
    const message = `Run ${quote(run.workflowId)} is ${run.status}; only a failed, cancelled or terminated run can be retried.`;
    throw new KinrouteError("run_not_retryable", message);
  }
  const pin: Pin = family ? { family, pinnedBy: "request" } : { family: run.family, pinnedBy: run.pinnedBy };
  return beginRun(
    draft,
    { ...run, runId },
    { ...pin, origin: "operator_retry", previousRunId: run.runId, policy: run.start.policy, tags: run.tags },
  );
}

export type MoveVerdict = "moved" | "history_changed" | "lease_held";

/** Re-pins a run only if its history is still the one that was replayed, and nobody is working on it. */
export function move(
  draft: Draft,
  state: RunState,
  verified: { runId: string; length: number },
  to: string,
): MoveVerdict {
  if (!state.running || state.run.runId !== verified.runId || state.events.length !== verified.length) {
    return "history_changed";
  }
  const tasks = state.openTaskIds().map((id) => draft.task(id));
  if (!tasks.every((task) => task !== undefined)) return "history_changed";
  if (tasks.some((task) => task.state === "leased")) return "lease_held";
  for (const task of tasks) {
    // What the old family's code could not do says nothing about the new one, so that wait is cut short.
    const offered = task.state === "ready" || (task.state === "delayed" && task.releases > 0);
    // One that lost its lease keeps its place before the backlog.
    const problem = task.problem?.code === "lease_expired" ? task.problem : undefined;
    const fresh = { state: "ready", at: draft.now, resends: 0, releases: 0, problem } as const;
    draft.change(task, { family: to, ...(offered && fresh) });
  }
  draft.append(state, { type: "run_moved", from: state.run.family, to });
  return "moved";
}
