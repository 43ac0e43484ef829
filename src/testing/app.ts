import { setTimeout as delay } from "node:timers/promises";
import { App, type WorkerOptions } from "../app/app.js";
import { type ConnectOptions, readSettings } from "../app/settings.js";
import { MemoryExchange } from "../broker/memory/index.js";
import { type Duration, parseDuration } from "../core/duration.js";
import { KinrouteError } from "../core/errors.js";
import type { Task } from "../core/model.js";
import { invalid } from "../core/names.js";
import { checkOptions } from "../core/options.js";
import { parseTime } from "../core/time.js";
import type { Logger } from "../runtime/host.js";
import { MemoryStore } from "../store/memory/index.js";
import type { Worker } from "../worker/worker.js";
import { Clock } from "./clock.js";

export interface TestAppOptions extends Pick<ConnectOptions, "buildId" | "current" | "supported"> {
  /** The clock's first instant: a date, ISO 8601, or milliseconds since the epoch. Default: the real time. */
  now?: Date | string | number;
  /** How long, in real time, `advance` waits for an attempt of an activity before it moves on. Default 1s. */
  patience?: Duration;
  /** Default: closed runs are kept. */
  retention?: Duration;
  /** Default: warnings and errors on the console. */
  logger?: Logger;
}

/** A worker in the test's own process cannot die unseen, so no lease or heartbeat has to run out. */
const FOR_EVER = "36500d";

const consoleLogger: Logger = {
  info: () => {},
  warn: (fields, message) => console.warn(message, fields),
  error: (fields, message) => console.error(message, fields),
};

/** An app with its own store, broker and clock, all in memory. It reads no environment variable. */
export function createTestApp(options: TestAppOptions = {}): TestApp {
  checkOptions("createTestApp", options, ["buildId", "current", "supported", "now", "patience", "retention", "logger"]);
  return new TestApp(options);
}

export class TestApp extends App {
  private readonly clock: Clock;
  private readonly patienceMs: number;
  private readonly started: Worker[] = [];
  /** By lease, the real time at which `advance` stops waiting for it. */
  private deadlines = new Map<string, number>();

  /** @internal */
  constructor({ now, patience = "1s", retention = FOR_EVER, logger = consoleLogger, ...identity }: TestAppOptions) {
    const clock = new Clock(logger, firstInstant(now));
    const { host } = clock;
    const services = {
      host,
      store: new MemoryStore(() => clock.now()),
      broker: new MemoryExchange(host.soon).connect(),
    };
    super(services, readSettings({ ...identity, retention, lease: FOR_EVER, workerTtl: FOR_EVER }, {}), "test");
    this.clock = clock;
    this.patienceMs = parseDuration("patience", patience);
  }

  /** Skips time, stopping at each timer, scheduled time, retry, timeout, rate and end of a pause for the work that it causes. `advance(0)` skips none. */
  async advance(duration: Duration): Promise<void> {
    // Only skips are counted: the real time that steps take must not push a last timer out of reach.
    let leftMs = parseDuration("time to advance", duration);
    for (;;) {
      await this.settle();
      await this.router.parking.settle();
      await this.settleSchedules();
      const waitMs = Math.max(0, (await this.nextDueAt()) - this.clock.now());
      if (leftMs === 0 && waitMs > 0) break;
      const skipMs = Math.min(waitMs, leftMs);
      leftMs -= skipMs;
      this.clock.skip(skipMs);
      await Promise.all([this.router.sweeper.wakeDue("delayed"), this.router.sweeper.wakeDue("leased")]);
    }
    this.ops.counts.forget();
  }

  override async startWorker(options: WorkerOptions): Promise<Worker> {
    const worker = await super.startWorker(options);
    this.started.push(worker);
    return worker;
  }

  /** Gives running activities no grace, so that a blocked one does not hold up the end of a test. */
  override async close(): Promise<void> {
    await Promise.all(this.started.map((worker) => worker.stop({ grace: 0 })));
    await super.close();
  }

  private async settle(): Promise<void> {
    for (;;) {
      await this.clock.idle();
      if (this.router.closing) throw new KinrouteError("closed", "The app is closed.");
      const held = await this.router.context.store.findTasks({ state: "leased" }, { limit: Infinity });
      const now = performance.now();
      const leases = held.map(({ id, lease }) => `${id} ${lease?.fence}`);
      this.deadlines = new Map(leases.map((key) => [key, this.deadlines.get(key) ?? now + this.patienceMs]));
      if ([...this.deadlines.values()].every((deadline) => deadline <= now)) return;
      await delay(1);
    }
  }

  /** A time that waits for the last run starts when that has closed, and may let the next one start. */
  private async settleSchedules(): Promise<void> {
    const { schedules, context } = this.router;
    const revisions = async (): Promise<string> =>
      (await context.store.schedules({}, { limit: Infinity })).map(({ revision }) => revision).join();
    for (;;) {
      await this.settle();
      const before = await revisions();
      while (await schedules.fireDue());
      if (before === (await revisions())) return;
    }
  }

  private async nextDueAt(): Promise<number> {
    const { store } = this.router.context;
    const tasks: Task[][] = [];
    for (const state of ["delayed", "leased"] as const) {
      for (const lane of await store.lanes(state, Infinity)) {
        tasks.push(await store.oldest(lane, state, Infinity, lane.kind === "message" ? 1 : Infinity));
      }
    }
    const schedules = await store.schedules({}, { limit: Infinity });
    const first = schedules.reduce((least, { nextAt = least }) => Math.min(least, nextAt), this.router.parking.dueAt);
    return tasks.flat().reduce((least, task) => (isTurnedAway(task) ? least : Math.min(least, task.at)), first);
  }
}

function firstInstant(now: TestAppOptions["now"] = Date.now()): number {
  const at = typeof now === "string" ? parseTime(now, Date.now()) : new Date(now).getTime();
  if (!(at >= 0)) throw invalid("now must be a date from 1970 on: a Date, ISO 8601, or milliseconds.");
  return at;
}

/** It would come back every 30 s for the same answer, so it is tried only at the stops that other work makes. */
function isTurnedAway({ state, problem }: Task): boolean {
  return state === "delayed" && ["replay_diverged", "workflow_bug", "unknown_type"].includes(problem?.code ?? "");
}
