import { LRUCache } from "lru-cache";
import type { Hint } from "../broker/broker.js";
import { type Kind, type Lane, laneKey, type Task, type TaskKind } from "../core/model.js";
import { aheadOf, type Branch, branchesOf, branchKey, branchName } from "../core/priorities.js";
import type { Context } from "./context.js";
import { Overtaking } from "./overtaking.js";

export function hintOf({ id, kind, queue, family, priority }: Task): Hint {
  return { taskId: id, kind: kind as Kind, queue, family, priority };
}

/** Sends hints. One that cannot be sent is dropped: the sweeper replaces it like any other lost hint. */
export class Dispatcher {
  private readonly context: Context;
  private readonly overtaking: Overtaking;
  private readonly sending = new Set<Promise<unknown>>();
  private readonly opening = new Map<string, Promise<void>>();
  private readonly claimedUpTo = new LRUCache<string, number>({ max: 10_000 });

  constructor(context: Context) {
    this.context = context;
    this.overtaking = new Overtaking(context, (hints) => this.send(hints));
  }

  /** For tasks that have just become ready. */
  offer(tasks: Task[]): void {
    this.send(tasks.map(hintOf));
    for (const task of tasks) {
      const ahead = aheadOf(task);
      if (ahead) this.overtaking.watch({ ahead, at: task.at, ...hintOf(task) });
    }
  }

  /** Second hints, for tasks whose turn has come once already. A wiped backlog must not crowd the branch of lost leases. */
  sendAhead(tasks: Task[]): void {
    this.send(tasks.map((task) => ({ ahead: aheadOf(task) ?? "next", ...hintOf(task) })));
  }

  send(hints: Hint[]): void {
    if (hints.length === 0) return;
    const sent: Promise<unknown> = this.publish(hints)
      .catch(() => {})
      .finally(() => this.sending.delete(sent));
    this.sending.add(sent);
  }

  /** Makes the route's queues and lists it, which is how its workers learn to consume it. */
  open(branch: Branch): Promise<void> {
    const key = branchKey(branch);
    const opened = this.opening.get(key) ?? this.make(branch).finally(() => this.opening.delete(key));
    this.opening.set(key, opened);
    return opened;
  }

  /** Makes a lost queue again, but not a retired one: `retire` unlists a route before its queues vanish. */
  async restore(lane: Lane): Promise<void> {
    const { broker } = this.context;
    const isListed = async (): Promise<boolean> =>
      (await this.listed(lane)).some((branch) => branchKey(branch) === branchKey(lane));
    if ((await broker.depth(lane)) !== undefined || !(await isListed())) return;
    await broker.declare(lane);
    if (!(await isListed())) await broker.remove(lane);
  }

  /** Only of a task that was never written again is it known when its first hint was sent: at its `at`. */
  noteClaim(task: Task): void {
    const { version, at, underWay = false } = task;
    if (version === 1 && at > this.lastClaimedHint(task, underWay))
      this.claimedUpTo.set(`${laneKey(task)} ${underWay}`, at);
  }

  /** When the newest hint that this process saw claimed on the lane was sent, among later steps or among first ones. */
  lastClaimedHint(lane: Lane<TaskKind>, underWay: boolean): number {
    return this.claimedUpTo.get(`${laneKey(lane)} ${underWay}`) ?? -Infinity;
  }

  async idle(): Promise<void> {
    await this.overtaking.flush();
    await Promise.all(this.sending);
  }

  /** All of the route's branches are made, since a worker that misses one of its queues gives no coverage. */
  private async make(branch: Branch): Promise<void> {
    const { broker, store } = this.context;
    const route = { queue: branch.queue, family: branch.family };
    // Listed first: no sweeper would notice second hints in a queue that nobody knows to consume.
    const branched = branchName(branch) !== "" && (await store.addRoute(branch));
    // A route with a backlog will need it at the next crash, and RabbitMQ makes no queue while one of its nodes is silent.
    if (branch.ahead === "next") await store.addRoute({ ...branch, ahead: "lost" });
    try {
      await broker.declare(route);
      for (const other of await this.listed(route)) if (branchName(other)) await broker.declare(other);
    } finally {
      if ((await store.addRoute(route)) || branched) broker.announce("fleet", [route.queue]);
    }
  }

  private async listed({ queue, family }: Branch): Promise<Branch[]> {
    return (await this.context.store.routes(queue, family)).flatMap(branchesOf);
  }

  /** A returned hint is how a new, retired or wiped route shows, so no list of known routes can go out of date. */
  private async publish(hints: Hint[]): Promise<void> {
    const returned = await this.context.broker.publish(hints);
    if (returned.length === 0) return;
    await Promise.allSettled(returned.map((hint) => this.open(hint)));
    await this.context.broker.publish(returned);
  }
}
