// A claim that dies with its worker leaves nothing in MongoDB, and its hint comes back behind those that other workers hold.
// While commits are slow, that is a long wait. So a worker that falls behind announces its claims, and if it then goes,
// sweepers hint those that are still ready on the branch of lost leases.
import { LRUCache } from "lru-cache";
import { hasRunSince, isStale } from "../core/admission.js";
import { canRead } from "../core/format.js";
import type { Context } from "./context.js";
import { type Dispatcher, hintOf } from "./dispatcher.js";
import type { Registry } from "./registry.js";

/** The latest, which are the likeliest to have no answer yet. */
const CLAIMS_PER_WORKER = 1000;
/** A worker that lives on for this long has had its answers. */
const FORGET_MS = 60_000;
/** Each sweeper waits up to this many passes, so that the later ones find the tasks taken, or make up for a lost hint. */
const SPREAD_PASSES = 4;

/** `since` is the time of the first notice, and `at` that of the last. */
type Heard = { taskIds: string[]; since: number; at: number; patience: number };

export class CutClaims {
  private readonly context: Context;
  private readonly registry: Registry;
  private readonly dispatcher: Dispatcher;
  /** By worker. */
  private readonly heard = new LRUCache<string, Heard>({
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

  listen(): void {
    const { broker, store, host } = this.context;
    this.listening ??= broker.listen("claiming", ([workerId = "", ...latest]) => {
      const at = store.now();
      const before = this.heard.get(workerId) ?? { taskIds: [], since: at, patience: host.random() * SPREAD_PASSES };
      this.heard.set(workerId, { ...before, taskIds: [...before.taskIds, ...latest].slice(-CLAIMS_PER_WORKER), at });
    });
  }

  async hurry(): Promise<void> {
    const { connected, alarm } = this.context.broker.status();
    if (this.heard.size === 0 || !connected || alarm) return;
    const { workers, now } = await this.registry.fleet();
    for (const [id, heard] of [...this.heard.entries()]) {
      const worker = workers.find((each) => each.id === id);
      if (worker && !isStale(worker, now) && hasRunSince(worker, heard.since)) {
        if (worker.heartbeatAt > heard.at + FORGET_MS) this.heard.delete(id);
      } else if (--heard.patience < 0) {
        await this.hint([...new Set(heard.taskIds)]);
        this.heard.delete(id);
      }
    }
  }

  /** One portion at a time, since tasks are read with their inputs. */
  private async hint(taskIds: string[]): Promise<void> {
    for (let left = taskIds; left.length > 0; ) {
      const unread = new Set<string>();
      const tasks = await this.context.store.tasks(left, unread);
      const waiting = tasks.filter((task) => task.state === "ready" && canRead(this.context, task));
      this.dispatcher.send(waiting.map((task) => ({ ahead: "lost", ...hintOf(task) })));
      left = [...unread];
    }
  }
}
