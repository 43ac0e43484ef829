// The missing-worker state. Every view, check and metric gets it from here.
import { admit, isDrained, isStale, type Member, workerStatus } from "./admission.js";
import { supports } from "./families.js";
import { canRead, type Formatted } from "./format.js";
import type { Kind, Lane, QueueRecord, Route, TaskKind, TaskState, Trouble, WorkerRecord } from "./model.js";
import { commandLine, quote, shellFlag, shellWord } from "./names.js";

export interface Fleet {
  now: number;
  queues: QueueRecord[];
  workers: WorkerRecord[];
}

export const CAUSES = ["never_seen", "draining", "outdated", "impaired", "stale", "gone"] as const;
export type Cause = (typeof CAUSES)[number];

export interface Gap {
  cause: Cause;
  message: string;
  remedy: string;
}

export function findQueue({ queues }: Fleet, queueName: string): QueueRecord | undefined {
  return queues.find(({ name }) => name === queueName);
}

export function membersOf(fleet: Fleet, queueName: string): Member[] {
  const queue = findQueue(fleet, queueName);
  return fleet.workers.filter((worker) => worker.queue === queueName).map((worker) => ({ worker, queue }));
}

/** The workers whose claim on the lane would be admitted. */
export function admittedWorkers(fleet: Fleet, { queue, family, format, kind }: Lane): WorkerRecord[] {
  return membersOf(fleet, queue)
    .filter((member) => !admit(member, { queue, family, format, kind }, fleet.now))
    .map((member) => member.worker);
}

/** Those that a sweeper of this format may offer again. A worker in trouble counts, since that may be a missing queue. */
export function coveredLanes(fleet: Fleet, sweeper: Formatted, lanes: Lane<TaskKind>[]): Lane[] {
  return (lanes as Lane[]).filter((lane) => canRead(sweeper, lane) && admittedWorkers(fleet, lane).length > 0);
}

/** What keeps the worker from taking tasks of the lane, by its own account. */
export function findTrouble(worker: WorkerRecord, lane: Pick<Lane, "kind" | "family">): Trouble | undefined {
  return worker.troubles?.find(
    ({ kind = lane.kind, family = lane.family }) => kind === lane.kind && family === lane.family,
  );
}

/** The workers that would be admitted and are able to claim, so coverage cannot promise more than the boundary. */
export function activeWorkers(fleet: Fleet, route: Route & Formatted, kinds: readonly Kind[]): WorkerRecord[] {
  const lanes = kinds.map((kind) => ({ ...route, kind }));
  return [...new Set(lanes.flatMap((lane) => admittedWorkers(fleet, lane).filter((one) => !findTrouble(one, lane))))];
}

/** Why a task is blocked, if it is: ready, and without a worker. */
export function findBlock(fleet: Fleet, task: Lane<TaskKind> & { state: TaskState }): Gap | undefined {
  return task.state === "ready" && task.kind !== "message" ? findGap(fleet, task, [task.kind]) : undefined;
}

/** Bringing back a build that was rolled back would hand the runs to the code that hurt them. */
function rescueAfterRollback(queue: QueueRecord | undefined, family: string, buildId: string): string | undefined {
  if (queue?.handover?.how !== "rollback" || queue.handover.from !== family || !isDrained(queue, buildId))
    return undefined;
  const move = commandLine("move", [], { queue: queue.name, from: family, to: queue.handover.to });
  return `The build was rolled back, so resume it only if it is sound. Otherwise move its runs: ${move}`;
}

/** Why no worker can take any of these kinds of task on the route, or nothing if one can. */
export function findGap(fleet: Fleet, route: Route & Formatted, kinds: readonly Kind[]): Gap | undefined {
  if (activeWorkers(fleet, route, kinds).length > 0) return undefined;
  const queue = findQueue(fleet, route.queue);
  const fits = (candidate: Pick<WorkerRecord, "buildId" | "current" | "supported" | "kinds">): boolean =>
    supports(candidate, route.family) && kinds.some((kind) => candidate.kinds.includes(kind));
  const fitting = fleet.workers.filter((worker) => worker.queue === route.queue && fits(worker));
  const workers = fitting.filter((worker) => canRead(worker, route));
  const stale = workers.find((worker) => isStale(worker, fleet.now));
  const draining = workers.find(
    (worker) => workerStatus({ worker, queue }, fleet.now) === "draining" && !worker.stopping,
  );
  const gone = queue?.builds.findLast((build) => fits(build) && canRead(build, route));
  const outdated =
    fitting.find((worker) => !canRead(worker, route) && !isStale(worker, fleet.now)) ??
    (gone ? undefined : queue?.builds.findLast(fits));

  const gap = (cause: Cause, why: string, remedy: string): Gap => {
    const work = kinds.length === 1 ? `${kinds[0]} tasks` : "work";
    const message = `No active worker takes ${work} of family ${quote(route.family)} on queue ${quote(route.queue)}: ${why}.`;
    return { cause, message, remedy };
  };
  const rescue = (buildId: string): string | undefined => rescueAfterRollback(queue, route.family, buildId);
  const resume = (buildId: string): string => commandLine("resume", [route.queue, buildId]);
  const restart = (buildId: string): string =>
    rescue(buildId) ??
    `Start a worker of build ${quote(buildId)} again${isDrained(queue, buildId) ? `, and resume the build: ${resume(buildId)}` : "."}`;

  for (const lane of kinds.map((kind) => ({ ...route, kind }))) {
    const [worker] = admittedWorkers(fleet, lane);
    if (!worker) continue;
    const why = `worker ${quote(worker.id)} of build ${quote(worker.buildId)} is up, but cannot work`;
    const found = gap("impaired", why, "Remove that cause, or restart the worker.");
    return { ...found, message: `${found.message} ${findTrouble(worker, lane)?.message}` };
  }
  if (draining) {
    const { buildId } = draining;
    return gap(
      "draining",
      `build ${quote(buildId)} is drained`,
      rescue(buildId) ?? `Resume the build: ${resume(buildId)}`,
    );
  }
  const command = `DW_V2_CURRENT_COMPATIBILITY=${shellWord(route.family)} kinroute worker <module> ${shellFlag("queue", route.queue)}`;
  if (outdated) {
    const why = `the Kinroute of build ${quote(outdated.buildId)} is too old for it`;
    return gap("outdated", why, `Start a worker of this family on a newer Kinroute: ${command}`);
  }
  if (stale)
    return gap("stale", `build ${quote(stale.buildId)} has stopped sending heartbeats`, restart(stale.buildId));
  if (gone) return gap("gone", `the workers of build ${quote(gone.buildId)} have left`, restart(gone.buildId));
  return gap("never_seen", "none has ever registered", `Start one: ${command}`);
}
