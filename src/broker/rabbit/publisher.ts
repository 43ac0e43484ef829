import type { ChannelModel, ConfirmChannel } from "amqplib";
import type { Hint } from "../broker.js";
import { exchangeName, routingKey } from "../names.js";
import { isNotFound, REPLY_MS, ReopeningChannel, unavailable } from "./channel.js";
import { encodeHint } from "./wire.js";

interface Batch {
  hints: Hint[];
  unrouted: Hint[];
  sent: boolean;
  settle(outcome: Hint[] | Error): void;
}

/** Publishes hints with confirms, at the cost of one promise and one timer for a batch. */
export class Publisher {
  /** RabbitMQ tells a connection of an alarm only once it has published. */
  alarm: string | undefined;
  readonly #namespace: string;
  readonly #channel: ReopeningChannel<ConfirmChannel>;
  readonly #batches = new Map<number, Batch>();
  #count = 0;
  #confirmedAt = -Infinity;
  readonly #onStall: () => void;

  constructor(model: ChannelModel, namespace: string, onStall: () => void) {
    this.#namespace = namespace;
    this.#onStall = onStall;
    this.#channel = new ReopeningChannel(
      () => model.createConfirmChannel(),
      (channel) => this.#watch(channel),
    );
    model.on("unblocked", () => {
      this.alarm = undefined;
    });
    model.on("blocked", (reason) => {
      this.alarm = reason;
      for (const batch of this.#batches.values()) batch.settle(this.#blocked());
    });
  }

  /** Whether the node has lately shown that it can store a message, or has said why it cannot. */
  get responsive(): boolean {
    return this.alarm !== undefined || performance.now() - this.#confirmedAt < REPLY_MS;
  }

  publish(hints: Hint[]): Promise<Hint[]> {
    if (this.alarm !== undefined) return Promise.reject(this.#blocked());
    return new Promise((resolve, reject) => {
      const id = this.#count++;
      const timer = setTimeout(() => {
        batch.settle(unavailable(`it confirmed no hint in ${REPLY_MS / 1000} s`));
        this.#onStall();
      }, REPLY_MS);
      const batch: Batch = {
        hints,
        unrouted: [],
        sent: false,
        settle: (outcome) => {
          this.#batches.delete(id);
          clearTimeout(timer);
          if (outcome instanceof Error) reject(outcome);
          else resolve(outcome);
        },
      };
      this.#batches.set(id, batch);
      this.#channel
        .get()
        .then((channel) => this.#send(channel, id, batch))
        .catch((error) => batch.settle(unavailable(error.message)));
    });
  }

  #send(channel: ConfirmChannel, id: number, batch: Batch): void {
    let unconfirmed = batch.hints.length;
    const onConfirm = (error: Error | null): void => {
      if (!error) this.#confirmedAt = performance.now();
      if (!this.#batches.has(id)) return;
      if (error) batch.settle(unavailable(`a hint was not confirmed (${error.message})`));
      else if (--unconfirmed === 0) batch.settle(batch.unrouted);
    };
    batch.sent = true;
    const timestamp = Math.floor(Date.now() / 1000);
    batch.hints.forEach((hint, index) => {
      const options = {
        persistent: true,
        mandatory: true,
        contentType: "application/json",
        timestamp,
        correlationId: `${id}.${index}`,
      };
      channel.publish(exchangeName(this.#namespace, hint.kind), routingKey(hint), encodeHint(hint), options, onConfirm);
    });
  }

  #watch(channel: ConfirmChannel): void {
    // A return comes before its confirm but has no sequence number, so the message says where it came from.
    channel.on("return", ({ properties }) => {
      const [id, index] = properties.correlationId.split(".");
      const batch = this.#batches.get(Number(id));
      batch?.unrouted.push(batch.hints[Number(index)] as Hint);
    });
    // A missing exchange closes the channel and leaves the fate of all that was in flight unknown.
    // Calling it unrouted makes the caller declare the routes, and at worst doubles a hint.
    channel.on("error", (error) => {
      for (const batch of this.#batches.values()) {
        if (batch.sent) batch.settle(isNotFound(error) ? [...batch.hints] : unavailable(error.message));
      }
    });
  }

  #blocked(): Error {
    return unavailable(`it takes no messages under an alarm (${this.alarm})`);
  }
}
