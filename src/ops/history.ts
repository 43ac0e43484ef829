import { z } from "zod";
import type { Run } from "../core/model.js";
import { invalid } from "../core/names.js";
import type { RunState } from "../core/run-state.js";
import { runNotFound } from "../core/runs.js";
import { readHistories } from "../router/histories.js";
import type { Router } from "../router/router.js";
import { type PageOptions, readPage } from "./paging.js";
import { nextCursor, text, view } from "./schema.js";
import { EventView, eventView } from "./views.js";

export const HistoryView = view("History", { workflowId: text, runId: text, events: z.array(EventView), nextCursor });
export type HistoryView = z.infer<typeof HistoryView>;

/** The whole history unless a page is asked for. `runId` picks an earlier run of the same id. */
export async function readHistory(
  { context: { store } }: Router,
  current: Run,
  { runId = current.runId, ...options }: PageOptions & { runId?: string },
): Promise<HistoryView> {
  const { workflowId } = current;
  const run = runId === current.runId ? current : await store.pastRun(runId);
  if (run?.workflowId !== workflowId) throw runNotFound(runId);
  const [{ events }] = (await readHistories(store, [run])) as [RunState];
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
