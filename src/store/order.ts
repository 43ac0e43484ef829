// The orders in which runs are listed. A page starts after a place in its order.
import type { Run } from "../core/model.js";
import { timeOf } from "../core/selection.js";

/** MongoDB orders strings by their UTF-8 bytes, which `<` does not. */
export function sortedBy<T>(records: Iterable<T>, keyOf: (record: T) => string, descending = false): T[] {
  return Array.from(records, (record) => ({ record, key: Buffer.from(keyOf(record)) }))
    .sort((a, b) => (descending ? b.key.compare(a.key) : a.key.compare(b.key)))
    .map(({ record }) => record);
}

/** The part of a list that a page is. */
export function paged<T>(
  records: Iterable<T>,
  keyOf: (record: T) => string,
  { after, limit }: { after?: string; limit: number },
  descending = false,
): T[] {
  const start = after === undefined ? undefined : Buffer.from(after);
  const isLater = (record: T): boolean => !start || start.compare(Buffer.from(keyOf(record))) === (descending ? 1 : -1);
  return sortedBy([...records].filter(isLater), keyOf, descending).slice(0, limit);
}

/** Sorts by time, then by id. */
export function placeInTime(run: Run, id = run.workflowId): string {
  return `${String(timeOf(run)).padStart(15, "0")}\n${id}`;
}

export function placeOf(run: Run, newest = false): string {
  return newest ? placeInTime(run) : run.workflowId;
}

/** Undoes `placeInTime`. An id holds no line end, so it is never taken for such a place. */
export function readPlace(place = ""): { at: number; id: string } | undefined {
  const [, at, id] = /^(\d{15})\n(.*)$/s.exec(place) ?? [];
  return id === undefined ? undefined : { at: Number(at), id };
}
