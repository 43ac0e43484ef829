// A task queue's builds, and which family its new runs get. Each change returns a new record.
import { createHash } from "node:crypto";
import { buildsOf, findBuild, isDrained, isStale, workerStatus } from "./admission.js";
import { findTrouble } from "./coverage.js";
import { KinrouteError } from "./errors.js";
import { supports } from "./families.js";
import { BUILDS_PER_QUEUE } from "./limits.js";
import { type Build, KINDS, type Pin, type QueueRecord, type WorkerRecord } from "./model.js";
import { invalid, quote, UNVERSIONED } from "./names.js";
import { shortfall } from "./shortfall.js";

/** A build that has had no worker for this long is gone rather than restarting. */
const ABANDONED_MS = 5 * 60_000;

/** Stands for a record that has never been written. */
export function blankQueue(name: string): QueueRecord {
  return { name, version: 0, builds: [] };
}

export function pin(
  queue: QueueRecord | undefined,
  workflowId: string | undefined,
  wishes: { request?: string; starter?: string } = {},
): Pin {
  if (wishes.request) return { family: wishes.request, pinnedBy: "request" };
  const ramp = activeRamp(queue);
  if (ramp && workflowId !== undefined && sharePoint(ramp.buildId, workflowId) < ramp.percent) {
    return { family: ramp.family, pinnedBy: "ramp" };
  }
  if (queue?.managed && queue.defaultFamily) return { family: queue.defaultFamily, pinnedBy: "promotion" };
  if (wishes.starter) return { family: wishes.starter, pinnedBy: "starter" };
  if (queue?.defaultFamily) return { family: queue.defaultFamily, pinnedBy: "fleet" };
  return { family: UNVERSIONED, pinnedBy: "default" };
}

export function activeRamp(
  queue: QueueRecord | undefined,
): { buildId: string; family: string; percent: number } | undefined {
  const build = queue?.ramp && findBuild(queue, queue.ramp.buildId);
  return queue?.ramp && build && build.drainedAt === undefined
    ? { buildId: build.buildId, percent: queue.ramp.percent, family: build.current }
    : undefined;
}

/** Fixed for an id and a build, in [0, 100), so raising the share keeps the ids already in it. */
function sharePoint(buildId: string, workflowId: string): number {
  return (createHash("sha256").update(`${buildId}\n${workflowId}`).digest().readUInt32BE() / 2 ** 32) * 100;
}

function withBuild(queue: QueueRecord, buildId: string, change: Partial<Build>): QueueRecord {
  return { ...queue, builds: queue.builds.map((old) => (old.buildId === buildId ? { ...old, ...change } : old)) };
}

export function join(queue: QueueRecord, worker: WorkerRecord, workers: WorkerRecord[], now: number): QueueRecord {
  const { buildId, current, supported, format } = worker;
  const known = findBuild(queue, buildId);
  const kinds = KINDS.filter((kind) => worker.kinds.includes(kind) || known?.kinds.includes(kind));
  if (known) {
    const servingSince = known.current === current ? known.servingSince : now;
    return withBuild(queue, buildId, { current, supported, kinds, format, servingSince });
  }
  const forgotten = queue.builds
    .filter((old) => old.buildId !== queue.ramp?.buildId && !workers.some((other) => other.buildId === old.buildId))
    .sort((a, b) => a.lastHeartbeatAt - b.lastHeartbeatAt)
    .slice(0, Math.max(0, queue.builds.length + 1 - BUILDS_PER_QUEUE));
  const times = { firstSeenAt: now, servingSince: now, lastHeartbeatAt: now };
  const build = { buildId, current, supported, kinds, format, ...times };
  const builds = [...queue.builds.filter((old) => !forgotten.includes(old)), build];
  return { ...queue, builds, defaultFamily: takesDefault(queue, worker) ? current : queue.defaultFamily };
}

/** Whether the queue knows builds of the family, and none that could run a workflow of it. */
export function hasOnlyActivities({ builds }: QueueRecord, family: string): boolean {
  const runsWorkflows = (build: Build): boolean => build.kinds.includes("workflow") && supports(build, family);
  return builds.some((build) => build.current === family) && !builds.some(runsWorkflows);
}

/** A queue's first build does, and so does its first with workflows, from builds of activities that serve it too. */
function takesDefault(queue: QueueRecord, worker: WorkerRecord): boolean {
  const { defaultFamily, managed } = queue;
  if (defaultFamily === undefined) return true;
  const isFirstWithWorkflows = worker.kinds.includes("workflow") && !supports(worker, defaultFamily);
  const owners = buildsOf(queue, defaultFamily);
  return (
    !managed &&
    isFirstWithWorkflows &&
    hasOnlyActivities(queue, defaultFamily) &&
    owners.every((build) => supports(build, worker.current))
  );
}

/** When any worker of the build, registered or gone, last sent a heartbeat and last claimed. */
export function lastSeen(build: Build, workers: WorkerRecord[]): Pick<Build, "lastHeartbeatAt" | "lastClaimAt"> {
  const own = workers.filter((worker) => worker.buildId === build.buildId);
  return {
    lastHeartbeatAt: Math.max(build.lastHeartbeatAt, ...own.map((worker) => worker.heartbeatAt)),
    lastClaimAt: Math.max(build.lastClaimAt ?? 0, ...own.map((worker) => worker.lastClaimAt ?? 0)) || undefined,
  };
}

export function leave(queue: QueueRecord, worker: WorkerRecord): QueueRecord {
  const build = findBuild(queue, worker.buildId);
  return build ? withBuild(queue, build.buildId, lastSeen(build, [worker])) : queue;
}

/** For a worker that is about to be heard from. If all of its build had gone stale, MongoDB may have been away. */
export function noteReturn(queue: QueueRecord, buildId: string, workers: WorkerRecord[], now: number): QueueRecord {
  const own = workers.filter((worker) => worker.buildId === buildId);
  const wasSilent = own.length > 0 && own.every((worker) => isStale(worker, now));
  return wasSilent ? withBuild(queue, buildId, { returnedAt: now }) : queue;
}

export function drain(queue: QueueRecord, buildId: string, now: number): QueueRecord {
  return isDrained(queue, buildId) ? queue : withBuild(queue, buildId, { drainedAt: now });
}

export function resume(queue: QueueRecord, buildId: string): QueueRecord {
  return withBuild(queue, buildId, { drainedAt: undefined });
}

export function activeBuilds(queue: QueueRecord, workers: WorkerRecord[], now: number): Build[] {
  const canWork = (worker: WorkerRecord): boolean =>
    worker.kinds.some((kind) => !findTrouble(worker, { kind, family: worker.current }));
  const active = workers.filter((worker) => workerStatus({ worker, queue }, now) === "active" && canWork(worker));
  return queue.builds.filter((build) => active.some((worker) => worker.buildId === build.buildId));
}

export function promote(
  queue: QueueRecord,
  buildId: string,
  percent: number | undefined,
  workers: WorkerRecord[],
  now: number,
): QueueRecord {
  if (percent !== undefined && !(percent >= 0 && percent <= 100)) throw invalid("The percent must be from 0 to 100.");
  if (percent === 0) return queue.ramp?.buildId === buildId ? { ...queue, ramp: undefined } : queue;
  const build = activeBuilds(queue, workers, now).find((active) => active.buildId === buildId);
  if (!build) {
    const remedy = isDrained(queue, buildId) ? "Resume it first." : "Start one first.";
    throw new KinrouteError("no_active_worker", `Build ${quote(buildId)} has no active worker. ${remedy}`);
  }
  if (percent !== undefined) return { ...queue, managed: true, ramp: { buildId, percent } };
  return makeDefault(queue, buildId, now);
}

export function makeDefault(queue: QueueRecord, buildId: string, now: number): QueueRecord {
  const { current } = findBuild(queue, buildId) as Build;
  const promoted = withBuild(queue, buildId, { promotedAt: now });
  return { ...withDefault(promoted, current, now), managed: true, promoted: true, ramp: undefined };
}

function withDefault(queue: QueueRecord, to: string, at: number, how?: "passed"): QueueRecord {
  const { defaultFamily: from = to } = queue;
  return to === queue.defaultFamily
    ? queue
    : { ...queue, defaultFamily: to, types: undefined, handover: { from, to, at, how } };
}

/**
 * Passes the default family on when its builds are all drained or, unless it was promoted, long gone. It never goes to
 * a family that lacks a kind, and to one that lacks a type only if all do: a rollback must not stop at a new type.
 */
export function passDefault(queue: QueueRecord, workers: WorkerRecord[], now: number): QueueRecord {
  const owners = buildsOf(queue, queue.defaultFamily);
  const heirs = activeBuilds(queue, workers, now)
    .filter((build) => build.current !== queue.defaultFamily)
    .sort((a, b) => a.servingSince - b.servingSince);
  // A worker's TTL may be longer than that wait, and it is there until the TTL ends.
  const goneBy = (time: number, build: Build): boolean =>
    lastSeen(build, workers).lastHeartbeatAt + ABANDONED_MS <= time &&
    workers.every((worker) => worker.buildId !== build.buildId || isStale(worker, time));

  // An earlier build of the family that was switched off without a drain must not outvote a drain of the live one.
  const lastDrain = Math.max(...owners.map((build) => build.drainedAt ?? -Infinity));
  const drained =
    owners.length > 0 && owners.every((build) => isDrained(queue, build.buildId) || goneBy(lastDrain, build));
  const abandoned = !queue.promoted && owners.every((build) => goneBy(now, build));
  const newer = (build: Build): boolean =>
    owners.length > 0
      ? owners.some((owner) => owner.servingSince < build.servingSince)
      : build.servingSince + ABANDONED_MS <= now;
  // One that was silent too is no witness: after an outage, the owner gets the same time to come back.
  const steady = ({ returnedAt = -Infinity }: Build): boolean => returnedAt + ABANDONED_MS <= now;

  const candidates = (drained ? heirs : abandoned ? heirs.filter(newer).filter(steady) : []).map(({ current }) => ({
    family: current,
    lacks: shortfall(queue, current, workers, now),
  }));
  const heir =
    candidates.find(({ lacks }) => lacks.length === 0) ??
    candidates.find(({ lacks }) => lacks.every(({ type }) => type));
  return heir ? { ...withDefault(queue, heir.family, now, "passed"), promoted: undefined } : queue;
}
