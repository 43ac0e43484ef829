import { isDeepStrictEqual } from "node:util";
import { canRead } from "../core/format.js";
import type { Task } from "../core/model.js";
import { declaredLimits } from "../core/permits.js";
import { passDefault } from "../core/queues.js";
import { within } from "../runtime/host.js";
import { Loop } from "../runtime/loop.js";
import { abandonedEnder } from "./abandoned.js";
import type { Context } from "./context.js";
import type { CutClaims } from "./cut-claims.js";
import type { Deliveries } from "./deliveries.js";
import type { LostHints } from "./lost-hints.js";
import type { Orphans } from "./orphans.js";
import type { Parking } from "./parking.js";
import type { Recovered } from "./recovered.js";
import type { Registry } from "./registry.js";
import { Purger } from "./retention.js";
import type { Rollouts } from "./rollouts/rollouts.js";
import type { Schedules } from "./schedules.js";
import { Turns } from "./turns.js";

const TASKS_PER_PASS = 500;
/** A pass goes on without a run that another writer holds, which would otherwise delay every timer. */
const PATIENCE_MS = 2000;
const FORGET_STALE_WORKER_MS = 3_600_000;
const OUTAGE_MS = 60_000;

/** Those of the router that it keeps going. */
interface Parts {
  registry: Registry;
  deliveries: Deliveries;
  lostHints: LostHints;
  recovered: Recovered;
  cutClaims: CutClaims;
  orphans: Orphans;
  parking: Parking;
  schedules: Schedules;
  rollouts: Rollouts;
}

/**
 * Upkeep. It runs in every worker and server and needs no leader, since each of its writes is checked against
 * the stored task. Each duty has its own loop, and gives true when it has more to do at once.
 */
export class Sweeper {
  private readonly context: Context;
  private readonly parts: Parts;
  private readonly purger: Purger;
  private readonly turns = { delayed: new Turns(), leased: new Turns() };
  private readonly waking = new Set<string>();
  private loops: Loop[] = [];
  private startedAt = 0;
  private tidiedAt: number | undefined;

  constructor(context: Context, parts: Parts) {
    this.context = context;
    this.parts = parts;
    this.purger = new Purger(context);
  }

  start(): void {
    if (this.loops.length > 0) return;
    const { host, store, leaseMs } = this.context;
    const { lostHints, recovered, cutClaims, orphans, parking, schedules, rollouts } = this.parts;
    const loop = (name: string, everyMs: number, pass: () => Promise<unknown>): Loop =>
      new Loop(host, name, () => everyMs, pass);
    this.startedAt = host.elapsed();
    const retention = loop("Applying retention", 10_000, () => this.applyRetention());
    // At once, so that the namespace has this process's setting before any other acts without it.
    void retention.now();
    cutClaims.listen();
    this.loops = [
      loop("Firing timers", 1000, () => this.wakeDue("delayed")),
      loop("Starting scheduled runs", 1000, () => schedules.fireDue()),
      loop("Expiring leases", Math.min(1000, leaseMs / 2), () => this.wakeDue("leased")),
      loop("Hurrying recovered tasks", 1000, () => recovered.hurry()),
      loop("Hurrying a dead worker's claims", 1000, () => cutClaims.hurry()),
      loop("Replacing lost hints", 1000, () => lostHints.replace()),
      loop("Bringing parked tasks back", 1000, () => parking.openGates()),
      loop("Parking paused tasks", 2000, () => parking.parkBacklog()),
      loop("Giving early runs a family", 2000, () => orphans.adopt()),
      loop("Ending abandoned transactions", 2000, abandonedEnder(this.context)),
      loop("Tidying the fleet", 5000, () => this.tidyFleet()),
      retention,
      ...rollouts.start(),
      loop("Migrating the namespace", 10_000, () => store.migrate()),
    ];
  }

  async stop(): Promise<void> {
    await Promise.all(this.loops.splice(0).map((loop) => loop.stop()));
  }

  /** How long the duty that is furthest behind has gone without a good pass. Nothing if it does not run here. */
  get behindMs(): number | undefined {
    if (this.loops.length === 0) return undefined;
    return this.context.host.elapsed() - Math.min(...this.loops.map((loop) => loop.succeededAt ?? this.startedAt));
  }

  async wakeDue(state: "delayed" | "leased"): Promise<boolean> {
    const { store, host } = this.context;
    const now = store.now();
    const all = (await store.lanes(state, now)).filter((lane) => canRead(this.context, lane));
    const lanes = this.turns[state].take(all);
    const share = Math.ceil(TASKS_PER_PASS / lanes.length);
    const due = await Promise.all(lanes.map((lane) => store.oldest(lane, state, now, share)));
    const fresh = due.flat().filter(({ id }) => !this.waking.has(id));
    let won = 0;
    const wake = async ({ id }: Task): Promise<void> => {
      this.waking.add(id);
      if (await this.parts.deliveries.wake(id, true).finally(() => this.waking.delete(id))) won++;
    };
    await within(host, PATIENCE_MS, Promise.all(fresh.map(wake)));
    // A sweeper that lost most of its batch to another rests, rather than collide with it at every pass.
    return won > fresh.length / 2 && (all.length > lanes.length || due.some((tasks) => tasks.length === share));
  }

  async tidyFleet(): Promise<void> {
    const { registry } = this.parts;
    const { now, queues, workers } = await registry.fleet();
    // Just after an outage everyone looks long gone, and their records are what shows that they have come back.
    const afterOutage = now - (this.tidiedAt ?? now) > OUTAGE_MS;
    this.tidiedAt = now;
    for (const worker of afterOutage ? [] : workers) {
      if (now - worker.heartbeatAt > worker.ttlMs + FORGET_STALE_WORKER_MS) await registry.remove(worker, true);
    }
    for (const queue of queues) {
      const own = workers.filter((worker) => worker.queue === queue.name);
      const settled =
        passDefault(queue, own, now) === queue && isDeepStrictEqual(declaredLimits(queue, own, now), queue.limits);
      if (!settled) await registry.changeQueue(queue.name, (same) => same);
    }
  }

  applyRetention(): Promise<boolean> {
    return this.purger.pass();
  }
}
