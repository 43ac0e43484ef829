import type { SignalReceived } from "./events.js";

export interface Unread {
  count: number;
  bytes: number;
}

/** The signals and updates of a history that no decision is recorded to have taken, and the updates that have begun. */
export class Mailbox {
  /** Taken and not yet answered, by request id. */
  readonly begun = new Map<string, SignalReceived>();
  /** The first rules did not record what they took. After such a decision, only later ones are known to be unread. */
  knownFrom = 0;
  /** Of all that it holds. */
  bytes = 0;
  /** Those that any of its signals came from. */
  private shelves: string[] = [];
  /** By their index. */
  private readonly letters = new Map<number, { letter: SignalReceived; bytes: number }>();

  /** In the order in which they came. */
  get unread(): SignalReceived[] {
    return this.known().map(({ letter }) => letter);
  }

  get tally(): Unread {
    if (this.knownFrom === 0) return { count: this.letters.size, bytes: this.bytes };
    const known = this.known();
    return { count: known.length, bytes: known.reduce((sum, { bytes }) => sum + bytes, 0) };
  }

  put(index: number, letter: SignalReceived, bytes: number): void {
    this.letters.set(index, { letter, bytes });
    this.bytes += bytes;
    const shelf = letter.shelved?.[0];
    if (shelf && !this.shelves.includes(shelf)) this.shelves = [...this.shelves, shelf];
  }

  take(index: number): void {
    const { letter, bytes = 0 } = this.letters.get(index) ?? {};
    if (letter?.update) this.begun.set(letter.requestId as string, letter);
    this.bytes -= bytes;
    this.letters.delete(index);
  }

  /** The shelves that no later run needs, if there are any. */
  shelvesLeft(handsOn: boolean): string[] | undefined {
    if (this.shelves.length === 0) return undefined;
    const needed = new Set(handsOn ? this.unread.map(({ shelved }) => shelved?.[0]) : []);
    return this.shelves.filter((shelf) => !needed.has(shelf));
  }

  copy(): Mailbox {
    const { knownFrom, bytes, shelves } = this;
    return Object.assign(new Mailbox(), {
      knownFrom,
      shelves,
      bytes,
      begun: new Map(this.begun),
      letters: new Map(this.letters),
    });
  }

  private known(): { letter: SignalReceived; bytes: number }[] {
    return [...this.letters].flatMap(([index, entry]) => (index >= this.knownFrom ? [entry] : []));
  }
}
