import { LRUCache } from "lru-cache";
import { batchLength } from "../runtime/batcher.js";
import type { Host } from "../runtime/host.js";
import type { Call, Group, Line } from "./operation.js";

/** A run that collided on its own is expected to do so again for this long. */
const SUSPECT_FOR_MS = 3000;
/** What has a lease to keep, or has lost one, goes first. */
const URGENCY: Line[] = ["renewal", "takeover", "ending", "other", "claim"];
/** A siding passes the one before it when it has waited this much longer, so that none is shut out. */
const PASSES_AFTER_MS = 1000;
/** A try that took longer met an outage or a freeze, and says nothing of the other writer. */
const LONGEST_REST_MS = 500;

/** Calls of one line, by workflow id. */
interface Siding {
  waiting: Map<string, Call[]>;
  /** How many runs its next batch may have. */
  window: number;
  restsUntil: number;
  /** Since its last try, or since its first call after that. */
  waitsSince: number;
}

/**
 * Calls that keep colliding with other writers, or are likely to. They go in batches that halve at a collision, which
 * parts the innocent from the rest, and double at a success, so that little time is lost once the other writer is gone.
 * Each line has a siding for its own calls and one for upkeep, so that no lease lapses behind claims that collide.
 */
export class Collisions {
  private readonly host: Host;
  private readonly sidings = Array.from(
    { length: 2 * URGENCY.length },
    (): Siding => ({ waiting: new Map(), window: Infinity, restsUntil: 0, waitsSince: 0 }),
  );
  /** When each workflow id last collided on its own. */
  private readonly culprits = new LRUCache<string, number>({ max: 1000 });

  constructor(host: Host) {
    this.host = host;
  }

  get size(): number {
    return this.sidings.reduce((sum, { waiting }) => sum + waiting.size, 0);
  }

  /** Keeps the calls that are expected to collide, and gives the rest. */
  sift(groups: Group[]): Group[] {
    return groups.flatMap(({ workflowId, calls }) => {
      const isSuspect = (this.culprits.get(workflowId) ?? -Infinity) + SUSPECT_FOR_MS > this.host.elapsed();
      const rest: Call[] = [];
      for (const call of calls) {
        const isExpected = isSuspect || call.operation.mayCollide || this.sidingOf(call).waiting.has(workflowId);
        if (isExpected) this.keep(workflowId, call);
        else rest.push(call);
      }
      return rest.length > 0 ? { workflowId, calls: rest } : [];
    });
  }

  blame({ workflowId }: Group): void {
    this.culprits.set(workflowId, this.host.elapsed());
  }

  add(groups: Group[]): void {
    for (const { workflowId, calls } of groups) for (const call of calls) this.keep(workflowId, call);
  }

  /**
   * Gives `write` the runs that have waited longest in the most urgent siding. Says false if all sidings rest.
   * The other writer often makes the same calls. Once its commit has ended they need no write, whereas a try before that
   * would spoil its next. So a siding that collided rests for a random part of the time that its try took.
   */
  async serve(most: number, write: (calls: Call[]) => Promise<boolean>): Promise<boolean> {
    const { host } = this;
    const startedAt = host.elapsed();
    const turnOf = (siding: Siding): number => siding.waitsSince + this.sidings.indexOf(siding) * PASSES_AFTER_MS;
    const [siding] = this.sidings
      .filter(({ waiting, restsUntil }) => waiting.size > 0 && restsUntil <= startedAt)
      .sort((a, b) => turnOf(a) - turnOf(b));
    if (!siding) return false;
    const all = [...siding.waiting].map(([workflowId, calls]) => {
      return { workflowId, calls, bytes: calls.reduce((sum, call) => sum + (call.bytes ?? 0), 0) };
    });
    const taken = all.slice(0, batchLength(all, Math.min(siding.window, most)));
    for (const { workflowId } of taken) siding.waiting.delete(workflowId);

    const committed = await write(taken.flatMap(({ calls }) => calls));
    if (siding.waiting.size === 0) siding.window = Infinity;
    else siding.window = committed ? 2 * siding.window : Math.ceil(taken.length / 2);
    const now = host.elapsed();
    siding.waitsSince = now;
    if (!committed) siding.restsUntil = now + Math.min(now - startedAt, LONGEST_REST_MS) * host.random();
    return true;
  }

  takeAll(): Call[] {
    const calls = this.sidings.flatMap(({ waiting }) => [...waiting.values()].flat());
    for (const { waiting } of this.sidings) waiting.clear();
    return calls;
  }

  private keep(workflowId: string, call: Call): void {
    const siding = this.sidingOf(call);
    const { waiting } = siding;
    if (waiting.size === 0) siding.waitsSince = this.host.elapsed();
    if (!waiting.get(workflowId)?.push(call)) waiting.set(workflowId, [call]);
  }

  private sidingOf({ operation: { line = "other", mayCollide } }: Call): Siding {
    return this.sidings[2 * URGENCY.indexOf(line) + (mayCollide ? 1 : 0)] as Siding;
  }
}
