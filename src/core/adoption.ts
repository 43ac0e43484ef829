// A run that starts before its queue's first worker of its kind has no family that can run it. It takes one as soon as
// there is one.
import { defines } from "./admission.js";
import { admittedWorkers, type Fleet, findQueue } from "./coverage.js";
import type { Draft } from "./draft.js";
import type { Route, Run } from "./model.js";
import { UNVERSIONED } from "./names.js";
import { hasOnlyActivities, pin } from "./queues.js";
import type { RunState } from "./run-state.js";
import { move } from "./runs.js";

/** Whether runs came to this route only because they were early, and the queue has had workers for them since. */
export function holdsOrphans(fleet: Fleet, { queue, family }: Route): boolean {
  const record = findQueue(fleet, queue);
  if (!record?.defaultFamily || family === record.defaultFamily) return false;
  const isUnclaimed = family === UNVERSIONED && !record.builds.some((build) => build.supported.includes(family));
  return isUnclaimed || hasOnlyActivities(record, family);
}

/** The family that the run would get if it started now, provided that a worker of it can run it. */
export function adoptiveFamily(fleet: Fleet, run: Run): string | undefined {
  const record = findQueue(fleet, run.queue);
  const isServed = record?.builds.some(
    (build) => build.kinds.includes(run.kind) && build.supported.includes(run.family),
  );
  const cameEarly =
    (run.pinnedBy === "default" && !isServed) ||
    (run.pinnedBy === "fleet" && run.kind === "workflow" && record && hasOnlyActivities(record, run.family));
  if (!cameEarly || run.start.origin !== "start") return undefined;
  const { family } = pin(record, run.workflowId);
  const able = admittedWorkers(fleet, { ...run, family }).some((worker) => defines(worker, run));
  return able && family !== run.family ? family : undefined;
}

/** Only a run that no code has touched. Says whether it was moved. */
export function adopt(draft: Draft, state: RunState, fleet: Fleet): boolean {
  const { run, events } = state;
  const family = adoptiveFamily(fleet, run);
  const begun =
    events.some((event) => event.type === "workflow_decided") ||
    state.openTaskIds().some((id) => draft.task(id)?.lease);
  return !!family && !begun && move(draft, state, { runId: run.runId, length: events.length }, family) === "moved";
}
