// A step is one call that a workflow made on its `ctx`. Steps count from 1, in the order of the calls.
import type { Payload } from "../model.js";
import { type ActivityOutcome, type ActivityScheduled, activity } from "./activity.js";
import { type ChildClosed, type ChildStarted, child } from "./child.js";
import type { StepKind } from "./kind.js";
import { type SignalAwaited, signal } from "./signal.js";
import { type TimerFired, type TimerStarted, timer } from "./timer.js";
import { type ConditionAwaited, until } from "./until.js";

/** The event that opens a step. */
export type Command = (ActivityScheduled | ChildStarted | ConditionAwaited | SignalAwaited | TimerStarted) & {
  /** The carried step that it took over. */
  carried?: number;
};
/** The event that ends one. */
export type StepOutcome = ActivityOutcome | ChildClosed | TimerFired;

/** Where several steps are open, a diagnosis names the kind that comes first here. */
export const STEPS: { [C in Command as C["type"]]: StepKind<C, StepOutcome> } = {
  activity_scheduled: activity,
  signal_awaited: signal,
  child_started: child,
  condition_awaited: until,
  timer_started: timer,
};

export function kindOf(command: Command): StepKind<Command, StepOutcome> {
  return STEPS[command.type];
}

/** The same for calls that differ in nothing that a replay must repeat. */
export function keyOf(command: Command): string {
  return JSON.stringify([command.type, kindOf(command).identity(command)]);
}

export function noSuchStep(step: number, count: number): string {
  return `There is no step ${step}: the run ${count === 0 ? "has no step yet" : `has steps 1 to ${count}`}.`;
}

export function inputOf(command: Command): Payload {
  return "input" in command ? command.input : undefined;
}

/** For a step that is held while it is open, and whose input has gone to its task. A small one is not worth the copy. */
export function withoutLargeInput(command: Command): Command {
  return (inputOf(command)?.length ?? 0) > 500 ? ({ ...command, input: undefined } as Command) : command;
}
