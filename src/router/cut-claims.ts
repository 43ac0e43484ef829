// A claim that dies with its worker leaves nothing in MongoDB, and its hint comes back behind those that other workers hold.
// While commits are slow, that is a long wait. So a worker that falls behind announces its claims, and if it then goes,
// every sweeper treats those that are still ready as it does a task that lost its lease.
import { LRUCache } from "lru-cache";
import { hasRunSince, isStale } from "../core/admission.js";
import { canRead } from "../core/format.js";
import type { Context } from "./context.js";
import { type Dispatcher, hintOf } from "./dispatcher.js";
import type { Registry } from "./registry.js";

/** The latest, which are the likeliest to have no answer yet. */
const CLAIMS_PER_WORKER = 1000;

export class CutClaims {
  private readonly context: Context;
  private readonly registry: Registry;
  private readonly dispatcher: Dispatcher;
  /** By worker. */
  private readonly heard = new LRUCache<string, { taskIds: string[]; at: number }>({
    maxSize: 100 * CLAIMS_PER_WORKER,
    sizeCalculation: ({ taskIds }) => taskIds.length + 1,
  });
  private listening: Promise<void> | undefined;

  constructor(context: Context, registry: Registry, dispatcher: Dispatcher) {
    this.context = context;
    this.registry = registry;
    this.dispatcher = dispatcher;
  }

  announce(workerId: string, taskIds: string[]): void {
    if (taskIds.length > 0) this.context.broker.announce("claiming", [workerId, ...taskIds.slice(-CLAIMS_PER_WORKER)]);
  }

  listen(): Promise<void> {
    const { broker, store } = this.context;
    this.listening ??= broker.listen("claiming", ([workerId = "", ...latest]) => {
      const taskIds = [...(this.heard.get(workerId)?.taskIds ?? []), ...latest].slice(-CLAIMS_PER_WORKER);
      this.heard.set(workerId, { taskIds, at: store.now() });
    });
    return this.listening;
  }

  /** Gives true when there is more to do at once. */
  async hurry(): Promise<boolean> {
    if (this.heard.size === 0) return false;
    const { store, leaseMs } = this.context;
    const { workers, now } = await this.registry.fleet();
    let more = false;
    for (const [id, { taskIds, at }] of [...this.heard.entries()]) {
      const worker = workers.find((each) => each.id === id);
      if (worker && !isStale(worker, now) && hasRunSince(worker, at)) {
        if (worker.heartbeatAt > at + leaseMs) this.heard.delete(id);
        continue;
      }
      const unread = new Set<string>();
      const tasks = await store.tasks([...new Set(taskIds)], unread);
      const waiting = tasks.filter((task) => task.state === "ready" && canRead(this.context, task));
      this.dispatcher.send(waiting.map((task) => ({ ahead: "lost", ...hintOf(task) })));
      this.heard.set(id, unread.size > 0 ? { taskIds: [...unread], at } : undefined);
      more ||= unread.size > 0;
    }
    return more;
  }
}
