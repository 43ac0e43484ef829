import type { WorkerStatus } from "../core/admission.js";
import { type Duration, parseDuration } from "../core/duration.js";
import { isRefusal, toFailure } from "../core/errors.js";
import { supports } from "../core/families.js";
import { type Identity, KINDS, type Kind } from "../core/model.js";
import { invalid } from "../core/names.js";
import type { Assignment, Registration } from "../router/registry.js";
import type { Router } from "../router/router.js";
import { within } from "../runtime/host.js";
import { Loop } from "../runtime/loop.js";
import type { Definitions } from "../workflow/definitions.js";
import { Executor } from "./execute.js";
import { HAND_BACK_MS, Intake } from "./intake.js";
import { type Phase, Runner } from "./runner.js";

export interface WorkerSpec extends Identity, Definitions {
  id: string;
  queue: string;
  concurrency: number;
}

/** How long a stopping worker tries to save its last reports. */
const LAST_REPORTS_MS = 5000;

/** A member of the fleet: it registers, follows its routes, and stops. Its runner does the tasks. */
export class Worker {
  readonly id: string;
  readonly queue: string;
  readonly identity: Identity;
  private readonly router: Router;
  private readonly registration: Registration;
  private readonly intakes: Record<Kind, Intake>;
  private readonly runner: Runner;
  private readonly heartbeat: Loop;
  private readonly handBack: Loop;
  private assignment: Assignment | undefined;
  private consuming = false;
  private stopped: Promise<void> | undefined;
  private phase: Phase = "running";

  static async start(router: Router, spec: WorkerSpec): Promise<Worker> {
    const worker = new Worker(router, spec);
    try {
      const { broker } = router.context;
      await broker.listen("aborted", (taskIds) => worker.runner.leases.onAborted(taskIds));
      await broker.listen("fleet", (queues) => queues.includes(spec.queue) && void worker.heartbeat.now());
      await worker.beat();
    } catch (error) {
      await worker.stop({ grace: 0 });
      throw error;
    }
    router.sweeper.start();
    void worker.heartbeat.now();
    return worker;
  }

  private constructor(router: Router, spec: WorkerSpec) {
    const { id, queue, buildId, current, supported, concurrency } = spec;
    const { context } = router;
    this.id = id;
    this.queue = queue;
    this.identity = { buildId, current, supported };
    this.router = router;
    const executor = new Executor(context.host, buildId, spec);
    const { types } = executor;
    const kinds = KINDS.filter((kind) => types[kind].length > 0);
    if (kinds.length === 0) throw invalid("A worker needs at least one workflow, or an activity with a run function.");
    this.registration = { id, queue, ...this.identity, kinds, types };

    const intake = (kind: Kind): Intake =>
      new Intake(context, kind, concurrency, {
        take: (hint, taskId, requestId) => this.runner.take(kind, hint, taskId, requestId),
        onLost: () => void this.heartbeat.now(),
        restore: (lane) => router.dispatcher.restore(lane),
      });
    this.intakes = { workflow: intake("workflow"), activity: intake("activity") };
    this.runner = new Runner(router, executor, {
      id,
      intakes: this.intakes,
      phase: () => this.phase,
      serves: (task) =>
        this.status === "active" &&
        task.queue === queue &&
        supports(spec, task.family) &&
        kinds.includes(task.kind as Kind),
      checkIn: () => this.heartbeat.now(),
    });
    const beatMs = (): number => Math.min(this.assignment?.heartbeatMs ?? 1000, this.consuming ? Infinity : 1000);
    // The first beat is `start`'s own. A second beside it would register the worker twice.
    this.heartbeat = new Loop(context.host, "The heartbeat", beatMs, async () => this.assignment && this.beat());
    this.handBack = new Loop(
      context.host,
      "Handing hints back",
      () => HAND_BACK_MS / 2,
      async () => {
        for (const kind of kinds) this.intakes[kind].handBackStale();
      },
    );
  }

  /** As of its last heartbeat. */
  get status(): WorkerStatus {
    return this.phase === "running" ? (this.assignment?.status ?? "stale") : "draining";
  }

  /** Claims no more, saves what finishes within the grace (default 30s), and releases the rest. */
  async stop({ grace = "30s" }: { grace?: Duration } = {}): Promise<void> {
    const graceMs = parseDuration("grace", grace);
    this.stopped ??= this.shutDown(graceMs);
    return this.stopped;
  }

  private async beat(): Promise<void> {
    const { registry, context } = this.router;
    const answer = this.assignment && (await registry.heartbeat(this.id, this.phase !== "running"));
    if (this.phase !== "running") return;
    const before = this.assignment?.status;
    this.assignment = !answer || isRefusal(answer) ? await registry.register(this.registration) : answer;
    const { status } = this.assignment;
    if (status !== before)
      context.host.log.info({ worker: this.id, queue: this.queue, ...this.identity }, `The worker is ${status}`);
    // Not awaited after the first time: a broker that is slow to answer must not make the worker stale.
    const following = this.follow();
    if (!before) await following;
  }

  private async follow(): Promise<void> {
    const routes = (this.phase === "running" && this.assignment?.routes) || [];
    const followed = await Promise.all(this.registration.kinds.map((kind) => this.intakes[kind].follow(routes)));
    const wasConsuming = this.consuming;
    this.consuming = followed.every(Boolean);
    if (wasConsuming && !this.consuming) void this.heartbeat.now();
  }

  private async shutDown(graceMs: number): Promise<void> {
    const { tasks, context } = this.router;
    const { host } = context;
    this.phase = "stopping";
    void this.follow();
    void this.heartbeat.now();
    await within(host, graceMs, this.runner.idle());
    this.phase = "releasing";
    this.runner.abortAll();
    await within(host, LAST_REPORTS_MS, this.runner.idle());
    this.phase = "stopped";
    await Promise.all([this.runner.leases.stop(), this.heartbeat.stop(), this.handBack.stop()]);
    await tasks.deregister(this.id).catch((error) => {
      host.log.warn({ error: toFailure(error).message }, "The worker could not sign off; it will go stale");
    });
  }
}
