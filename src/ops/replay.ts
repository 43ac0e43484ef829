// `check` and `move`: replaying selected open runs on other code.

import { LRUCache } from "lru-cache";
import { z } from "zod";
import type { Run } from "../core/model.js";
import { quote } from "../core/names.js";
import type { RunState } from "../core/run-state.js";
import type { MoveVerdict } from "../core/runs.js";
import { type Selector, stillMatches } from "../core/selection.js";
import { HISTORIES_AT_ONCE, readHistories } from "../router/histories.js";
import type { Router } from "../router/router.js";
import { sleep } from "../runtime/host.js";
import { type Definitions, indexDefinitions } from "../workflow/definitions.js";
import { isObstacle, Replay } from "../workflow/replay.js";
import { BulkResult, Destinations, ignoreGone, summarize } from "./bulk.js";
import type { Call } from "./command.js";
import { runPages } from "./find.js";
import { EXAMPLES } from "./paging.js";
import { count, text, texts } from "./schema.js";

const Obstacle = z.object({
  reason: z.enum(["replay_diverged", "workflow_bug", "unknown_type", "lease_held", "history_changed", "not_in_family"]),
  /** The first step that differs. */
  step: count.nullable(),
  message: text,
});
type Obstacle = z.infer<typeof Obstacle>;

export const CheckResult = BulkResult.extend({
  checked: count,
  diverged: count,
  /** By workflow and first differing step, the largest group first. */
  divergences: z.array(Obstacle.extend({ workflowType: text, count, examples: texts })),
});
export type CheckResult = z.infer<typeof CheckResult>;

export const MoveResult = BulkResult.extend({ moved: count, skipped: z.array(Obstacle.extend({ workflowId: text })) });
export type MoveResult = z.infer<typeof MoveResult>;

/** The waits before a busy run is tried again. */
const MOVE_RETRIES_MS = [50, 200, 500, 1000, 2000];

const MESSAGES = {
  not_in_family: "No open run of that family has this id.",
  lease_held: "A worker holds one of its tasks. Drain that build, or run this again.",
  history_changed: "Its history kept growing while it was replayed. Run this again.",
};

function replayer(definitions: Definitions): (state: RunState) => Promise<Obstacle | undefined> {
  const workflows = indexDefinitions("workflow", definitions.workflows);
  // `move` lists every run that it skips, and most differ in the same way, so they share one copy of the message.
  const messages = new LRUCache<string, string>({ max: 100, memoMethod: (message) => message });
  return async ({ run, events }) => {
    if (run.kind === "activity" && definitions.activities?.some(({ name }) => name === run.type)) return undefined;
    const workflow = run.kind === "workflow" && workflows.get(run.type);
    if (!workflow) {
      const message = `The module does not export the ${run.kind} ${quote(run.type)} of queue ${quote(run.queue)}.`;
      return { reason: "unknown_type", step: null, message: messages.memo(message) };
    }
    const outcome = await new Replay(workflow).decide(events);
    if (!isObstacle(outcome)) return undefined;
    return { reason: outcome.code, step: outcome.step, message: messages.memo(outcome.message) };
  };
}

/** Those of the listed runs that are still open and selected, with their histories, a few at a time. */
async function* histories({ context: { store } }: Router, listed: Run[], filter: Selector): AsyncGenerator<RunState[]> {
  for (let from = 0; from < listed.length; from += HISTORIES_AT_ONCE) {
    const some = new Map(listed.slice(from, from + HISTORIES_AT_ONCE).map((run) => [run.workflowId, run]));
    const runs = await store.runs([...some.keys()]);
    const states = await readHistories(
      store,
      runs.filter((run) => run.status === "running"),
    );
    // A run that has just been followed by another stays in, so that `move` comes back for its successor.
    yield states.filter(
      ({ run, running }) =>
        (running || run.nextRunId) &&
        stillMatches({ ...filter, statuses: undefined }, some.get(run.workflowId) as Run, run),
    );
  }
}

export async function checkRuns(call: Call, definitions: Definitions, filter: Selector): Promise<CheckResult> {
  const { router } = call;
  const replay = replayer(definitions);
  const groups = new Map<string, CheckResult["divergences"][number]>();
  let checked = 0;
  let diverged = 0;
  for await (const page of runPages(call, filter)) {
    const workflows = page.filter((run) => run.kind === "workflow");
    for await (const states of histories(router, workflows, filter)) {
      for (const state of states) {
        checked++;
        const obstacle = await replay(state);
        if (!obstacle) continue;
        diverged++;
        const key = `${state.run.type}\n${obstacle.step}`;
        const group = groups.get(key) ?? { workflowType: state.run.type, ...obstacle, count: 0, examples: [] };
        groups.set(key, group);
        if (group.count++ < EXAMPLES) group.examples.push(state.run.workflowId);
      }
    }
  }
  const divergences = [...groups.values()].sort((a, b) => b.count - a.count);
  return {
    checked,
    diverged,
    divergences,
    ...(await summarize(call, "open workflow run", filter, checked)),
  };
}

export async function moveRuns(
  call: Call,
  definitions: Definitions,
  selector: Selector,
  { to, id }: { to: string; id?: string },
): Promise<MoveResult> {
  const { router, dryRun, signal } = call;
  const replay = replayer(definitions);
  const destinations = await Destinations.of(router, to);
  const skipped: MoveResult["skipped"] = [];
  const busy = new Map<string, { run: Run; reason: Exclude<MoveVerdict, "moved"> }>();
  const filter =
    id === undefined ? selector : { ...selector, ids: new Set((selector.ids?.has(id) ?? true) ? [id] : []) };
  let arrived = 0;

  const moveOne = async (state: RunState): Promise<void> => {
    const { workflowId, family } = state.run;
    if (family === to) return void arrived++;
    const obstacle = await replay(state);
    if (obstacle) return void skipped.push({ workflowId, ...obstacle });
    const verdict = dryRun ? "moved" : await router.runs.move(state, to).catch(ignoreGone);
    if (verdict === "moved") {
      call.count++;
      destinations.add({ ...state.run, family: to });
      for (const step of state.open.values()) {
        if (step.type === "activity_scheduled") destinations.add({ kind: "activity", queue: step.queue, family: to });
      }
    } else if (verdict) {
      busy.set(workflowId, { run: { ...state.run, input: undefined }, reason: verdict });
    }
  };
  const moveAll = async (runs: Run[]): Promise<void> => {
    for await (const states of histories(router, runs, filter)) await Promise.all(states.map(moveOne));
  };

  for await (const page of runPages(call, filter)) await moveAll(page);
  for (const waitMs of MOVE_RETRIES_MS) {
    if (busy.size === 0 || signal?.aborted) break;
    await sleep(router.context.host, waitMs);
    for (const runs = [...busy.values()].map(({ run }) => run); runs.length > 0 && !signal?.aborted; ) {
      const some = runs.splice(-HISTORIES_AT_ONCE);
      for (const { workflowId } of some) busy.delete(workflowId);
      await moveAll(some);
    }
  }
  for (const [workflowId, { reason }] of busy)
    skipped.push({ workflowId, reason, step: null, message: MESSAGES[reason] });

  const summary = await summarize(call, "open run", filter, call.count + skipped.length + arrived, destinations);
  if (arrived > 0) summary.warnings.push(`Runs that were in family ${quote(to)} already: ${arrived}.`);
  if (id !== undefined && summary.note) {
    skipped.push({ workflowId: id, reason: "not_in_family", step: null, message: MESSAGES.not_in_family });
  }
  // A start or a child can land behind the page under way, and the answer would read as if the family were empty.
  const complete = id === undefined && !dryRun && !summary.interrupted && skipped.length === 0;
  if (complete && (await anyOutside(router, filter, to))) {
    summary.warnings.push("More runs began in the old family meanwhile. Run this again to move them.");
  }
  return { moved: call.count, skipped, ...summary };
}

async function anyOutside(router: Router, filter: Selector, family: string): Promise<boolean> {
  for await (const runs of runPages({ router }, filter)) if (runs.some((run) => run.family !== family)) return true;
  return false;
}
