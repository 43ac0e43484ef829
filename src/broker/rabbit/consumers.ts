import type { Channel, ChannelModel, Message } from "amqplib";
import { KinrouteError } from "../../core/errors.js";
import type { Consumer, Delivery } from "../broker.js";
import { ReopeningChannel } from "./channel.js";
import { readDepth } from "./topology.js";
import { decodeTaskId } from "./wire.js";

const MOST_PREFETCH = 65_535;

/** Runs the owner's code, whose exception must not reach amqplib: it would close the channel of every consumer. */
export type Guard = (run: () => void) => void;

interface Subscription {
  channel: Channel;
  onDelivery(delivery: Delivery): void;
  /** Set only from the start to the cancel: the owner hears of a loss by a rejection or by this, never by both. */
  onLost?: () => void;
}

/** All of a connection's hint consumers, on one channel. */
export class Consumers {
  readonly #channel: ReopeningChannel;
  readonly #probe: ReopeningChannel;
  readonly #guard: Guard;
  readonly #subscriptions = new Map<string, Subscription>();
  #count = 0;

  constructor(model: ChannelModel, guard: Guard) {
    this.#guard = guard;
    this.#probe = new ReopeningChannel(() => model.createChannel());
    this.#channel = new ReopeningChannel(
      () => model.createChannel(),
      (channel) => this.#watch(channel),
    );
    // A call that went to a queue's leader as that was cut off blocks its channel, which then neither delivers nor closes.
    this.#channel.onStall = () => {
      for (const tag of [...this.#subscriptions.keys()]) this.#lose(tag);
    };
  }

  async consume(queue: string, consumer: Consumer): Promise<() => Promise<void>> {
    const missing = (): Error => new KinrouteError("unavailable", `The queue ${queue} does not exist.`);
    // Asked on another channel, since a queue that is missing or does not answer would cost every consumer theirs.
    if ((await this.#probe.run((probe) => readDepth(probe, queue))) === undefined) throw missing();
    return this.#channel.run(async (channel) => {
      await channel.prefetch(Math.min(consumer.prefetch, MOST_PREFETCH));
      const consumerTag = `kinroute-${this.#count++}`;
      const subscription: Subscription = { channel, onDelivery: (delivery) => consumer.onDelivery(delivery) };
      this.#subscriptions.set(consumerTag, subscription);
      await channel.consume(queue, () => {}, { consumerTag });
      if (!this.#subscriptions.has(consumerTag)) throw missing();
      subscription.onLost = () => consumer.onLost();
      return () => this.#cancel(consumerTag, subscription);
    });
  }

  close(): Promise<void> {
    return this.#channel.close();
  }

  async #cancel(tag: string, subscription: Subscription): Promise<void> {
    if (!subscription.onLost) return;
    subscription.onLost = undefined;
    // Hints on their way are held until the cancel has taken effect, or RabbitMQ would send them here again.
    const late: Delivery[] = [];
    subscription.onDelivery = (delivery) => late.push(delivery);
    await this.#channel.run(() => subscription.channel.cancel(tag)).catch(() => {});
    this.#subscriptions.delete(tag);
    for (const delivery of late) delivery.giveBack();
  }

  #watch(channel: Channel): void {
    // amqplib's own dispatch closes the channel when a delivery or a cancel arrives for a consumer that has just left.
    channel.removeAllListeners("delivery").removeAllListeners("cancel");
    channel.on("delivery", (message) => {
      const subscription = this.#subscriptions.get(message.fields.consumerTag);
      const delivery = toDelivery(channel, message);
      if (subscription) this.#guard(() => subscription.onDelivery(delivery));
      else delivery.giveBack();
    });
    channel.on("cancel", ({ consumerTag }) => {
      // RabbitMQ 4.3 keeps a consumer that timed out until the client answers, and feeds it again once it settles.
      channel.cancel(consumerTag).catch(() => {});
      this.#lose(consumerTag);
    });
    channel.on("close", () => {
      for (const [tag, subscription] of this.#subscriptions) if (subscription.channel === channel) this.#lose(tag);
    });
  }

  #lose(tag: string): void {
    const subscription = this.#subscriptions.get(tag);
    this.#subscriptions.delete(tag);
    if (!subscription?.onLost) return;
    const { onLost } = subscription;
    subscription.onLost = undefined;
    this.#guard(onLost);
  }
}

function toDelivery(channel: Channel, message: Message): Delivery {
  const { content, fields, properties } = message;
  const sent = { redelivered: fields.redelivered, sentAt: properties.timestamp };
  return { taskId: decodeTaskId(content), ...sent, ...settlement(channel, message) };
}

/** Tied to its own channel and settled once: RabbitMQ closes a channel that names a tag it does not hold. */
export function settlement(channel: Channel, message: Message): Pick<Delivery, "ack" | "giveBack"> {
  let settled = false;
  const settle = (giveBack: boolean): void => {
    if (settled) return;
    settled = true;
    try {
      if (giveBack) channel.nack(message);
      else channel.ack(message);
    } catch {
      // The channel has closed, which gave the message back.
    }
  };
  return { ack: () => settle(false), giveBack: () => settle(true) };
}
