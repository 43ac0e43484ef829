import type { Lane, Route } from "../core/model.js";

/** Says that a task is ready. It grants nothing, and may be lost, late or doubled. */
export interface Hint extends Lane {
  taskId: string;
}

/** Neither method throws, and both do nothing once the channel that brought the delivery has closed. */
export interface Delivery {
  /** Absent when the message is not a hint. */
  taskId?: string;
  redelivered: boolean;
  /** Only for ordering, since it is coarse and from its sender's clock. Hints of 0.1.0 have none. */
  sentAt?: number;
  ack(): void;
  /** Returns it to its queue. */
  giveBack(): void;
}

export interface Consumer {
  prefetch: number;
  onDelivery(delivery: Delivery): void;
  /** The queue was deleted, or the channel or connection closed. Called once; the owner consumes again. */
  onLost(): void;
}

/**
 * Notices only save a wait, so they are not stored or confirmed.
 * `closed`: workflow ids. `aborted`: task ids. `fleet`: task queues whose routes or drains changed.
 * `rollout`: task queues on which one has begun.
 * `claiming`: a worker's id, and then the tasks that it is claiming.
 * `answered`: the receipts of updates.
 * `to.<address>`: questions and answers for the one process that listens there.
 */
export type Topic = "closed" | "answered" | "aborted" | "fleet" | "rollout" | "claiming" | `to.${string}`;

/**
 * Carries hints and notices, and reconnects by itself. It holds no rules. A method that cannot be served
 * rejects within seconds with the code `unavailable`: at once while disconnected.
 */
export interface Broker {
  /** What an AMQP consumer subscribes to. */
  queueName(lane: Lane): string;
  /** Makes the route's two queues and their bindings, whether or not they were made before. */
  declare(route: Route): Promise<void>;
  /** Deletes them, if they exist. */
  remove(route: Route): Promise<void>;
  /** Resolves once confirmed, with the hints that no queue took. Rejects at once under an alarm. */
  publish(hints: Hint[]): Promise<Hint[]>;
  /**
   * Rejects if the queue is missing, and leaves other consumers running. Gives a function that cancels and never
   * rejects; deliveries already made stay with the owner to acknowledge or give back.
   */
  consume(lane: Lane, consumer: Consumer): Promise<() => Promise<void>>;
  /** Hints waiting, without those delivered and unacknowledged. Absent if the queue is missing. */
  depth(lane: Lane): Promise<number | undefined>;
  /** Never throws; dropped while disconnected or under an alarm. */
  announce(topic: Topic, items: string[]): void;
  /** Lasts across reconnects, until `close` or the signal. Resolves once notices flow, or at once while disconnected. Never rejects. */
  listen(topic: Topic, onNotice: (items: string[]) => void, until?: AbortSignal): Promise<void>;
  status(): { connected: boolean; alarm?: string };
  /** Returns within seconds, under an alarm too. */
  close(): Promise<void>;
}
