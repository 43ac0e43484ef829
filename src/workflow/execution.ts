import { CancelledError, hasCode, isFinal, KinrouteError, toFailure } from "../core/errors.js";
import type { Ending, News, RunStarted } from "../core/events.js";
import { OPEN_STEPS } from "../core/limits.js";
import { decodePayload, encodePayload } from "../core/payload.js";
import { type Command, kindOf, type StepOutcome } from "../core/steps/index.js";
import { type Calls, workflowContext } from "./context.js";
import type { WorkflowDefinition } from "./definitions.js";
import { harmless } from "./rejections.js";

interface Wait {
  command: Command;
  resolve(value: unknown): void;
  reject(error: Error): void;
}

/** Resolves after every promise callback that can run has run: Node empties that queue before the next tick. */
async function quiesce(): Promise<void> {
  await undefined;
  await new Promise(process.nextTick);
}

/**
 * One live call of a workflow function. It is told one event at a time and runs until it can only wait, so what
 * it does depends on the order of the events alone, not on how decisions grouped them.
 */
export class Execution implements Calls {
  /** Calls made and steps given up, since the owner last emptied these. */
  commands: Command[] = [];
  dropped: number[] = [];
  end: Ending | undefined;
  /** It called `ctx` after awaiting something that replay does not control. */
  strayed = false;
  private readonly definition: WorkflowDefinition;
  private readonly waits = new Map<number, Wait>();
  private readonly signalWaits = new Set<Wait>();
  /** Signals that nothing has waited for yet and, after the end, a cancellation, by their index in the history. */
  private readonly inbox = new Map<number, News>();
  private steps = 0;
  private openWork = 0;
  private time = 0;
  private active = false;

  constructor(definition: WorkflowDefinition) {
    this.definition = definition;
  }

  get unread(): number[] {
    return [...this.inbox.keys()];
  }

  /** Neither finished nor waiting for anything that an event could bring. */
  get stuck(): boolean {
    return !this.end && this.waits.size === 0;
  }

  async tell(event: News & { at: number }, index: number): Promise<void> {
    if (this.end) {
      if (event.type === "signal_received" || event.type === "cancel_requested") this.inbox.set(index, event);
      return;
    }
    this.time = Math.max(this.time, event.at);
    this.active = true;
    this.apply(event, index);
    await quiesce();
    this.active = false;
  }

  private apply(event: News, index: number): void {
    switch (event.type) {
      case "run_started":
        void this.start(event);
        break;
      case "signal_received":
        this.inbox.set(index, event);
        for (const wait of this.signalWaits) if (this.matchSignal(wait, [[index, event]])) break;
        break;
      case "cancel_requested":
        for (const step of [...this.waits.keys()]) this.drop(step)?.reject(new CancelledError());
        break;
      default:
        this.settle(event);
    }
  }

  private settle(outcome: StepOutcome): void {
    const wait = this.take(outcome.step);
    try {
      wait?.resolve(kindOf(wait.command).result(wait.command, outcome));
    } catch (error) {
      wait?.reject(error as Error);
    }
  }

  private async start(started: RunStarted): Promise<void> {
    try {
      const result = await this.definition.run(workflowContext(this, started), decodePayload(started.input));
      this.finish({ type: "return", result: encodePayload("workflow's result", result) });
    } catch (error) {
      const retry = isFinal(error) ? undefined : this.definition.retry;
      this.finish({ type: "throw", error: toFailure(error), cancelled: hasCode(error, "cancelled"), retry });
    }
  }

  finish(end: Ending): void {
    if (!this.active) this.strayed = true;
    this.end ??= end;
  }

  private take(step: number): Wait | undefined {
    const wait = this.waits.get(step);
    if (!wait) return undefined;
    this.waits.delete(step);
    this.signalWaits.delete(wait);
    if (kindOf(wait.command).isWork) this.openWork--;
    return wait;
  }

  private drop(step: number): Wait | undefined {
    this.dropped.push(step);
    return this.take(step);
  }

  private matchSignal(wait: Wait, candidates: Iterable<[number, News]>): boolean {
    for (const [index, event] of candidates) {
      if (event.type !== "signal_received" || event.name !== (wait.command as { name: string }).name) continue;
      this.inbox.delete(index);
      // With a timeout, `undefined` means that no signal came.
      const timed = "durationMs" in wait.command && wait.command.durationMs !== undefined;
      this.drop(wait.command.step)?.resolve(decodePayload(event.input ?? (timed ? "null" : undefined)));
      return true;
    }
    return false;
  }

  call<T>(make: (step: number) => Command): Promise<T> {
    const promise = new Promise<unknown>((resolve, reject) => {
      if (!this.active) this.strayed = true;
      if (this.end || this.strayed) return;
      const command = make(this.steps + 1);
      if (kindOf(command).isWork && this.openWork >= OPEN_STEPS) {
        throw new KinrouteError("limit_exceeded", `A run has at most ${OPEN_STEPS} open activities and children.`);
      }
      const wait = { command, resolve, reject: (error: Error) => reject(harmless(error)) };
      if (kindOf(command).isWork) this.openWork++;
      this.waits.set(++this.steps, wait);
      this.commands.push(command);
      if (command.type === "signal_awaited" && !this.matchSignal(wait, this.inbox)) this.signalWaits.add(wait);
    });
    // The workflow may await it later or never; its rejection must not end the worker's process.
    promise.catch(() => {});
    return promise as Promise<T>;
  }

  now(): number {
    return this.time;
  }
}
