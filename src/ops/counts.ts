import type { Context } from "../router/context.js";
import { batched } from "../runtime/batcher.js";
import type { Counts } from "../store/store.js";

/** Up to this many open runs, tasks and recent failures, counting is quick enough to do for every view. */
const ALWAYS_FRESH = 20_000;
/** Beyond it, a process spends at most this share of its time having MongoDB count. */
const COUNTING_SHARE = 1 / 30;

export interface CountsAt extends Counts {
  at: number;
}

/** Only the numbers in a view may lag. Coverage is always read afresh, and `retire` does not come here. */
export class CountsCache {
  private readonly context: Context;
  private readonly count: () => Promise<CountsAt>;
  private large: { counts: CountsAt; freshUntil: number; usableUntil: number } | undefined;

  constructor(context: Context) {
    this.context = context;
    const { host, store } = context;
    this.count = batched<void, CountsAt>(host, async (calls) => {
      const began = host.elapsed();
      const counts = { at: store.now(), ...(await store.counts()) };
      const size = [...counts.openRuns, ...counts.tasks, ...counts.failed].reduce((sum, row) => sum + row.count, 0);
      const freshUntil = host.elapsed() + (host.elapsed() - began) / COUNTING_SHARE;
      this.large = size > ALWAYS_FRESH ? { counts, freshUntil, usableUntil: freshUntil + 60_000 } : undefined;
      return calls.map(() => counts);
    });
  }

  async get(): Promise<CountsAt> {
    const { large } = this;
    const now = this.context.host.elapsed();
    if (!large || now > large.usableUntil) return this.count();
    if (now > large.freshUntil) {
      large.freshUntil = Infinity;
      this.count().catch(() => this.forget());
    }
    return large.counts;
  }

  forget(): void {
    this.large = undefined;
  }
}
