import type { Draft } from "../draft.js";
import { send } from "../effects.js";
import type { RunState } from "../run-state.js";
import type { StepKind } from "./kind.js";

export interface TimerStarted {
  type: "timer_started";
  step: number;
  durationMs: number;
}

export interface TimerFired {
  type: "timer_fired";
  step: number;
}

export function startTimer(draft: Draft, state: RunState, step: number, durationMs: number): void {
  const { workflowId, runId } = state.run;
  send(draft, state, step, workflowId, { type: "timer", runId, step }, durationMs);
}

export const timer: StepKind<TimerStarted, TimerFired> = {
  outcomes: ["timer_fired"],
  isWork: false,
  hasTask: () => true,
  schedule: (draft, state, { step, durationMs }) => startTimer(draft, state, step, durationMs),
  result: () => undefined,
  identity: () => ({}),
  describe: () => "a sleep",
  diagnose: (_, { until }) => ({ code: "sleeping", message: `The run sleeps${until}.`, remedy: null }),
};
