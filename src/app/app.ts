import { hostname } from "node:os";
import { KinrouteError } from "../core/errors.js";
import { cleanIdentity, type IdentityOptions, resolveIdentity } from "../core/families.js";
import { FORMAT, type Formatted } from "../core/format.js";
import { checkId, checkName, invalid, quote } from "../core/names.js";
import { checkOptions } from "../core/options.js";
import type { Received } from "../core/received.js";
import { Ops } from "../ops/ops.js";
import {
  type NamedScheduleOptions,
  type ScheduleOptions,
  type ScheduleView,
  scheduleSpec,
  scheduleView,
} from "../ops/schedules.js";
import { type NamedStartOptions, type StartOptions, startRequest } from "../ops/start-request.js";
import type { Context } from "../router/context.js";
import { Router } from "../router/router.js";
import { briefly } from "../runtime/persist.js";
import type { Delegate } from "../worker/execute.js";
import { Worker } from "../worker/worker.js";
import type { ActivityDefinition, Definitions, WorkflowDefinition } from "../workflow/definitions.js";
import { RunHandle } from "./handle.js";
import type { Settings } from "./settings.js";

export interface WorkerOptions extends Definitions, IdentityOptions {
  queue: string;
  /** Slots for activities, and as many again for workflow tasks. Default 64. */
  concurrency?: number;
  /** Unique among live workers. Default: the host's name and a random part. */
  id?: string;
}

const WORKER_OPTIONS = [
  "queue",
  "workflows",
  "activities",
  "concurrency",
  "id",
  "buildId",
  "current",
  "supported",
] as const;

/** A connection to one namespace: it starts runs, hosts workers and operates the fleet. */
export class App {
  readonly ops: Ops;
  /** @internal */
  readonly router: Router;
  /** @internal */
  readonly settings: Settings;
  private readonly workers = new Set<Promise<Worker>>();
  private readonly warnedQueues = new Set<string>();
  private closed: Promise<void> | undefined;

  /** @internal */
  constructor(services: Pick<Context, "store" | "broker" | "host"> & Formatted, settings: Settings, source: string) {
    const { namespace, leaseMs, workerTtlMs, retentionMs } = settings;
    this.settings = settings;
    this.router = new Router({ format: FORMAT, ...services, namespace, leaseMs, workerTtlMs, retentionMs });
    this.ops = new Ops(this.router, source);
  }

  /** Returns once MongoDB has the run. An activity makes a run of that one task. */
  start<I, O>(
    definition: WorkflowDefinition<I, O> | ActivityDefinition<I, O>,
    input: NoInfer<I>,
    options: StartOptions,
  ): Promise<RunHandle<Received<O>>>;
  start(type: string, input: unknown, options: NamedStartOptions): Promise<RunHandle>;
  async start(
    what: WorkflowDefinition | ActivityDefinition | string,
    input: unknown,
    options: NamedStartOptions,
  ): Promise<RunHandle> {
    const { host } = this.open().context;
    const request = startRequest(what, input, options, this.settings.current);
    request.buildId = this.settings.buildId;
    const runId = host.id();
    const started = await briefly(host, () => this.open().runs.start(request, runId));
    const { queue, pinnedBy, workflowId } = started.run;
    if (started.created && pinnedBy === "default" && !this.warnedQueues.has(queue) && this.warnedQueues.size < 1000) {
      this.warnedQueues.add(queue);
      const message = `No worker has ever served queue ${quote(queue)}, so its runs wait for the first one, and take its family.`;
      host.log.warn({}, message);
    }
    return new RunHandle(this.router, this.ops, workflowId, started);
  }

  /** Creates a schedule, or changes it. It is safe to call at every boot: a pause and the times that are due stay. */
  schedule<I, O>(
    id: string,
    definition: WorkflowDefinition<I, O> | ActivityDefinition<I, O>,
    input: NoInfer<I>,
    options: ScheduleOptions,
  ): Promise<ScheduleView>;
  schedule(id: string, type: string, input: unknown, options: NamedScheduleOptions): Promise<ScheduleView>;
  async schedule(
    id: string,
    what: WorkflowDefinition | ActivityDefinition | string,
    input: unknown,
    options: NamedScheduleOptions,
  ): Promise<ScheduleView> {
    const spec = scheduleSpec(id, what, input, options);
    return scheduleView(await briefly(this.open().context.host, () => this.open().schedules.set(spec)));
  }

  run<O = unknown>(id: string): RunHandle<O> {
    return new RunHandle(this.open(), this.ops, checkId("workflow id", id));
  }

  /** Returns once the worker is registered and consuming. */
  async startWorker(options: WorkerOptions): Promise<Worker> {
    checkOptions("startWorker", options, WORKER_OPTIONS);
    return this.hostWorker(options);
  }

  /** @internal */
  async hostWorker(options: WorkerOptions, delegate?: Delegate): Promise<Worker> {
    // `close` stops only the workers that it finds.
    if (this.closed) throw new KinrouteError("closed", "The app is closed.");
    const { settings } = this;
    const {
      buildId = settings.buildId,
      current = settings.current,
      supported = settings.supported,
    } = cleanIdentity(options);
    const { concurrency = 64, id = `${hostname().slice(0, 64)}-${this.router.context.host.id()}` } = options;
    if (!Number.isInteger(concurrency) || concurrency < 1)
      throw invalid("The concurrency must be a whole number from 1.");
    const worker = Worker.start(this.open(), {
      ...options,
      ...resolveIdentity({ buildId, current, supported }),
      id: checkName("worker id", id),
      queue: checkName("task queue", options.queue),
      concurrency,
      delegate,
    });
    const forget = (): void => void this.workers.delete(worker);
    this.workers.add(worker);
    worker.then(({ life }) => life.signal.addEventListener("abort", forget), forget);
    return worker;
  }

  /** Stops its workers first, so that no handler loses the database under it. */
  close(): Promise<void> {
    this.closed ??= Promise.allSettled([...this.workers].map(async (worker) => (await worker).stop())).then(() =>
      this.router.close(),
    );
    return this.closed;
  }

  private open(): Router {
    if (this.router.closing) throw new KinrouteError("closed", "The app is closed.");
    return this.router;
  }
}
