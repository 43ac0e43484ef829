// A run's head lacks a large result or failure. These read it, a page at a time.
import type { Run } from "../core/model.js";
import { inPages, type RunHead } from "../core/pages.js";
import { batched } from "../runtime/batcher.js";
import type { Store } from "../store/store.js";
import type { Context } from "./context.js";

/** In order. With `only`, the other runs stay heads. A run that has expired meanwhile is left out. */
export async function* withOutcomes(
  store: Store,
  heads: RunHead[],
  only: (head: RunHead) => boolean = () => true,
): AsyncGenerator<Run[]> {
  const lacking = (head: RunHead): number => (only(head) && head.outcomeBytes) || 0;
  for (const page of inPages(heads, lacking)) {
    const wanted = page.filter(lacking);
    const outcomes = wanted.length > 0 ? await store.outcomes(wanted) : undefined;
    yield page.flatMap((head) => (lacking(head) ? (filled(head, outcomes?.get(head.runId)) ?? []) : head));
  }
}

/** For callers that each want one, and share a read. The function gives nothing if the run has expired meanwhile. */
export function outcomeReader({ host, store }: Context): (head: RunHead) => Promise<Run | undefined> {
  const readAll = async (heads: RunHead[]): Promise<(Run | undefined)[]> => {
    const outcomes = await store.outcomes(heads);
    return heads.map((head) => filled(head, outcomes.get(head.runId)));
  };
  const read = batched(host, readAll, (head) => head.outcomeBytes);
  return async (head) => (head.outcomeBytes ? read(head) : head);
}

function filled({ outcomeBytes: _, ...run }: RunHead, outcome: Partial<Run> | undefined): Run | undefined {
  return outcome && { ...run, ...outcome };
}
