import { type Command, kindOf } from "../core/steps/index.js";

/** The two ends of the promise that a `ctx` call gave. */
export interface Answer {
  resolve(value: unknown): void;
  reject(error: unknown): void;
}

/** For an error that an event brings. Its frames would be Kinroute's own, and differ between a live run and its replay. */
export function withoutFrames<E extends Error>(error: E): E {
  return Object.assign(error, { stack: `${error.name}: ${error.message}` });
}

/** An open step, as the workflow holds it. */
export interface Wait extends Answer {
  step: number;
  command: Command;
  /** A cancellation does not interrupt it, and waits for it. */
  shielded: boolean;
  /** A cancellation has asked it to stop, and waits for its outcome. */
  stopping?: boolean;
  /** When its timer is due, if it has one. */
  dueAt?: number;
  isAwaited(): boolean;
  /** Only for work that may be clean-up. Code that has raced it is ready to go on without it. */
  followedBy?: "race" | "other";
}

/** The open steps of an execution. */
export class Waits {
  /** How many activities and children are among them. */
  work = 0;
  private readonly open = new Map<number, Wait>();
  /** The earliest first. One that has closed stays until its turn. */
  private readonly timers: (Wait & { dueAt: number })[] = [];

  get size(): number {
    return this.open.size;
  }

  has(step: number): boolean {
    return this.open.has(step);
  }

  all(): Wait[] {
    return [...this.open.values()];
  }

  some(matches: (wait: Wait) => boolean): boolean {
    for (const wait of this.open.values()) if (matches(wait)) return true;
    return false;
  }

  add(wait: Wait): void {
    const { dueAt } = wait;
    this.open.set(wait.step, wait);
    if (kindOf(wait.command).isWork) this.work++;
    if (dueAt === undefined) return;
    const place = this.timers.findLastIndex((other) => other.dueAt <= dueAt) + 1;
    this.timers.splice(place, 0, wait as Wait & { dueAt: number });
  }

  close(step: number): Wait | undefined {
    const wait = this.open.get(step);
    this.open.delete(step);
    if (wait && kindOf(wait.command).isWork) this.work--;
    return wait;
  }

  /** The open step whose timer is due first, if that is before `time`. */
  dueBefore(time: number): (Wait & { dueAt: number }) | undefined {
    while (this.timers[0] && !this.open.has(this.timers[0].step)) this.timers.shift();
    return this.timers[0] && this.timers[0].dueAt < time ? this.timers[0] : undefined;
  }
}
