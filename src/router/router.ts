import { EventEmitter } from "node:events";
import { within } from "../runtime/host.js";
import { traceRun } from "../runtime/traces.js";
import { Committer } from "./committer.js";
import type { Context } from "./context.js";
import { CutClaims } from "./cut-claims.js";
import { Deliveries } from "./deliveries.js";
import { Dispatcher } from "./dispatcher.js";
import { logFact, logFailedRun } from "./failure-log.js";
import { LostHints } from "./lost-hints.js";
import { Orphans } from "./orphans.js";
import { Parking } from "./parking.js";
import { Post } from "./post.js";
import { Questions } from "./questions.js";
import { Recovered } from "./recovered.js";
import { type Assignment, type Registration, Registry } from "./registry.js";
import { Mover } from "./rollouts/mover.js";
import { Rollouts } from "./rollouts/rollouts.js";
import { RunCalls } from "./runs.js";
import { Schedules } from "./schedules.js";
import { Sweeper } from "./sweeper.js";
import { TaskCalls } from "./tasks.js";
import { Updates } from "./updates.js";
import { Waiters } from "./waiters.js";
import type { Happenings } from "./writer.js";

const CLOSE_MS = 5000;

/** The one way to change anything. Every worker, server and client embeds it. Each part uses only those made before it. */
export class Router extends EventEmitter<Happenings> {
  readonly context: Context;
  readonly dispatcher: Dispatcher;
  readonly registry: Registry;
  readonly deliveries: Deliveries;
  readonly runs: RunCalls;
  readonly schedules: Schedules;
  readonly tasks: TaskCalls;
  readonly waiters: Waiters;
  readonly updates: Updates;
  readonly questions: Questions;
  readonly lostHints: LostHints;
  readonly recovered: Recovered;
  readonly cutClaims: CutClaims;
  readonly orphans: Orphans;
  readonly parking: Parking;
  readonly rollouts: Rollouts;
  /** Started by a worker or a server. */
  readonly sweeper: Sweeper;
  closing = false;
  private readonly committer: Committer;
  private logging = false;

  constructor(context: Context) {
    super();
    this.context = context;
    this.dispatcher = new Dispatcher(context);
    this.committer = new Committer(context, this.dispatcher, this);
    this.registry = new Registry(context, this.dispatcher);
    this.deliveries = new Deliveries(context, this.committer);
    const post = new Post(context.store, this.committer);
    this.runs = new RunCalls(context, this.committer, post, this.registry, this.deliveries);
    this.schedules = new Schedules(context, this.committer, this.runs);
    this.tasks = new TaskCalls(context, this.committer, this.registry, this.dispatcher);
    this.waiters = new Waiters(context);
    this.updates = new Updates(context, post, this.registry, this.waiters);
    this.questions = new Questions(context);
    this.lostHints = new LostHints(context, this.registry, this.dispatcher, this.tasks);
    this.recovered = new Recovered(context, this.registry, this.dispatcher);
    this.cutClaims = new CutClaims(context, this.registry, this.dispatcher);
    this.orphans = new Orphans(context, this.committer, this.registry);
    this.parking = new Parking(context, this.registry, this.dispatcher, this.tasks);
    this.rollouts = new Rollouts(context, this.registry, new Mover(this));
    this.sweeper = new Sweeper(context, this);
    this.on("fact", (fact) => this.rollouts.counting.countFact(fact));
    this.on("closed", (run, buildId) => this.rollouts.counting.countClose(run, buildId));
    this.on("delayed", (task) => this.deliveries.expect(task));
    this.on("closed", traceRun);
    this.on("called", (task) => this.parking.hintLater(task));
    this.on("stirred", (gate) => this.parking.stir(gate));
  }

  /** Registers a worker. The runs that were started while it booted take its family before it consumes. */
  async join(registration: Registration): Promise<Assignment> {
    const assignment = await this.registry.register(registration);
    // The sweeper takes over what fails or is left.
    await this.orphans.adopt().catch(() => {});
    return assignment;
  }

  /** For a process that stays: a client leaves failures to whoever awaits the result. */
  logFailures(): void {
    if (this.logging) return;
    this.logging = true;
    const { log } = this.context.host;
    this.on("fact", (fact) => logFact(log, fact)).on(
      "closed",
      (run) => run.status === "failed" && logFailedRun(log, run),
    );
  }

  async close(): Promise<void> {
    const { host, store, broker } = this.context;
    this.closing = true;
    this.parking.close();
    this.updates.close();
    const flush = async (): Promise<void> => {
      await Promise.all([this.sweeper.stop(), this.waiters.close(), this.committer.idle()]);
      await this.deliveries.flush();
      await Promise.all([this.dispatcher.idle(), this.rollouts.counting.flush().catch(() => {})]);
    };
    await within(host, CLOSE_MS, flush());
    this.deliveries.close();
    await Promise.all([broker.close(), store.close()]);
  }
}
