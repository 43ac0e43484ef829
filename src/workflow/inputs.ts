import type { Payload } from "../core/model.js";
import { type Command, inputOf, keyOf } from "../core/steps/index.js";

/**
 * The steps whose input in the code differs from the recorded one. That alone alters nothing that they returned. But
 * where calls of one kind have traded inputs, they have changed places, and each would get another's result.
 */
export class ChangedInputs {
  readonly steps: number[] = [];
  /** For each kind of call, from a recorded input to the code's. */
  private readonly changes = new Map<string, Map<Payload, { step: number; input: Payload }>>();

  /** Gives the earlier step that this call has changed places with, if there is one. */
  compare(recorded: Command, actual: Command): number | undefined {
    const [before, input] = [inputOf(recorded), inputOf(actual)];
    if (before === input) return undefined;
    this.steps.push(actual.step);
    const changes = this.changes.get(keyOf(actual)) ?? new Map();
    this.changes.set(keyOf(actual), changes);
    const first = changes.get(input);
    let last = first;
    for (let left = changes.size; last && last.input !== before && left > 0; left--) last = changes.get(last.input);
    changes.set(before, { step: actual.step, input });
    return last && last.input === before ? first.step : undefined;
  }

  /** For a call that is not recorded yet: the earlier step that ran with its input, and gave the result to another. */
  displaced(actual: Command): number | undefined {
    return this.changes.size > 0 ? this.changes.get(keyOf(actual))?.get(inputOf(actual))?.step : undefined;
  }
}
