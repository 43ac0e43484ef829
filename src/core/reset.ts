// A reset begins a new run of the id on the first part of the old one's history. From there the code decides anew, and a
// step that it makes again takes over what the old one had: its outcome, its idempotency key or its child.
import { stepsToCarry } from "./carried.js";
import type { Draft } from "./draft.js";
import { addWorkflowTask, beginRun, openRun, send } from "./effects.js";
import { type HistoryEvent, isCommand, isOutcome, RULES } from "./events.js";
import type { Message, Outcome, Start } from "./model.js";
import { childOf, planReset, type ResetPlan, staysCancelled } from "./reset-plan.js";
import type { RunState } from "./run-state.js";
import { cancel, close, dropSteps } from "./runs.js";
import { withdrawAdoption } from "./steps/child.js";
import { kindOf } from "./steps/index.js";

const REPLACED: Outcome = { status: "terminated", error: { name: "Reset", message: "The run was reset." } };

/** Without `parent`, one that still waits for the run gets the new run's answer. One that has had its own gets none. */
export interface Destination {
  family?: string;
  /** The children that were still open when `family` replayed the others, and so keep their own. */
  unverified?: string[];
  parent?: Start["parent"];
}

export function reset(draft: Draft, old: RunState, plan: ResetPlan, to: Destination): RunState {
  const spec = { ...old.run, runId: draft.chance.id() };
  const start = startOf(draft, old, plan, to);
  const family = to.family ?? old.run.family;
  const cancelled = !to.parent && staysCancelled(old);
  const kept = old.events.filter((event, index) => index > 0 && (index < plan.cut || staysNews(event, plan)));
  replace(draft, old, plan, spec.runId);

  if (spec.kind === "activity") {
    const key = plan.steps[0]?.fate === "resumed" ? (start.key ?? old.taskId(1)) : undefined;
    const pinnedBy = family === spec.family ? spec.pinnedBy : "move";
    return beginRun(draft, spec, { ...start, family, pinnedBy, key });
  }
  const state = draft.begin(openRun(spec, start));
  for (const event of kept) state.append(copyOf(event, old, plan, start));
  if (cancelled && !state.cancelRequested) draft.append(state, { type: "cancel_requested", rules: RULES });
  draft.append(state, { type: "run_reset" });
  for (const step of stepsToCarry(old, plan)) draft.append(state, step);
  if (state.run.family !== family) draft.append(state, { type: "run_moved", from: state.run.family, to: family });
  offerOpenSteps(draft, state);
  addWorkflowTask(draft, state);
  return state;
}

function startOf(draft: Draft, { run, running, open }: RunState, plan: ResetPlan, to: Destination): Start {
  const { start, runId } = run;
  const { seed = runId, clock = start.at } = start.reset ?? {};
  // The open children that the kept part does not name. A terminate has to reach them all the same.
  const later = plan.steps.filter(({ index, command }) => index >= plan.cut && open.has(command.step));
  const orphans = new Set([...(start.orphans ?? []), ...later.flatMap((past) => childOf(past) ?? [])]);
  return {
    ...start,
    at: draft.now,
    origin: "reset",
    format: 2,
    previousRunId: runId,
    parent: to.parent ?? (running ? start.parent : undefined),
    reset: { step: plan.step, seed, clock, family: to.family, unverified: to.unverified },
    orphans: orphans.size > 0 ? [...orphans] : undefined,
  };
}

function replace(draft: Draft, old: RunState, { steps }: ResetPlan, nextRunId: string): void {
  if (old.running) {
    const givenUp = steps.filter(({ fate }) => fate === "again").map(({ command }) => command.step);
    dropSteps(draft, old, givenUp);
    for (const command of old.open.values()) withdrawAdoption(draft, old, command);
    close(draft, old, REPLACED, { nextRunId, reset: true });
  }
  old.run = { ...old.run, nextRunId };
}

/** After the cut: a signal, an update, or the outcome of a step from before it. */
function staysNews(event: HistoryEvent, { steps, cut }: ResetPlan): boolean {
  const past = isOutcome(event) ? steps[event.step - 1] : undefined;
  return event.type === "signal_received" || (past?.fate === "kept" && past.index < cut);
}

function copyOf(event: HistoryEvent, old: RunState, { steps }: ResetPlan, { parent }: Start): HistoryEvent {
  if (event.type === "run_adopted") return { ...event, parent };
  // The old run's shelves go when it does.
  if ("shelved" in event) return { ...event, shelved: undefined };
  if (isCommand(event)) return Object.assign({}, event, kindOf(event).inherit(event, old));
  const past = event.type === "child_closed" && steps[event.step - 1];
  return past ? { ...event, workflowId: childOf(past) } : event;
}

/** One that a cancellation had asked to stop is asked again. */
function offerOpenSteps(draft: Draft, state: RunState): void {
  const stopped = new Set(state.events.flatMap((event) => (event.type === "steps_stopped" ? event.steps : [])));
  for (const command of state.open.values()) {
    kindOf(command).schedule(draft, state, command);
    if (stopped.has(command.step)) kindOf(command).stop?.(draft, state, command);
  }
}

/** A reset parent takes a child over. One that ended badly goes on from its own failure; otherwise it says how it ended. */
export function takeOver(
  draft: Draft,
  child: RunState,
  { parent, family, stopping }: Message & { type: "adopt" },
): void {
  const isOwn = child.run.start.parent?.runId === parent.runId;
  if (child.running) {
    if (!isOwn) draft.append(child, { type: "run_adopted", parent, format: 2 });
    if (stopping) cancel(draft, child);
    return;
  }
  if (isOwn) return;
  const plan = planReset(child, { withParent: true });
  if ("cut" in plan && !stopping) {
    reset(draft, child, plan, { family, parent });
    return;
  }
  const { status, result, error, orphans } = child.run;
  const { workflowId, runId, step } = parent;
  const outcome = { status, result, error, orphans } as Outcome;
  send(draft, child, `p${draft.chance.id()}`, workflowId, { type: "child_closed", runId, step, outcome });
}
