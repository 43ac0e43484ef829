import type { Draft } from "./draft.js";
import { addWorkflowTask, beginRun } from "./effects.js";
import type { Decision, Ending, HistoryEvent, News } from "./events.js";
import { formatOf } from "./format.js";
import type { Pin, Stamp } from "./model.js";
import { retryDelayMs } from "./retry.js";
import { eventBytes, type RunState } from "./run-state.js";
import { CANCELLED, close, closeOverLimit, dropSteps, isOverLimit, tell } from "./runs.js";
import { kindOf } from "./steps/index.js";

/** `upgrade` is where a new run of this id would be pinned now; only a continue-as-new that asks for it takes it. */
export function applyDecision(draft: Draft, state: RunState, decision: Decision, stamp: Stamp, upgrade?: Pin): void {
  const { seen, commands, dropped, end } = decision;
  const more = { events: commands.length + 2, bytes: commands.reduce((sum, command) => sum + eventBytes(command), 0) };
  if (commands.length > 0 && isOverLimit(state, 1, more)) {
    closeOverLimit(draft, state);
    return;
  }
  const goesOn = formatOf(state.run) > 1 ? "none" : undefined;
  draft.append(state, { type: "workflow_decided", seen, end: end?.type ?? goesOn, ...stamp });
  for (const command of commands) {
    draft.append(state, command);
    kindOf(command).schedule(draft, state, command);
  }
  dropSteps(draft, state, dropped);
  addWorkflowTask(draft, state);
  if (end) finish(draft, state, decision, end, upgrade);
}

function finish(draft: Draft, state: RunState, decision: Decision, end: Ending, upgrade?: Pin): void {
  const { run } = state;
  const { chainId, parent, attempt } = run.start;
  const follow = (spec: { input?: string }, lineage: Partial<typeof run.start>, delayMs?: number): void => {
    const inherited = { family: run.family, pinnedBy: run.pinnedBy, chainId, parent, previousRunId: run.runId };
    const runId = state.run.nextRunId as string;
    const next = beginRun(draft, { ...run, ...spec, runId }, { ...inherited, origin: "retry", ...lineage }, delayMs);
    for (const news of unread(state, decision)) if (next.running) tell(draft, next, news);
  };

  if (end.type === "return") {
    close(draft, state, { status: "completed", result: end.result });
  } else if (end.type === "continue") {
    close(draft, state, { status: "completed" }, { nextRunId: draft.chance.id(), continued: true });
    follow({ input: end.input }, end.upgrade ? { origin: "upgrade", ...upgrade } : { origin: "continue_as_new" });
  } else if (end.cancelled && state.cancelRequested) {
    close(draft, state, CANCELLED);
  } else {
    const delayMs = state.cancelRequested ? undefined : retryDelayMs(end.retry, attempt);
    const next = delayMs === undefined ? undefined : { nextRunId: draft.chance.id() };
    close(draft, state, { status: "failed", error: end.error }, next);
    if (next) follow({}, { attempt: attempt + 1 }, delayMs);
  }
}

/** The signals and cancellation that the workflow left, and those that arrived while it decided. */
function unread({ events }: RunState, decision: Decision): News[] {
  const left = decision.unread.map((index) => events[index] as HistoryEvent);
  return [...left, ...events.slice(decision.seen)].filter(
    (event) => event.type === "signal_received" || event.type === "cancel_requested",
  );
}
