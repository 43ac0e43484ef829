import { commandLine, quote } from "../names.js";
import type { StepKind } from "./kind.js";
import { type TimerFired, timedWait } from "./timer.js";

export interface SignalAwaited {
  type: "signal_awaited";
  step: number;
  name: string;
  /** The timeout. */
  durationMs?: number;
  dueAt?: number;
}

/** Its only outcome is the timeout. A signal belongs to no step: the workflow takes one from its inbox, and drops the wait. */
export const signal: StepKind<SignalAwaited, TimerFired> = {
  ...timedWait,
  inherit: ({ dueAt, at, durationMs }) => (durationMs === undefined ? {} : { dueAt: dueAt ?? at + durationMs }),
  result: () => undefined,
  identity: ({ name, durationMs }) => ({ name, timed: durationMs !== undefined }),
  describe: ({ name, durationMs }) =>
    `a wait for signal ${quote(name)}${durationMs === undefined ? "" : " with a timeout"}`,
  diagnose: ({ name }, { workflowId, until }) => ({
    code: "waiting_for_signal",
    message: `The run waits for the signal ${quote(name)}${until}.`,
    remedy: `Send it: ${commandLine("signal", [workflowId, name])}`,
  }),
};
