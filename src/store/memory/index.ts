import type { Commit } from "../../core/commit.js";
import type { HistoryEvent } from "../../core/events.js";
import { formatOf } from "../../core/format.js";
import {
  type Answer,
  type AuditEntry,
  formatKey,
  type Gate,
  type GateRecord,
  type Kind,
  type Lane,
  type ListedRoute,
  type QueueRecord,
  type Route,
  type Run,
  routeKey,
  runIdOf,
  type Task,
  type TaskKind,
  type TaskState,
  type WorkerRecord,
} from "../../core/model.js";
import { pageLength, type RunHead, SMALL_BYTES } from "../../core/pages.js";
import { isParked } from "../../core/parking.js";
import { type Branch, branchName } from "../../core/priorities.js";
import type { Retention } from "../../core/retention.js";
import type { BriefRollout, Rollout } from "../../core/rollout/record.js";
import type { Tally } from "../../core/rollout/tally.js";
import { eventBytes } from "../../core/run-state.js";
import { dueAt, type Schedule } from "../../core/schedules.js";
import { matches, type RunFilter } from "../../core/selection.js";
import { sortOf } from "../../core/standing.js";
import { paged, placeInTime, placeOf, sortedBy } from "../order.js";
import { AUDIT_MS, RECEIPT_MS } from "../retention.js";
import {
  type Completed,
  type Counts,
  type Heartbeat,
  type Outcomes,
  type Page,
  PORTION_BYTES,
  RECENT_MS,
  type RouteCount,
  type RunPage,
  type ScheduleFilter,
  type Skipped,
  type Store,
  type Stretch,
  type Tail,
  type TaskFilter,
} from "../store.js";

/** The store without MongoDB. It uses no timer and no I/O, so a seeded simulation repeats exactly. */
export class MemoryStore implements Store {
  readonly now: () => number;
  readonly #runs = new Map<string, Run>();
  readonly #pastRuns = new Map<string, Run>();
  #retention: Retention | undefined;
  /** By run id, then by `from`. */
  readonly #segments = new Map<string, Map<number, HistoryEvent[]>>();
  readonly #tails = new Map<string, Tail>();
  readonly #tasks = new Map<string, Task>();
  /** When each expires. */
  readonly #receipts = new Map<string, number>();
  readonly #answers = new Map<string, Answer>();
  readonly #gates = new Map<string, GateRecord>();
  readonly #schedules = new Map<string, Schedule>();
  readonly #queues = new Map<string, QueueRecord>();
  readonly #rollouts = new Map<string, Rollout>();
  readonly #tallies = new Map<string, Tally>();
  readonly #workers = new Map<string, WorkerRecord>();
  readonly #routes = new Map<string, ListedRoute>();
  readonly #audit = new Map<string, { entry: AuditEntry; expiresAt: number }>();

  constructor(now: () => number = Date.now) {
    this.now = now;
  }

  async commit(commit: Commit): Promise<boolean> {
    if (!this.#allows(commit)) return false;
    this.#apply(copy(commit));
    return true;
  }

  #allows(commit: Commit): boolean {
    const { grants, segments, newRuns, changedRuns, newTasks, changedTasks, finishedTasks, receipts, queues } = commit;
    const held = [...changedTasks.map(({ task, was }) => ({ id: task.id, was })), ...finishedTasks];
    return (
      distinct(segments, ({ runId, from }) => `${runId}:${from}`) &&
      distinct(newRuns, ({ run }) => run.workflowId) &&
      distinct([...newTasks, ...held], ({ id }) => id) &&
      distinct(receipts, (id) => id) &&
      grants.every(({ workerId, epoch }) => this.#workers.get(workerId)?.epoch === epoch) &&
      segments.every(({ runId, from }) => !this.#segments.get(runId)?.has(from)) &&
      newRuns.every(({ run, replaces }) => this.#runs.get(run.workflowId)?.runId === replaces) &&
      changedRuns.every(({ workflowId }) => this.#runs.has(workflowId)) &&
      newTasks.every(({ id }) => !this.#tasks.has(id)) &&
      held.every(({ id, was }) => this.#tasks.get(id)?.version === was) &&
      commit.gates.every(({ id, version }) => (this.#gates.get(id)?.version ?? 0) === version - 1) &&
      distinct(commit.schedules, ({ schedule }) => schedule.id) &&
      commit.schedules.every(({ schedule, was }) => this.#schedules.get(schedule.id)?.revision === was) &&
      receipts.every((id) => !this.#remembers(id)) &&
      queues.every(([name, version]) => this.#queues.get(name)?.version === version)
    );
  }

  #apply(commit: Commit): void {
    for (const { workerId, at } of commit.grants) (this.#workers.get(workerId) as WorkerRecord).lastClaimAt = at;
    for (const { runId, from, events, standing } of commit.segments) {
      this.#segments.set(runId, (this.#segments.get(runId) ?? new Map()).set(from, events));
      this.#tails.set(runId, { from, standing });
    }
    for (const run of commit.changedRuns) this.#runs.set(run.workflowId, run);
    for (const { run } of commit.newRuns) this.#runs.set(run.workflowId, run);
    for (const run of commit.pastRuns) this.#pastRuns.set(run.runId, run);
    for (const task of commit.newTasks) this.#tasks.set(task.id, task);
    // A changed task may have been read without its input.
    for (const { task } of commit.changedTasks) {
      this.#tasks.set(task.id, { ...task, input: this.#tasks.get(task.id)?.input });
    }
    for (const { id } of commit.finishedTasks) this.#tasks.delete(id);
    for (const id of commit.abortedTasks) this.#tasks.delete(id);
    for (const { ids, format } of commit.raisedTasks) {
      for (const task of pick(this.#tasks, ids))
        this.#tasks.set(task.id, { ...task, format, version: task.version + 1 });
    }
    for (const gate of commit.gates) this.#gates.set(gate.id, gate);
    for (const [receipt, answer] of commit.answers) {
      this.#answers.set(receipt, answer);
      this.#receipts.set(receipt, this.now() + RECEIPT_MS);
    }
    for (const { schedule } of commit.schedules) this.#schedules.set(schedule.id, schedule);
    for (const id of commit.receipts) this.#receipts.set(id, this.now() + RECEIPT_MS);
  }

  #remembers(receipt: string): boolean {
    return (this.#receipts.get(receipt) ?? -Infinity) > this.now();
  }

  async runs(workflowIds: string[], skipped?: Skipped): Promise<Run[]> {
    return pick(this.#runs, portion(this.#runs, workflowIds, skipped));
  }

  async completed(wanted: Pick<Run, "workflowId" | "runId">[]): Promise<Completed[]> {
    const runIds = new Set(wanted.map(({ runId }) => runId));
    const current = await this.runs([...new Set(wanted.map(({ workflowId }) => workflowId))], new Set());
    const runs = current.filter(({ status, runId }) => status === "completed" && runIds.has(runId));
    return runs.map(({ workflowId, runId, result }) => ({ workflowId, runId, result }));
  }

  async heads(workflowIds: string[]): Promise<RunHead[]> {
    return pick(this.#runs, workflowIds).map(headOf);
  }

  async outcomes(runs: Pick<Run, "workflowId" | "runId">[]): Promise<Outcomes> {
    const found = runs.flatMap(({ workflowId, runId }) => {
      const current = this.#runs.get(workflowId);
      return (current?.runId === runId ? current : this.#pastRuns.get(runId)) ?? [];
    });
    return new Map(found.map(({ runId, result, error }) => [runId, copy({ result, error })]));
  }

  async pastRun(runId: string): Promise<Run | undefined> {
    return pick(this.#pastRuns, [runId])[0];
  }

  async endOfPastChain(chainId: string): Promise<RunHead | undefined> {
    const last = [...this.#pastRuns.values()].find((run) => run.start.chainId === chainId && !run.nextRunId);
    return last && headOf(last);
  }

  async pastRuns(workflowId: string, page: Page): Promise<RunHead[]> {
    const runs = where(this.#pastRuns, { workflowId });
    return paged(runs, (run) => placeInTime(run, run.runId), page, true).map(headOf);
  }

  async findRuns(filter: RunFilter, page: RunPage): Promise<RunHead[]> {
    const runs = where(this.#runs).filter((run) => matches(filter, run));
    return paged(runs, (run) => placeOf(run, page.newest), page, page.newest).map(headOf);
  }

  async openRuns(family: string, examples: number): Promise<{ count: number; examples: string[] }> {
    const ids = where(this.#runs, { family, status: "running" }).map((run) => run.workflowId);
    return { count: ids.length, examples: paged(ids, (id) => id, { limit: examples }) };
  }

  async events(wanted: Stretch[], skipped?: Skipped): Promise<Map<string, HistoryEvent[]>> {
    let bytes = 0;
    const read = ({ runId, from, to = Infinity }: Stretch): HistoryEvent[] => {
      const segments = this.#segments.get(runId);
      const events: HistoryEvent[] = [];
      for (let next = segments?.get(from); next?.length; next = segments?.get(from + events.length)) {
        if (from + events.length >= to || (bytes >= PORTION_BYTES && skipped?.add(runId))) break;
        for (const event of next) {
          events.push(event);
          bytes += eventBytes(event);
        }
      }
      return copy(events);
    };
    return new Map(wanted.map((stretch) => [stretch.runId, read(stretch)]));
  }

  async eventPage(runId: string, from: number, limit: number): Promise<HistoryEvent[]> {
    const parts = [...(this.#segments.get(runId) ?? [])]
      .map(([at, events]) => events.slice(Math.max(0, from - at), Math.max(0, from + limit - at)))
      .filter((events) => events.length > 0);
    return copy(parts.slice(0, pageLength(parts, sizeOf)).flat());
  }

  async historyBytes(runIds: string[]): Promise<Map<string, number>> {
    const stored = runIds.filter((runId) => this.#segments.has(runId));
    const segmentsOf = (runId: string): HistoryEvent[][] => [...(this.#segments.get(runId)?.values() ?? [])];
    return new Map(stored.map((runId) => [runId, segmentsOf(runId).reduce((sum, one) => sum + sizeOf(one), 0)]));
  }

  async tails(runIds: string[]): Promise<Map<string, Tail>> {
    const stored = runIds.filter((runId) => this.#tails.has(runId));
    return new Map(stored.map((runId) => [runId, copy(this.#tails.get(runId) as Tail)]));
  }

  async receipts(ids: string[]): Promise<Set<string>> {
    return new Set(ids.filter((id) => this.#remembers(id)));
  }

  async answers(receipts: string[]): Promise<Map<string, Answer>> {
    const known = receipts.filter((receipt) => this.#remembers(receipt) && this.#answers.has(receipt));
    return new Map(known.map((receipt) => [receipt, structuredClone(this.#answers.get(receipt) as Answer)]));
  }

  async tasks(ids: string[], skipped?: Skipped): Promise<Task[]> {
    return pick(this.#tasks, portion(this.#tasks, ids, skipped));
  }

  async tasksOfRuns(runIds: string[]): Promise<Task[]> {
    const wanted = new Set(runIds);
    return withoutInput(where(this.#tasks).filter((task) => wanted.has(runIdOf(task.id))));
  }

  async sampleTasks(runIds: string[]): Promise<Task[]> {
    const byId = (tasks: Task[]): Task[] => sortedBy(tasks, (task) => task.id);
    const due = (task: Task): number => (isWork(task) ? 0 : task.at);
    const tasks = byId(await this.tasksOfRuns(runIds)).sort((a, b) => due(a) - due(b));
    const sorts = groups(tasks, (task) => JSON.stringify([runIdOf(task.id), sortOf(task, this.now())]));
    return byId(sorts.map(([task]) => (task.message?.type === "timer" ? task : { ...task, message: undefined })));
  }

  async checkpoints(runId: string, limit: number): Promise<Task[]> {
    const tasks = (await this.tasksOfRuns([runId])).filter((task) => task.checkpoint);
    return tasks.sort((a, b) => (b.checkpoint?.at ?? 0) - (a.checkpoint?.at ?? 0)).slice(0, limit);
  }

  async findTasks({ buildId, workerId, problem, lanes, ...fields }: TaskFilter, page: Page): Promise<Task[]> {
    const tasks = where(this.#tasks, fields)
      .filter((task) => isWork(task) && has(task.lease, { buildId, workerId }) && has(task.problem, { code: problem }))
      .filter((task) => lanes?.some((lane) => formatKey(lane) === formatKey(task)) ?? true);
    return withoutInput(paged(tasks, (task) => task.id, page));
  }

  async lanes(state: TaskState, by: number): Promise<Lane<TaskKind>[]> {
    const due = where(this.#tasks, { state }).filter((task) => task.at <= by);
    return groups(due, formatKey).map(([task]) => laneOf(task));
  }

  async oldest(lane: Lane<TaskKind>, state: TaskState, by: number, limit: number): Promise<Task[]> {
    const due = where(this.#tasks, { state }).filter((task) => formatKey(task) === formatKey(lane) && task.at <= by);
    return withoutInput(due.sort((a, b) => a.at - b.at).slice(0, limit));
  }

  async recovered(lane: Lane, by: number, limit: number): Promise<Task[]> {
    const ready = await this.oldest(lane, "ready", by, Infinity);
    return ready.filter(({ problem }) => problem?.code === "lease_expired").slice(0, limit);
  }

  async counts(): Promise<Counts> {
    const open = where(this.#runs, { status: "running" });
    const tasks = where(this.#tasks).filter(isWork);
    const recent = { statuses: ["failed"], since: this.now() - RECENT_MS } as const;
    return {
      openRuns: groups(open, formatKey).map((runs) => ({ ...laneOf(runs[0]), count: runs.length })),
      tasks: groups(tasks, (task) => `${task.state}\n${formatKey(task)}`).map((group) => ({
        ...laneOf(group[0]),
        state: group[0].state,
        count: group.length,
        oldestAt: group.reduce((least, task) => Math.min(least, task.at), Infinity),
      })),
      diverged: countByRoute(tasks.filter((task) => task.problem?.code === "replay_diverged")),
      bugs: countByRoute(tasks.filter((task) => task.problem?.code === "workflow_bug")),
      failed: countByRoute(where(this.#runs).filter((run) => matches(recent, run))),
    };
  }

  async leases(queue: string): Promise<Map<string, number>> {
    const builds = where(this.#tasks, { queue, state: "leased" }).flatMap((task) => task.lease?.buildId ?? []);
    return new Map(groups(builds, (id) => id).map((group) => [group[0], group.length]));
  }

  async gates(ids: string[], calledSince: number): Promise<Gate[]> {
    return ids.map((id) => {
      const inState = (state: TaskState): Task[] => where(this.#tasks, { gate: id, state });
      return {
        ...copy(this.#gates.get(id) ?? { id, version: 0, spent: [] }),
        leased: inState("leased").length,
        called: inState("ready").filter(({ parkedAt, at }) => parkedAt !== undefined && at >= calledSince).length,
        hasLine: inState("limited").length > 0,
      };
    });
  }

  async parkedGates(page: Page): Promise<string[]> {
    const gates = where(this.#tasks)
      .filter(isParked)
      .map((task) => task.gate as string);
    return paged([...new Set(gates)], (gate) => gate, page);
  }

  async parked(gate: string, format: number, limit: number): Promise<Task[]> {
    const line = where(this.#tasks, { gate }).filter((task) => isParked(task) && formatOf(task) <= format);
    return withoutInput(line.sort((a, b) => (a.parkedAt ?? 0) - (b.parkedAt ?? 0)).slice(0, limit));
  }

  async schedules({ id, dueBy, missed, brief }: ScheduleFilter, page: Page): Promise<Schedule[]> {
    const isDue = (schedule: Schedule): boolean => dueBy === undefined || (dueAt(schedule) ?? Infinity) <= dueBy;
    const found = where(this.#schedules, { id }).filter((each) => isDue(each) && (!missed || each.missed.count > 0));
    return (brief ? withoutInput : copy)(paged(found, (schedule) => schedule.id, page));
  }

  async removeSchedule(id: string): Promise<void> {
    this.#schedules.delete(id);
  }

  async queues(name?: string): Promise<QueueRecord[]> {
    return copy(where(this.#queues, { name }));
  }

  async saveQueue(queue: QueueRecord): Promise<boolean> {
    if ((this.#queues.get(queue.name)?.version ?? 0) !== queue.version - 1) return false;
    this.#queues.set(queue.name, copy(queue));
    return true;
  }

  async rollouts(filter: Partial<Pick<Rollout, "queue" | "active">>): Promise<Rollout[]> {
    return copy(where(this.#rollouts, filter));
  }

  async briefRollouts(): Promise<BriefRollout[]> {
    return copy(where(this.#rollouts).map(({ comparisons, shares, samples, ...brief }) => brief));
  }

  async saveRollout(rollout: Rollout): Promise<boolean> {
    if ((this.#rollouts.get(rollout.queue)?.version ?? 0) !== rollout.version - 1) return false;
    this.#rollouts.set(rollout.queue, copy(rollout));
    return true;
  }

  async tallies(rolloutId: string): Promise<Tally[]> {
    return copy(where(this.#tallies, { rolloutId }));
  }

  async saveTally(tally: Tally, _neededUntil: number): Promise<void> {
    this.#tallies.set(`${tally.rolloutId}.${tally.processId}`, copy(tally));
  }

  async removeTallies(rolloutId: string): Promise<void> {
    for (const [key, tally] of this.#tallies) if (tally.rolloutId === rolloutId) this.#tallies.delete(key);
  }

  async workers(filter: { id?: string; queue?: string } = {}): Promise<WorkerRecord[]> {
    return copy(where(this.#workers, filter));
  }

  async saveWorker(worker: WorkerRecord): Promise<void> {
    this.#workers.set(worker.id, copy(worker));
  }

  async touchWorker(id: string, change: Heartbeat): Promise<WorkerRecord | undefined> {
    const worker = this.#workers.get(id);
    return worker && copy(Object.assign(worker, copy(change)));
  }

  async replaceEpochs(queue: string, buildId: string | undefined, epoch: string): Promise<void> {
    for (const worker of where(this.#workers, { queue, buildId })) worker.epoch = epoch;
  }

  async removeWorker(id: string, heartbeatAt?: number): Promise<void> {
    if (has(this.#workers.get(id), { heartbeatAt })) this.#workers.delete(id);
  }

  async routes(queue?: string, family?: string): Promise<ListedRoute[]> {
    return copy(where(this.#routes, { queue, family }));
  }

  async addRoute(route: Branch): Promise<boolean> {
    const listed = this.#routes.get(routeKey(route));
    const branch = branchName(route);
    if (listed && (!branch || listed.branches?.includes(branch))) return false;
    const branches = branch ? [...(listed?.branches ?? []), branch] : undefined;
    this.#routes.set(routeKey(route), { ...routeOf(route), branches });
    return true;
  }

  async removeRoute(route: Route): Promise<void> {
    this.#routes.delete(routeKey(route));
  }

  async saveAudit(entry: AuditEntry): Promise<void> {
    this.#audit.set(entry.id, { entry: copy(entry), expiresAt: this.now() + AUDIT_MS });
  }

  async audit(filter: { action?: string }, page: Page): Promise<AuditEntry[]> {
    const kept = where(this.#audit).filter(({ entry, expiresAt }) => expiresAt > this.now() && has(entry, filter));
    return copy(paged(kept, ({ entry }) => entry.id, page, true).map(({ entry }) => entry));
  }

  async retention(): Promise<Retention | undefined> {
    return this.#retention && copy(this.#retention);
  }

  async saveRetention(retention: Retention): Promise<boolean> {
    if ((this.#retention?.version ?? 0) !== retention.version - 1) return false;
    this.#retention = copy(retention);
    return true;
  }

  async countClosed(before: number): Promise<number> {
    return [...this.#pastRuns.values(), ...this.#runs.values()].filter((run) => (run.closedAt ?? before) < before)
      .length;
  }

  async purge(closedBefore: number, limit: number, format: number): Promise<number> {
    let count = 0;
    for (const runs of [this.#pastRuns, this.#runs]) {
      for (const [key, run] of runs) {
        if (count === limit || (run.closedAt ?? Infinity) >= closedBefore || formatOf(run) > format) continue;
        this.#segments.delete(run.runId);
        this.#tails.delete(run.runId);
        runs.delete(key);
        count++;
      }
    }
    return count;
  }

  async endIdleTransactions(_idleMs: number): Promise<number> {
    return 0;
  }

  async migrate(): Promise<void> {}

  async ping(): Promise<void> {}

  /** Several routers share one instance, so it outlives each of them. */
  async close(): Promise<void> {}
}

/** Drops `undefined` fields, as MongoDB does. */
function copy<T>(value: T): T {
  return JSON.parse(JSON.stringify(value));
}

function portion(records: Map<string, Run | Task>, ids: string[], skipped?: Skipped): string[] {
  let bytes = 0;
  return ids.filter((id) => {
    if (bytes >= PORTION_BYTES && skipped?.add(id)) return false;
    bytes += eventBytes(records.get(id) ?? {});
    return true;
  });
}

function sizeOf(value: object): number {
  return Buffer.byteLength(JSON.stringify(value));
}

function headOf({ input: _, orphans: __, result, error, ...run }: Run): RunHead {
  const outcomeBytes = error ? sizeOf(error) : Buffer.byteLength(result ?? "");
  return copy(outcomeBytes > SMALL_BYTES ? { ...run, outcomeBytes } : { ...run, result, error });
}

function withoutInput<T extends Task | Schedule>(records: T[]): T[] {
  return copy(records.map((record) => ({ ...record, input: undefined })));
}

function pick<T>(records: Map<string, T>, ids: string[]): T[] {
  return copy([...new Set(ids)].flatMap((id) => records.get(id) ?? []));
}

function has<T>(record: T | undefined, fields: Partial<T>): boolean {
  return Object.entries(fields).every(([name, value]) => value === undefined || record?.[name as keyof T] === value);
}

function where<T>(records: Map<string, T>, fields: Partial<NoInfer<T>> = {}): T[] {
  return [...records.values()].filter((record) => has(record, fields));
}

function groups<T>(records: T[], keyOf: (record: T) => string): [T, ...T[]][] {
  const byKey = new Map<string, [T, ...T[]]>();
  for (const record of records) {
    const group = byKey.get(keyOf(record));
    if (group) group.push(record);
    else byKey.set(keyOf(record), [record]);
  }
  return [...byKey.values()];
}

function countByRoute(records: Route[]): RouteCount[] {
  return groups(records, routeKey).map((group) => ({ ...routeOf(group[0]), count: group.length }));
}

function distinct<T>(records: T[], keyOf: (record: T) => string): boolean {
  return new Set(records.map(keyOf)).size === records.length;
}

function isWork(task: Task): task is Task & { kind: Kind } {
  return task.kind !== "message";
}

function routeOf({ queue, family }: Route): Route {
  return { queue, family };
}

function laneOf<K extends TaskKind>({ kind, queue, family, priority, format }: Lane<K>): Lane<K> {
  return copy({ kind, queue, family, priority, format });
}
