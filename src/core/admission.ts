import { type Refusal, refuse } from "./errors.js";
import { supports } from "./families.js";
import { canRead } from "./format.js";
import type { Build, Gate, Kind, Lane, QueueRecord, TaskKind, WorkerRecord } from "./model.js";
import { quote } from "./names.js";

export const WORKER_STATUSES = ["active", "draining", "stale"] as const;
export type WorkerStatus = (typeof WORKER_STATUSES)[number];

/** What a worker knows of itself. */
export interface Vitals {
  /** What has to happen before it takes tasks. */
  awaits?: "registration" | "resume" | "exit";
  /** Its slots are all taken by handlers that were aborted long ago and do not end. */
  stuck: boolean;
}

/** A worker together with the record of its task queue, which holds the drain intent. */
export interface Member {
  worker: WorkerRecord;
  queue: QueueRecord | undefined;
  /** For the claim of a task that has a limit. */
  gate?: Gate;
}

export function findBuild(queue: QueueRecord | undefined, buildId: string): Build | undefined {
  return queue?.builds.find((build) => build.buildId === buildId);
}

/** Those whose own family it is. */
export function buildsOf(queue: QueueRecord, family: string | undefined): Build[] {
  return queue.builds.filter(({ current }) => current === family);
}

export function isDrained(queue: QueueRecord | undefined, buildId: string): boolean {
  return findBuild(queue, buildId)?.drainedAt !== undefined;
}

export function isStale({ heartbeatAt, ttlMs }: WorkerRecord, now: number): boolean {
  return now - heartbeatAt > ttlMs;
}

/** Two servers read the store's clock about this far apart at worst. */
const CLOCK_SLACK_MS = 50;

/** False if another process may have had its id at that time. */
export function hasRunSince({ registeredAt = 0 }: WorkerRecord, at: number): boolean {
  return registeredAt <= at + CLOCK_SLACK_MS;
}

export function workerStatus({ worker, queue }: Member, now: number): WorkerStatus {
  if (isStale(worker, now)) return "stale";
  return worker.stopping || isDrained(queue, worker.buildId) ? "draining" : "active";
}

export function notRegistered(): Refusal {
  return refuse("worker_not_registered", "This worker is unknown, or its heartbeat has lapsed. Register it again.");
}

/** Whether it runs this kind of task and, if one is named, this type. A worker that lists no types may have any. */
export function defines(
  { kinds, types }: Pick<WorkerRecord, "kinds" | "types">,
  { kind, type }: { kind: TaskKind; type?: string },
): boolean {
  return kinds.includes(kind as Kind) && (type === undefined || (types?.[kind as Kind].includes(type) ?? true));
}

/**
 * Like `defines`, but a bridge leaves an activity to the builds of its family that have it. A drained build's list
 * counts only while there is no other, so an activity can move to a bridge.
 */
export function takesType({ worker, queue }: Member, lane: Lane<TaskKind> & { type?: string }): boolean {
  if (!defines(worker, lane)) return false;
  const isBridge = !worker.types && queue?.bridgeQueues?.some(({ buildId }) => buildId === worker.buildId);
  if (!isBridge || lane.type === undefined) return true;
  const lists = (queue?.unbridged ?? []).filter(({ buildId }) => {
    const build = findBuild(queue, buildId);
    return build && supports(build, lane.family);
  });
  const inService = lists.filter(({ buildId }) => !isDrained(queue, buildId));
  return !(inService.length > 0 ? inService : lists).some(({ activities }) => activities.includes(lane.type as string));
}

export function unknownType(
  { buildId, types }: Pick<WorkerRecord, "buildId" | "types">,
  kind: Kind,
  type: string,
): { code: "unknown_type"; message: string } {
  const known = types?.[kind].slice(0, 20).map(quote).join(", ");
  const message = types
    ? `Build ${quote(buildId)} does not define the ${kind} ${quote(type)}. It has ${known}.`
    : `The bridge of build ${quote(buildId)} leaves the ${kind} ${quote(type)} to the workers that define it, and none is active.`;
  return { code: "unknown_type", message };
}

/** The codes that `admit` refuses with. */
export const ADMISSION_REFUSALS = [
  "compatibility_blocked",
  "worker_draining",
  "task_queue_mismatch",
  "task_not_claimable",
  "unsupported_format",
  "worker_not_registered",
] as const;

/** The boundary. Every path to a lease asks it; routing only narrows what is asked. */
export function admit(
  member: Member | undefined,
  lane: Lane<TaskKind> & { type?: string },
  now: number,
): Refusal | undefined {
  if (!member || isStale(member.worker, now)) return notRegistered();
  const { worker } = member;
  if (worker.queue !== lane.queue) {
    return refuse("task_queue_mismatch", `The task is on queue ${quote(lane.queue)}, not ${quote(worker.queue)}.`);
  }
  if (!supports(worker, lane.family)) {
    const message = `The task is pinned to family ${quote(lane.family)}, which build ${quote(worker.buildId)} does not support.`;
    return refuse("compatibility_blocked", message);
  }
  if (workerStatus(member, now) === "draining") {
    return refuse("worker_draining", `This worker of build ${quote(worker.buildId)} is draining.`);
  }
  if (!worker.kinds.includes(lane.kind as Kind)) {
    return refuse("task_not_claimable", `This worker does not run ${lane.kind} tasks.`);
  }
  if (!canRead(worker, lane)) {
    return refuse("unsupported_format", `The task needs a newer Kinroute than build ${quote(worker.buildId)} has.`);
  }
  if (!takesType(member, lane)) {
    return refuse("task_not_claimable", `This worker does not define the ${lane.kind} ${quote(lane.type as string)}.`);
  }
  return undefined;
}
