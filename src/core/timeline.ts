// A run's steps as people look at them. It takes the history one event at a time, and keeps no payload.
import { type HistoryEvent, isCommand, isOutcome } from "./events.js";
import type { Run, Task, TaskState } from "./model.js";
import { buildOf, errorText } from "./selection.js";
import type { Command, StepOutcome } from "./steps/index.js";

const KIND_OF = {
  activity_scheduled: "activity",
  child_started: "child",
  signal_awaited: "signal",
  condition_awaited: "condition",
  timer_started: "sleep",
} as const satisfies Record<Command["type"], string>;
export const STEP_KINDS = Object.values(KIND_OF);

/** `ended` is a wait that the workflow has left, as after its signal. `dropped` is any other step without an outcome. */
export const STEP_STATES = ["open", "completed", "failed", "timed_out", "ended", "dropped"] as const;
export const MARKS = ["started", "signal", "update", "cancel", "reset", "moved"] as const;

export interface Step {
  step: number;
  kind: (typeof STEP_KINDS)[number];
  name?: string;
  state: (typeof STEP_STATES)[number];
  startedAt: number;
  endedAt?: number;
  dueAt?: number;
  attempt: number;
  /** The build whose workflow code made the call, and the one that had an activity's last attempt. */
  decidedBy?: string;
  buildId?: string;
  problem?: string;
  taskId?: string;
  taskState?: TaskState;
  childId?: string;
}

/** Something that happened to the run as a whole. */
export interface Mark {
  type: (typeof MARKS)[number];
  at: number;
  name?: string;
  excerpt?: string;
}

export const PROBLEM_CHARS = 200;
export const EXCERPT_CHARS = 1000;
export const MARKS_KEPT = 50;

/** A slice would keep the whole of its string alive, so this makes a copy. */
function clip(text: string | undefined, chars: number): string | undefined {
  return text && text.length > chars ? `${Buffer.from(text.slice(0, chars))}…` : text;
}

export class Timeline {
  readonly steps: Step[] = [];
  /** The latest ones. */
  readonly marks: Mark[] = [];
  readonly start: Mark;
  earlierMarks = 0;
  private readonly run: Run;
  private decidedBy: string | undefined;

  constructor(run: Run) {
    const { kind, type: name, input, start } = run;
    this.run = run;
    this.start = { type: "started", at: start.at, name, excerpt: clip(input, EXCERPT_CHARS) };
    if (kind === "activity") this.steps.push({ step: 1, kind, name, state: "open", startedAt: start.at, attempt: 1 });
  }

  add(event: HistoryEvent): void {
    const { at } = event;
    if (isCommand(event)) this.open(event);
    else if (isOutcome(event)) this.settle(event);
    else if (event.type === "workflow_decided") this.decidedBy = event.buildId;
    else if (event.type === "steps_dropped") for (const step of event.steps) leave(this.steps[step - 1], at);
    else if (event.type === "run_closed") for (const step of this.steps) end(step, "dropped", at);
    else if (event.type === "cancel_requested") this.mark({ type: "cancel", at });
    else if (event.type === "run_reset") this.mark({ type: "reset", at });
    else if (event.type === "run_moved") this.mark({ type: "moved", at, name: event.to });
    else if (event.type === "signal_received") {
      const excerpt = clip(event.input, EXCERPT_CHARS);
      this.mark({ type: event.update ? "update" : "signal", at, name: event.name, excerpt });
    }
  }

  /** The history knows nothing of an activity's attempts until the last has ended. */
  addTask({ id, kind, state, attempt, lease, problem, at }: Task): void {
    const step = this.steps[Number(id.slice(this.run.runId.length + 1)) - 1];
    if (kind !== "activity" || step?.state !== "open") return;
    const dueAt = state === "delayed" ? at : undefined;
    const why = clip(problem?.message, PROBLEM_CHARS);
    Object.assign(step, { taskId: id, taskState: state, attempt, dueAt, buildId: lease?.buildId, problem: why });
  }

  /** The step to look at first: the one that failed the run, or that holds it up most. */
  get focus(): Step | undefined {
    const { steps, run } = this;
    if (run.status === "completed") return undefined;
    if (run.status !== "running") {
      const failed = run.status === "failed" ? steps.findLast(({ state }) => state === "failed") : undefined;
      const unfinished = steps.find(({ state, endedAt }) => state === "dropped" && endedAt === run.closedAt);
      return steps[(run.error?.step ?? 0) - 1] ?? failed ?? unfinished ?? steps.at(-1);
    }
    const open = steps.filter(({ state }) => state === "open");
    return (
      open.find(({ taskState }) => taskState === "dead") ??
      open.find(({ problem }) => problem) ??
      open.find(({ kind }) => kind !== "sleep") ??
      open[0]
    );
  }

  private open(command: Command & { at: number }): void {
    const { step, type, at } = command;
    const { name, workflowId, dueAt, durationMs } = command as Partial<Extract<Command, { type: "signal_awaited" }>> & {
      workflowId?: string;
    };
    const due = durationMs === undefined ? undefined : (dueAt ?? at + durationMs);
    this.steps[step - 1] = {
      step,
      kind: KIND_OF[type],
      name,
      state: "open",
      // A timer counts from the workflow's clock, which may be earlier than the decision that made it.
      startedAt: Math.min(at, (due ?? at) - (durationMs ?? 0)),
      dueAt: due,
      attempt: 1,
      decidedBy: this.decidedBy,
      childId: workflowId,
    };
  }

  private settle(outcome: StepOutcome & HistoryEvent): void {
    const step = this.steps[outcome.step - 1];
    if (!step) return;
    const error = "error" in outcome ? outcome.error : undefined;
    const timedOut = outcome.type === "timer_fired" && step.kind !== "sleep";
    end(step, error ? "failed" : timedOut ? "timed_out" : "completed", outcome.at);
    step.buildId = buildOf(outcome);
    step.problem = error && clip(errorText(error), PROBLEM_CHARS);
    if ("attempt" in outcome) step.attempt = outcome.attempt;
  }

  private mark(mark: Mark): void {
    if (this.marks.push(mark) <= MARKS_KEPT) return;
    this.marks.shift();
    this.earlierMarks++;
  }
}

function leave(step: Step | undefined, at: number): void {
  if (step) end(step, step.kind === "signal" || step.kind === "condition" ? "ended" : "dropped", at);
}

/** An outcome that a reset carried over is older than the call that took it. */
function end(step: Step, state: Step["state"], at: number): void {
  if (step.state === "open") Object.assign(step, { state, endedAt: Math.max(at, step.startedAt) });
}

export const STEP_FILTERS = {
  failed: ({ state }: Step) => state === "failed",
  retried: ({ attempt }: Step) => attempt > 1,
  open: ({ state }: Step) => state === "open",
};
export type StepFilter = keyof typeof STEP_FILTERS;

export function countSteps(steps: Step[]): Record<StepFilter, number> {
  const { failed, retried, open } = STEP_FILTERS;
  return {
    failed: steps.filter(failed).length,
    retried: steps.filter(retried).length,
    open: steps.filter(open).length,
  };
}
