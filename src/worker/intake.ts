import type { Delivery } from "../broker/broker.js";
import { toFailure } from "../core/errors.js";
import { formatKey, type Kind, type Lane, routeKey, type Trouble } from "../core/model.js";
import { type Branch, branchKey, rankOf } from "../core/priorities.js";
import type { Context } from "../router/context.js";
import { Precedence } from "./precedence.js";
import { Throttle } from "./throttle.js";

/** A worker that stays full this long hands its buffered hints back, for a worker that is not. */
export const HAND_BACK_MS = 1000;
/** A consumer's prefetch is a 16-bit number, and a deeper buffer only delays other workers. */
const MOST_PREFETCH = 1000;
/** A feed that consumes again keeps its turn this long, for the hints that it handed back to return. */
const RETURN_MS = 100;

export interface IntakeOwner {
  /** Holds a slot until it calls `free`. Hints of one round share a request id, and no task comes twice in a round. */
  take(hint: Delivery, taskId: string, requestId: string): void;
  /** Hints wait although slots are free, since commits are slow. */
  onBehind(): void;
  /** A consumer ended, so the routes should be asked for and followed again. */
  onLost(): void;
  /** The lane could not be consumed, perhaps because its queue is gone. */
  restore(lane: Lane): Promise<void>;
}

interface Feed {
  key: string;
  lane: Lane & Branch;
  rank: number;
  prefetch: number;
  buffer: { hint: Delivery; taskId: string; at: number }[];
  /** It consumes nothing, and gets its tasks by `offer`. */
  isOffered?: boolean;
  /** Absent while it does not consume. */
  consumer?: Promise<(() => Promise<void>) | undefined>;
  /** Why its last try at consuming failed. */
  failure?: string;
}

/** A hint that comes again gets its place back: its turn may have come already, at a worker that died. */
function isBefore({ sentAt = 0 }: Delivery, { sentAt: otherAt = 0, redelivered }: Delivery): boolean {
  return redelivered ? sentAt < otherAt : sentAt <= otherAt;
}

/** The slots for one kind of task, and the hints that wait for them. A task is claimed only for a free slot. */
export class Intake {
  private readonly context: Context;
  private readonly kind: Kind;
  private readonly slots: number;
  private readonly owner: IntakeOwner;
  private readonly throttle: Throttle;
  private readonly feeds = new Map<string, Feed>();
  /** By lane. */
  private readonly offered = new Map<string, Feed>();
  /** The offered tasks whose claim is under way. One that keeps colliding must not take a slot at every offer. */
  private readonly claiming = new Set<string>();
  /** Feeds with buffered hints, or with hints on their way back. */
  private readonly turns = new Precedence<Feed>();
  private readonly sources = new WeakMap<Delivery, Feed>();
  /** Feeds that handed their hints back, and consume again when a slot frees. */
  private readonly paused = new Set<Feed>();
  private busy = 0;
  private pumping = false;

  constructor(context: Context, kind: Kind, slots: number, owner: IntakeOwner) {
    this.context = context;
    this.kind = kind;
    this.slots = slots;
    this.owner = owner;
    this.throttle = new Throttle(context.host, context.leaseMs);
  }

  /** Consumes these routes and no others. Says whether every one of them is consumed. */
  async follow(routes: Branch[]): Promise<boolean> {
    const lowest = routes.reduce((most, route) => Math.max(most, rankOf(route)), 0);
    const wanted = new Map(routes.map((route) => this.feedOf(route, lowest)).map((feed) => [feed.key, feed]));
    const leaving = [...this.feeds].filter(([key]) => !wanted.has(key));
    for (const [key, feed] of leaving) {
      this.feeds.delete(key);
      this.paused.delete(feed);
    }
    for (const [key, feed] of leaving.length > 0 ? this.offered : []) {
      this.offered.delete(key);
      this.turns.delete(feed);
    }
    for (const [key, feed] of wanted) if (!this.feeds.has(key)) this.feeds.set(key, feed);
    await Promise.all(leaving.map(([, feed]) => this.cancel(feed)));
    const idle = [...this.feeds.values()].filter((feed) => !feed.consumer && !this.paused.has(feed));
    return (await Promise.all(idle.map((feed) => this.consume(feed)))).every(Boolean);
  }

  /** Tasks that lost their lease and still wait. They take the place of those last offered. */
  offer(lane: Lane, taskIds: string[]): void {
    const follows = [...this.feeds.values()].some((feed) => routeKey(feed.lane) === routeKey(lane));
    const unclaimed = taskIds.filter((taskId) => !this.claiming.has(taskId));
    if (!follows || unclaimed.length === 0) return;
    const feed = this.offered.get(formatKey(lane)) ?? {
      ...this.feedOf({ ...lane, ahead: "lost" }, 0),
      isOffered: true,
    };
    this.offered.set(formatKey(lane), feed);
    feed.buffer = unclaimed.map((taskId) => {
      const settle = (): void => void this.claiming.delete(taskId);
      return { hint: { redelivered: false, ack: settle, giveBack: settle }, taskId, at: this.context.host.elapsed() };
    });
    this.turns.add(feed);
    this.pumpSoon();
  }

  /** The routes that it should consume and cannot. */
  troubles(): Trouble[] {
    return [...this.feeds.values()].flatMap(({ lane: { kind, family }, failure }) =>
      failure === undefined ? [] : { kind, family, message: `It cannot consume its queue. ${failure}` },
    );
  }

  /** Takes a slot out of turn, unless that would pass a hint. */
  reserve(): boolean {
    const granted = this.busy < this.slots && this.turns.size + this.paused.size === 0 && this.throttle.room() > 0;
    if (granted) this.busy++;
    return granted;
  }

  free(): void {
    this.busy--;
    this.pumpSoon();
  }

  /** For each claim and report of a task of this kind. */
  awaitCommit<T>(call: () => Promise<T>): Promise<T> {
    const answered = this.throttle.begin();
    return call().finally(() => {
      answered();
      this.pumpSoon();
    });
  }

  /** The hint's claim was refused. */
  refund(hint: Delivery): void {
    this.turns.refund(this.sources.get(hint)?.rank ?? 0);
  }

  /** Whether the hint came on a branch for tasks that have queued once already. */
  isRecovered(hint: Delivery): boolean {
    return this.sources.get(hint)?.lane.ahead === "lost";
  }

  handBackStale(): void {
    const limit = this.context.host.elapsed() - HAND_BACK_MS;
    for (const feed of this.isFull() ? this.turns.all() : []) {
      if (feed.buffer.every(({ at }) => at > limit)) continue;
      if (!feed.isOffered) this.paused.add(feed);
      void this.cancel(feed);
    }
    // The throttle also opens with time.
    this.pumpSoon();
  }

  private isFull(): boolean {
    return this.busy >= this.slots || this.throttle.isStalled();
  }

  /** A feed with a lower one behind it buffers twice as much, or that would take the slots while its next hints travel. */
  private feedOf(route: Branch, lowest: number): Feed {
    const rank = rankOf(route);
    const prefetch = Math.min(this.slots, MOST_PREFETCH) * (rank < lowest ? 2 : 1);
    return { key: `${branchKey(route)}\n${prefetch}`, lane: { ...route, kind: this.kind }, rank, prefetch, buffer: [] };
  }

  private async resume(feed: Feed): Promise<void> {
    this.paused.delete(feed);
    this.turns.add(feed);
    await this.consume(feed);
    this.context.host.after(RETURN_MS, () => {
      if (feed.buffer.length === 0) this.turns.delete(feed);
      this.pumpSoon();
    });
  }

  private isWanted(feed: Feed): boolean {
    return this.feeds.get(feed.key) === feed && !this.paused.has(feed);
  }

  private async consume(feed: Feed): Promise<boolean> {
    if (!this.isWanted(feed)) return true;
    const { broker } = this.context;
    const late: Delivery[] = [];
    const subscribe = (): Promise<() => Promise<void>> =>
      broker.consume(feed.lane, {
        prefetch: feed.prefetch,
        onDelivery: (hint) => (feed.consumer === consumer ? this.receive(feed, hint) : late.push(hint)),
        onLost: () => {
          if (feed.consumer !== consumer) return;
          void this.cancel(feed);
          this.owner.onLost();
        },
      });
    let failure: string | undefined;
    const consumer: Feed["consumer"] = subscribe()
      .catch(() => this.owner.restore(feed.lane).then(subscribe))
      .then(
        (cancel) => async () => {
          await cancel();
          for (const hint of late) hint.giveBack();
        },
        (error) => {
          failure = toFailure(error).message;
          return undefined;
        },
      );
    feed.consumer = consumer;
    const started = (await consumer) !== undefined;
    feed.failure = failure;
    if (!started && feed.consumer === consumer) feed.consumer = undefined;
    return started;
  }

  /** Cancelling a consumer returns nothing by itself, and a hint given back before it would come straight back. */
  private async cancel(feed: Feed): Promise<void> {
    const { consumer } = feed;
    const buffered = feed.buffer.splice(0);
    feed.consumer = undefined;
    this.turns.delete(feed);
    await (await consumer)?.();
    for (const { hint } of buffered) hint.giveBack();
  }

  private receive(feed: Feed, hint: Delivery): void {
    const { host, broker } = this.context;
    if (hint.taskId === undefined) {
      host.log.warn({ queue: broker.queueName(feed.lane) }, "Dropped a message that is not a hint");
      hint.ack();
      return;
    }
    // Every sweeper sends one while the task waits, and their claims would hold up the tasks behind.
    if (feed.lane.ahead === "lost" && feed.buffer.some(({ taskId }) => taskId === hint.taskId)) {
      hint.ack();
      return;
    }
    const place = hint.redelivered ? feed.buffer.findIndex((other) => isBefore(hint, other.hint)) : -1;
    feed.buffer.splice(place < 0 ? Infinity : place, 0, { hint, taskId: hint.taskId, at: host.elapsed() });
    this.turns.add(feed);
    this.pumpSoon();
  }

  private pumpSoon(): void {
    if (this.pumping || this.turns.size + this.paused.size === 0) return;
    this.pumping = true;
    this.context.host.soon(() => {
      this.pumping = false;
      this.pump();
    });
  }

  private pump(): void {
    // A paused feed comes back at the first free slot, or a busy neighbour would keep it out for good.
    for (const feed of this.isFull() ? [] : [...this.paused]) void this.resume(feed);
    const requestId = this.context.host.id();
    const round = new Set<string>();
    const room = this.throttle.room();
    while (this.busy < this.slots && round.size < room) {
      const feed = this.turns.take(({ buffer }) => buffer.length > 0);
      if (!feed) return;
      const { hint, taskId } = feed.buffer.shift() as Feed["buffer"][number];
      if (feed.buffer.length > 0) this.turns.add(feed);
      if (round.has(taskId)) {
        hint.ack();
        continue;
      }
      round.add(taskId);
      if (feed.isOffered) this.claiming.add(taskId);
      this.busy++;
      this.sources.set(hint, feed);
      this.owner.take(hint, taskId, requestId);
    }
    if (this.busy < this.slots && this.turns.size > 0) this.owner.onBehind();
  }
}
