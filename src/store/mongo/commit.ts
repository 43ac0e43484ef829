import { setTimeout as sleep } from "node:timers/promises";
import type { AnyClientBulkWriteModel, ClientSession, Document } from "mongodb";
import { type Commit, countRecords } from "../../core/commit.js";
import { laneKey, type Task, type TaskProgress } from "../../core/model.js";
import { GATE_MS, RECEIPT_MS } from "../retention.js";
import type { Collections } from "./collections.js";
import { type Connection, type Limit, LONG, QUICK } from "./connection.js";
import { fromPastRun, fromRun, fromSchedule, fromState, fromTask } from "./documents.js";
import { isConflict, isUnconfirmed, unavailable } from "./errors.js";
import { segmentDocuments, segmentsToStoreAhead, storeAhead } from "./segments.js";

type Write = AnyClientBulkWriteModel<Document>;

/** Past either size, a healthy server may need longer than the quick limit. A full batch of small calls is below both. */
const LARGE = { records: 5000, chars: 2_000_000 };
const RETRY_PAUSE_MS = 100;

export function commit(connection: Connection, collections: Collections, change: Commit): Promise<boolean> {
  const ahead = segmentsToStoreAhead(change);
  if (ahead.length === 0) return transact(connection, collections, change);
  const segments = change.segments.filter((segment) => !ahead.includes(segment));
  return storeAhead(connection, collections, ahead, () => transact(connection, collections, { ...change, segments }));
}

async function transact(connection: Connection, collections: Collections, change: Commit): Promise<boolean> {
  const records = countRecords(change);
  if (records === 0) return true;
  const writes = toWrites(collections, change, connection.clock.now());
  const limit = records > LARGE.records || payloadChars(writes) > LARGE.chars ? LONG : QUICK;
  return connection.call(async () => {
    const session = connection.client.startSession();
    try {
      session.startTransaction({ maxCommitTimeMS: QUICK.maxTimeMS });
      const options = { ...limit, session };
      if (writes.length > 0) {
        const done = await connection.client.bulkWrite(writes, options);
        const updated = done.matchedCount + done.upsertedCount;
        if (
          updated !== updates(change) ||
          done.deletedCount !== change.finishedTasks.length + change.changedRuns.length
        ) {
          await session.abortTransaction();
          return false;
        }
      }
      // Apart from the rest, where its count could stand in for a finished task that did not match.
      if (change.abortedTasks.length > 0) {
        await collections.tasks.deleteMany({ _id: { $in: change.abortedTasks } }, options);
      }
      for (const { ids, format } of change.raisedTasks) {
        await collections.tasks.updateMany({ _id: { $in: ids } }, raiseTo(format), options);
      }
      return await finish(connection, session, limit);
    } catch (error) {
      if (isConflict(error)) return false;
      throw error;
    } finally {
      // It aborts what is still open, which the caller need not wait for when MongoDB is away.
      session.endSession().catch(() => {});
    }
  }, limit);
}

/** Asking again is safe, and is the only way to learn what became of a commit whose reply was lost. */
async function finish(connection: Connection, session: ClientSession, limit: Limit): Promise<boolean> {
  const deadline = performance.now() + limit.maxTimeMS;
  for (;;) {
    try {
      await session.commitTransaction();
      return true;
    } catch (error) {
      if (!isUnconfirmed(error)) throw error;
      if (performance.now() > deadline) {
        throw unavailable(connection.hosts, `a commit was not confirmed (${(error as Error).message})`, error);
      }
      await sleep(RETRY_PAUSE_MS);
    }
  }
}

/** No update can match more documents than it names, so the total is reached only if each found all of its own. */
function updates({ grants, queues, gates, newRuns, pastRuns, changedTasks, answers, schedules }: Commit): number {
  const replaced = newRuns.filter(({ replaces }) => replaces !== undefined);
  const known = gates.filter(({ version }) => version > 1);
  const revised = schedules.filter(({ was }) => was !== undefined);
  return [grants, queues, known, replaced, pastRuns, changedTasks, answers, revised].reduce(
    (sum, { length }) => sum + length,
    0,
  );
}

/** The server batches inserts that follow each other into one collection. */
function toWrites(collections: Collections, change: Commit, now: number): Write[] {
  const writes: Write[] = [];
  const add = (name: keyof Collections, write: Document): void => {
    writes.push({ namespace: collections[name].namespace, ...write } as Write);
  };
  const insert = (name: keyof Collections, documents: Document[]): void => {
    const { namespace } = collections[name];
    for (const document of documents) writes.push({ namespace, name: "insertOne", document });
  };

  // An update that changes nothing takes no lock, so the counter is what makes a drain wait for this commit.
  for (const { workerId, epoch, at } of change.grants) {
    const update = { $set: { lastClaimAt: at }, $inc: { grants: 1 } };
    add("workers", { name: "updateOne", filter: { _id: workerId, epoch }, update });
  }
  for (const [_id, version] of change.queues) {
    add("queues", { name: "updateOne", filter: { _id, version }, update: { $set: { version } } });
  }
  for (const { id: _id, version, spent } of change.gates) {
    const fields = { version, spent, expiresAt: new Date(Math.max(now, ...spent.map(([until]) => until)) + GATE_MS) };
    if (version === 1) insert("gates", [{ _id, ...fields }]);
    else add("gates", { name: "updateOne", filter: { _id, version: version - 1 }, update: { $set: fields } });
  }
  for (const { schedule, was } of change.schedules) {
    const replacement = fromSchedule(schedule);
    if (was === undefined) insert("schedules", [replacement]);
    else add("schedules", { name: "replaceOne", filter: { _id: schedule.id, revision: was }, replacement });
  }
  insert("steps", segmentDocuments(change.segments));
  const receipts = change.receipts.map((_id) => ({ _id, expiresAt: new Date(now + RECEIPT_MS) }));
  insert("receipts", receipts);
  for (const [_id, answer] of change.answers) {
    const replacement = { answer: JSON.stringify(answer), expiresAt: new Date(now + RECEIPT_MS) };
    add("receipts", { name: "replaceOne", filter: { _id }, replacement, upsert: true });
  }

  // One delete and batched inserts cost the server about a quarter of an update for each run.
  const changedIds = change.changedRuns.map((run) => run.workflowId);
  if (changedIds.length > 0) add("runs", { name: "deleteMany", filter: { _id: { $in: changedIds } } });
  const first = change.newRuns.filter(({ replaces }) => replaces === undefined).map(({ run }) => run);
  insert("runs", [...change.changedRuns, ...first].map(fromRun));
  for (const { run, replaces } of change.newRuns.filter(({ replaces }) => replaces !== undefined)) {
    add("runs", { name: "replaceOne", filter: { _id: run.workflowId, runId: replaces }, replacement: fromRun(run) });
  }
  for (const run of change.pastRuns) {
    const replacement = fromPastRun(run);
    add("past_runs", { name: "replaceOne", filter: { _id: run.runId }, replacement, upsert: true });
  }

  insert("tasks", change.newTasks.map(fromTask));
  const changed = merge(change.changedTasks, ({ task, was }) => [task.id, was, progress(task)]);
  for (const { filter, fields = {} } of changed) add("tasks", { name: "updateMany", filter, update: assign(fields) });
  for (const { filter } of merge(change.finishedTasks, ({ id, was }) => [id, was])) {
    add("tasks", { name: "deleteMany", filter });
  }
  return writes;
}

interface Merged {
  filter: { _id: { $in: string[] }; version: number };
  fields?: Document;
}

/** Joins the writes that differ only in their task's id. */
function merge<T>(items: T[], describe: (item: T) => [id: string, version: number, fields?: Document]): Merged[] {
  const groups = new Map<string, Merged>();
  for (const [id, version, fields] of items.map(describe)) {
    const key = `${version} ${JSON.stringify(fields)}`;
    const group = groups.get(key);
    if (group) group.filter._id.$in.push(id);
    else groups.set(key, { filter: { _id: { $in: [id] }, version }, fields });
  }
  return [...groups.values()];
}

function progress(task: Task): Record<Exclude<keyof TaskProgress, "family" | "format"> | "lane", unknown> {
  const state = fromState(task.state, task.format);
  const { at, version, attempt, expiries, releases, resends, lease, problem, stopping, gate, parkedAt } = task;
  // Only the policy of a start by name changes. The field then goes before the one in `spec`.
  const policy = task.policy?.stated && task.policy;
  return {
    lane: laneKey(task),
    state,
    at,
    version,
    attempt,
    expiries,
    releases,
    resends,
    lease,
    problem,
    stopping,
    gate,
    parkedAt,
    checkpoint: task.checkpoint,
    policy,
  };
}

function raiseTo(format: number): Document[] {
  const state = { $concat: [{ $first: { $split: ["$state", "@"] } }, `@${format}`] };
  return [{ $set: { state, version: { $add: ["$version", 1] } } }];
}

function assign(fields: Document): Document {
  const absent = Object.keys(fields).filter((name) => fields[name] === undefined);
  return { $set: fields, $unset: Object.fromEntries(absent.map((name) => [name, ""])) };
}

/** Whatever is large in a commit is in its histories or in the input of what it inserts. */
function payloadChars(writes: Write[]): number {
  let chars = 0;
  for (const write of writes) {
    const { events, input }: Document = "document" in write ? write.document : {};
    chars += (events ?? input ?? "").length;
  }
  return chars;
}
