import type { StepKind } from "./kind.js";
import { startTimer, type TimerFired } from "./timer.js";

export interface ConditionAwaited {
  type: "condition_awaited";
  step: number;
  /** The timeout. */
  durationMs?: number;
  dueAt?: number;
}

/** Its only outcome is the timeout. The condition is the code's own, which drops the wait once it holds. */
export const until: StepKind<ConditionAwaited, TimerFired> = {
  outcomes: ["timer_fired"],
  isWork: false,
  hasTask: ({ durationMs }) => durationMs !== undefined,
  schedule(draft, state, command) {
    if (command.durationMs !== undefined) startTimer(draft, state, command);
  },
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
