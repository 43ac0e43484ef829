import type { StepKind } from "./kind.js";
import { type TimerFired, timedWait } from "./timer.js";

export interface ConditionAwaited {
  type: "condition_awaited";
  step: number;
  /** The timeout. */
  durationMs?: number;
  dueAt?: number;
}

/** Its only outcome is the timeout. The condition is the code's own, which drops the wait once it holds. */
export const until: StepKind<ConditionAwaited, TimerFired> = {
  ...timedWait,
  inherit: ({ dueAt }) => ({ dueAt }),
  result: () => false,
  identity: ({ durationMs }) => ({ timed: durationMs !== undefined }),
  describe: ({ durationMs }) => `a wait for a condition${durationMs === undefined ? "" : " with a timeout"}`,
  diagnose: (_, run) => ({
    code: "waiting_for_condition",
    message: `The run waits for a condition on its own state${run.until}. A signal or an update may meet it.`,
    remedy: null,
  }),
};
