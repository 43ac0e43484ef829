import { setImmediate as turn } from "node:timers/promises";
import { type Host, type Logger, systemHost } from "../runtime/host.js";

/** Real time from a first instant on, plus whatever has been skipped. */
export class Clock {
  readonly host: Host;
  private readonly offsetMs: number;
  private skippedMs = 0;
  private queued = 0;
  private readonly timers = new Set<{ dueAt: number; fire(): void }>();

  constructor(log: Logger, beginsAt = Date.now()) {
    this.offsetMs = beginsAt - Date.now();
    const real = systemHost(log);
    const elapsed = (): number => real.elapsed() + this.skippedMs;
    this.host = {
      ...real,
      elapsed,
      after: (ms, run) => {
        const cancel = (): void => {
          this.timers.delete(timer);
          clear();
        };
        const fire = (): void => {
          cancel();
          run();
        };
        const timer = { dueAt: elapsed() + ms, fire };
        const clear = real.after(ms, fire);
        this.timers.add(timer);
        return cancel;
      },
      soon: (run) => {
        this.queued++;
        real.soon(() => {
          this.queued--;
          run();
        });
      },
    };
  }

  now(): number {
    return Date.now() + this.offsetMs + this.skippedMs;
  }

  /** A timer that was passed fires once, so upkeep costs one pass for each skip, however long. */
  skip(ms: number): void {
    this.skippedMs += ms;
    const now = this.host.elapsed();
    for (const timer of [...this.timers]) if (timer.dueAt <= now && this.timers.has(timer)) timer.fire();
  }

  /** In memory, everything but an activity's own waiting goes through `soon`. */
  async idle(): Promise<void> {
    do await turn();
    while (this.queued > 0);
  }
}
