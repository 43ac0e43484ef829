import { randomUUID } from "node:crypto";
import type { Channel, ChannelModel } from "amqplib";
import type { Topic } from "../broker.js";
import { exchangeName } from "../names.js";
import { ReopeningChannel } from "./channel.js";
import type { Guard } from "./consumers.js";
import { decodeNotice, encodeNotice } from "./wire.js";

const INBOX = {
  exclusive: true,
  autoDelete: true,
  durable: false,
  maxLength: 1000,
  arguments: { "x-queue-type": "classic" },
};
const REBIND_MS = 10_000;

export type Listeners = Map<Topic, Set<(items: string[]) => void>>;

/** Sends notices on the publishing connection, and receives them on the consuming one. */
export class Notices {
  readonly #exchange: string;
  readonly #listeners: Listeners;
  readonly #guard: Guard;
  readonly #outgoing: ReopeningChannel;
  readonly #incoming: ReopeningChannel;
  #inbox = "";

  constructor(
    publishing: ChannelModel,
    consuming: ChannelModel,
    namespace: string,
    listeners: Listeners,
    guard: Guard,
  ) {
    this.#exchange = exchangeName(namespace, "notices");
    this.#listeners = listeners;
    this.#guard = guard;
    this.#outgoing = new ReopeningChannel(
      () => publishing.createChannel(),
      (channel) => channel.assertExchange(this.#exchange, "direct"),
    );
    this.#incoming = new ReopeningChannel(
      () => consuming.createChannel(),
      (channel) => this.#openInbox(channel),
    );
    // Deleting an exchange drops its bindings and tells no consumer.
    const timer = setInterval(() => this.bind(), REBIND_MS).unref();
    consuming.once("close", () => clearInterval(timer));
  }

  announce(topic: Topic, items: string[]): void {
    const body = encodeNotice(items);
    this.#outgoing
      .get()
      .then((channel) => channel.publish(this.#exchange, topic, body))
      .catch(() => {});
  }

  /** Makes notices flow for every topic that has a listener. A failure waits for the next round. */
  async bind(): Promise<void> {
    if (this.#listeners.size === 0) return;
    await this.#incoming
      .run(async (channel) => {
        await channel.assertExchange(this.#exchange, "direct");
        for (const topic of this.#listeners.keys()) await channel.bindQueue(this.#inbox, this.#exchange, topic);
      })
      .catch(() => {});
  }

  close(): Promise<void> {
    return this.#outgoing.close();
  }

  async #openInbox(channel: Channel): Promise<void> {
    // A new name each time: the last one stays locked until RabbitMQ notices that its connection was cut.
    const inbox = `${this.#exchange}.${randomUUID()}`;
    this.#inbox = inbox;
    await channel.assertQueue(inbox, INBOX);
    await channel.consume(
      inbox,
      (message) => {
        if (!message) return void this.#incoming.close().then(() => this.bind());
        const items = decodeNotice(message.content);
        if (!items) return;
        for (const onNotice of this.#listeners.get(message.fields.routingKey as Topic) ?? []) {
          this.#guard(() => onNotice(items));
        }
      },
      { noAck: true },
    );
  }
}
