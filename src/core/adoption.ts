// A run that starts before its queue's first worker has no family to take. It takes one as soon as there is one.
import { defines } from "./admission.js";
import { admittedWorkers, type Fleet } from "./coverage.js";
import type { Draft } from "./draft.js";
import type { Run } from "./model.js";
import { UNVERSIONED } from "./names.js";
import { pin } from "./queues.js";
import type { RunState } from "./run-state.js";
import { move } from "./runs.js";

/** Whether the queue has had workers, and none that asked for unversioned runs. */
export function takesOrphans(fleet: Fleet, queue: string): boolean {
  const builds = fleet.queues.find(({ name }) => name === queue)?.builds ?? [];
  return builds.length > 0 && !builds.some((build) => build.supported.includes(UNVERSIONED));
}

/** The family that the run would get if it started now, provided that a worker of it can run it. */
export function adoptiveFamily(fleet: Fleet, run: Run): string | undefined {
  if (run.pinnedBy !== "default" || run.start.origin !== "start") return undefined;
  const record = fleet.queues.find(({ name }) => name === run.queue);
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
