import type { Payload } from "../core/model.js";

export interface Letter {
  /** Its place in the history. */
  index: number;
  input?: Payload;
  requestId?: string;
}

export interface Reader {
  step: number;
  name: string;
  isAwaited(): boolean;
  /** Only if a signal was there when the wait began: how far the code had come by then. */
  early?: number;
  /** Its timeout came at this index of the history, while nothing awaited it. It can still take an earlier signal. */
  until?: number;
}

/** The signals and updates that nothing has taken, and the waits for them, each by name and oldest first. */
export class Inbox<R extends Reader> {
  private readonly letters = new Map<string, Letter[]>();
  private readonly readers = new Map<string, Set<R>>();
  /** Those that may be awaited. A loop of races leaves thousands behind that are not. */
  private readonly alert = new Set<R>();

  put(name: string, letter: Letter): void {
    if (!this.letters.get(name)?.push(letter)) this.letters.set(name, [letter]);
  }

  add(reader: R): void {
    this.readers.set(reader.name, (this.readers.get(reader.name) ?? new Set<R>()).add(reader));
    this.alert.add(reader);
  }

  rouse(reader: R): void {
    if (this.readers.get(reader.name)?.has(reader)) this.alert.add(reader);
  }

  remove(reader: R): void {
    this.readers.get(reader.name)?.delete(reader);
    this.alert.delete(reader);
  }

  has(name: string): boolean {
    return this.letters.has(name);
  }

  peek(name: string): Letter | undefined {
    return this.letters.get(name)?.[0];
  }

  shift(name: string): Letter | undefined {
    const letters = this.letters.get(name);
    if (letters?.length === 1) this.letters.delete(name);
    return letters?.shift();
  }

  /** The oldest wait for this name, awaited or not, if there is a signal for it. */
  first(name: string): R | undefined {
    return this.has(name) ? this.readers.get(name)?.values().next().value : undefined;
  }

  /** Whether a signal lies beside a wait for it, which happens only where nothing awaits that. */
  get withholds(): boolean {
    return [...this.letters.keys()].some((name) => this.first(name));
  }

  /** The awaited wait that can end now with the oldest signal, and that signal's index. */
  next(): { reader: R; index: number } | undefined {
    let best: { reader: R; index: number } | undefined;
    for (const reader of this.alert) {
      const index = Math.min(this.letters.get(reader.name)?.[0]?.index ?? Infinity, reader.until ?? Infinity);
      const better = best
        ? index < best.index || (index === best.index && reader.step < best.reader.step)
        : index < Infinity;
      if (!better) continue;
      if (reader.isAwaited()) best = { reader, index };
      else this.alert.delete(reader);
    }
    return best;
  }

  /** Ends the wait. Gives nothing if its timeout came before any signal that is left. */
  take(reader: R): Letter | undefined {
    this.remove(reader);
    const isInTime = (this.peek(reader.name)?.index ?? Infinity) < (reader.until ?? Infinity);
    return isInTime ? this.shift(reader.name) : undefined;
  }
}
