import { z } from "zod";
import { KinrouteError } from "../core/errors.js";
import type { Run } from "../core/model.js";
import { commandLine, invalid, quote } from "../core/names.js";
import type { RunState } from "../core/run-state.js";
import { readHistories } from "../router/histories.js";
import type { Router } from "../router/router.js";
import { placeInTime, readPlace } from "../store/order.js";
import type { Page } from "../store/store.js";
import { foreignCursor, type PageOptions, readPage } from "./paging.js";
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
export function readRuns(
  { context: { store } }: Router,
  current: Run,
  page: PageOptions,
): Promise<[Run[], string | null]> {
  const read = async ({ after, limit }: Page): Promise<Run[]> => {
    if (after && !readPlace(after)) throw foreignCursor();
    const past = await store.pastRuns(current.workflowId, { after: after || undefined, limit });
    // The current run may have been replaced since it was read.
    return after === undefined ? [current, ...past.filter(({ runId }) => runId !== current.runId)] : past;
  };
  return readPage(page, read, (run) => (run === current ? "" : placeInTime(run, run.runId)));
}

/** The whole history unless a page is asked for. `runId` picks an earlier run of the same id. */
export async function readHistory(
  router: Router,
  current: Run,
  options: PageOptions & { runId?: string },
): Promise<HistoryView> {
  const run = await pickRun(router, current, options.runId);
  const { workflowId, runId } = run;
  const [{ events }] = (await readHistories(router.context.store, [run])) as [RunState];
  if (options.cursor === undefined && options.limit === undefined) {
    return { workflowId, runId, events: events.map(eventView), nextCursor: null };
  }
  const read = async ({ after = "-1", limit }: { after?: string; limit: number }): Promise<EventView[]> => {
    if (!/^-?\d+$/.test(after)) throw invalid("The cursor is not one that a history gave.");
    const from = Math.max(0, Number(after) + 1);
    return events.slice(from, from + limit).map((event, offset) => eventView(event, from + offset));
  };
  const [page, nextCursor] = await readPage(options, read, (event) => String(event.index));
  return { workflowId, runId, events: page, nextCursor };
}
