import type { Host } from "../runtime/host.js";

/** Enough to be worth a commit. */
const LEAST_CALLS = 32;
/** A call that takes this long, or half a lease, waits for another writer. It stops the work on other runs no longer. */
const HELD_UP_MS = 5000;
/** An answer must count for less time than a waiting call does, or calls that no longer count would pile up. */
const LONGEST_WINDOW_MS = 3000;
const STALLED_MS = 3000;

/**
 * Keeps a worker from claiming faster than MongoDB commits. A slot is free as soon as its code has ended, so slots alone would
 * let reports pile up until their leases lapse, and every task that is then run again would add to the pile. So about as many
 * claims and reports may wait as were answered in the last tenth of a lease, or 3 s, which is then how long each takes.
 */
export class Throttle {
  private readonly host: Host;
  private readonly leaseMs: number;
  /** Oldest first. */
  private readonly waiting = new Set<{ since: number }>();
  /** A count that fades, as it stood at `at`. */
  private answered = { count: 0, at: 0 };

  constructor(host: Host, leaseMs: number) {
    this.host = host;
    this.leaseMs = leaseMs;
  }

  /** How many more claims may be made now. */
  room(): number {
    const now = this.host.elapsed();
    for (const call of this.waiting) {
      if (now - call.since < Math.min(HELD_UP_MS, this.leaseMs / 2)) break;
      this.waiting.delete(call);
    }
    return Math.floor(LEAST_CALLS + this.lately(now)) - this.waiting.size;
  }

  /** It has no room, and no answer has made any for a while. */
  isStalled(): boolean {
    if (this.room() > 0) return false;
    const [oldest] = this.waiting;
    return this.host.elapsed() - Math.max(this.answered.at, oldest?.since ?? 0) >= STALLED_MS;
  }

  /** Gives the function to call at its answer. */
  begin(): () => void {
    const call = { since: this.host.elapsed() };
    this.waiting.add(call);
    return () => {
      const at = this.host.elapsed();
      this.waiting.delete(call);
      this.answered = { count: this.lately(at) + 1, at };
    };
  }

  private lately(now: number): number {
    const windowMs = Math.min(this.leaseMs / 10, LONGEST_WINDOW_MS);
    return this.answered.count * Math.exp((this.answered.at - now) / windowMs);
  }
}
