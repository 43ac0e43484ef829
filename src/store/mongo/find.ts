// Lists of runs. Open and closed runs are in different indexes, so a list may be merged from several queries.
import type { Document } from "mongodb";
import { RUN_STATUSES, type Run } from "../../core/model.js";
import type { RunFilter } from "../../core/selection.js";
import { tagPairs } from "../../core/tags.js";
import { paged, placeOf, readPlace } from "../order.js";
import type { Page, RunPage } from "../store.js";
import type { Collections } from "./collections.js";
import { LONG } from "./connection.js";
import { type Documents, toPastRun, toRun } from "./documents.js";
import { HEAD } from "./heads.js";

/** Without a snapshot, a record that changes between sort and fetch shortens the page, as if it were the last. */
export const LIST = { ...LONG, readConcern: "snapshot", batchSize: 100_000 } as const;

/** `start` is JSON text, in which no other `"at":` stands before a digit. */
const START_TIME = {
  $getField: { field: "captures", input: { $regexFind: { input: "$start", regex: '"at":(\\d+)' } } },
};

export async function findRuns(db: Collections, filter: RunFilter, page: RunPage): Promise<Run[]> {
  if (page.limit === 0) return [];
  const { queue, family, type, statuses, tags, ids, build, since, until } = filter;
  const after = page.newest ? undefined : page.after;
  const shared = {
    _id: ids || after !== undefined ? { $in: ids && [...ids], $gt: after } : undefined,
    ...{ queue, family, type },
    status: statuses && { $in: statuses },
    tags: tags && { $all: tagPairs(tags) },
  };
  const timed = page.newest || since !== undefined || until !== undefined;
  if (!timed && build === undefined) return read(db, shared, { _id: 1 }, page.limit);

  const place = page.newest ? readPlace(page.after) : undefined;
  const time = { $exists: true, $gte: since, $lte: place ? Math.min(place.at, until ?? Infinity) : until };
  const within = (field: string): Document => ({ [field]: time, ...earlierThan(place, field) });
  const wanted = statuses ?? RUN_STATUSES;
  const found: Run[] = [];
  // The open runs come first, so that one which closes meanwhile is seen twice rather than never.
  if (wanted.includes("running")) {
    found.push(...(await readOpen(db, { ...shared, status: "running" }, timed && within("at"), page)));
  }
  if (wanted.some((status) => status !== "running")) {
    const status = statuses && { $in: statuses.filter((one) => one !== "running") };
    const parts = (build === undefined ? [undefined] : [build, { $exists: false }]).map((builds) =>
      readClosed(db, { ...shared, ...within("closedAt"), status, builds }, page),
    );
    found.push(...(await Promise.all(parts)).flat());
  }
  const latest = new Map(found.map((run) => [run.workflowId, run])).values();
  return paged(latest, (run) => placeOf(run, page.newest), { limit: page.limit }, page.newest);
}

/** Beside a bound on the time itself, this settles a tie. */
function earlierThan(place: { at: number; id: string } | undefined, field: string): Document {
  return place ? { $nor: [{ [field]: place.at, _id: { $gte: place.id } }] } : {};
}

function headsOf(filter: Document, sort: Document, limit: number): Document[] {
  return [{ $match: filter }, { $sort: sort }, { $limit: limit }, ...HEAD];
}

async function read({ runs }: Collections, filter: Document, sort: Document, limit: number): Promise<Run[]> {
  return (await runs.aggregate<Documents["runs"]>(headsOf(filter, sort, limit), LIST).toArray()).map(toRun);
}

/** No index holds the time of a start, which would cost every run an entry. So a search by it reads the open runs. */
async function readOpen(db: Collections, filter: Document, time: Document | false, page: RunPage): Promise<Run[]> {
  if (!time) return read(db, filter, { _id: 1 }, page.limit);
  const pipeline = [
    { $match: filter },
    ...(page.newest ? [] : [{ $sort: { _id: 1 } }]),
    ...HEAD,
    { $set: { at: { $toDouble: { $first: START_TIME } } } },
    { $match: time },
    ...(page.newest ? [{ $sort: { at: -1, _id: -1 } }] : []),
    { $limit: page.limit },
    { $unset: "at" },
  ];
  return (await db.runs.aggregate<Documents["runs"]>(pipeline, LIST).toArray()).map(toRun);
}

async function readClosed(db: Collections, filter: Document, { newest, limit }: RunPage): Promise<Run[]> {
  if (!newest) return read(db, filter, { _id: 1 }, limit);
  const runs = await read(db, filter, { closedAt: -1 }, limit);
  const last = runs[limit - 1];
  // The index of closed runs does not order those of one millisecond, and the page may end among them.
  return last ? [...runs, ...(await read(db, { ...filter, closedAt: last.closedAt }, { _id: -1 }, limit))] : runs;
}

export async function findPastRuns({ past_runs }: Collections, workflowId: string, page: Page): Promise<Run[]> {
  if (page.limit === 0) return [];
  const place = readPlace(page.after);
  const filter = { workflowId, closedAt: place && { $lte: place.at }, ...earlierThan(place, "closedAt") };
  const pipeline = headsOf(filter, { closedAt: -1, _id: -1 }, page.limit);
  return (await past_runs.aggregate<Documents["past_runs"]>(pipeline, LIST).toArray()).map(toPastRun);
}
