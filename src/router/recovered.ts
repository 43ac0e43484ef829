// A task that lost its lease must not depend on one second hint, on the process that was to send it, or on a RabbitMQ that
// is failing over. So it is offered again, which takes no write. Claims of one task by several workers collide, and slow
// those workers down, so that is done only while the one that has waited longest is not being taken.
import { LRUCache } from "lru-cache";
import { admit } from "../core/admission.js";
import { coveredLanes, membersOf } from "../core/coverage.js";
import { formatKey, type Lane, type Task } from "../core/model.js";
import type { Branch } from "../core/priorities.js";
import { within } from "../runtime/host.js";
import type { Context } from "./context.js";
import type { Dispatcher } from "./dispatcher.js";
import type { Registry } from "./registry.js";
import { Turns } from "./turns.js";

/** A lane that keeps up is not read. */
const GRACE_MS = 1000;
/** In passes without progress, which an outage does not add to. Every sweeper sends hints, so those come later and less often. */
const PASSES = { untilOffered: 2, betweenHints: 4 };
const TASKS_PER_LANE = 1000;
const BROKER_PATIENCE_MS = 500;

type Taker = (lane: Lane, taskIds: string[]) => void;

export class Recovered {
  /** By id, the workers of this process, which need no hint. */
  private readonly takers = new Map<string, Taker>();
  private readonly context: Context;
  private readonly registry: Registry;
  private readonly dispatcher: Dispatcher;
  private readonly turns = new Turns();
  private readonly heads = new LRUCache<string, { id: string; passes: number }>({ max: 10_000 });
  /** The lanes that RabbitMQ has yet to answer about. */
  private readonly asked = new Set<string>();

  constructor(context: Context, registry: Registry, dispatcher: Dispatcher) {
    this.context = context;
    this.registry = registry;
    this.dispatcher = dispatcher;
  }

  offerTo(workerId: string, take: Taker, until: AbortSignal): void {
    this.takers.set(workerId, take);
    until.addEventListener("abort", () => this.takers.delete(workerId));
  }

  async hurry(): Promise<void> {
    const { store, host } = this.context;
    const by = store.now() - GRACE_MS;
    const waiting = await store.lanes("ready", by);
    if (waiting.length === 0) return;
    const fleet = await this.registry.fleet();
    const hinted: Promise<void>[] = [];
    const covered = coveredLanes(fleet, this.context, waiting);
    const watched = covered.filter((lane) => this.heads.has(formatKey(lane)));
    for (const lane of new Set([...watched, ...this.turns.take(covered)])) {
      const passes = this.passesWithoutProgress(lane, (await store.recovered(lane, by, 1))[0]);
      if (passes < PASSES.untilOffered) continue;
      const tasks = await store.recovered(lane, by, TASKS_PER_LANE);
      for (const member of membersOf(fleet, lane.queue)) {
        const take = this.takers.get(member.worker.id);
        take?.(
          lane,
          tasks.flatMap((task) => (admit(member, task, fleet.now) ? [] : task.id)),
        );
      }
      if (passes % PASSES.betweenHints === 0) hinted.push(this.hint(lane, tasks).catch(() => {}));
    }
    await within(host, BROKER_PATIENCE_MS, Promise.all(hinted));
  }

  private passesWithoutProgress(lane: Lane, head: Task | undefined): number {
    const last = this.heads.get(formatKey(lane));
    const passes = last && last.id === head?.id ? last.passes + 1 : 0;
    this.heads.set(formatKey(lane), head && { id: head.id, passes });
    return passes;
  }

  /** A branch that is not served stays full, and gets no more. */
  private async hint(lane: Lane, tasks: Task[]): Promise<void> {
    const branch: Lane & Branch = { ...lane, ahead: "lost" };
    const key = formatKey(lane);
    if (this.asked.has(key)) return;
    this.asked.add(key);
    const depth = await this.context.broker.depth(branch).finally(() => this.asked.delete(key));
    if (!depth) this.dispatcher.sendAhead(tasks);
  }
}
