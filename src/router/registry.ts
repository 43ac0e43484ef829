import { LRUCache } from "lru-cache";
import { admit, isStale, type Member, notRegistered, type WorkerStatus, workerStatus } from "../core/admission.js";
import { unbridgedTypes } from "../core/bridges.js";
import type { Fleet } from "../core/coverage.js";
import type { Draft } from "../core/draft.js";
import type { Refusal } from "../core/errors.js";
import { identityWarning, namedFamilies, supports } from "../core/families.js";
import { formatOf } from "../core/format.js";
import { mixedBuilds } from "../core/mixed-builds.js";
import type { Condition, Gate, Pin, QueueRecord, Run, Task, WorkerRecord } from "../core/model.js";
import { findPause } from "../core/pauses.js";
import { declaredLimits, gateOf, limitOf } from "../core/permits.js";
import { type Branch, branchesOf, rankOf } from "../core/priorities.js";
import { blankQueue, join, leave, noteReturn, passDefault, pin } from "../core/queues.js";
import { defaultTypes, shortfallWarnings } from "../core/shortfall.js";
import type { Report } from "../core/tasks.js";
import { batched } from "../runtime/batcher.js";
import { RELEASE } from "../runtime/release.js";
import { despiteAbandoned } from "./abandoned.js";
import type { Context } from "./context.js";
import type { Dispatcher } from "./dispatcher.js";
import type { Reads } from "./operation.js";

const ROUTES_AT_ONCE = 50;

export type Registration = Omit<
  WorkerRecord,
  "epoch" | "ttlMs" | "heartbeatAt" | "lastClaimAt" | "registeredAt" | "stopping" | "format" | "release"
>;

export interface Assignment {
  status: WorkerStatus;
  /** What to consume now, the most urgent first. */
  routes: Branch[];
  heartbeatMs: number;
}

export type QueueChange = (queue: QueueRecord, workers: WorkerRecord[], now: number) => QueueRecord;

const HEARTBEATS_PER_TTL = 6;
/** Room is kept this long for a task that was called from a gate's line. After that its hint may be lost. */
const CALL_MS = 5000;

/** Workers, their builds, and what a claim is judged by: drains, pauses and limits. */
export class Registry {
  /** Read after the call was made; calls that come together share the read. */
  readonly fleet: () => Promise<Fleet>;
  /** Read in the same way. */
  readonly gate: (id: string) => Promise<Gate>;
  private readonly context: Context;
  private readonly dispatcher: Dispatcher;
  private readonly members = new LRUCache<string, Member>({ max: 10_000 });
  private readonly queues = new LRUCache<string, QueueRecord>({ max: 1000 });

  constructor(context: Context, dispatcher: Dispatcher) {
    this.context = context;
    this.dispatcher = dispatcher;
    const { store, host } = context;
    this.fleet = batched<void, Fleet>(host, async (calls) => {
      const now = store.now();
      const [queues, workers] = await Promise.all([store.queues(), store.workers()]);
      const fleet = { now, queues, workers };
      return calls.map(() => fleet);
    });
    this.gate = batched(host, async (ids: string[]) => {
      const found = await store.gates([...new Set(ids)], store.now() - CALL_MS);
      const byId = new Map(found.map((gate) => [gate.id, gate]));
      return ids.map((id) => structuredClone(byId.get(id) as Gate));
    });
  }

  async register(registration: Registration): Promise<Assignment> {
    const { store, host, workerTtlMs, format } = this.context;
    const warning = identityWarning(registration);
    if (warning) host.log.warn({ worker: registration.id }, warning);
    // With MongoDB away, each route below would wait out the outage in turn.
    await store.ping();
    // Routes first, so that a worker gives no coverage before there is anything for it to consume.
    // With the broker away they are listed all the same, and made at their first use.
    const routes = namedFamilies(registration).map((family) => ({ queue: registration.queue, family }));
    while (routes.length > 0) {
      await Promise.allSettled(routes.splice(0, ROUTES_AT_ONCE).map((route) => this.dispatcher.open(route)));
    }
    const worker = {
      ...registration,
      format,
      release: RELEASE,
      epoch: host.id(),
      ttlMs: workerTtlMs,
      heartbeatAt: store.now(),
      registeredAt: store.now(),
    };
    await this.noteReturn(worker);
    await store.saveWorker(worker);
    let peers: WorkerRecord[] = [];
    await this.changeQueue(worker.queue, (queue, workers, now) => {
      peers = workers.filter(({ buildId }) => buildId === worker.buildId);
      return join(queue, worker, workers, now);
    });
    for (const { message } of mixedBuilds(peers, store.now())) host.log.warn({ worker: worker.id }, message);
    return this.assign(worker);
  }

  async heartbeat(workerId: string, condition: Condition = {}): Promise<Assignment | Refusal> {
    const { store, format } = this.context;
    const cached = this.members.get(workerId)?.worker;
    const [last] = cached && !isStale(cached, store.now()) ? [cached] : await store.workers({ id: workerId });
    if (last && isStale(last, store.now())) await this.noteReturn(last);
    const beat = { heartbeatAt: store.now(), ...condition };
    let worker = await store.touchWorker(workerId, beat);
    // A worker in another language has the format of its server, which may have been upgraded since it registered.
    if (worker && formatOf(worker) < format)
      worker = await store.touchWorker(workerId, { ...beat, format, release: RELEASE });
    return worker ? this.assign(worker) : notRegistered();
  }

  /** With `onlyIfSilent`, a heartbeat that came since `worker` was read keeps it. */
  async remove(worker: WorkerRecord, onlyIfSilent = false): Promise<void> {
    await this.changeQueue(worker.queue, (queue) => leave(queue, worker));
    await this.context.store.removeWorker(worker.id, onlyIfSilent ? worker.heartbeatAt : undefined);
    this.members.delete(worker.id);
  }

  /**
   * The record to admit a claim by. A cached one is good enough to grant on, since the commit checks its epoch,
   * but never to refuse on.
   */
  async member(workerId: string, task: Task, reads: Reads): Promise<Member | undefined> {
    const now = this.context.store.now();
    const cached = reads.fresh ? undefined : this.members.get(workerId);
    const grants = cached && !admit(cached, task, now) && !findPause(cached.queue, task, now);
    const member = grants ? cached : await this.readMember(workerId, reads);
    const limit = limitOf(member?.queue, task);
    if (!member || !limit || task.state !== "ready") return member;
    const id = gateOf(task, limit);
    return { ...member, gate: await reads.once(`gate ${id}`, () => this.gate(id)) };
  }

  private readMember(workerId: string, reads: Reads): Promise<Member | undefined> {
    const { store } = this.context;
    return reads.once(`worker ${workerId}`, async () => {
      const [worker] = await store.workers({ id: workerId });
      if (!worker) this.members.delete(workerId);
      return worker && this.remember(worker);
    });
  }

  /** The workers of the member's queue whose claim of the task would be admitted. */
  async takers({ queue }: Member, task: Task, reads: Reads): Promise<WorkerRecord[]> {
    const { store } = this.context;
    const workers = await reads.once(`workers ${task.queue}`, () => store.workers({ queue: task.queue }));
    return workers.filter((worker) => !admit({ worker, queue }, task, store.now()));
  }

  async pin(
    draft: Draft,
    reads: Reads,
    run: Pick<Run, "queue" | "workflowId">,
    wishes?: { request?: string; starter?: string },
  ): Promise<Pin> {
    if (wishes?.request) return pin(undefined, run.workflowId, wishes);
    return pin(await this.queue(draft, reads, run.queue), run.workflowId, wishes);
  }

  /** The commit checks the version of a cached record, so a drain or promotion acts on the very next start. */
  async queue(draft: Draft, reads: Reads, name: string): Promise<QueueRecord | undefined> {
    const cached = reads.fresh ? undefined : this.queues.get(name);
    if (cached) draft.queues.set(name, cached.version);
    const [record] = cached ? [cached] : await reads.once(`queue ${name}`, () => this.context.store.queues(name));
    if (!cached) this.queues.set(name, record);
    return record;
  }

  /** Adds where a continue-as-new with `upgrade` goes. */
  async withUpgrade(
    draft: Draft,
    reads: Reads,
    run: Pick<Run, "queue" | "workflowId">,
    report: Report,
  ): Promise<Report> {
    if (report.type !== "decide") return report;
    const { end } = report.decision;
    return end?.type === "continue" && end.upgrade ? { ...report, upgrade: await this.pin(draft, reads, run) } : report;
  }

  /** Changes a queue's record, starting over if another process changed it first. */
  async changeQueue(name: string, change: QueueChange, always = false): Promise<QueueRecord> {
    const { store, host } = this.context;
    for (;;) {
      const now = store.now();
      const [[before = blankQueue(name)], workers] = await Promise.all([
        store.queues(name),
        store.workers({ queue: name }),
      ]);
      const changed = change(before, workers, now);
      const passed = passDefault(changed, workers, now);
      const after = {
        ...passed,
        types: defaultTypes(passed, workers),
        limits: declaredLimits(passed, workers, now),
        unbridged: unbridgedTypes(passed, workers, now),
      };
      if (!always && JSON.stringify(after) === JSON.stringify(before)) return before;
      const saved = { ...after, version: before.version + 1 };
      if (!(await store.saveQueue(saved))) continue;
      for (const warning of shortfallWarnings(changed, passed, workers, now)) host.log.warn({ queue: name }, warning);
      const terms = ({ limits, unbridged }: QueueRecord): string => JSON.stringify([limits, unbridged]);
      if (terms(saved) !== terms(before)) await this.replaceEpochs(name);
      return saved;
    }
  }

  /**
   * Makes a build's drain sharp. Without a build it does so for a pause or a new limit. A claim reads its worker and then
   * the intent, and commits only under the epoch that it read; a drain writes the intent and then this. So a claim either
   * saw the intent, or ends before this returns.
   */
  async replaceEpochs(queue: string, buildId?: string): Promise<void> {
    const { store, host } = this.context;
    await despiteAbandoned(this.context, () => store.replaceEpochs(queue, buildId, host.id()));
  }

  /** Makes sharp the drain of a family's builds, which the record holds already. */
  async fenceDrained({ name, builds }: QueueRecord, family: string): Promise<void> {
    for (const { buildId, current } of builds) if (current === family) await this.replaceEpochs(name, buildId);
    this.context.broker.announce("fleet", [name]);
  }

  /** Before the worker's record is written, from when on a sweeper may pass the default to its build. */
  private async noteReturn({ queue: name, buildId }: WorkerRecord): Promise<void> {
    if ((await this.context.store.workers({ queue: name })).length === 0) return;
    await this.changeQueue(name, (queue, workers, now) => noteReturn(queue, buildId, workers, now));
  }

  private async remember(worker: WorkerRecord): Promise<Member> {
    const [queue] = await this.context.store.queues(worker.queue);
    const member = { worker, queue };
    this.members.set(worker.id, member);
    return member;
  }

  private async assign(worker: WorkerRecord): Promise<Assignment> {
    const [member, routes] = await Promise.all([this.remember(worker), this.context.store.routes(worker.queue)]);
    const status = workerStatus(member, worker.heartbeatAt);
    const supported = routes.filter((route) => status === "active" && supports(worker, route.family));
    const branches = supported.flatMap(branchesOf).sort((a, b) => rankOf(a) - rankOf(b));
    return { status, routes: branches, heartbeatMs: worker.ttlMs / HEARTBEATS_PER_TTL };
  }
}
