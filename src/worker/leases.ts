import { formatDuration } from "../core/duration.js";
import { CancelledError, isRefusal, KinrouteError } from "../core/errors.js";
import type { Payload } from "../core/model.js";
import type { Leased, Owner } from "../core/tasks.js";
import { idsOf } from "../router/failure-log.js";
import type { Router } from "../router/router.js";
import { Loop } from "../runtime/loop.js";
import { persist } from "../runtime/persist.js";

/** A lease that this worker holds. */
export class Hold {
  readonly task: Leased;
  readonly owner: Owner;
  renewedAt: number;
  renewing = false;
  /** Why the last renewal got no answer. */
  renewalError: Error | undefined;
  /** The work is no longer wanted, but its step stays open until the handler has ended. */
  cancelled = false;
  /** Set while a handler runs that has not been answered for. Without a report, the lease is left to expire. */
  giveUp: ((report?: { type: "release" }) => void) | undefined;
  /** Why the work should stop, once it should. */
  reason: Error | undefined;
  /** The write of its latest checkpoint, and the checkpoint that waits for that write to end. */
  saving: Promise<void> | undefined;
  unsaved: { value: Payload } | undefined;
  private controller: AbortController | undefined;

  constructor(task: Leased, now: number) {
    this.task = task;
    this.owner = { taskId: task.id, workerId: task.lease.workerId, fence: task.lease.fence };
    this.renewedAt = now;
  }

  /** Made on first use: most handlers never look, and it costs more than a short one does. */
  get signal(): AbortSignal {
    this.controller ??= new AbortController();
    if (this.reason) this.controller.abort(this.reason);
    return this.controller.signal;
  }

  abort(reason: Error): void {
    this.reason ??= reason;
    this.controller?.abort(this.reason);
  }
}

/** Renews what a worker holds, and aborts the work of a lease that is lost or cancelled. */
export class Leases {
  readonly held = new Set<Hold>();
  private readonly router: Router;
  private readonly loop: Loop;
  private lastPassAt: number;
  /** The last time that the event loop kept renewals from being sent. */
  private stall = { endedAt: -Infinity, ms: 0 };

  constructor(router: Router) {
    this.router = router;
    const { host, leaseMs } = router.context;
    this.lastPassAt = host.elapsed();
    this.loop = new Loop(
      host,
      "Renewing leases",
      () => leaseMs / 10,
      async () => this.renewDue(),
    );
  }

  /** A notice is only a reason to ask; the store says whether the task was cancelled. */
  onAborted(taskIds: string[]): void {
    const named = new Set(taskIds);
    for (const hold of this.held) if (named.has(hold.task.id)) void this.renew(hold);
  }

  /** Releasing a cancelled activity would let its clean-up begin while the handler runs, so that lease expires. */
  releaseAll(): void {
    for (const hold of this.held) {
      hold.giveUp?.(hold.cancelled ? undefined : { type: "release" });
      hold.abort(new KinrouteError("closed", "The worker is stopping."));
    }
  }

  /** It is not released: it has to count as lost, or a task that always outlasts its lease would run for ever. */
  lose(hold: Hold, reason: KinrouteError): void {
    const { host, leaseMs } = this.router.context;
    if (!this.held.delete(hold)) return;
    const { endedAt, ms } = this.noteStall();
    const cause =
      endedAt > hold.renewedAt && ms > leaseMs / 2
        ? `The event loop was blocked, or the process frozen, for ${formatDuration(Math.round(ms))}.`
        : hold.renewalError?.message;
    if (!hold.cancelled) host.log.warn({ ...idsOf(hold.task), error: reason.message, cause }, "A lease was lost");
    hold.giveUp?.();
    hold.abort(reason);
  }

  /** One write at a time, so that no repeat puts an earlier value back. Calls that wait together save the last one's. */
  checkpoint(hold: Hold, value: Payload): Promise<void> {
    const waiting = hold.unsaved !== undefined;
    hold.unsaved = { value };
    const save = (): Promise<void> => this.save(hold);
    if (!waiting) hold.saving = (hold.saving ?? Promise.resolve()).then(save, save);
    return hold.saving as Promise<void>;
  }

  stop(): Promise<void> {
    return this.loop.stop();
  }

  private async save(hold: Hold): Promise<void> {
    const { tasks, context } = this.router;
    const { owner, unsaved } = hold;
    hold.unsaved = undefined;
    const running = (): boolean => hold.giveUp !== undefined;
    if (!running()) throw hold.reason ?? new KinrouteError("stale_fence", "The attempt has ended.");
    const answer = await persist(context.host, running, () => tasks.renew(owner, unsaved));
    if (!isRefusal(answer)) return;
    // A renewal tells a cancellation from a lost lease, and aborts the handler for the right one.
    await this.renew(hold);
    throw hold.reason ?? new KinrouteError(answer.refused, answer.message);
  }

  private noteStall(): Leases["stall"] {
    const { host, leaseMs } = this.router.context;
    const now = host.elapsed();
    if (now - this.lastPassAt > leaseMs / 2) this.stall = { endedAt: now, ms: now - this.lastPassAt };
    this.lastPassAt = now;
    return this.stall;
  }

  private renewDue(): void {
    const { host, leaseMs } = this.router.context;
    this.noteStall();
    for (const hold of this.held) {
      const ageMs = host.elapsed() - hold.renewedAt;
      // Work that has ended keeps trying: its report counts unless the lease has gone to another.
      if (ageMs > leaseMs && hold.giveUp) {
        this.lose(hold, new KinrouteError("stale_fence", "The lease could not be renewed in time."));
      } else if (ageMs > leaseMs / 4 && !hold.renewing) {
        void this.renew(hold);
      }
    }
  }

  private async renew(hold: Hold): Promise<void> {
    const askedAt = this.router.context.host.elapsed();
    hold.renewing = true;
    const answer = await this.router.tasks.renew(hold.owner).catch((error) => {
      hold.renewalError = error;
    });
    hold.renewing = false;
    if (isRefusal(answer)) {
      if (hold.giveUp) this.lose(hold, new KinrouteError(answer.refused, answer.message));
    } else if (answer) {
      hold.renewedAt = askedAt;
      hold.renewalError = undefined;
      hold.cancelled ||= answer.cancelRequested;
      if (hold.cancelled) hold.abort(new CancelledError("The activity was cancelled."));
    }
  }
}
