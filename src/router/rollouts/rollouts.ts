// Advances rollouts. Any number of processes may: each write names the version that it read, and a decision is stored
// before it is carried out, so whoever comes next finishes what a killed process began.
import { isDue, judge, type Scene } from "../../core/rollout/judge.js";
import type { Rollout } from "../../core/rollout/record.js";
import { actOf } from "../../core/rollout/report.js";
import { findAbsence, findBlocked, findPaused, findUncounted } from "../../core/rollout/scene.js";
import { findEnd, steer } from "../../core/rollout/steering.js";
import { describeShortfall } from "../../core/shortfall.js";
import { Loop } from "../../runtime/loop.js";
import type { Context } from "../context.js";
import { lacksInUse } from "../in-use.js";
import type { Registry } from "../registry.js";
import { Counting } from "./counting.js";
import type { Mover } from "./mover.js";

const BUSY_MS = 500;
/** A notice tells of a new rollout at once. This is for one that is lost. */
const IDLE_MS = 5000;

export class Rollouts {
  readonly counting: Counting;
  private readonly context: Context;
  private readonly registry: Registry;
  private readonly mover: Mover;
  private active: Rollout[] = [];
  private loops: Loop[] = [];
  private listening = false;

  constructor(context: Context, registry: Registry, mover: Mover) {
    this.context = context;
    this.registry = registry;
    this.mover = mover;
    this.counting = new Counting(context);
  }

  /** Gives the loops, for the sweeper to watch and stop. Moving has its own, since it waits for workers. */
  start(): Loop[] {
    const { host, broker } = this.context;
    const everyMs = (): number => (this.active.length > 0 ? BUSY_MS : IDLE_MS);
    const judging = new Loop(host, "Advancing rollouts", everyMs, () => this.pass());
    this.loops = [judging, new Loop(host, "Moving a rollout's runs", everyMs, () => this.moveAll())];
    if (!this.listening) void broker.listen("rollout", () => void this.wake());
    this.listening = true;
    void judging.now();
    return this.loops;
  }

  /** Has this process, if it sweeps, look now. */
  async wake(): Promise<void> {
    for (const loop of this.loops) await loop.now();
  }

  /** Does all that is due on the queue's rollout, apart from moving, and gives the rollout as it then is. */
  async advance(queue: string): Promise<Rollout | undefined> {
    const { store } = this.context;
    for (;;) {
      const [rollout] = await store.rollouts({ queue });
      const next = rollout?.active && (await this.next(rollout));
      if (!next) return rollout;
      const saved = await store.saveRollout({ ...next, version: rollout.version + 1 });
      const changed = next.verdict !== rollout.verdict || next.unauditedAt !== rollout.unauditedAt;
      if (saved && !changed) return { ...next, version: rollout.version + 1 };
    }
  }

  /** For a process that does not sweep: moves one page too. */
  async drive(queue: string): Promise<Rollout | undefined> {
    await this.mover.movePage(queue);
    return this.advance(queue);
  }

  private async pass(): Promise<void> {
    this.active = await this.context.store.rollouts({ active: true });
    this.counting.follow(this.active.filter(({ status }) => status === "running"));
    await this.counting.flush();
    // Between looks there is nothing to do, so in a large fleet only the first process to come reads more.
    const now = this.context.store.now();
    for (const rollout of this.active) if (rollout.verdict || isDue(rollout, now)) await this.advance(rollout.queue);
  }

  private async moveAll(): Promise<boolean> {
    const moving = this.active.filter(({ move }) => move && !move.done);
    return (await Promise.all(moving.map(({ queue }) => this.mover.movePage(queue)))).includes(true);
  }

  private async next(rollout: Rollout): Promise<Rollout | undefined> {
    const { store, host } = this.context;
    if (rollout.unauditedAt !== undefined) {
      await store.saveAudit(actOf(rollout, rollout.unauditedAt));
      return { ...rollout, unauditedAt: undefined };
    }
    if (rollout.status !== "running") {
      if (rollout.move && !rollout.move.done) return undefined;
      await store.removeTallies(rollout.id);
      return { ...rollout, active: undefined };
    }
    const queue = await this.registry.changeQueue(rollout.queue, (record, _, now) => steer(record, rollout, now));
    const ended = findEnd(rollout, queue, store.now());
    if (!ended)
      return !rollout.verdict && isDue(rollout, store.now()) ? judge(rollout, await this.scene(rollout)) : undefined;
    const { status, reason, buildId, family } = ended;
    if (status === "rolled_back") await this.registry.fenceDrained(queue, family);
    // A process that does not sweep is here for a command, which tells the verdict itself.
    host.log[status === "promoted" || this.loops.length === 0 ? "info" : "warn"](
      { queue: queue.name, buildId, status, reason },
      "A rollout ended",
    );
    return ended;
  }

  private async scene(rollout: Rollout): Promise<Scene> {
    const { store } = this.context;
    const [fleet, tallies, ready] = await Promise.all([
      this.registry.fleet(),
      store.tallies(rollout.id),
      store.lanes("ready", store.now()),
    ]);
    const lacking = rollout.step < 0 ? await lacksInUse(store, rollout) : undefined;
    const incomplete = lacking && describeShortfall(lacking.family, lacking.lacks);
    return {
      now: fleet.now,
      rows: tallies.flatMap(({ rows }) => rows),
      unready: findAbsence(fleet, rollout) ?? incomplete,
      uncounted: findUncounted(fleet, rollout),
      pause: findPaused(fleet, rollout),
      blocked: findBlocked(fleet, rollout, ready),
    };
  }
}
