// A cancellation is delivered once, and only when the clean-up that it sets off can overtake nothing and cut nothing short.
import { CancelledError } from "../core/errors.js";
import type { Ending } from "../core/events.js";
import { type Command, keyOf, kindOf } from "../core/steps/index.js";
import { type Answer, type Wait, type Waits, withoutFrames } from "./waits.js";

export class Cancellation {
  state: "none" | "pending" | "delivered" = "none";
  /** The calls that will get it: those that it interrupted, and those made since, which take no step. */
  private interrupted: Answer[] = [];
  /** The failure that the workflow is still dealing with, as far as can be told. It becomes the cause. */
  private cause: unknown;
  /** Whether the code now running is the direct answer to a failure. */
  private answering = false;
  /** The kinds of call that have failed while it was pending, or since the function ended. */
  private readonly failed = new Set<string>();
  private ending: Ending["type"] | undefined;

  /** The code that runs next answers this failure, of a step or of a call that was refused. */
  noteFailure(error: unknown, command?: Command): void {
    this.cause = error;
    this.answering = true;
    if (command && (this.state === "pending" || this.ending)) this.failed.add(keyOf(command));
  }

  /** A workflow that has gone back to waiting has put its last failure behind it. */
  noteSuccess(wait: Wait): void {
    if (!kindOf(wait.command).isWork && !wait.shielded) this.cause = undefined;
  }

  noteEnding({ type }: Ending): void {
    this.ending = type;
  }

  /** The code has gone as far as it can. */
  noteRest(): void {
    this.answering = false;
  }

  /**
   * Work in direct answer to a failure runs to its end, but for a loop of retries, which has none. A sleep or a wait
   * undoes nothing, and might keep a run from being cancelled for months.
   */
  spares(command: Command): boolean {
    return this.answering && kindOf(command).isWork && !this.failed.has(keyOf(command));
  }

  interrupt(answer: Answer): void {
    this.interrupted.push(answer);
  }

  /** The loser of a race does not hold it up, unless that is work. */
  isDue(waits: Waits): boolean {
    const holds = (wait: Wait): boolean =>
      wait.stopping === true || (wait.shielded && (kindOf(wait.command).isWork || wait.isAwaited()));
    return this.state === "pending" && !waits.some(holds);
  }

  /** Whether a call still counts once the function has ended. If it threw after the cancellation, any may be an answer to that. */
  mayCleanUp(shielded: boolean): boolean {
    return shielded || (this.state === "delivered" && this.ending === "throw");
  }

  /** `Promise.all` fails with the first branch that has cleaned up, and does not wait for the rest. */
  isCleaningUp(waits: Waits): boolean {
    const holds = (wait: Wait): boolean =>
      kindOf(wait.command).isWork ? wait.followedBy === "other" || wait.isAwaited() : wait.shielded && wait.isAwaited();
    return waits.some((wait) => this.mayCleanUp(wait.shielded) && holds(wait));
  }

  deliver(): void {
    this.state = "delivered";
    for (const answer of this.interrupted.splice(0)) answer.reject(this.error());
  }

  error(): CancelledError {
    return withoutFrames(new CancelledError(undefined, this.cause === undefined ? undefined : { cause: this.cause }));
  }
}
