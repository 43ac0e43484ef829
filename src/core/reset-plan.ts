// What a reset keeps of a run, and what it runs again.
import { BUG_TYPES } from "./errors.js";
import { type HistoryEvent, isCommand, isOutcome } from "./events.js";
import type { Run } from "./model.js";
import { quote } from "./names.js";
import type { RunState } from "./run-state.js";
import { buildOf } from "./selection.js";
import { type Command, kindOf, noSuchStep, type StepOutcome } from "./steps/index.js";

/** Neither: the step whose failure ended the run. */
export interface ResetPoint {
  step?: number;
  beforeBuild?: string;
  /** Children after a named point that cannot go on from where they were, and so begin anew. */
  afresh?: readonly string[];
  /** It is a child whose parent wants its result again, so its cancel is undone however it ended. */
  withParent?: boolean;
}

export interface PastStep {
  command: Command & HistoryEvent;
  /** Of its command, and of the decision that made that. */
  index: number;
  decision: number;
  /** How many events that decision had read. Others may have been stored before it. */
  seen: number;
  /** It was open when a cancel reached the code. */
  stopped?: boolean;
  outcome?: StepOutcome & HistoryEvent;
  outcomeIndex: number;
  /** Where it was given up, as a wait is that has had its signal. */
  droppedAt?: number;
  /** `kept`: its outcome stands. `resumed`: it goes on, with its key or its child. `again`: it begins anew, if at all. */
  fate: "kept" | "resumed" | "again";
}

export interface ResetPlan {
  /** The new history begins with this many events of the old one. */
  cut: number;
  /** The step that it goes on from. */
  step: number;
  /** Nobody named the point, so nothing that completed is run again. */
  byDefault: boolean;
  steps: PastStep[];
}

export interface ResetRefusal {
  reason: "compensated" | "completed" | "no_such_step" | "not_touched";
  message: string;
}

const NAMED = 10;

export function succeeded({ outcome }: Pick<PastStep, "outcome">): boolean {
  return (
    outcome !== undefined &&
    !("error" in outcome && outcome.error) &&
    !("status" in outcome && outcome.status !== "completed")
  );
}

function isWork({ command }: PastStep): boolean {
  return kindOf(command).isWork;
}

export function planReset(state: RunState, point: ResetPoint): ResetPlan | ResetRefusal {
  const steps = stepsOf(state);
  if (point.step !== undefined) return withAfresh(fromStep(state, steps, point.step), point);
  if (point.beforeBuild !== undefined) return withAfresh(beforeBuild(state, steps, point.beforeBuild), point);
  if (state.run.status === "completed") {
    return {
      reason: "completed",
      message: "The run completed. To do some of its steps again, name the first with --step.",
    };
  }
  return byDefault(state, steps, point);
}

export function childOf({ command }: PastStep): string | undefined {
  return "workflowId" in command ? command.workflowId : undefined;
}

function withAfresh(plan: ResetPlan | ResetRefusal, { afresh = [] }: ResetPoint): ResetPlan | ResetRefusal {
  const children = new Set<string | undefined>(afresh);
  for (const past of "steps" in plan ? plan.steps : []) if (children.has(childOf(past))) past.fate = "again";
  return plan;
}

function stepsOf({ run, events }: RunState): PastStep[] {
  const steps: PastStep[] = [];
  const open = (command: PastStep["command"], index: number, decision: number, seen: number): number =>
    steps.push({ command, index, decision, seen, outcomeIndex: Infinity, fate: "again" });
  if (run.kind === "activity") open(onlyStep(run), 1, 1, 1);
  let [decision, seen] = [0, 0];
  for (const [index, event] of events.entries()) {
    if (event.type === "workflow_decided") [decision, seen] = [index, event.seen];
    else if (isCommand(event)) open(event, index, decision, seen);
    else if (isOutcome(event)) Object.assign(steps[event.step - 1] ?? {}, { outcome: event, outcomeIndex: index });
    else if (event.type === "steps_dropped")
      for (const step of event.steps) Object.assign(steps[step - 1] ?? {}, { droppedAt: index });
    else if (event.type === "steps_stopped")
      for (const step of event.steps) Object.assign(steps[step - 1] ?? {}, { stopped: true });
  }
  return steps;
}

function onlyStep({ type: name, queue, input, start }: Run): PastStep["command"] {
  const { at, key, policy } = start as Required<Run["start"]>;
  return { type: "activity_scheduled", step: 1, name, queue, input, policy, key, at };
}

function fromStep(state: RunState, steps: PastStep[], step: number): ResetPlan | ResetRefusal {
  const first = steps[step - 1];
  if (!first) return { reason: "no_such_step", message: noSuchStep(step, steps.length) };
  // Work that completed beside a step that did not cannot depend on it, and was not asked for.
  const beside = (other: PastStep): boolean =>
    isWork(first) && !succeeded(first) && isWork(other) && other.seen <= first.outcomeIndex;
  const turn = Math.min(first.outcomeIndex, undoneCancel(state));
  return settleFates({ cut: first.decision, step, byDefault: false, steps }, turn, beside);
}

function beforeBuild(state: RunState, steps: PastStep[], buildId: string): ResetPlan | ResetRefusal {
  const by = (event: HistoryEvent | undefined): boolean => event !== undefined && buildOf(event) === buildId;
  const decided = state.events.findIndex((event) => event.type === "workflow_decided" && by(event));
  const first = steps.find((step) => by(step.outcome) || (decided >= 0 && step.decision >= decided));
  if (!first && decided < 0) {
    return { reason: "not_touched", message: `Build ${quote(buildId)} decided and executed nothing in this run.` };
  }
  const cut = Math.min(first?.decision ?? Infinity, decided < 0 ? Infinity : decided);
  const step = first?.command.step ?? steps.length + 1;
  const turn = Math.min(first?.outcomeIndex ?? cut, undoneCancel(state));
  return settleFates({ cut, step, byDefault: false, steps }, turn, () => false);
}

function byDefault({ run, events }: RunState, steps: PastStep[], { withParent }: ResetPoint): ResetPlan | ResetRefusal {
  const cancel = run.status === "cancelled" || withParent ? cancelIndex(events) : undefined;
  const blamed = run.status === "failed" ? failedStep(run, steps) : undefined;
  const failed = blamed && blamed.outcomeIndex < (cancel ?? Infinity) ? blamed : undefined;
  const ending = events.findIndex(
    (event) => event.type === "run_closed" || (event.type === "workflow_decided" && event.end === "throw"),
  );
  const turn = failed?.outcomeIndex ?? cancel ?? (ending < 0 ? events.length : ending);
  // A step may be stored after the turn, and still have been made before the code heard of it.
  const madeBefore = (step: PastStep): boolean => step.seen <= turn || (!failed && step.stopped === true);
  const isDone = (step: PastStep): boolean => isWork(step) && succeeded(step);
  const undoing = steps.filter((step) => !madeBefore(step) && isDone(step));
  if (undoing.length > 0) return compensated(undoing, failed ? "failure" : "cancel");

  const first =
    failed ?? steps.find((step) => (step.index > turn ? !isDone(step) : step.outcomeIndex > turn && !step.droppedAt));
  // The failed step is decided anew, so that a fix reaches its input. Not so if other branches went on meanwhile:
  // only a replay is sure to make their steps as they were.
  const wentOn = failed && steps.some((step) => step.decision > failed.decision && madeBefore(step) && isWork(step));
  const cut = failed && !wentOn ? failed.decision : turn;
  const step = first?.command.step ?? steps.length + 1;
  return settleFates({ cut, step, byDefault: true, steps }, turn, madeBefore);
}

function compensated(undoing: PastStep[], after: string): ResetRefusal {
  const names = undoing
    .slice(0, NAMED)
    .map(({ command }) => `step ${command.step}, ${kindOf(command).describe(command)}`);
  if (undoing.length > NAMED) names.push(`and ${undoing.length - NAMED} more`);
  const message = `Steps completed after the ${after}, and may have undone the work before it: ${names.join("; ")}. Name the step to go on from with --step.`;
  return { reason: "compensated", message };
}

/** A failure that lost its origin on the way out is put down to the last step that failed, unless it is a bug. */
function failedStep({ error }: Run, steps: PastStep[]): PastStep | undefined {
  const failures = steps
    .filter((step) => step.outcome && !succeeded(step))
    .sort((a, b) => a.outcomeIndex - b.outcomeIndex);
  const named = failures.find(({ command }) => command.step === error?.step);
  const alike = failures.filter(
    ({ outcome }) => outcome && "error" in outcome && outcome.error?.message === error?.message,
  );
  // Where several of a fan-out failed alike, the first ended the run and the others would end it again.
  const firstAlike = alike.find(({ decision }) => decision === alike.at(-1)?.decision);
  const isBug = BUG_TYPES.some(({ name }) => name === error?.name || name === error?.cause?.name);
  return named ?? firstAlike ?? (isBug ? undefined : failures.at(-1));
}

/** Somebody still wants the run stopped, unless that is what the reset is to undo. */
export function staysCancelled({ cancelRequested, running, run }: RunState): boolean {
  return cancelRequested && (running || run.status === "failed");
}

/** Steps that ended badly after this index were stopped by a cancel that the new run does not have. */
function undoneCancel(state: RunState): number {
  return staysCancelled(state) ? Infinity : (cancelIndex(state.events) ?? Infinity);
}

/** A cancel of the first rules comes after the steps that it dropped. */
function cancelIndex(events: HistoryEvent[]): number | undefined {
  const index = events.findIndex((event) => event.type === "cancel_requested");
  const event = events[index];
  if (event?.type !== "cancel_requested") return undefined;
  return !event.rules && events[index - 1]?.type === "steps_dropped" ? index - 1 : index;
}

/** `turn` is where things went wrong: a failure before it was the workflow's to handle, and one after it is not kept. */
function settleFates(plan: ResetPlan, turn: number, isSpared: (later: PastStep) => boolean): ResetPlan {
  const { cut, step, byDefault, steps } = plan;
  for (const past of steps) {
    const earlier = past.command.step < step || past.index < cut;
    const stands =
      past.outcomeIndex < Math.max(cut, turn) || (past.droppedAt ?? cut) < cut || (succeeded(past) && isWork(past));
    // An activity without a result may have had its effect, and a child that failed has finished steps of its own.
    const unfinished = isWork(past) && !succeeded(past) && (past.outcome !== undefined || childOf(past) === undefined);
    if (stands && (earlier || (isSpared(past) && past.command.step !== step))) past.fate = "kept";
    else if (earlier || byDefault || unfinished) past.fate = "resumed";
  }
  return plan;
}
