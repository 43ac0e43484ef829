import { defines, type Vitals, type WorkerStatus } from "../core/admission.js";
import { type Duration, parseDuration } from "../core/duration.js";
import { isRefusal, toFailure } from "../core/errors.js";
import { supports } from "../core/families.js";
import { type Identity, KINDS, type Kind } from "../core/model.js";
import { invalid } from "../core/names.js";
import { checkOptions } from "../core/options.js";
import type { Assignment, Registration } from "../router/registry.js";
import type { Router } from "../router/router.js";
import { within } from "../runtime/host.js";
import { Loop } from "../runtime/loop.js";
import type { Definitions } from "../workflow/definitions.js";
import { answerers } from "./answers.js";
import { type Delegate, Executor } from "./execute.js";
import { HAND_BACK_MS, Intake } from "./intake.js";
import { type Phase, Runner } from "./runner.js";
import { Troubles } from "./troubles.js";

export interface WorkerSpec extends Identity, Definitions {
  id: string;
  queue: string;
  concurrency: number;
  /** In place of definitions. */
  delegate?: Delegate;
}

/** How long a stopping worker tries to save its last reports. */
const LAST_REPORTS_MS = 5000;
const AWAITS = { active: undefined, draining: "resume", stale: "registration" } as const;

/** A member of the fleet: it registers, follows its routes, and stops. Its runner does the tasks. */
export class Worker {
  readonly id: string;
  readonly queue: string;
  readonly identity: Identity;
  /** @internal Aborted once it has stopped. */
  readonly life = new AbortController();
  private readonly router: Router;
  private readonly registration: Registration;
  private readonly intakes: Record<Kind, Intake>;
  private readonly runner: Runner;
  private readonly concurrency: number;
  private readonly delegate: Delegate | undefined;
  private readonly troubles: Troubles;
  private readonly heartbeat: Loop;
  private readonly handBack: Loop;
  private assignment: Assignment | undefined;
  private consuming = false;
  /** MongoDB did not answer, so it leaves the hints to workers that can claim until a heartbeat gets through. */
  private cutOff = false;
  private stopped: Promise<void> | undefined;
  /** One timer for each call of `stop`. The first to fire ends the grace. */
  private readonly graces: (() => void)[] = [];
  private endGrace = (): void => {};
  private phase: Phase = "running";

  static async start(router: Router, spec: WorkerSpec): Promise<Worker> {
    const worker = new Worker(router, spec);
    router.logFailures();
    try {
      const { broker } = router.context;
      const { signal } = worker.life;
      await broker.listen("aborted", (taskIds) => worker.runner.leases.onAborted(taskIds), signal);
      await broker.listen("fleet", (queues) => queues.includes(spec.queue) && void worker.heartbeat.now(), signal);
      router.recovered.offerTo(spec.id, (lane, taskIds) => worker.intakes[lane.kind].offer(lane, taskIds), signal);
      if (worker.registration.kinds.includes("workflow")) {
        worker.registration.answers = await router.questions.answerAs(spec.id, answerers(router.context, spec));
      }
      await worker.beat();
      // So that it is not taken for coverage from the moment that it says it is ready.
      if (worker.troubles.current.length > 0) await worker.heartbeat.now();
    } catch (error) {
      await worker.stop({ grace: 0 });
      throw error;
    }
    router.sweeper.start();
    void worker.heartbeat.now();
    return worker;
  }

  private constructor(router: Router, spec: WorkerSpec) {
    const { id, queue, buildId, current, supported, concurrency, delegate } = spec;
    const { context } = router;
    this.id = id;
    this.queue = queue;
    this.identity = { buildId, current, supported };
    this.router = router;
    this.concurrency = concurrency;
    this.delegate = delegate;
    const executor = new Executor(context, buildId, spec, delegate);
    const { types, digests, policies } = executor;
    const kinds: Kind[] = delegate ? ["activity"] : KINDS.filter((kind) => types[kind].length > 0);
    if (kinds.length === 0) throw invalid("A worker needs at least one workflow, or an activity with a run function.");
    this.registration = { id, queue, ...this.identity, kinds, ...(!delegate && { types, digests, policies }) };
    if (delegate) delegate.onTrouble = () => void this.follow();

    const intake = (kind: Kind): Intake =>
      new Intake(context, kind, concurrency, {
        take: (hint, taskId, requestId) => this.runner.take(kind, hint, taskId, requestId),
        onBehind: () => this.runner.announceClaims(),
        onLost: () => void this.heartbeat.now(),
        restore: (lane) => router.dispatcher.restore(lane),
      });
    this.intakes = { workflow: intake("workflow"), activity: intake("activity") };
    this.troubles = new Troubles(context, id, Object.values(this.intakes));
    this.runner = new Runner(router, executor, {
      id,
      intakes: this.intakes,
      phase: () => this.phase,
      serves: (task) =>
        this.status === "active" &&
        task.queue === queue &&
        supports(spec, task.family) &&
        defines(this.registration, task),
      checkIn: () => this.heartbeat.now(),
      onOutage: () => {
        this.withdraw();
        void this.heartbeat.now();
      },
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
        this.review();
      },
    );
  }

  /** As of its last heartbeat. */
  get status(): WorkerStatus {
    return this.phase === "running" ? (this.assignment?.status ?? "stale") : "draining";
  }

  /** @internal */
  get vitals(): Vitals {
    const awaits = this.phase === "running" ? AWAITS[this.status] : "exit";
    return { awaits, stuck: this.troubles.hopeless && this.runner.stuck >= this.concurrency };
  }

  /**
   * Claims no more, saves what finishes within the grace (default 30s), and releases the rest. Another call can end
   * the grace sooner, never later; one that names no grace only waits.
   */
  async stop(options: { grace?: Duration } = {}): Promise<void> {
    checkOptions("stop", options, ["grace"]);
    const { grace } = options;
    const graceMs = parseDuration("grace", grace ?? "30s");
    if (this.phase === "running" || (this.phase === "stopping" && grace !== undefined)) {
      this.graces.push(this.router.context.host.after(graceMs, () => this.endGrace()));
    }
    this.stopped ??= this.shutDown();
    return this.stopped;
  }

  private async beat(): Promise<void> {
    const before = this.assignment?.status;
    try {
      this.assignment = await this.askForAssignment();
    } catch (error) {
      this.withdraw();
      throw error;
    }
    if (this.phase !== "running") return;
    this.cutOff = false;
    const { status } = this;
    if (status !== before) {
      const fields = { worker: this.id, queue: this.queue, ...this.identity };
      this.router.context.host.log.info(fields, `The worker is ${status}`);
    }
    // Not awaited after the first time: a broker that is slow to answer must not make the worker stale.
    const following = this.follow();
    if (!before) return following;
    const route = this.assignment?.routes[0];
    void this.troubles.probe(route && { ...route, kind: this.registration.kinds[0] as Kind });
  }

  private async askForAssignment(): Promise<Assignment | undefined> {
    const { registry } = this.router;
    const troubles = this.troubles.current;
    const stopping = this.phase !== "running";
    const answer = this.assignment && (await registry.heartbeat(this.id, { troubles, ...(stopping && { stopping }) }));
    if (this.phase !== "running") return this.assignment;
    return !answer || isRefusal(answer) ? this.router.join({ ...this.registration, troubles }) : answer;
  }

  private withdraw(): void {
    this.cutOff = true;
    this.consuming = false;
    void this.follow();
  }

  private async follow(): Promise<void> {
    const able = this.phase === "running" && !this.cutOff && this.delegate?.trouble === undefined;
    const routes = (able && this.assignment?.routes) || [];
    const followed = await Promise.all(this.registration.kinds.map((kind) => this.intakes[kind].follow(routes)));
    const wasConsuming = this.consuming;
    this.consuming = !this.cutOff && followed.every(Boolean);
    if (wasConsuming && !this.consuming) void this.heartbeat.now();
    this.review();
  }

  private review(): void {
    if (this.phase !== "running" || this.cutOff) return;
    const fullOfAborted = this.runner.stuck >= this.concurrency;
    if (this.troubles.review(fullOfAborted, this.delegate?.trouble)) void this.heartbeat.now();
  }

  private async shutDown(): Promise<void> {
    const { tasks, context } = this.router;
    const { host } = context;
    this.phase = "stopping";
    void this.follow();
    void this.heartbeat.now();
    await new Promise<void>((resolve) => {
      this.endGrace = resolve;
      void this.runner.idle().then(resolve);
    });
    for (const cancel of this.graces) cancel();
    this.phase = "releasing";
    this.runner.leases.releaseAll();
    await within(host, LAST_REPORTS_MS, this.runner.idle());
    this.phase = "stopped";
    this.router.questions.leave(this.id);
    await Promise.all([this.runner.leases.stop(), this.heartbeat.stop(), this.handBack.stop(), this.delegate?.close()]);
    await tasks.deregister(this.id).catch((error) => {
      host.log.warn({ error: toFailure(error).message }, "The worker could not sign off; it will go stale");
    });
    this.life.abort();
  }
}
