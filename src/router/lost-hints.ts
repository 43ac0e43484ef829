import { LRUCache } from "lru-cache";
import { admittedWorkers } from "../core/coverage.js";
import { canRead } from "../core/format.js";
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

/** Gathers the evidence that a ready task's hint is lost, and sends another. A backlog that only waits is not sent again. */
export class LostHints {
  private readonly context: Context;
  private readonly registry: Registry;
  private readonly dispatcher: Dispatcher;
  private readonly tasks: TaskCalls;
  private readonly turns = new Turns();
  private readonly emptyAt = new LRUCache<string, number>({ max: 10_000 });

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
    // A worker in trouble counts here, since its trouble may be the very queue that this makes again.
    const covered = (waiting as Lane[]).filter(
      (lane) => canRead(this.context, lane) && admittedWorkers(fleet, lane).length > 0,
    );
    const mend = async (lane: Lane): Promise<void> => {
      const depth = await broker.depth(lane);
      if (depth === undefined || !listed.has(branchKey(lane))) await this.dispatcher.open(lane);
      const able = admittedWorkers(fleet, lane);
      const busy = able.some(({ lastClaimAt = -Infinity }) => lastClaimAt > fleet.now - BUSY_GRACE_MS / 2);
      const lostBefore = this.lostBefore(lane, depth, busy ? BUSY_GRACE_MS : HINT_GRACE_MS);
      const resent = await this.resendBefore(lane, lostBefore, await this.stepsLostBefore(lane, lostBefore));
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

  private async resendBefore(lane: Lane, firstsBefore: number, stepsBefore: number): Promise<Task[]> {
    if (stepsBefore === -Infinity) return [];
    const lostBefore = (task: Task): number => (aheadOf(task) ? stepsBefore : firstsBefore);
    const { store } = this.context;
    const oldest = await store.oldest(lane, "ready", stepsBefore, HINTS_PER_PASS);
    const suspects = oldest.filter((task) => isSuspect(task, lostBefore(task), store.now()));
    const resent = await Promise.all(
      suspects.map(({ id }) =>
        this.tasks.change(id, "none", (draft, task) => resend(draft, task, lostBefore(task)), true),
      ),
    );
    return suspects.filter((_, index) => resent[index]);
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
