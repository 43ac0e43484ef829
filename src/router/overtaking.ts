// Lets a task that lost its lease, or the next step of a run, pass a backlog. Its hint is in the lane's own queue like any
// other, so every consumer of that gets it. Only if it is stuck there does it get a second hint, on a branch that workers
// serve first. Whichever hint comes later is refused. A lane that keeps up pays a few reads a second, and no more.
import type { Hint } from "../broker/broker.js";
import { type Lane, laneKey, type Task } from "../core/model.js";
import { aheadOf, type Branch } from "../core/priorities.js";
import type { Context } from "./context.js";
import { Turns } from "./turns.js";

const LOOK_MS = 200;
const SLOWEST_LOOK_MS = 30_000;
/** A lane has a backlog once its oldest task has waited this long. */
const BACKLOG_MS = 500;
/** Later steps beyond this many wait their turn. */
const MOST_WATCHED = 50_000;

/** `at` is when its first hint was sent. */
type Watched = Hint & Pick<Branch, "ahead"> & { at: number };
type WatchedLane = Lane & { hints: Watched[]; lookAt: number };

export class Overtaking {
  private readonly context: Context;
  private readonly send: (hints: Hint[]) => void;
  private readonly lanes = new Map<string, WatchedLane>();
  private readonly turns = new Turns();
  private watched = 0;
  /** Set from when a pass is planned until it has ended. */
  private cancelPass: (() => void) | undefined;
  private flushed = false;

  constructor(context: Context, send: (hints: Hint[]) => void) {
    this.context = context;
    this.send = send;
  }

  watch(hint: Watched): void {
    if (this.watched >= MOST_WATCHED && hint.ahead !== "lost") return;
    const { kind, queue, family, priority } = hint;
    const lane = this.lanes.get(laneKey(hint)) ?? { kind, queue, family, priority, hints: [], lookAt: 0 };
    this.lanes.set(laneKey(hint), lane);
    lane.hints.push(hint);
    lane.lookAt = 0;
    this.watched++;
    this.plan();
  }

  /** A process that is closing cannot wait to see a backlog, so it takes any older task for one. */
  async flush(): Promise<void> {
    this.flushed = true;
    this.cancelPass?.();
    await Promise.allSettled([...this.lanes.values()].map((lane) => this.look(lane, 0)));
  }

  private plan(): void {
    if (this.cancelPass || this.flushed || this.lanes.size === 0) return;
    const { host, store } = this.context;
    this.cancelPass = host.after(LOOK_MS, async () => {
      const due = [...this.lanes.values()].filter(({ lookAt }) => lookAt <= store.now());
      // A lane whose read fails keeps its hints for the next pass.
      await Promise.allSettled(this.turns.take(due).map((lane) => this.look(lane, BACKLOG_MS)));
      this.cancelPass = undefined;
      this.plan();
    });
  }

  private async look(lane: WatchedLane, backlogMs: number): Promise<void> {
    const now = this.context.store.now();
    const head = await this.head(lane, now);
    const [passing, kept]: [Watched[], Watched[]] = [[], []];
    for (const hint of lane.hints) {
      if (hint.at >= now) kept.push(hint);
      else if (!head || head.at >= hint.at) continue;
      // Later steps keep their order among themselves, so behind one of those there is nothing to pass yet.
      else if (now - head.at < backlogMs || (hint.ahead === "next" && aheadOf(head))) kept.push(hint);
      else passing.push(hint);
    }
    this.watched -= lane.hints.length - kept.length;
    lane.hints = kept;
    lane.lookAt = now + Math.min(SLOWEST_LOOK_MS, (now - (kept.at(-1)?.at ?? now)) / 2);
    if (kept.length === 0 && this.lanes.get(laneKey(lane)) === lane) this.lanes.delete(laneKey(lane));
    this.send(passing);
  }

  /** The task that has waited longest, of any format. */
  private async head({ kind, queue, family, priority }: Lane, now: number): Promise<Task | undefined> {
    const { store, format } = this.context;
    const heads = Array.from({ length: format }, (_, below) =>
      store.oldest({ kind, queue, family, priority, format: below + 1 }, "ready", now, 1),
    );
    return (await Promise.all(heads)).flat().sort((a, b) => a.at - b.at)[0];
  }
}
