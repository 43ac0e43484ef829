import type { Diagnosis } from "../diagnosis.js";
import type { Draft } from "../draft.js";
import type { RunState } from "../run-state.js";

/** All that is particular to one kind of `ctx` call. `C` is the event that records the call, and `O` those that end it. */
export interface StepKind<C, O extends { type: string }> {
  outcomes: readonly O["type"][];
  /** It has effects outside its run, and counts toward the limit of open work. */
  isWork: boolean;
  /** Whether it is open as a task, named after its step. That task goes when the step is dropped. */
  hasTask(command: C): boolean;
  schedule(draft: Draft, state: RunState, command: C): void;
  /** For work that is not its run's own task, and goes on after a drop until it has been told to stop. */
  drop?(draft: Draft, state: RunState, command: C, how: "cancel" | "terminate"): void;
  /** For work: asks it to stop. Its step stays open, and ends with an outcome as ever. */
  stop?(draft: Draft, state: RunState, command: C): void;
  /** What the step takes along into a reset run, where `schedule` goes by it. */
  inherit(command: C & { at: number }, from: RunState): Partial<C>;
  /** What the workflow's call gives, or throws. */
  result(command: C, outcome: O): unknown;
  /** The values that a replay must repeat. Once a step is recorded, the others cannot alter what it returned. */
  identity(command: C): Record<string, string | boolean>;
  /** A phrase for people, as in "the history has …". */
  describe(command: C): string;
  /** For a run that has no task for a worker. `until` is the phrase for its next timer, if it has one. */
  diagnose?(command: C, run: { workflowId: string; until: string }): Diagnosis;
}
