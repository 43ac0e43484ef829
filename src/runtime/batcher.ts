import { detached } from "./detached.js";
import type { Host } from "./host.js";
import { MOST_ITEMS, Pace } from "./pace.js";

/** A commit holds several copies of its payloads, which the garbage collector frees late. */
const MOST_BYTES = 4 * 1024 * 1024;

/** How many of the first items make a batch, of `most` at most. */
export function batchLength(items: Item[], most: number): number {
  let bytes = 0;
  let count = 0;
  while (count < items.length && count < most && bytes < MOST_BYTES) bytes += items[count++]?.bytes ?? 0;
  return count;
}

export interface Item {
  bytes?: number;
  /** Which line it waits in. Default: the first. */
  line?: number;
}

function ofLine<T extends Item>(items: T[], index: number): T[] {
  return items.filter(({ line = 0 }) => line === index);
}

/** Items gather behind the batch in flight and go as one. There is no timer, so a lone item goes at once. */
export class Batcher<T extends Item> {
  readonly pace = new Pace();
  private readonly host: Host;
  private readonly handle: (items: T[]) => Promise<void>;
  private readonly lines: { share: number; waiting: T[] }[];
  private running: Promise<void> | undefined;

  /** `handle` answers each item itself, and never rejects. A batch takes each line's share in turn, until it is full. */
  constructor(host: Host, handle: (items: T[]) => Promise<void>, shares = [MOST_ITEMS]) {
    this.host = host;
    this.handle = handle;
    this.lines = shares.map((share) => ({ share, waiting: [] }));
  }

  add(item: T): void {
    this.lines[item.line ?? 0]?.waiting.push(item);
    this.start();
  }

  get size(): number {
    return this.lines.reduce((sum, { waiting }) => sum + waiting.length, 0);
  }

  private take(): T[] {
    const most = Math.min(this.pace.most, this.size);
    const order: T[] = [];
    for (let round = 0; order.length < most; round++) {
      for (const { share, waiting } of this.lines) order.push(...waiting.slice(round * share, (round + 1) * share));
    }
    const batch = order.slice(0, batchLength(order, most));
    for (const [index, { waiting }] of this.lines.entries()) waiting.splice(0, ofLine(batch, index).length);
    return batch;
  }

  /** To the head of their lines, in their order. */
  putBack(items: T[]): void {
    for (const [index, { waiting }] of this.lines.entries()) {
      waiting.unshift(...ofLine(items, index));
    }
    this.start();
  }

  /** Takes out what waits, to answer it some other way. */
  takeWaiting(matches: (item: T) => boolean = () => true): T[] {
    return this.lines.flatMap((line) => {
      const taken = line.waiting.filter(matches);
      line.waiting = line.waiting.filter((item) => !matches(item));
      return taken;
    });
  }

  async idle(): Promise<void> {
    await this.running;
  }

  private start(): void {
    this.running ??= detached(() => this.run());
  }

  private async run(): Promise<void> {
    for (;;) {
      // Lets the callers that the last batch answered add their next items.
      await new Promise<void>((resolve) => this.host.soon(resolve));
      if (this.size === 0) break;
      await this.handle(this.take());
    }
    this.running = undefined;
  }
}

/** Makes a function of one key from one that reads many. Each answer is read after its call was made. */
export function batched<K, V>(
  host: Host,
  read: (keys: K[]) => Promise<V[]>,
  bytesOf?: (key: K) => number | undefined,
): (key: K) => Promise<V> {
  const batcher = new Batcher<Item & { key: K; resolve(value: V): void; reject(error: unknown): void }>(
    host,
    async (calls) => {
      try {
        const values = await read(calls.map((call) => call.key));
        for (const [index, call] of calls.entries()) call.resolve(values[index] as V);
      } catch (error) {
        for (const call of [...calls, ...batcher.takeWaiting()]) call.reject(error);
      }
    },
  );
  return (key) => new Promise((resolve, reject) => batcher.add({ key, bytes: bytesOf?.(key), resolve, reject }));
}
