import { setTimeout as sleep } from "node:timers/promises";
import type { Collection, Document, Filter, FindOptions } from "mongodb";
import type { Commit } from "../../core/commit.js";
import type { HistoryEvent } from "../../core/events.js";
import { formatOf } from "../../core/format.js";
import {
  type Answer,
  type AuditEntry,
  type Gate,
  type Lane,
  type ListedRoute,
  laneKey,
  type QueueRecord,
  type Route,
  type Run,
  routeKey,
  TASK_STATES,
  type Task,
  type TaskKind,
  type TaskState,
  type WorkerRecord,
} from "../../core/model.js";
import type { RunHead } from "../../core/pages.js";
import { type Branch, branchName } from "../../core/priorities.js";
import type { Retention } from "../../core/retention.js";
import type { BriefRollout, Rollout } from "../../core/rollout/record.js";
import type { Tally } from "../../core/rollout/tally.js";
import type { Schedule } from "../../core/schedules.js";
import type { RunFilter } from "../../core/selection.js";
import { AUDIT_MS, TALLY_MS } from "../retention.js";
import type {
  Completed,
  Counts,
  Heartbeat,
  Outcomes,
  Page,
  RunPage,
  ScheduleFilter,
  Skipped,
  Store,
  Stretch,
  Tail,
  TaskFilter,
} from "../store.js";
import { type Collections, openCollections } from "./collections.js";
import { commit } from "./commit.js";
import { Connection, type Limit, LONG, QUICK } from "./connection.js";
import {
  fromState,
  toDocument,
  toPastRun,
  toRollout,
  toRun,
  toSchedule,
  toTask,
  toWorker,
  under,
} from "./documents.js";
import { codeOf, DUPLICATE_KEY, isForbidden } from "./errors.js";
import { findPastRuns, findRuns, LIST } from "./find.js";
import { gates, parked, parkedGates } from "./gates.js";
import { HEAD, readCompleted, readOutcomes } from "./heads.js";
import { purge, readEvents } from "./history.js";
import { migrate } from "./migrations.js";
import { readEventPage, readHistoryBytes, readTails } from "./pieces.js";
import { readByIds } from "./portion.js";
import { latestCheckpoints, sampleTasks, tasksOfRuns } from "./samples.js";
import { counts, lanes, leases, openRuns } from "./summaries.js";

export async function openMongoStore({ url, namespace }: { url: string; namespace: string }): Promise<Store> {
  const connection = new Connection(url, namespace);
  try {
    await connection.open();
    const collections = await connection.call(() => openCollections(connection.db, namespace), LONG);
    const store = new MongoStore(connection, collections);
    // Everything works without them, and sweepers try again and report what fails.
    await store.migrate().catch(() => {});
    return store;
  } catch (error) {
    // Closing can wait on the server that has just failed to answer.
    connection.close().catch(() => {});
    throw error;
  }
}

/** Enough for a small namespace. */
const MIGRATION_WAIT_MS = 500;
const NO_INPUT = { projection: { input: 0, "checkpoint.value": 0 } };
const TASK_LIST = { ...LIST, projection: { ...NO_INPUT.projection, "problem.failure": 0 }, sort: { _id: 1 } } as const;
const UPSERT = { ...QUICK, upsert: true };

/** The driver leaves out a field that is `undefined`, so in a filter such a field matches everything. */
class MongoStore implements Store {
  readonly #connection: Connection;
  readonly #db: Collections;
  #migration: Promise<void> | undefined;

  constructor(connection: Connection, collections: Collections) {
    this.#connection = connection;
    this.#db = collections;
  }

  #call<T>(work: (collections: Collections) => Promise<T>, limit?: Limit): Promise<T> {
    return this.#connection.call(() => work(this.#db), limit);
  }

  async #find<T extends Document>(from: Collection<T>, filter: Filter<T>, options: FindOptions = {}): Promise<T[]> {
    // To MongoDB, a limit of 0 is no limit.
    if (options.limit === 0) return [];
    // The first batch would otherwise end at 101 documents, and the rest cost another round trip.
    const all = { ...QUICK, batchSize: 100_000, ...options };
    return this.#call(() => from.find<T>(filter, all).toArray(), all);
  }

  async #byIds<T extends { _id: string }>(from: Collection<T>, ids: string[], skipped?: Skipped): Promise<T[]> {
    return ids.length === 0 ? [] : this.#connection.call((progress) => readByIds(from, ids, progress, skipped));
  }

  now(): number {
    return this.#connection.clock.now();
  }

  commit(change: Commit): Promise<boolean> {
    return commit(this.#connection, this.#db, change);
  }

  async runs(workflowIds: string[], skipped?: Skipped): Promise<Run[]> {
    return (await this.#byIds(this.#db.runs, workflowIds, skipped)).map(toRun);
  }

  async heads(workflowIds: string[]): Promise<RunHead[]> {
    if (workflowIds.length === 0) return [];
    return (await this.#heads(this.#db.runs, { _id: { $in: workflowIds } })).map(toRun);
  }

  completed(runs: Pick<Run, "workflowId" | "runId">[]): Promise<Completed[]> {
    return this.#call((db) => readCompleted(db, runs));
  }

  #heads<T extends Document>(from: Collection<T>, filter: Filter<T>): Promise<T[]> {
    return this.#call(() =>
      from.aggregate<T>([{ $match: filter }, ...HEAD], { ...QUICK, batchSize: 100_000 }).toArray(),
    );
  }

  outcomes(runs: Pick<Run, "workflowId" | "runId">[]): Promise<Outcomes> {
    return this.#call((db) => readOutcomes(db, runs));
  }

  async pastRun(runId: string): Promise<Run | undefined> {
    return (await this.#find(this.#db.past_runs, { _id: runId })).map(toPastRun)[0];
  }

  async endOfPastChain(chainId: string): Promise<RunHead | undefined> {
    const last = { "start.chainId": chainId, nextRunId: { $exists: false } };
    return (await this.#heads(this.#db.past_runs, last)).map(toPastRun)[0];
  }

  pastRuns(workflowId: string, page: Page): Promise<RunHead[]> {
    return this.#call((db) => findPastRuns(db, workflowId, page), LONG);
  }

  findRuns(filter: RunFilter, page: RunPage): Promise<RunHead[]> {
    return this.#call((db) => findRuns(db, filter, page), LONG);
  }

  openRuns(family: string, examples: number): Promise<{ count: number; examples: string[] }> {
    return this.#call((db) => openRuns(db, family, examples), LONG);
  }

  events(wanted: Stretch[], skipped?: Skipped): Promise<Map<string, HistoryEvent[]>> {
    return this.#connection.call((progress) => readEvents(this.#db, wanted, progress, skipped));
  }

  eventPage(runId: string, from: number, limit: number): Promise<HistoryEvent[]> {
    return this.#call((db) => readEventPage(db, runId, from, limit));
  }

  historyBytes(runIds: string[]): Promise<Map<string, number>> {
    return this.#call((db) => readHistoryBytes(db, runIds), LONG);
  }

  tails(runIds: string[]): Promise<Map<string, Tail>> {
    return this.#call((db) => readTails(db, runIds), LONG);
  }

  async receipts(ids: string[]): Promise<Set<string>> {
    const found = await this.#find(this.#db.receipts, { _id: { $in: ids } }, { projection: { _id: 1 } });
    return new Set(found.map(({ _id }) => _id));
  }

  async answers(receipts: string[]): Promise<Map<string, Answer>> {
    const found = await this.#find(this.#db.receipts, { _id: { $in: receipts } });
    return new Map(found.flatMap(({ _id, answer }) => (answer ? [[_id, JSON.parse(answer)]] : [])));
  }

  async tasks(ids: string[], skipped?: Skipped): Promise<Task[]> {
    return (await this.#byIds(this.#db.tasks, ids, skipped)).map(toTask);
  }

  tasksOfRuns(runIds: string[]): Promise<Task[]> {
    return this.#call((db) => tasksOfRuns(db, runIds), LONG);
  }

  sampleTasks(runIds: string[]): Promise<Task[]> {
    return this.#call((db) => sampleTasks(db, runIds, this.now()), LONG);
  }

  checkpoints(runId: string, limit: number): Promise<Task[]> {
    return this.#call((db) => latestCheckpoints(db, runId, limit), LONG);
  }

  async findTasks(wanted: TaskFilter, { after, limit }: Page): Promise<Task[]> {
    const states = wanted.state ? [wanted.state] : TASK_STATES;
    // Kind, queue and family are stored only as the lane. Naming the lanes also lets the server use their index.
    const found = (wanted.lanes ?? (await this.#call((db) => lanes(db, states)))).filter((lane) => {
      const { kind = lane.kind, queue = lane.queue, family = lane.family } = wanted;
      return lane.kind !== "message" && laneKey({ ...lane, kind, queue, family }) === laneKey(lane);
    });
    if (found.length === 0) return [];
    const formats = [...new Set(found.map(formatOf))];
    const filter = {
      _id: { $gt: after ?? "", $eq: wanted.id },
      state: { $in: states.flatMap((state) => formats.map((format) => fromState(state, format))) },
      lane: { $in: [...new Set(found.map(laneKey))] },
      // The two lists above would let through one lane in the format of another.
      $or:
        wanted.lanes &&
        found.map((lane) => ({
          lane: laneKey(lane),
          state: { $in: states.map((state) => fromState(state, lane.format)) },
        })),
      type: wanted.type,
      "problem.code": wanted.problem,
      "lease.buildId": wanted.buildId,
      "lease.workerId": wanted.workerId,
    };
    return (await this.#find(this.#db.tasks, filter, { ...TASK_LIST, limit })).map(toTask);
  }

  lanes(state: TaskState, by: number): Promise<Lane<TaskKind>[]> {
    return this.#call((db) => lanes(db, [state], by));
  }

  oldest(lane: Lane<TaskKind>, state: TaskState, by: number, limit: number): Promise<Task[]> {
    return this.#oldest(lane, state, by, limit);
  }

  recovered(lane: Lane, by: number, limit: number): Promise<Task[]> {
    return this.#oldest(lane, "ready", by, limit, { "problem.code": "lease_expired" });
  }

  async #oldest(lane: Lane<TaskKind>, state: TaskState, by: number, limit: number, more?: Document): Promise<Task[]> {
    const filter = { state: fromState(state, lane.format), lane: laneKey(lane), at: { $lte: by }, ...more };
    // A message may hold a child's result.
    const projection = { ...NO_INPUT.projection, ...(lane.kind === "message" && { spec: 0 }) };
    return (await this.#find(this.#db.tasks, filter, { projection, sort: { at: 1 }, limit })).map(toTask);
  }

  counts(): Promise<Counts> {
    return this.#call((db) => counts(db, this.now()), LONG);
  }

  leases(queue: string): Promise<Map<string, number>> {
    return this.#call((db) => leases(db, queue));
  }

  gates(ids: string[], calledSince: number): Promise<Gate[]> {
    return this.#call((db) => gates(db, ids, calledSince));
  }

  parkedGates(page: Page): Promise<string[]> {
    return this.#call((db) => parkedGates(db, page));
  }

  parked(gate: string, format: number, limit: number): Promise<Task[]> {
    return this.#call((db) => parked(db, gate, format, limit));
  }

  async schedules({ id, dueBy, missed, brief }: ScheduleFilter, { after, limit }: Page): Promise<Schedule[]> {
    const filter = {
      _id: id ?? (after === undefined ? undefined : { $gt: after }),
      dueAt: dueBy === undefined ? undefined : { $lte: dueBy },
      "missed.count": missed && { $gt: 0 },
    };
    const projection = brief ? { input: 0 } : undefined;
    return (await this.#find(this.#db.schedules, filter, { projection, sort: { _id: 1 }, limit })).map(toSchedule);
  }

  async removeSchedule(id: string): Promise<void> {
    await this.#call(({ schedules }) => schedules.deleteOne({ _id: id }, QUICK));
  }

  async queues(name?: string): Promise<QueueRecord[]> {
    return (await this.#find(this.#db.queues, { _id: name })).map(({ _id, ...fields }) => ({ name: _id, ...fields }));
  }

  saveQueue(queue: QueueRecord): Promise<boolean> {
    return this.#call(({ queues }) => saveNext(queues, toDocument(queue, "name")));
  }

  async rollouts({ queue, active }: Partial<Pick<Rollout, "queue" | "active">>): Promise<Rollout[]> {
    return (await this.#find(this.#db.rollouts, { _id: queue, active })).map(toRollout);
  }

  async briefRollouts(): Promise<BriefRollout[]> {
    const projection = { comparisons: 0, shares: 0, samples: 0 };
    return (await this.#find(this.#db.rollouts, {}, { projection })).map(toRollout);
  }

  saveRollout(rollout: Rollout): Promise<boolean> {
    return this.#call(({ rollouts }) => saveNext(rollouts, toDocument(rollout, "queue")));
  }

  tallies(rolloutId: string): Promise<Tally[]> {
    return this.#find(this.#db.tallies, { _id: under(rolloutId, ".") }, { projection: { _id: 0, expiresAt: 0 } });
  }

  async saveTally(tally: Tally, neededUntil: number): Promise<void> {
    const [_id, expiresAt] = [`${tally.rolloutId}.${tally.processId}`, new Date(neededUntil + TALLY_MS)];
    await this.#call(({ tallies }) => tallies.replaceOne({ _id }, { ...tally, expiresAt }, UPSERT));
  }

  async removeTallies(rolloutId: string): Promise<void> {
    await this.#call(({ tallies }) => tallies.deleteMany({ _id: under(rolloutId, ".") }, QUICK));
  }

  async workers({ id, queue }: { id?: string; queue?: string } = {}): Promise<WorkerRecord[]> {
    return (await this.#find(this.#db.workers, { _id: id, queue })).map(toWorker);
  }

  async saveWorker(worker: WorkerRecord): Promise<void> {
    await this.#call(({ workers }) => workers.replaceOne({ _id: worker.id }, toDocument(worker, "id"), UPSERT));
  }

  async touchWorker(id: string, change: Heartbeat): Promise<WorkerRecord | undefined> {
    const changed = await this.#call(({ workers }) =>
      workers.findOneAndUpdate({ _id: id }, { $set: change }, { ...QUICK, returnDocument: "after" }),
    );
    return changed ? toWorker(changed) : undefined;
  }

  /** A plain write waits for any transaction that holds the document, as each grant's does. */
  async replaceEpochs(queue: string, buildId: string | undefined, epoch: string): Promise<void> {
    await this.#call(({ workers }) => workers.updateMany({ queue, buildId }, { $set: { epoch } }, QUICK));
  }

  async removeWorker(id: string, heartbeatAt?: number): Promise<void> {
    await this.#call(({ workers }) => workers.deleteOne({ _id: id, heartbeatAt }, QUICK));
  }

  routes(queue?: string, family?: string): Promise<ListedRoute[]> {
    return this.#find(
      this.#db.routes,
      { _id: queue && family && routeKey({ queue, family }), queue, family },
      { projection: { _id: 0 } },
    );
  }

  async addRoute(route: Branch): Promise<boolean> {
    const { queue, family } = route;
    const branch = branchName(route);
    const update = { $setOnInsert: { queue, family }, ...(branch && { $addToSet: { branches: branch } }) };
    const done = await this.#call(({ routes }) => routes.updateOne({ _id: routeKey(route) }, update, UPSERT));
    return done.upsertedCount + done.modifiedCount > 0;
  }

  async removeRoute(route: Route): Promise<void> {
    await this.#call(({ routes }) => routes.deleteOne({ _id: routeKey(route) }, QUICK));
  }

  async saveAudit(entry: AuditEntry): Promise<void> {
    const document = { ...toDocument(entry, "id"), expiresAt: new Date(this.now() + AUDIT_MS) };
    await this.#call(({ audit }) => audit.replaceOne({ _id: entry.id }, document, UPSERT));
  }

  async audit({ action }: { action?: string }, { after, limit }: Page): Promise<AuditEntry[]> {
    const filter = { _id: after === undefined ? undefined : { $lt: after }, action };
    const found = await this.#find(this.#db.audit, filter, { ...LONG, sort: { _id: -1 }, limit });
    return found.map(({ _id, expiresAt: _, ...fields }) => ({ id: _id, ...fields }));
  }

  async retention(): Promise<Retention | undefined> {
    const [found] = await this.#find(this.#db.meta, { _id: "retention" }, { projection: { _id: 0 } });
    return found as Retention | undefined;
  }

  saveRetention(retention: Retention): Promise<boolean> {
    return this.#call(({ meta }) => saveNext(meta, { _id: "retention", ...retention }));
  }

  countClosed(before: number): Promise<number> {
    const closed = { closedAt: { $lt: before } };
    return this.#call(
      async ({ runs, past_runs }) =>
        (await runs.countDocuments(closed, LONG)) + (await past_runs.countDocuments(closed, LONG)),
      LONG,
    );
  }

  purge(closedBefore: number, limit: number, format: number): Promise<number> {
    return this.#call((db) => purge(db, closedBefore, limit, format), LONG);
  }

  /** One that fails is reported by the call that meets the failure, and begun again by the next. */
  async migrate(): Promise<void> {
    this.#migration ??= migrate(this.#db);
    const migration = this.#migration;
    await this.#call(() => Promise.race([migration, sleep(MIGRATION_WAIT_MS, undefined, { ref: false })])).catch(
      (error) => {
        this.#migration = undefined;
        throw error;
      },
    );
  }

  /** Listing and ending one's own user's sessions takes no privilege. Behind mongos, that holds only with `localOps`. */
  endIdleTransactions(idleMs: number): Promise<number | "forbidden"> {
    const { client, appName } = this.#connection;
    const admin = client.db("admin");
    const pipeline = [
      { $currentOp: { idleSessions: true, allUsers: false, localOps: true } },
      { $match: { type: "idleSession", appName, "transaction.timeInactiveMicros": { $gte: idleMs * 1000 } } },
      { $project: { _id: 0, id: "$lsid.id" } },
    ];
    const end = async (): Promise<number> => {
      const idle = await admin.aggregate(pipeline, { ...QUICK, readConcern: "local" }).toArray();
      // An empty list would end every session of the user.
      if (idle.length > 0) await admin.command({ killSessions: idle });
      return idle.length;
    };
    return this.#call(() => end().catch((error) => (isForbidden(error) ? "forbidden" : Promise.reject(error))));
  }

  ping(): Promise<void> {
    return this.#connection.ping();
  }

  close(): Promise<void> {
    return this.#connection.close();
  }
}

type Versioned = { _id: string; version: number };

async function saveNext<T extends Versioned>(collection: Collection<T>, document: T): Promise<boolean> {
  const into = collection as unknown as Collection<Versioned>;
  const { _id, version } = document;
  if (version === 1) return inserted(into.insertOne(document, QUICK));
  return (await into.replaceOne({ _id, version: version - 1 }, document, QUICK)).matchedCount === 1;
}

async function inserted(insert: Promise<unknown>): Promise<boolean> {
  try {
    await insert;
    return true;
  } catch (error) {
    if (codeOf(error) === DUPLICATE_KEY) return false;
    throw error;
  }
}
