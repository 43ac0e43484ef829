// Group commit. Calls gather behind the write in flight and go as one transaction; each gets its own verdict.
import type { EventEmitter } from "node:events";
import { KinrouteError } from "../core/errors.js";
import { Batcher } from "../runtime/batcher.js";
import { sleep } from "../runtime/host.js";
import { GIVE_UP_MS } from "./abandoned.js";
import { Collisions } from "./collisions.js";
import type { Context } from "./context.js";
import type { Dispatcher } from "./dispatcher.js";
import { type Batch, type Call, type Group, isOutage, type Line, type Lines, type Operation } from "./operation.js";
import { RunReader } from "./run-reader.js";
import { TaskReader } from "./task-reader.js";
import { type Happenings, type Readers, Writer, type Written } from "./writer.js";

/**
 * Processes take turns at a limit's gate, so a batch that takes permits goes again whole. Halves would only make more commits
 * for the others to collide with, and the time that a claim takes is lost to its rate.
 */
const TRIES_AT_A_GATE = 8;
const GATE_PAUSE_MS = 5;
/** While the colliding calls rest, how often it looks for new ones, which need not wait. */
const REST_SLICE_MS = 2;

/**
 * How a batch is filled when more calls wait than it holds. Work that goes on or ends comes before work that begins, so that
 * an overload costs no lease. No line shuts another out: a burst of starts delays no takeover, nor renewals their reports.
 */
const SHARES: Record<Line | "upkeep", number> = { renewal: 6, other: 1, claim: 1, takeover: 6, ending: 6, upkeep: 3 };
const LINES = Object.keys(SHARES);

const callsOf = (groups: Group[]): Call[] => groups.flatMap((group) => group.calls);

/** One commit is in flight at a time, since two that grant leases to one worker would collide on its document. */
export class Committer implements Lines {
  private readonly context: Context;
  private readonly readers: Readers;
  private readonly writer: Writer;
  private readonly batcher: Batcher<Call>;
  private readonly collisions: Collisions;

  constructor(context: Context, dispatcher: Dispatcher, happenings: EventEmitter<Happenings>) {
    this.context = context;
    this.readers = { tasks: new TaskReader(context.store, this), runs: new RunReader(context.store, this) };
    this.writer = new Writer(context, this.readers, dispatcher, happenings);
    this.collisions = new Collisions(context.host);
    this.batcher = new Batcher(context.host, (calls) => this.flush(calls), Object.values(SHARES));
  }

  submit<T>(operation: Operation<T>): Promise<T> {
    const line = LINES.indexOf(operation.mayCollide ? "upkeep" : (operation.line ?? "other"));
    return new Promise((resolve, reject) =>
      this.batcher.add({ operation, bytes: operation.bytes, line, resolve, reject }),
    );
  }

  putBack(calls: Call[]): void {
    this.batcher.putBack(calls);
  }

  defer(calls: Call[]): void {
    const runs = new Set(calls.flatMap(({ operation }) => operation.workflowId ?? []));
    const behind = this.batcher.takeWaiting(({ operation }) => runs.has(operation.workflowId ?? ""));
    for (const call of [...calls, ...behind]) this.batcher.add(call);
  }

  async idle(): Promise<void> {
    do await this.batcher.idle();
    while (await this.readers.runs.loader.idle());
  }

  private async flush(calls: Call[]): Promise<void> {
    await this.attempt(calls);

    // Long enough that results do not wait here until their leases lapse, short enough that renewals behind do not.
    const { host, leaseMs } = this.context;
    const turnEndsAt = host.elapsed() + leaseMs / 10;
    while (this.collisions.size > 0) {
      const served = await this.collisions.serve(this.batcher.pace.most, (apart) => this.retry(apart));
      if (this.batcher.size > 0 && (!served || host.elapsed() >= turnEndsAt)) return;
      if (!served) await sleep(host, REST_SLICE_MS);
    }
  }

  /** On cached reads, with the runs that are not expected to collide. */
  private async attempt(calls: Call[]): Promise<void> {
    let together: Group[] | undefined;
    try {
      const batch = await this.readers.tasks.batch(calls, false);
      together = this.collisions.sift(batch.groups);
      if (!(await this.write({ ...batch, groups: together })).committed) {
        await this.retry(callsOf(together), TRIES_AT_A_GATE);
      }
    } catch (error) {
      await this.fail(together ? callsOf(together) : calls, error);
    }
  }

  /** On fresh reads. Runs that collide again wait apart from the rest, and one that collides on its own backs off. */
  private async retry(calls: Call[], triesAtGate = 0): Promise<boolean> {
    const { host } = this.context;
    let batch: Batch | undefined;
    try {
      batch = await this.readers.tasks.batch(calls, true);
      const { committed, takesPermits } = await this.write(batch);
      if (committed) return true;
      if (takesPermits && triesAtGate > 0) {
        await sleep(host, host.random() * GATE_PAUSE_MS);
        return await this.retry(callsOf(batch.groups), triesAtGate - 1);
      }
      const left = batch.groups.filter((group) => group.calls.length > 0);
      if (left.length === 1) this.backOff(left[0] as Group);
      else this.collisions.add(left);
    } catch (error) {
      await this.fail(batch ? callsOf(batch.groups) : calls, error);
    }
    return false;
  }

  private async write(batch: Batch): Promise<Written> {
    const written = await this.writer.write(batch);
    if (written.commitMs !== undefined) this.batcher.pace.took(callsOf(batch.groups).length, written.commitMs);
    return written;
  }

  /** Halving the batch finds the call that an error belongs to. */
  private async fail(calls: Call[], error: unknown): Promise<void> {
    if (isOutage(error)) {
      this.batcher.pace.failed(calls.length);
      // Those behind would each wait out the same outage in turn.
      const all = [...calls, ...this.collisions.takeAll(), ...this.batcher.takeWaiting()];
      for (const call of all) call.reject(error);
    } else if (calls.length > 1) {
      const half = Math.ceil(calls.length / 2);
      await this.retry(calls.slice(0, half));
      await this.retry(calls.slice(half));
    } else {
      calls[0]?.reject(error);
    }
  }

  private backOff(group: Group): void {
    const { host } = this.context;
    const now = host.elapsed();
    this.collisions.blame(group);
    const waitedMs = now - Math.min(now, ...group.calls.map((call) => (call.firstCollisionAt ??= now)));
    host.after(host.random() * Math.min(5 + waitedMs / 2, 500), () => {
      const isOverdue = ({ firstCollisionAt = now }: Call): boolean => now - firstCollisionAt >= GIVE_UP_MS;
      this.putBack(group.calls.filter((call) => !isOverdue(call)));
      for (const call of group.calls.filter(isOverdue)) {
        call.reject(new KinrouteError("unavailable", "Another writer keeps holding this run. Try again."));
      }
    });
  }
}
