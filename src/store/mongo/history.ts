import type { HistoryEvent } from "../../core/events.js";
import type { Collections } from "./collections.js";
import { LONG, QUICK } from "./connection.js";
import { idFilters, segmentId, under } from "./documents.js";

export async function readEvents(
  { steps }: Collections,
  wanted: { runId: string; from: number }[],
  progress: () => void,
): Promise<Map<string, HistoryEvent[]>> {
  if (wanted.length === 0) return new Map();
  const found = new Map<string, string>();
  const read = async (cursor: AsyncIterable<{ _id: string; events: string }>): Promise<void> => {
    for await (const { _id, events } of cursor) {
      found.set(_id, events);
      progress();
    }
  };
  // Most histories have nothing new, which a lookup by id shows for less than a range does.
  const ids = wanted.map(({ runId, from }) => segmentId(runId, from));
  await read(steps.find({ _id: { $in: ids } }, { ...QUICK, batchSize: ids.length + 1 }));

  const hits = wanted.filter(({ runId, from }) => found.has(segmentId(runId, from)));
  for (const filter of idFilters(hits.map(({ runId, from }) => under(runId, ":", segmentId(runId, from + 1))))) {
    await read(steps.find(filter, QUICK));
  }

  // A read is not one snapshot, so a segment counts only if it starts where the one before it ended.
  const follow = (runId: string, from: number): HistoryEvent[] => {
    const events: HistoryEvent[] = [];
    for (;;) {
      const segment: HistoryEvent[] = JSON.parse(found.get(segmentId(runId, from + events.length)) ?? "[]");
      if (segment.length === 0) return events;
      events.push(...segment);
    }
  };
  return new Map(wanted.map(({ runId, from }) => [runId, follow(runId, from)]));
}

/** The history goes first: a purge that dies halfway leaves the run, by which the next one finds the rest. */
export async function purge(
  collections: Collections,
  closedBefore: number,
  limit: number,
  format: number,
): Promise<number> {
  const { steps, runs, past_runs } = collections;
  const closed = { closedAt: { $lt: closedBefore }, format: { $not: { $gt: format } } };
  const removeHistories = async (runIds: string[]): Promise<void> => {
    for (const filter of idFilters(runIds.map((runId) => under(runId, ":")))) await steps.deleteMany(filter, LONG);
  };
  const options = { ...QUICK, hint: "closed", projection: { runId: 1 } };
  let count = 0;

  const past = limit > 0 ? await past_runs.find(closed, { ...options, limit }).toArray() : [];
  if (past.length > 0) {
    const runIds = past.map(({ _id }) => _id);
    await removeHistories(runIds);
    count += (await past_runs.deleteMany({ _id: { $in: runIds } }, LONG)).deletedCount;
  }

  const left = limit - past.length;
  const current = left > 0 ? await runs.find(closed, { ...options, limit: left }).toArray() : [];
  if (current.length > 0) {
    const runIds = current.map(({ runId }) => runId);
    await removeHistories(runIds);
    // A workflow id may have a new run by now.
    const same = { _id: { $in: current.map(({ _id }) => _id) }, runId: { $in: runIds } };
    count += (await runs.deleteMany(same, LONG)).deletedCount;
  }
  return count;
}
