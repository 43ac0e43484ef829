import { toFailure } from "../core/errors.js";
import type { Lane, Trouble } from "../core/model.js";
import type { Context } from "../router/context.js";
import type { Intake } from "./intake.js";

/** A handler that heeds its abort has ended within this time. */
const STUCK_AFTER_MS = 1000;
/** Until then it may be finishing work whose result still counts, which a restart would lose. */
const HOPELESS_AFTER_MS = 300_000;
const STUCK: Trouble = {
  kind: "activity",
  message:
    "All its activity slots are taken by handlers that were aborted and have not ended. They must heed ctx.signal.",
};

/** What keeps a live worker from taking tasks. Its heartbeats carry this, so that it does not count as coverage. */
export class Troubles {
  current: Trouble[] = [];
  private readonly context: Context;
  private readonly workerId: string;
  private readonly intakes: Intake[];
  private brokerFailure: string | undefined;
  private probing = false;
  private stuckSince = Infinity;

  constructor(context: Context, workerId: string, intakes: Intake[]) {
    this.context = context;
    this.workerId = workerId;
    this.intakes = intakes;
  }

  /** Only a restart would free its slots. */
  get hopeless(): boolean {
    return this.context.host.elapsed() - this.stuckSince >= HOPELESS_AFTER_MS;
  }

  /** A connection that has gone silent looks like an empty queue, until it is asked something. */
  async probe(lane: Lane | undefined): Promise<void> {
    if (this.probing) return;
    this.probing = true;
    try {
      if (lane) await this.context.broker.depth(lane);
      this.brokerFailure = undefined;
    } catch (error) {
      this.brokerFailure = toFailure(error).message;
    }
    this.probing = false;
  }

  /** Brings `current` up to date, logs a change, and says whether there was one. */
  review(fullOfAborted: boolean, ofDelegate?: string): boolean {
    const { host } = this.context;
    this.stuckSince = fullOfAborted ? Math.min(this.stuckSince, host.elapsed()) : Infinity;
    const found = [
      ...(ofDelegate === undefined ? [] : [{ message: ofDelegate }]),
      ...(this.brokerFailure === undefined ? [] : [{ message: this.brokerFailure }]),
      ...(host.elapsed() - this.stuckSince >= STUCK_AFTER_MS ? [STUCK] : []),
      ...this.intakes.flatMap((intake) => intake.troubles()),
    ];
    if (JSON.stringify(found) === JSON.stringify(this.current)) return false;
    this.current = found;
    const worker = this.workerId;
    if (found[0]) host.log.warn({ worker, error: found[0].message }, "The worker cannot take tasks");
    else host.log.info({ worker }, "The worker can take tasks again");
    return true;
  }
}
