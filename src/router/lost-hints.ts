import { LRUCache } from "lru-cache";
import { admittedWorkers, coveredLanes } from "../core/coverage.js";
import { formatKey, type Lane, type Task } from "../core/model.js";
import { aheadOf, branchesOf, branchKey } from "../core/priorities.js";
import { isSuspect, resend } from "../core/tasks.js";
import type { Context } from "./context.js";
import { type Dispatcher, hintOf } from "./dispatcher.js";
import type { Registry } from "./registry.js";
import type { TaskCalls } from "./tasks.js";
import { Turns } from "./turns.js";

const HINTS_PER_PASS = 1000;
const MOST_COPIES = 32;
/** Longer than a hint takes to be published, or stays in the buffer of a full worker. */
const HINT_GRACE_MS = 2000;
/** Busy workers hold hints for as long as their claims take. Sending those again would collide with the claims. */
const BUSY_GRACE_MS = 10_000;
/** A busy lane whose oldest tasks stay the same for this long is not merely slow. */
const STUCK_HEAD_MS = 5000;

interface Suspect {
  task: Task;
  lostBefore: number;
}

/** Gathers the evidence that a ready task's hint is lost, and sends another. A backlog that only waits is not sent again. */
export class LostHints {
  private readonly context: Context;
  private readonly registry: Registry;
  private readonly dispatcher: Dispatcher;
  private readonly tasks: TaskCalls;
  private readonly turns = new Turns();
  private readonly emptyAt = new LRUCache<string, number>({ max: 10_000 });
  private readonly heads = new LRUCache<string, { ids?: string[]; since: number }>({
    maxSize: 100 * HINTS_PER_PASS,
    sizeCalculation: ({ ids }) => ids?.length ?? 1,
  });

  constructor(context: Context, registry: Registry, dispatcher: Dispatcher, tasks: TaskCalls) {
    this.context = context;
    this.registry = registry;
    this.dispatcher = dispatcher;
    this.tasks = tasks;
  }

  async replace(): Promise<void> {
    const { store, broker } = this.context;
    const { connected, alarm } = broker.status();
    const waiting = connected && !alarm ? await store.lanes("ready", store.now() - HINT_GRACE_MS) : [];
    if (waiting.length === 0) return;
    const [fleet, routes] = await Promise.all([this.registry.fleet(), store.routes()]);
    const listed = new Set(routes.flatMap(branchesOf).map(branchKey));
    // A blocked backlog is left alone: there is no evidence about it, and nobody to send it to.
    const covered = coveredLanes(fleet, this.context, waiting);
    const mend = async (lane: Lane): Promise<void> => {
      const depth = await broker.depth(lane);
      if (depth === undefined || !listed.has(branchKey(lane))) await this.dispatcher.open(lane);
      const able = admittedWorkers(fleet, lane);
      const busy = able.some(({ lastClaimAt = -Infinity }) => lastClaimAt > fleet.now - BUSY_GRACE_MS / 2);
      const lostBefore = this.lostBefore(lane, depth, busy ? BUSY_GRACE_MS : HINT_GRACE_MS);
      const suspects = await this.suspects(lane, lostBefore, await this.stepsLostBefore(lane, lostBefore));
      const resent = await this.resend(busy ? this.unmoved(lane, suspects) : suspects);
      // Their turn has gone by, and the new hints are at the end of the line.
      if (depth) this.dispatcher.sendAhead(resent);
      // Outdated workers know no other priority's queue.
      if (!lane.priority) this.outnumber(resent, admittedWorkers(fleet, { ...lane, format: 1 }).length - able.length);
    };
    // A queue that fails must not keep the lanes after it from their turn.
    const errors: unknown[] = [];
    for (const lane of this.turns.take(covered)) await mend(lane).catch((error) => errors.push(error));
    if (errors.length > 0) throw errors[0];
  }

  /**
   * Hints sent before this time are probably lost: a later one was claimed, or the queue read empty twice.
   * Once is not enough, since a reading leaves out what consumers hold unacknowledged.
   */
  private lostBefore(lane: Lane, depth: number | undefined, graceMs: number): number {
    const key = formatKey(lane);
    const emptyBefore = depth ? undefined : this.emptyAt.get(key);
    if (depth) this.emptyAt.delete(key);
    else this.emptyAt.set(key, this.context.store.now());
    const lastClaimed = this.dispatcher.lastClaimedHint(lane, false);
    return Math.max((emptyBefore ?? -Infinity) - graceMs, lastClaimed - 2 * HINT_GRACE_MS);
  }

  /** A later step may have passed the backlog, so its claim is evidence only about others of its sort, and only at the head. */
  private async stepsLostBefore(lane: Lane, lostBefore: number): Promise<number> {
    const passedAt = this.dispatcher.lastClaimedHint(lane, true) - 2 * HINT_GRACE_MS;
    const [head] = passedAt > lostBefore ? await this.context.store.oldest(lane, "ready", passedAt, 1) : [];
    return head && aheadOf(head) ? passedAt : lostBefore;
  }

  private async suspects(lane: Lane, firstsBefore: number, stepsBefore: number): Promise<Suspect[]> {
    if (stepsBefore === -Infinity) return [];
    const { store } = this.context;
    const oldest = await store.oldest(lane, "ready", stepsBefore, HINTS_PER_PASS);
    return oldest
      .map((task) => ({ task, lostBefore: aheadOf(task) ? stepsBefore : firstsBefore }))
      .filter(({ task, lostBefore }) => isSuspect(task, lostBefore, store.now()));
  }

  /**
   * Overloaded workers may hold a whole backlog's hints for longer than any grace. But they work it off from the head,
   * where tasks without a hint stay. After a wipe, one full page follows another without that wait.
   */
  private unmoved(lane: Lane, suspects: Suspect[]): Suspect[] {
    const [key, now] = [formatKey(lane), this.context.store.now()];
    const ids = suspects.map(({ task }) => task.id);
    const { ids: seen = ids, since } = this.heads.get(key) ?? { ids, since: now };
    const moved = ids.findIndex((id, index) => id !== seen[index]);
    const still = suspects.slice(0, moved < 0 ? undefined : moved);
    if (still.length === 0) this.heads.set(key, ids.length > 0 ? { ids, since: now } : undefined);
    else if (now - since < STUCK_HEAD_MS) this.heads.set(key, { ids: seen, since });
    else this.heads.set(key, still.length === HINTS_PER_PASS ? { since } : undefined);
    return now - since < STUCK_HEAD_MS ? [] : still;
  }

  private async resend(suspects: Suspect[]): Promise<Task[]> {
    const resent = await Promise.all(
      suspects.map(({ task: { id }, lostBefore }) =>
        this.tasks.change(id, "none", (draft, task) => resend(draft, task, lostBefore), true),
      ),
    );
    return suspects.filter((_, index) => resent[index]).map(({ task }) => task);
  }

  /**
   * Outdated workers consume the same queue, and swallow the hints that they cannot use. RabbitMQ deals messages
   * out in turn, so a row of copies that is one longer than their number reaches another worker.
   */
  private outnumber(tasks: Task[], outdated: number): void {
    if (outdated === 0) return;
    const length = Math.min(outdated + 1, MOST_COPIES);
    this.dispatcher.send(tasks.flatMap((task) => Array.from({ length }, () => hintOf(task))));
  }
}
