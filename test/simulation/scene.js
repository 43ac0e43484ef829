// The shared services and the processes of one seed.
import { commitRecords } from "../checker/records.js";
import { BUILDS, definitions } from "../checker/workload.js";
import { runForeignWorker } from "./foreign.js";
import { Formats } from "./formats.js";
import { LATEST_MS, Process } from "./process.js";
import { World } from "./world.js";

export const NO_FAULTS = { calls: 0, conflicts: 0, hints: 0, redeliveries: 0, stalls: 0, evictions: 0 };

const SLOW_MS = 200;
const OUTAGE = "The simulated service did not answer.";
/** What a correct process may say while its services fail. */
const EXPECTED_LOGS = [OUTAGE, "The connection to the broker is closed.", "Another writer keeps holding this run"];
/** What it says of the faults that the seed and the workload cause on purpose. */
const EXPECTED_MESSAGES = [
  "A lease was lost",
  "A lease expired",
  "An attempt failed",
  "A run failed",
  "A schedule has missed times",
  "The worker cannot take tasks",
];

export class Scene {
  faults = NO_FAULTS;
  records = [];
  /** Those that only the simulation can see. */
  violations = [];
  /** How often each fault and outcome occurred. */
  counts = {};
  /** The actions that have not returned. */
  pending = new Set();
  #processes = [];
  /** Of each stored history, by run id. */
  #lengths = new Map();
  #formats = new Formats();

  constructor(product, plan) {
    this.product = product;
    this.plan = plan;
    this.outage = new product.KinrouteError("unavailable", OUTAGE);
    this.world = new World(plan.seed);
    this.store = new product.MemoryStore(() => Math.floor(this.world.now));
    this.exchange = new product.MemoryExchange((run) => this.world.after(0, run));
  }

  now = () => this.world.now;
  record = (record) => void this.records.push(record);
  violate = (rule, message) => void this.violations.push({ rule, message });

  begin(name, act) {
    const action = { name };
    this.pending.add(action);
    void Promise.resolve(act()).then(() => this.pending.delete(action));
  }

  count(what, times = 1) {
    this.counts[what] = (this.counts[what] ?? 0) + times;
  }

  /** The store takes a step at any free index, and would never read one that does not follow the last. */
  committed(commit, process) {
    for (const id of this.#formats.above(process.app.router.context.format, commit)) {
      this.violate("above_format", `${process.name} changed ${id}, which is above its format`);
    }
    for (const record of commitRecords(commit, this.now(), this.now())) this.record(record);
    for (const { runId, from, events } of commit.segments) {
      const length = this.#lengths.get(runId) ?? 1;
      if (from !== length) this.violate("history_gap", `${runId} had ${length} events, and got a step at ${from}`);
      this.#lengths.set(runId, from + events.length);
    }
  }

  /** A refusal or an outage has a code. Anything else is a fault in the product. */
  tolerate = (error) => {
    if (!(error instanceof this.product.KinrouteError)) this.violate("unexpected_error", error.stack);
  };

  logged(name, message, { error = "" }) {
    if (EXPECTED_MESSAGES.includes(message) || EXPECTED_LOGS.some((text) => error.includes(text))) return;
    this.violate("unexpected_log", `${name}: ${message} ${error}`);
  }

  latency(method) {
    const { random } = this.world;
    if (method && method === this.faults.slow) return random() ** 2 * SLOW_MS;
    return this.world.chance(this.faults.stalls) ? random() ** 3 * LATEST_MS : random() ** 2 * this.plan.latencyMs;
  }

  alive(fits = () => true) {
    return this.#processes.filter((process) => !process.dead && fits(process));
  }

  anyServer() {
    const isServer = (process) => process.role.kind === "server";
    return this.world.pick(this.alive(isServer)) ?? this.#processes.find(isServer);
  }

  definitions(process, buildId) {
    const { record, now } = this;
    const timeout = this.plan.timeoutMs;
    // A poisoned task that saved checkpoints would never be set aside.
    const checkpoints = this.plan.checkpoints && !this.plan.poisoned;
    return definitions(buildId, { workerId: process.name, record, now, sleep: process.sleep, timeout, checkpoints });
  }

  /** A role is `{ kind: "server" }`, or `{ kind: "worker" | "foreign" | "careless", buildId }`. Either may be `later`. */
  async spawn(role) {
    const { kind, buildId } = role;
    const { leaseMs: lease, ttlMs: workerTtl, concurrency } = this.plan;
    const process = Object.assign(
      new Process(this, `${buildId ?? ""}${role.later ? "later" : ""}${kind}${this.#processes.length}`),
      { role },
    );
    this.#processes.push(process);
    if (buildId) this.record({ type: "worker", workerId: process.name, buildId });
    if (kind === "foreign" || kind === "careless") {
      void runForeignWorker(this, process, buildId, kind === "careless");
      return;
    }
    const { store, broker, host, name } = process;
    const { App, readSettings } = role.later ? this.product.later : this.product;
    process.app = new App({ store, broker, host }, readSettings({ lease, workerTtl }, {}), name);
    if (kind === "server") return process.app.router.sweeper.start();
    const options = { ...BUILDS[buildId], ...this.definitions(process, buildId), id: name, concurrency };
    await process.app.startWorker(options).catch((error) => {
      this.tolerate(error);
      this.replace(process, 100);
    });
  }

  /** Kills it, and starts another in its place as a supervisor would. */
  replace(process, afterMs) {
    if (process.dead) return;
    process.crash();
    this.world.after(afterMs, () => process.role.retired || this.spawn(process.role));
  }
}
