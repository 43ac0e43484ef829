// How long a namespace keeps closed runs. Removal is for good, so no process can shorten the time: only an operator does.
import { type Formatted, formatOf } from "./format.js";

export const DEFAULT_RETENTION_MS = 30 * 86_400_000;
export const LEAST_RETENTION_MS = 100;

export interface Retention {
  /** 1 at its first write. */
  version: number;
  ms: number;
  /** Only on the default: when it was stored. Runs that had closed by then may have been meant to stay for longer. */
  assumedAt?: number;
}

export function setRetention(stored: Retention | undefined, ms: number): Retention {
  return { version: (stored?.version ?? 0) + 1, ms };
}

/** What a starting process makes of the record, given its own setting if it has one. */
export function proposeRetention(stored: Retention | undefined, ms: number | undefined, now: number): Retention {
  if (ms === undefined) return stored ?? { version: 1, ms: DEFAULT_RETENTION_MS, assumedAt: now };
  if (!stored || ms > stored.ms || (ms === stored.ms && stored.assumedAt !== undefined))
    return setRetention(stored, ms);
  return stored;
}

/** Runs that closed before this time have expired. */
export function expiredBefore({ ms, assumedAt = -Infinity }: Retention, now: number): number {
  return now - ms < assumedAt ? 0 : now - ms;
}

/** A process of the first format goes by its own setting alone. */
export function obeysRetention(worker: Formatted): boolean {
  return formatOf(worker) > 1;
}
