import type { Consumer, Delivery } from "../broker.js";

export type Soon = (run: () => void) => void;

export interface Client {
  open: boolean;
  unsettled: Set<Delivery>;
}

type Sent = Pick<Delivery, "taskId" | "sentAt">;

interface Subscription {
  client: Client;
  consumer: Consumer;
  held: number;
}

/** Deals hints in turn to the consumers that are below their prefetch, returned hints first. */
export class Queue {
  readonly #soon: Soon;
  readonly #fresh: Sent[] = [];
  readonly #returned: Sent[] = [];
  #subscriptions: Subscription[] = [];
  #scheduled = false;
  #count = 0;

  constructor(soon: Soon) {
    this.#soon = soon;
  }

  get depth(): number {
    return this.#fresh.length + this.#returned.length;
  }

  push(taskId: string): void {
    this.#fresh.push({ taskId, sentAt: ++this.#count });
    this.#schedule();
  }

  subscribe(client: Client, consumer: Consumer): () => Promise<void> {
    const subscription = { client, consumer, held: 0 };
    this.#subscriptions.push(subscription);
    this.#schedule();
    return async () => void this.unsubscribe((each) => each === subscription);
  }

  unsubscribe(matches: (subscription: Subscription) => boolean): Subscription[] {
    const removed = this.#subscriptions.filter(matches);
    this.#subscriptions = this.#subscriptions.filter((each) => !matches(each));
    return removed;
  }

  #schedule(): void {
    if (this.#scheduled || this.depth === 0) return;
    this.#scheduled = true;
    this.#soon(() => {
      this.#scheduled = false;
      // Bounded, so that a consumer which gives a hint straight back does not keep the turn for ever.
      for (let left = this.depth; left > 0; left--) {
        const index = this.#subscriptions.findIndex(({ held, consumer }) => held < consumer.prefetch);
        const [next] = index < 0 ? [] : this.#subscriptions.splice(index, 1);
        if (!next) return;
        this.#subscriptions.push(next);
        this.#deliver(next);
      }
    });
  }

  #deliver(to: Subscription): void {
    const redelivered = this.#returned.length > 0;
    const sent = (redelivered ? this.#returned : this.#fresh).shift() as Sent;
    const settle = (giveBack: boolean): void => {
      if (!to.client.unsettled.delete(delivery)) return;
      to.held--;
      if (giveBack) this.#returned.push(sent);
      this.#schedule();
    };
    const delivery: Delivery = { ...sent, redelivered, ack: () => settle(false), giveBack: () => settle(true) };
    to.held++;
    to.client.unsettled.add(delivery);
    to.consumer.onDelivery(delivery);
  }
}
