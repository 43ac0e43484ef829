import { asDefect, type Ledger } from "./ledger.js";
import type { Wait, Waits } from "./waits.js";

export type Condition = () => unknown;

export function notACondition(): RangeError {
  return asDefect("ctx.until takes a function that gives true or false at once, such as () => approved.");
}

/** The conditions of the open `ctx.until` calls, oldest first. */
export class Conditions {
  private readonly ledger: Ledger;
  private readonly open = new Map<Wait, Condition>();

  constructor(ledger: Ledger) {
    this.ledger = ledger;
  }

  add(wait: Wait, condition: Condition): void {
    this.open.set(wait, condition);
  }

  holds(condition: Condition): boolean {
    this.ledger.reader = "The condition of ctx.until";
    try {
      const value = condition();
      if (!(value instanceof Promise)) return Boolean(value);
      value.catch(() => {});
      throw notACondition();
    } finally {
      this.ledger.reader = undefined;
    }
  }

  /** One at a time, since the code that goes on may make the next one false again. */
  next(waits: Waits): { wait: Wait; end(): void } | undefined {
    for (const [wait, condition] of this.open) {
      try {
        if (!waits.has(wait.step)) this.open.delete(wait);
        else if (this.holds(condition)) return { wait, end: () => wait.resolve(true) };
      } catch (error) {
        return { wait, end: () => wait.reject(error) };
      }
    }
    return undefined;
  }
}
