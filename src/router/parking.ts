import { admit } from "../core/admission.js";
import { findQueue, membersOf } from "../core/coverage.js";
import type { Draft } from "../core/draft.js";
import { hasCode } from "../core/errors.js";
import { canRead } from "../core/format.js";
import type { Task } from "../core/model.js";
import { parkPaused, readGate, unpark } from "../core/parking.js";
import { activePauses, findPause } from "../core/pauses.js";
import { limitOf, openings } from "../core/permits.js";
import type { Context } from "./context.js";
import type { Dispatcher } from "./dispatcher.js";
import type { Registry } from "./registry.js";
import type { TaskCalls } from "./tasks.js";

const TASKS_AT_ONCE = 500;
const GATES_PER_PASS = 100;
const MOST_TIMERS = 10_000;
/** A timer can fire this much before the store's clock shows its time. */
const TIMER_SLACK_MS = 2;
/** Looking for paused tasks in a long backlog of others takes at most one part in this many of a process's time. */
const SEARCH_SHARE = 20;

/** Parks the paused tasks that no claim has met, and brings parked tasks back when their gate opens. */
export class Parking {
  private readonly context: Context;
  private readonly registry: Registry;
  private readonly dispatcher: Dispatcher;
  private readonly tasks: TaskCalls;
  /** The gates that `stir` is at work on, and whether each was stirred again meanwhile. */
  private readonly stirring = new Map<string, boolean>();
  /** By gate, or by the time for which tasks were called. */
  private readonly timers = new Map<string, { at: number; cancel(): void }>();
  /** Where the last full pass ended. */
  private lastGate: string | undefined;
  private restUntil = 0;
  /** By their time. Two timers for one moment may fire in either order, so its tasks share one. */
  private readonly called = new Map<number, Task[]>();
  private closed = false;

  constructor(context: Context, registry: Registry, dispatcher: Dispatcher, tasks: TaskCalls) {
    this.context = context;
    this.registry = registry;
    this.dispatcher = dispatcher;
    this.tasks = tasks;
  }

  /** The first time at which a gate is known to open. */
  get dueAt(): number {
    return [...this.timers.values()].reduce((least, { at }) => Math.min(least, at), Infinity);
  }

  /** A sweeper's pass over the ready tasks of paused queues. Gives true when there is more to do at once. */
  async parkBacklog(): Promise<boolean> {
    const { store, host } = this.context;
    const began = host.elapsed();
    if (began < this.restUntil) return false;
    const pauses = (await store.queues()).flatMap((queue) =>
      activePauses(queue, store.now()).map(({ type }) => ({ queue: queue.name, type })),
    );
    let more = false;
    for (const { queue, type } of pauses) more = (await this.park(queue, type)) || more;
    if (pauses.length > 0 && !more) this.restUntil = began + SEARCH_SHARE * (host.elapsed() - began);
    return more;
  }

  /** One page of them. They would otherwise count as demand, or as blocked, until a worker had a slot to claim them. */
  async park(queue: string, type: string | undefined): Promise<boolean> {
    const filter = { queue, type, kind: "activity", state: "ready" } as const;
    const ready = await this.context.store.findTasks(filter, { limit: TASKS_AT_ONCE });
    const own = ready.filter((task) => canRead(this.context, task));
    return isMostOfPage(await Promise.all(own.map(({ id }) => this.change(id, parkPaused))));
  }

  /** A sweeper's pass over the gates that have parked tasks. Gives true when there is more to do at once. */
  async openGates(): Promise<boolean> {
    const gates = await this.context.store.parkedGates({ after: this.lastGate, limit: GATES_PER_PASS });
    this.lastGate = gates[GATES_PER_PASS - 1];
    const opened = await Promise.all(gates.map((gate) => this.open(gate)));
    return opened.includes("more") || (this.lastGate !== undefined && opened.includes("some"));
  }

  /** Looks at every gate now. */
  async settle(): Promise<void> {
    this.lastGate = undefined;
    while ((await this.openGates()) || this.lastGate !== undefined);
  }

  /** A head start on the sweeper, for a gate that may have opened. If it fails, the sweeper remains. */
  stir(gate: string): void {
    const busy = this.stirring.has(gate);
    this.stirring.set(gate, true);
    if (busy) return;
    const run = async (): Promise<void> => {
      while (this.stirring.get(gate) && !this.closed) {
        this.stirring.set(gate, false);
        if ((await this.open(gate).catch(() => {})) === "more") this.stirring.set(gate, true);
      }
      this.stirring.delete(gate);
    };
    void run();
  }

  /** Sends the hint of a task that was called ahead of its time. If this process ends first, it is a lost hint. */
  hintLater({ input: _, ...task }: Task): void {
    const { at } = task;
    if (this.called.get(at)?.push(task)) return;
    const tasks = [task];
    this.called.set(at, tasks);
    this.setTimer(`${at}`, at, () => {
      this.called.delete(at);
      this.dispatcher.offer(tasks);
    });
  }

  close(): void {
    this.closed = true;
    for (const { cancel } of this.timers.values()) cancel();
  }

  private async open(gate: string): Promise<"none" | "some" | "more"> {
    const { store, format } = this.context;
    const { queue: name, state } = readGate(gate);
    const [first] = await store.parked(gate, format, 1);
    if (!first) return this.lookAgain(gate, Infinity);
    const [fleet, found] = await Promise.all([this.registry.fleet(), state === "limited" && this.registry.gate(gate)]);
    const queue = findQueue(fleet, name);
    const pause = findPause(queue, first, store.now());
    if (pause) return this.lookAgain(gate, pause.until ?? Infinity);
    const limit = limitOf(queue, first);
    if (!found || !limit) return this.offer(gate, await store.parked(gate, format, TASKS_AT_ONCE));

    const { times, askAt } = openings(found, limit, store.now(), TASKS_AT_ONCE);
    this.lookAgain(gate, askAt);
    if (times.length === 0) return "none";
    // A family without workers must not hold up the line for the others. Its tasks leave it, and show as blocked.
    const members = membersOf(fleet, name);
    const isServed = (task: Task): boolean => members.some((member) => !admit(member, task, fleet.now));
    const othersAreServed = members.some((member) =>
      isServed({ ...first, family: member.worker.current, format: undefined }),
    );
    if (isServed(first) || !othersAreServed) {
      return this.offer(gate, await store.parked(gate, format, times.length), times);
    }
    const unserved = (await store.parked(gate, format, TASKS_AT_ONCE)).filter((task) => !isServed(task));
    return (await this.offer(gate, unserved)) === "none" ? "none" : "more";
  }

  private async offer(gate: string, parked: Task[], times: number[] = []): Promise<"none" | "some" | "more"> {
    const offered = await Promise.all(
      parked.map(({ id }, n) => this.change(id, (draft, task) => unpark(draft, task, gate, times[n]))),
    );
    return isMostOfPage(offered) ? "more" : offered.includes(true) ? "some" : "none";
  }

  /** A task may be raised above this process's format after it was listed. */
  private change(id: string, rule: (draft: Draft, task: Task) => boolean): Promise<boolean> {
    return this.tasks
      .change(id, "none", rule, true)
      .catch((error) => (hasCode(error, "unsupported_format") ? false : Promise.reject(error)));
  }

  private lookAgain(gate: string, at: number): "none" {
    this.setTimer(gate, this.timers.size < MOST_TIMERS ? at : Infinity, () => this.stir(gate));
    return "none";
  }

  private setTimer(key: string, dueAt: number, run: () => void): void {
    const { store, host } = this.context;
    this.timers.get(key)?.cancel();
    this.timers.delete(key);
    if (dueAt === Infinity || this.closed) return;
    const at = dueAt + TIMER_SLACK_MS;
    const cancel = host.after(Math.max(0, at - store.now()), () => {
      this.timers.delete(key);
      run();
    });
    this.timers.set(key, { at, cancel });
  }
}

/** A sweeper that lost most of its page to another rests, rather than collide with it at every pass. */
function isMostOfPage(changed: boolean[]): boolean {
  return changed.filter(Boolean).length > TASKS_AT_ONCE / 2;
}
