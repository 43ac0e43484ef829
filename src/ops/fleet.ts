// The fleet view and the build view. Health, metrics and the console are made from these.

import { z } from "zod";
import { workerStatus } from "../core/admission.js";
import { activeWorkers, CAUSES, type Fleet, findGap, findQueue, type Gap, membersOf } from "../core/coverage.js";
import { supports } from "../core/families.js";
import { mixedBuilds } from "../core/mixed-builds.js";
import {
  type Build,
  KINDS,
  type Kind,
  type Lane,
  PINNED_BY,
  type Route,
  routeKey,
  TASK_STATES,
  type TaskState,
} from "../core/model.js";
import { ANY_FAMILY, quote } from "../core/names.js";
import { activeRamp, lastSeen, pin } from "../core/queues.js";
import type { BriefRollout } from "../core/rollout/record.js";
import type { Counts } from "../store/store.js";
import { RolloutBrief, rolloutBrief } from "./canary-view.js";
import type { CountsAt } from "./counts.js";
import { LimitView, limitViews, PauseView, pauseViews } from "./parking.js";
import { count, note, text, texts, time, view } from "./schema.js";
import { date, identity, WorkerView, workerView } from "./views.js";

export interface Snapshot {
  fleet: Fleet;
  routes: Route[];
  counts: CountsAt;
  rollouts: BriefRollout[];
}

const ROLLOUT_SHOWN_MS = 86_400_000;

export const RouteView = view("Route", {
  taskQueue: text,
  compatibility: text,
  status: z.enum(["covered", "no_compatible_worker"]),
  cause: z.enum(CAUSES).nullable(),
  message: text.nullable(),
  remedy: text.nullable(),
  activeWorkers: count,
  openRuns: count,
  readyTasks: count,
  leasedTasks: count,
  delayedTasks: count,
  pausedTasks: count,
  limitedTasks: count,
  blockedTasks: count,
  blockedOldestSeconds: z.number(),
  deadTasks: count,
  divergedTasks: count,
  workflowBugTasks: count,
  recentFailedRuns: count.describe("Those that failed in the last hour, and have not been started again."),
  tasks: z.record(z.enum(KINDS), z.record(z.enum(TASK_STATES), count)),
});
export type RouteView = z.infer<typeof RouteView>;

/** Where a start that names no family would be pinned now. */
export const NewRunsView = view("NewRuns", {
  compatibility: text,
  pinnedBy: z.enum(PINNED_BY),
  ramp: z.object({ buildId: text, compatibility: text, percent: z.number() }).nullable(),
});
export type NewRunsView = z.infer<typeof NewRunsView>;

export const FleetView = view("Fleet", {
  namespace: text,
  routes: z.array(RouteView),
  recentFailedRuns: count.describe("Those of all routes, and of retired families."),
  newRuns: z.array(z.object({ taskQueue: text, ...NewRunsView.shape })),
  workers: z.array(WorkerView),
  rollouts: z.array(RolloutBrief).describe("Each queue's latest, until a day after its end."),
  pauses: z.array(PauseView),
  limits: z.array(LimitView),
  mixedBuilds: z
    .array(z.object({ taskQueue: text, buildId: text, message: text }))
    .describe("The builds whose live workers have different code."),
  warnings: texts,
  /** Behind the present only where there are too many open runs and tasks to count each time. */
  countedAt: time,
});
export type FleetView = z.infer<typeof FleetView>;

export const BuildView = view("Build", {
  ...identity,
  rolloutStatus: z.enum(["active", "draining", "stale_only", "no_workers"]),
  drainIntent: z.enum(["active", "draining"]),
  drainedAt: time.nullable(),
  promotedAt: time.nullable(),
  activeWorkerCount: count,
  drainingWorkerCount: count,
  staleWorkerCount: count,
  totalWorkerCount: count,
  lastHeartbeatAt: time,
  firstSeenAt: time,
  leasedTasks: count,
  lastClaimAt: time.nullable(),
  routes: z.array(RouteView),
});
export type BuildView = z.infer<typeof BuildView>;

export const BuildsView = view("Builds", {
  taskQueue: text,
  staleAfterSeconds: z.number(),
  newRuns: NewRunsView,
  buildIds: z.array(BuildView),
  rollout: RolloutBrief.nullable(),
  note,
});
export type BuildsView = z.infer<typeof BuildsView>;

const total = (rows: { count: number }[]): number => rows.reduce((sum, row) => sum + row.count, 0);

export function routeViews({ fleet, routes, counts }: Snapshot, queue?: string): RouteView[] {
  const byRoute = new Map<string, Route & Counts>();
  const rowsOf = (route: Route): Counts => {
    const { queue, family } = route;
    const rows = byRoute.get(routeKey(route)) ?? {
      queue,
      family,
      openRuns: [],
      tasks: [],
      diverged: [],
      bugs: [],
      failed: [],
    };
    byRoute.set(routeKey(route), rows);
    return rows;
  };
  for (const route of routes) rowsOf(route);
  for (const row of counts.openRuns) rowsOf(row).openRuns.push(row);
  for (const row of counts.tasks) rowsOf(row).tasks.push(row);
  for (const row of counts.diverged) rowsOf(row).diverged.push(row);
  for (const row of counts.bugs) rowsOf(row).bugs.push(row);
  // Closed runs do not bring a retired route back.
  for (const row of counts.failed) byRoute.get(routeKey(row))?.failed.push(row);
  return [...byRoute]
    .filter(([, route]) => (queue ?? route.queue) === route.queue)
    .sort(([a], [b]) => (a < b ? -1 : 1))
    .map(([, route]) => routeView(fleet, route));
}

function routeView(fleet: Fleet, route: Route & Counts): RouteView {
  const { openRuns, tasks } = route;
  const inState = (state: TaskState, kind?: Kind): Counts["tasks"] =>
    tasks.filter((row) => row.state === state && (kind ?? row.kind) === row.kind);
  const gapOf = (lane: Lane): Gap | undefined => findGap(fleet, lane, [lane.kind]);
  const blocked = inState("ready").filter(gapOf);
  // Sleeping runs count, so a family shows as uncovered before anything blocks. An idle route needs any worker.
  const needed = [...blocked, ...openRuns, ...tasks];
  const gap = needed.length > 0 ? needed.map(gapOf).find(Boolean) : findGap(fleet, route, KINDS);
  const byState = (kind: Kind): Record<TaskState, number> =>
    Object.fromEntries(TASK_STATES.map((state) => [state, total(inState(state, kind))])) as Record<TaskState, number>;
  return {
    taskQueue: route.queue,
    compatibility: route.family,
    status: gap ? "no_compatible_worker" : "covered",
    cause: gap?.cause ?? null,
    message: gap?.message ?? null,
    remedy: gap?.remedy ?? null,
    activeWorkers: activeWorkers(fleet, route, KINDS).length,
    openRuns: total(openRuns),
    readyTasks: total(inState("ready")),
    leasedTasks: total(inState("leased")),
    delayedTasks: total(inState("delayed")),
    pausedTasks: total(inState("paused")),
    limitedTasks: total(inState("limited")),
    blockedTasks: total(blocked),
    blockedOldestSeconds: Math.round(Math.max(0, ...blocked.map((row) => fleet.now - row.oldestAt)) / 1000),
    deadTasks: total(inState("dead")),
    divergedTasks: total(route.diverged),
    workflowBugTasks: total(route.bugs),
    recentFailedRuns: total(route.failed),
    tasks: { workflow: byState("workflow"), activity: byState("activity") },
  };
}

export function workerViews(fleet: Fleet): WorkerView[] {
  const queues = [...new Set(fleet.workers.map((worker) => worker.queue))].sort();
  return queues.flatMap((queue) =>
    membersOf(fleet, queue)
      .map((member) => workerView(member, fleet.now))
      .sort((a, b) => a.buildId.localeCompare(b.buildId) || a.workerId.localeCompare(b.workerId)),
  );
}

function recentRollouts({ fleet: { now }, rollouts }: Snapshot): RolloutBrief[] {
  return rollouts.filter(({ endedAt = now }) => now - endedAt < ROLLOUT_SHOWN_MS).map(rolloutBrief);
}

export function fleetView(namespace: string, snapshot: Snapshot): FleetView {
  const workers = workerViews(snapshot.fleet);
  const live = workers.filter((worker) => worker.status !== "stale");
  const warnings = live
    .filter((worker) => worker.supportedCompatibilities.includes(ANY_FAMILY))
    .filter((worker) => live.some((other) => other.taskQueue === worker.taskQueue && other.buildId !== worker.buildId))
    .map(
      ({ buildId, taskQueue }) =>
        `Build ${quote(buildId)} supports "*" on queue ${quote(taskQueue)}, which has several builds: it takes the others' runs too.`,
    );
  const mixed = mixedBuilds(snapshot.fleet.workers, snapshot.fleet.now);
  return {
    namespace,
    routes: routeViews(snapshot),
    recentFailedRuns: total(snapshot.counts.failed),
    newRuns: snapshot.fleet.queues.map(({ name }) => ({ taskQueue: name, ...newRunsView(snapshot.fleet, name) })),
    rollouts: recentRollouts(snapshot),
    workers,
    pauses: pauseViews(snapshot.fleet),
    limits: limitViews(snapshot.fleet),
    mixedBuilds: mixed,
    warnings: [...new Set(warnings), ...mixed.map(({ message }) => message)],
    countedAt: new Date(snapshot.counts.at),
  };
}

export function buildView(fleet: Fleet, queue: string, build: Build, routes: RouteView[], leasedTasks = 0): BuildView {
  const members = membersOf(fleet, queue).filter(({ worker }) => worker.buildId === build.buildId);
  const count = (status: string): number =>
    members.filter((member) => workerStatus(member, fleet.now) === status).length;
  const seen = lastSeen(
    build,
    members.map(({ worker }) => worker),
  );
  const drained = build.drainedAt !== undefined;
  const [active, draining, stale] = [count("active"), count("draining"), count("stale")];
  return {
    buildId: build.buildId,
    currentCompatibility: build.current,
    supportedCompatibilities: build.supported,
    rolloutStatus:
      active > 0 ? "active" : drained || draining > 0 ? "draining" : stale > 0 ? "stale_only" : "no_workers",
    drainIntent: drained ? "draining" : "active",
    drainedAt: date(build.drainedAt),
    promotedAt: date(build.promotedAt),
    activeWorkerCount: active,
    drainingWorkerCount: draining,
    staleWorkerCount: stale,
    totalWorkerCount: members.length,
    lastHeartbeatAt: new Date(seen.lastHeartbeatAt),
    firstSeenAt: new Date(build.firstSeenAt),
    leasedTasks,
    lastClaimAt: date(seen.lastClaimAt),
    routes: routes.filter((route) => supports(build, route.compatibility)),
  };
}

export function newRunsView(fleet: Fleet, queue: string): NewRunsView {
  const record = findQueue(fleet, queue);
  const { family, pinnedBy } = pin(record, undefined);
  const ramp = activeRamp(record);
  return {
    compatibility: family,
    pinnedBy,
    ramp: ramp ? { buildId: ramp.buildId, compatibility: ramp.family, percent: ramp.percent } : null,
  };
}

/** `ttlMs` stands in while the queue has no worker. */
export function buildsView(snapshot: Snapshot, queue: string, leases: Map<string, number>, ttlMs: number): BuildsView {
  const { fleet } = snapshot;
  const routes = routeViews(snapshot, queue);
  const builds = findQueue(fleet, queue)?.builds ?? [];
  const ttls = fleet.workers.filter((worker) => worker.queue === queue).map((worker) => worker.ttlMs);
  return {
    taskQueue: queue,
    staleAfterSeconds: (ttls.length > 0 ? Math.max(...ttls) : ttlMs) / 1000,
    newRuns: newRunsView(fleet, queue),
    rollout: recentRollouts(snapshot).find(({ taskQueue }) => taskQueue === queue) ?? null,
    buildIds: builds.map((build) => buildView(fleet, queue, build, routes, leases.get(build.buildId))),
  };
}
