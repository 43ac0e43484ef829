import { z } from "zod";
import { KinrouteError } from "../core/errors.js";
import type { HistoryEvent } from "../core/events.js";
import type { Run } from "../core/model.js";
import { commandLine, invalid, quote } from "../core/names.js";
import { PAGE_BYTES, type RunHead } from "../core/pages.js";
import { eventBytes, RunState } from "../core/run-state.js";
import { runNotFound } from "../core/runs.js";
import { readRuns } from "../router/histories.js";
import { withOutcomes } from "../router/outcomes.js";
import { historyPieces } from "../router/pieces.js";
import type { Router } from "../router/router.js";
import { placeInTime, readPlace } from "../store/order.js";
import type { Page, Store } from "../store/store.js";
import type { Call } from "./command.js";
import { fillPage, foreignCursor, gather, type PageOptions } from "./paging.js";
import { nextCursor, text, view } from "./schema.js";
import { EventView, eventView } from "./views.js";

export const HistoryView = view("History", { workflowId: text, runId: text, events: z.array(EventView), nextCursor });
export type HistoryView = z.infer<typeof HistoryView>;

/** The current run of an id or, by its run id, an earlier one. */
export async function pickRun({ context: { store } }: Router, current: Run, runId = current.runId): Promise<Run> {
  const run = runId === current.runId ? current : await store.pastRun(runId);
  if (run?.workflowId === current.workflowId) return run;
  const list = `List those that are kept: ${commandLine("runs", [current.workflowId])}`;
  throw new KinrouteError("run_not_found", `The id ${quote(current.workflowId)} has no run ${quote(runId)}. ${list}`);
}

/** The current run of an id, then its earlier ones, the latest first. */
export function listRunsOfId(
  { context: { store } }: Router,
  current: Run,
  page: PageOptions,
): Promise<[Run[], string | null]> {
  async function* read({ after, limit }: Page): AsyncGenerator<Run[]> {
    if (after && !readPlace(after)) throw foreignCursor();
    const past = await store.pastRuns(current.workflowId, { after: after || undefined, limit });
    // The current run may have been replaced since it was read.
    const earlier = past.filter(({ runId }) => runId !== current.runId);
    yield* withOutcomes(store, after === undefined ? [current, ...earlier] : past);
  }
  const place = (run: Run): string => (run.runId === current.runId ? "" : placeInTime(run, run.runId));
  return fillPage(page, read, place, eventBytes);
}

/** The run of a head, with its input and its outcome. */
export async function readWholeRun(store: Store, head: RunHead): Promise<Run> {
  const [run] = await readRuns(store, [head]);
  if (!run) throw runNotFound(head.workflowId);
  return run;
}

type Placed = [event: HistoryEvent, index: number];

/** The events from index `from` up to `to`, piece by piece. Only the first needs the run's input. */
async function* eventsOf(store: Store, run: Run, from = 0, to = Infinity): AsyncGenerator<Placed[]> {
  let index = from;
  if (index === 0) yield [[new RunState(await readWholeRun(store, run)).events[0] as HistoryEvent, index++]];
  for await (const events of historyPieces(store, run.runId, index, to)) yield events.map((event) => [event, index++]);
}

/** The whole history unless a page is asked for. `runId` picks an earlier run of the same id. */
export async function readHistory(
  { router, piecewise }: Call,
  current: Run,
  options: PageOptions & { runId?: string },
): Promise<HistoryView> {
  const { store } = router.context;
  const run = await pickRun(router, current, options.runId);
  const { workflowId, runId } = run;
  const show = (events: Placed[]): EventView[] => events.map((placed) => eventView(...placed));
  if (options.cursor === undefined && options.limit === undefined) {
    const inPieces = piecewise && ((await store.historyBytes([runId])).get(runId) ?? 0) > PAGE_BYTES;
    return { workflowId, runId, events: await gather(eventsOf(store, run), show, inPieces), nextCursor: null };
  }
  const read = ({ after = "-1", limit }: Page): AsyncIterable<Placed[]> => {
    if (!/^-?\d{1,6}$/.test(after)) throw invalid("The cursor is not one that a history gave.");
    const from = Math.max(0, Number(after) + 1);
    return eventsOf(store, run, from, from + limit);
  };
  const [page, nextCursor] = await fillPage(
    options,
    read,
    ([, index]) => String(index),
    ([event]) => eventBytes(event),
  );
  return { workflowId, runId, events: show(page), nextCursor };
}
