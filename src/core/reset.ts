// A reset begins a new run of the id on the first part of the old one's history. From there the code decides anew, and a
// step that it makes again takes over what the old one had: its outcome, its idempotency key or its child.
import { carryStep } from "./carried.js";
import type { Draft } from "./draft.js";
import { addWorkflowTask, beginRun, openRun, send } from "./effects.js";
import { type HistoryEvent, isCommand, isOutcome, RULES } from "./events.js";
import type { Message, Outcome, Start } from "./model.js";
import { childOf, type PastStep, planReset, type ResetPlan } from "./reset-plan.js";
import type { RunState } from "./run-state.js";
import { close, dropSteps } from "./runs.js";
import { kindOf } from "./steps/index.js";

const REPLACED: Outcome = { status: "terminated", error: { name: "Reset", message: "The run was reset." } };

/** Without `parent`, one that still waits for the run gets the new run's answer. One that has had its own gets none. */
export interface Destination {
  family?: string;
  parent?: Start["parent"];
}

export function reset(draft: Draft, old: RunState, plan: ResetPlan, to: Destination): RunState {
  const runId = draft.chance.id();
  const events = [...old.events];
  const later = plan.steps.filter(({ fate, command }) => fate === "again" && old.open.has(command.step));
  const start = startOf(draft, old, plan, to, later);
  // Somebody still wants it stopped, unless that is what the reset is to undo.
  const cancelled = old.cancelRequested && (old.running || old.run.status === "failed");
  if (old.running) {
    dropSteps(
      draft,
      old,
      later.map(({ command }) => command.step),
    );
    close(draft, old, REPLACED, { nextRunId: runId, reset: true });
  }
  old.run = { ...old.run, nextRunId: runId };

  const family = to.family ?? old.run.family;
  if (old.run.kind === "activity") {
    const key = plan.steps[0]?.fate === "resumed" ? (start.key ?? old.taskId(1)) : undefined;
    const pinnedBy = family === old.run.family ? old.run.pinnedBy : "move";
    return beginRun(draft, { ...old.run, runId }, { ...start, family, pinnedBy, key });
  }
  const state = draft.begin(openRun({ ...old.run, runId }, start));
  for (const [index, event] of events.entries()) {
    if (index > 0 && (index < plan.cut || staysNews(event, plan))) state.append(copyOf(event, old, plan));
  }
  if (cancelled && !state.cancelRequested) draft.append(state, { type: "cancel_requested", rules: RULES });
  draft.append(state, { type: "run_reset" });
  carrySteps(draft, old, state, plan);
  if (state.run.family !== family) draft.append(state, { type: "run_moved", from: state.run.family, to: family });
  for (const command of state.open.values()) kindOf(command).schedule(draft, state, command);
  addWorkflowTask(draft, state);
  return state;
}

function startOf(draft: Draft, { run, running }: RunState, plan: ResetPlan, to: Destination, later: PastStep[]): Start {
  const { start, runId } = run;
  const { seed = runId, clock = start.at } = start.reset ?? {};
  const orphans = [...(start.orphans ?? []), ...later.flatMap((past) => childOf(past) ?? [])];
  return {
    ...start,
    at: draft.now,
    origin: "reset",
    format: 2,
    previousRunId: runId,
    parent: to.parent ?? (running ? start.parent : undefined),
    reset: { step: plan.step, seed, clock, family: to.family },
    orphans: orphans.length > 0 ? orphans : undefined,
  };
}

function carrySteps(draft: Draft, old: RunState, state: RunState, plan: ResetPlan): void {
  for (const past of plan.steps) {
    if (past.index >= plan.cut && past.fate !== "again")
      carryStep(draft, state, past, inheritance(old, past), plan.step);
  }
  // Those that an earlier reset brought, and that the code had not come to.
  for (const unused of plan.byDefault ? old.carried.values() : []) {
    if (!state.carried.has(unused.was)) draft.append(state, unused);
  }
}

/** After the cut: a signal, or the outcome of a step from before it. */
function staysNews(event: HistoryEvent, { steps, cut }: ResetPlan): boolean {
  const past = isOutcome(event) ? steps[event.step - 1] : undefined;
  return event.type === "signal_received" || (past?.fate === "kept" && past.index < cut);
}

function copyOf(event: HistoryEvent, old: RunState, { steps }: ResetPlan): HistoryEvent {
  const past = isCommand(event) || isOutcome(event) ? steps[event.step - 1] : undefined;
  if (past && isCommand(event)) return { ...event, ...inheritance(old, past) };
  return past && event.type === "child_closed" ? { ...event, workflowId: childOf(past) } : event;
}

function inheritance(old: RunState, { command }: PastStep): object {
  return kindOf(command).inherit?.(command, old) ?? {};
}

/** A reset parent takes a child over. One that ended badly goes on from its own failure; otherwise it says how it ended. */
export function adopt(draft: Draft, child: RunState, { parent, family }: Message & { type: "adopt" }): void {
  if (child.running) {
    draft.append(child, { type: "run_adopted", parent, format: 2 });
    return;
  }
  const plan = planReset(child, {});
  if ("cut" in plan) {
    reset(draft, child, plan, { family, parent });
    return;
  }
  const { status, result, error, orphans } = child.run;
  const { workflowId, runId, step } = parent;
  const outcome = { status, result, error, orphans } as Outcome;
  send(draft, child, `p${draft.chance.id()}`, workflowId, { type: "child_closed", runId, step, outcome });
}
