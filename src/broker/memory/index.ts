import { KinrouteError } from "../../core/errors.js";
import { KINDS, type Lane } from "../../core/model.js";
import type { Broker, Topic } from "../broker.js";
import { queueName } from "../names.js";
import { type Client, Queue, type Soon } from "./queue.js";

const nameOf = (lane: Lane): string => queueName("memory", lane);

/** The server that in-memory brokers share. It has no timers, and delivers only through `soon`. */
export class MemoryExchange {
  readonly #soon: Soon;
  readonly #queues = new Map<string, Queue>();
  readonly #listeners = new Set<{ client: Client; topic: Topic; onNotice(items: string[]): void }>();

  constructor(soon: Soon = setImmediate) {
    this.#soon = (run) => soon(run);
  }

  connect(): Broker {
    const client: Client = { open: true, unsettled: new Set() };
    const queues = (): Map<string, Queue> => {
      if (!client.open) throw new KinrouteError("unavailable", "The connection to the broker is closed.");
      return this.#queues;
    };
    return {
      queueName: nameOf,
      declare: async (route) => {
        for (const kind of KINDS) {
          const name = nameOf({ ...route, kind });
          if (!queues().has(name)) queues().set(name, new Queue(this.#soon));
        }
      },
      remove: async (route) => {
        this.#drop(KINDS.map((kind) => nameOf({ ...route, kind })).filter((name) => queues().has(name)));
      },
      publish: async (hints) =>
        hints.filter((hint) => {
          const queue = queues().get(nameOf(hint));
          queue?.push(hint.taskId);
          return !queue;
        }),
      consume: async (lane, consumer) => {
        const queue = queues().get(nameOf(lane));
        if (!queue) throw new KinrouteError("unavailable", `The queue ${nameOf(lane)} does not exist.`);
        return queue.subscribe(client, consumer);
      },
      depth: async (lane) => queues().get(nameOf(lane))?.depth,
      announce: (topic, items) => {
        if (!client.open || items.length === 0) return;
        for (const listener of [...this.#listeners].filter((each) => each.topic === topic)) {
          const copy = [...items];
          this.#soon(() => listener.client.open && listener.onNotice(copy));
        }
      },
      listen: async (topic, onNotice, until) => {
        const listener = { client, topic, onNotice };
        this.#listeners.add(listener);
        until?.addEventListener("abort", () => this.#listeners.delete(listener));
      },
      status: () => ({ connected: client.open }),
      close: async () => {
        client.open = false;
        for (const queue of this.#queues.values()) queue.unsubscribe((each) => each.client === client);
        for (const delivery of client.unsettled) delivery.giveBack();
      },
    };
  }

  /** Loses every queue, as a broker does with its disk. */
  wipe(): void {
    this.#drop([...this.#queues.keys()]);
  }

  #drop(names: string[]): void {
    // The queues go first, since a consumer may declare its route again from inside `onLost`.
    const lost = names.flatMap((name) => this.#queues.get(name)?.unsubscribe(() => true) ?? []);
    for (const name of names) this.#queues.delete(name);
    for (const { consumer } of lost) consumer.onLost();
  }
}
