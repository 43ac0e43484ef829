export const MOST_ITEMS = 500;
/** A batch of this size that is slow is not too large. */
const LEAST_ITEMS = 50;
/** Renewals wait for the batch in flight, and the store gives one up after a few times as long. */
const SLOW_MS = 1000;

/** How many items a batch may have: fewer while an overloaded server takes long over each. */
export class Pace {
  most = MOST_ITEMS;
  /** What a batch takes however small it is, as far as recent ones show. Smaller batches would not help against that. */
  private leastMs = 0;

  took(count: number, ms: number): void {
    this.leastMs = Math.min(ms, 0.9 * this.leastMs + 0.1 * ms);
    if (ms > Math.max(SLOW_MS, 2 * this.leastMs)) this.failed(count);
    else this.most = Math.min(MOST_ITEMS, Math.max(Math.ceil(1.1 * this.most), ms < SLOW_MS / 2 ? 2 * count : 0));
  }

  /** It may have run out of time, and then the same again would too. */
  failed(count: number): void {
    if (count > LEAST_ITEMS) this.most = Math.min(this.most, Math.max(LEAST_ITEMS, count >> 1));
  }
}
