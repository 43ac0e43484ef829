import type { Draft } from "../draft.js";
import { send } from "../effects.js";
import type { RunState } from "../run-state.js";
import type { StepKind } from "./kind.js";

export interface TimerStarted {
  type: "timer_started";
  step: number;
  durationMs: number;
  /** Absent where the first rules counted from the event's own time. */
  dueAt?: number;
}

export interface TimerFired {
  type: "timer_fired";
  step: number;
}

type Timed = Pick<TimerStarted, "step" | "dueAt"> & { durationMs?: number };

function startTimer(draft: Draft, state: RunState, { step, durationMs = 0, dueAt }: Timed): void {
  const { workflowId, runId } = state.run;
  send(
    draft,
    state,
    step,
    workflowId,
    { type: "timer", runId, step },
    dueAt === undefined ? durationMs : dueAt - draft.now,
  );
}

export const timer: StepKind<TimerStarted, TimerFired> = {
  outcomes: ["timer_fired"],
  isWork: false,
  hasTask: () => true,
  schedule: startTimer,
  inherit: ({ dueAt, at, durationMs }) => ({ dueAt: dueAt ?? at + durationMs }),
  result: () => undefined,
  identity: () => ({}),
  describe: () => "a sleep",
  diagnose: (_, { until }) => ({ code: "sleeping", message: `The run sleeps${until}.`, remedy: null }),
};

/** What the kinds of wait share: a timer for the timeout, if there is one. */
export const timedWait: Pick<StepKind<Timed, TimerFired>, "outcomes" | "isWork" | "hasTask" | "schedule"> = {
  outcomes: ["timer_fired"],
  isWork: false,
  hasTask: ({ durationMs }) => durationMs !== undefined,
  schedule(draft, state, command) {
    if (command.durationMs !== undefined) startTimer(draft, state, command);
  },
};
