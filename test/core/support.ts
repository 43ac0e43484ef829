import { Draft } from "../../src/core/draft.js";
import { beginRun } from "../../src/core/effects.js";
import type { QueueRecord, WorkerRecord } from "../../src/core/model.js";
import { join } from "../../src/core/queues.js";
import type { RunState } from "../../src/core/run-state.js";
import { worker } from "../store/records.js";

/** A worker of a build that is named after its family, with a heartbeat at `now`. */
export function workerOf(buildId: string, now: number, fields: Partial<WorkerRecord> = {}) {
  const kinds: WorkerRecord["kinds"] = ["workflow", "activity"];
  return worker(`w-${buildId}`, {
    buildId,
    current: buildId,
    supported: [buildId],
    kinds,
    heartbeatAt: now,
    ...fields,
  });
}

/** The queue after each worker has registered, at the time of its heartbeat. */
export function queueOf(...workers: WorkerRecord[]) {
  const empty: QueueRecord = { name: "q", version: 1, builds: [] };
  return workers.reduce((queue, one) => join(queue, one, workers, one.heartbeatAt), empty);
}

let ids = 0;

export function draftAt(now: number, state?: RunState) {
  return new Draft(now, { id: () => `id${ids++}`, random: () => 0.5 }, state, new Map());
}

/** A new workflow run in family `f1`, and the draft that holds it. */
export function begun(type = "checkout", input?: string, runId = "r") {
  const draft = draftAt(1000);
  const spec = { workflowId: "w", runId, kind: "workflow", type, queue: "q", input } as const;
  return { draft, state: beginRun(draft, spec, { family: "f1", pinnedBy: "fleet", origin: "start" }) };
}
