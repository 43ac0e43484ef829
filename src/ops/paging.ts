import { invalid } from "../core/names.js";
import type { Page } from "../store/store.js";
import type { Controls } from "./command.js";

export interface PageOptions {
  cursor?: string;
  limit?: number;
}

/** How many ids an answer names where it counts more. */
export const EXAMPLES = 5;
const MOST_PER_PAGE = 1000;
export const BULK_PAGE = 200;

const toCursor = (after: string): string => Buffer.from(`>${after}`).toString("base64url");

export const foreignCursor = (): Error =>
  invalid("The cursor is not one that a list gave. Keep the order of the first page.");

/** Reads one more than asked for, to know whether there is a next page. */
export async function readPage<T>(
  { cursor, limit = 100 }: PageOptions,
  read: (page: Page) => Promise<T[]>,
  idOf: (item: T) => string,
): Promise<[T[], string | null]> {
  if (!Number.isInteger(limit) || limit < 1 || limit > MOST_PER_PAGE) {
    throw invalid(`The limit must be a whole number from 1 to ${MOST_PER_PAGE}.`);
  }
  const after = cursor === undefined ? undefined : Buffer.from(cursor, "base64url").toString().slice(1);
  if (after !== undefined && toCursor(after) !== cursor) throw foreignCursor();
  const items = await read({ after, limit: limit + 1 });
  const last = items.length > limit ? items[limit - 1] : undefined;
  return [items.slice(0, limit), last ? toCursor(idOf(last)) : null];
}

export async function* pages<T>(
  { signal, onProgress }: Controls,
  read: (page: Page) => Promise<T[]>,
  idOf: (item: T) => string,
  limit = BULK_PAGE,
): AsyncGenerator<T[]> {
  let after: string | undefined;
  for (let count = 0; !signal?.aborted; ) {
    const items = await read({ after, limit });
    const last = items.at(-1);
    if (!last) return;
    yield items;
    count += items.length;
    onProgress?.(count);
    if (items.length < limit) return;
    after = idOf(last);
  }
}
