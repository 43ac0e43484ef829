// Actions on every run or task that a filter matches.

import { z } from "zod";
import { findBlock, findGap } from "../core/coverage.js";
import { awaitsBeginning } from "../core/delays.js";
import { hasCode } from "../core/errors.js";
import { formatKey, type Lane, type Run, type Task } from "../core/model.js";
import { type Selector, stillMatches } from "../core/selection.js";
import { requeue } from "../core/tasks.js";
import type { Router } from "../router/router.js";
import type { Page, TaskFilter } from "../store/store.js";
import type { Call } from "./command.js";
import { findRuns, runPages } from "./find.js";
import { explainNothing, findUnknown } from "./mistyped.js";
import { pages } from "./paging.js";
import { note, texts } from "./schema.js";

export const BulkResult = z.object({ dryRun: z.boolean(), interrupted: z.boolean(), warnings: texts, note });
export type BulkResult = z.infer<typeof BulkResult>;

/** The lanes that an action sends work to, so that it can say when nobody is there to take it. */
export class Destinations {
  private readonly lanes = new Map<string, Lane>();
  private mistyped: string | undefined;

  /** For a family that the operator names. It is looked up first, since sending work to it makes it exist. */
  static async of(router: Router, family: string | undefined): Promise<Destinations> {
    const destinations = new Destinations();
    if (family !== undefined) destinations.mistyped = (await findUnknown(router, { family }))?.message;
    return destinations;
  }

  add({ kind, queue, family, format }: Lane): void {
    const lane = { kind, queue, family, format };
    this.lanes.set(formatKey(lane), lane);
  }

  async warnings({ registry }: Router): Promise<string[]> {
    const fleet = await registry.fleet();
    const gaps = [...this.lanes.values()].flatMap((lane) => findGap(fleet, lane, [lane.kind]) ?? []);
    return [...gaps.map((gap) => `${gap.message} ${gap.remedy}`), ...(this.mistyped ? [this.mistyped] : [])];
  }
}

export async function summarize(
  { router, signal, dryRun }: Call,
  what: string,
  filter: TaskFilter & Selector,
  matched: number,
  destinations?: Destinations,
): Promise<BulkResult> {
  const interrupted = signal?.aborted ?? false;
  const warnings = (await destinations?.warnings(router)) ?? [];
  const missed = matched > 0 && !interrupted ? (filter.ids?.size ?? 0) - matched : 0;
  if (missed > 0) warnings.push(`Ids whose run does not exist or is not among the selected: ${missed}.`);
  return {
    dryRun,
    interrupted,
    warnings,
    note: matched > 0 || interrupted ? undefined : await explainNothing(router, what, filter, true),
  };
}

/** A run may close, or be purged, between being listed and being changed. */
export function ignoreGone(error: unknown): undefined {
  if (!hasCode(error, "run_closed", "run_not_found")) throw error;
}

/**
 * Leaves out the children whose parent the filter matches, since that one takes them along. A child that was ended
 * first would set off its parent's compensation, which the parent's own cancellation would then cut short.
 */
async function outermost(call: Call, runs: Run[], filter: Selector): Promise<Run[]> {
  const ids = runs.flatMap((run) => run.start.parent?.workflowId ?? []).filter((id) => filter.ids?.has(id) ?? true);
  const parents = await findRuns(call, { ...filter, ids: new Set(ids) }, { limit: runs.length });
  const matched = new Set<string | undefined>(parents.map((run) => run.runId));
  return runs.filter((run) => !matched.has(run.start.parent?.runId));
}

export async function changeRuns(
  call: Call,
  action: "cancel" | "terminate" | "retry",
  filter: Selector,
  family?: string,
): Promise<BulkResult> {
  const { router, dryRun } = call;
  const destinations = await Destinations.of(router, family);
  const apply = (listed: Run): Promise<{ changed: boolean }> =>
    action === "retry"
      ? router.runs.retry(listed.workflowId, family, listed.runId)
      : router.runs.end(action, listed.workflowId, { only: (run) => stillMatches(filter, listed, run) });
  const change = async (run: Run): Promise<void> => {
    const needsWorker = action === "retry" || (action === "cancel" && run.kind === "workflow");
    if (needsWorker) destinations.add({ ...run, family: family ?? run.family });
    if (dryRun || (await apply(run).catch(ignoreGone))?.changed) call.count++;
  };
  let matched = 0;
  let children = 0;
  for await (const page of runPages(call, filter)) {
    // A retried parent starts its children afresh, so retrying them too would do their work twice.
    const runs = action === "retry" ? page.filter((run) => !run.start.parent) : await outermost(call, page, filter);
    matched += page.length;
    children += page.length - runs.length;
    await Promise.all(runs.map(change));
  }
  const summary = await summarize(call, "run", filter, matched, destinations);
  if (children > 0) {
    summary.warnings.push(
      action === "retry"
        ? `Child runs left out: ${children}. A retried parent starts its own; retry any other by its id.`
        : `Child runs left out of the count: ${children}. They end with their parents.`,
    );
  }
  return summary;
}

export async function requeueTasks(call: Call, filter: TaskFilter, limit = Infinity): Promise<BulkResult> {
  const { router, dryRun } = call;
  const { store, broker } = router.context;
  const destinations = new Destinations();
  const began = store.now();
  let matched = 0;
  const read = (page: Page): Promise<Task[]> => store.findTasks(filter, page);
  for await (const page of pages(call, read, (task) => task.id)) {
    // Leases granted since the command began are not the operator's, and chasing them would never end.
    const known = page.filter((task) => (task.lease?.grantedAt ?? 0) <= began);
    // A start with a delay has never been offered, and its time is its starter's choice.
    const tasks = known.filter((task) => !awaitsBeginning(task)).slice(0, limit - matched);
    matched += tasks.length;
    const fleet = await router.registry.fleet();
    const offerAgain = (seen: Task): Promise<unknown> =>
      router.tasks.change(seen.id, "none", (draft, task) => requeue(draft, task, seen, !!findBlock(fleet, seen)));
    const changed = await Promise.all(tasks.map((seen) => dryRun || offerAgain(seen)));
    call.count += changed.filter(Boolean).length;
    for (const task of tasks) destinations.add(task as Lane);
    const revoked = tasks.filter((task) => task.state === "leased").map((task) => task.id);
    if (!dryRun) broker.announce("aborted", revoked);
    if (matched >= limit) break;
  }
  return summarize(call, "task", filter, matched, destinations);
}
