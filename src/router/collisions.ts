import { LRUCache } from "lru-cache";
import { batchLength } from "../runtime/batcher.js";
import type { Host } from "../runtime/host.js";
import type { Call, Group } from "./operation.js";

/** A run that collided on its own is expected to do so again for this long. */
const SUSPECT_FOR_MS = 3000;

/**
 * Calls that keep colliding with other writers, or are likely to. They go in batches that halve at a collision, which
 * parts the innocent from the rest, and double at a success, so that little time is lost once the other writer is gone.
 */
export class Collisions {
  private readonly host: Host;
  private readonly waiting = new Map<string, Call[]>();
  /** When each workflow id last collided on its own. */
  private readonly culprits = new LRUCache<string, number>({ max: 1000 });
  private window = Infinity;

  constructor(host: Host) {
    this.host = host;
  }

  get size(): number {
    return this.waiting.size;
  }

  expects({ workflowId, calls }: Group): boolean {
    return (
      this.waiting.has(workflowId) ||
      calls.some((call) => call.operation.mayCollide) ||
      (this.culprits.get(workflowId) ?? -Infinity) + SUSPECT_FOR_MS > this.host.elapsed()
    );
  }

  blame({ workflowId }: Group): void {
    this.culprits.set(workflowId, this.host.elapsed());
  }

  add(groups: Group[]): void {
    for (const { workflowId, calls } of groups) {
      this.waiting.set(workflowId, [...(this.waiting.get(workflowId) ?? []), ...calls]);
    }
  }

  /** The runs that have waited longest. */
  take(most: number): Group[] {
    const all = [...this.waiting].map(([workflowId, calls]) => {
      return { workflowId, calls, bytes: calls.reduce((sum, call) => sum + (call.bytes ?? 0), 0) };
    });
    const taken = all.slice(0, batchLength(all, Math.min(this.window, most)));
    for (const { workflowId } of taken) this.waiting.delete(workflowId);
    return taken;
  }

  takeAll(): Call[] {
    const calls = [...this.waiting.values()].flat();
    this.waiting.clear();
    return calls;
  }

  /** Told how a batch of this many runs fared. */
  adapt(runs: number, committed: boolean): void {
    this.window = committed ? 2 * this.window : Math.ceil(runs / 2);
  }
}
