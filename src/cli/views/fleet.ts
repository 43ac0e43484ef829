import { formatDuration } from "../../core/duration.js";
import { quote, shellFlag } from "../../core/names.js";
import type { BuildsView, FleetView, NewRunsView, RouteView } from "../../ops/fleet.js";
import { canaryOf, hasWork, isLeftOver } from "../../ops/fleet-rules.js";
import type { WorkerView } from "../../ops/views.js";
import { rolloutLine } from "./canary.js";
import { ago, count, sections, table } from "./layout.js";
import { pauseLines } from "./parking.js";

function routeStatus(route: RouteView): string {
  if (route.status === "covered") return "covered";
  return `${route.blockedTasks > 0 ? "BLOCKED" : hasWork(route) ? "UNCOVERED" : "idle, no active worker"} (${route.cause})`;
}

export function gapLines(route: RouteView): string[] {
  if (route.status === "covered" || !hasWork(route)) return [];
  const oldest =
    route.blockedOldestSeconds > 0 ? `, the oldest for ${formatDuration(route.blockedOldestSeconds * 1000)}` : "";
  const headline =
    route.blockedTasks > 0
      ? `BLOCKED (${route.status}): ${count(route.blockedTasks, "task")} waiting${oldest}.`
      : `UNCOVERED (${route.status}): ${count(route.openRuns, "open run")}, and no task waiting yet.`;
  return [headline, `  Cause:  ${route.message}`, `  Remedy: ${route.remedy}`];
}

function troubleLines(route: RouteView): string[] {
  const { taskQueue, compatibility } = route;
  const where = `of family ${quote(compatibility)} on queue ${quote(taskQueue)}`;
  const flags = `${shellFlag("queue", taskQueue)} ${shellFlag("family", compatibility)}`;
  const line = (label: string, amount: number, noun: string, command: string): string[] =>
    amount > 0 ? [`${label}: ${count(amount, noun)} ${where}. See: kinroute ${command}`] : [];
  return [
    ...line("PARKED by a pause", route.pausedTasks, "task", "tasks --state paused"),
    ...line("PARKED by a limit", route.limitedTasks, "task", "tasks --state limited"),
    ...line("FAILED in the last hour", route.recentFailedRuns, "run", `failures ${flags} --since 1h`),
    ...line("DEAD", route.deadTasks, "task", "tasks --state dead"),
    ...line("DIVERGED", route.divergedTasks, "run", "tasks --problem replay_diverged"),
    ...line("HELD by a workflow bug", route.workflowBugTasks, "run", "tasks --problem workflow_bug"),
  ];
}

function leftOverLine({ buildId, taskQueue }: WorkerView): string {
  return `Build ${quote(buildId)} serves only retired families on queue ${quote(taskQueue)}, so its workers can stop.`;
}

/** The alarms come last, where the eye is when the output ends. */
export function fleetLines({ namespace, routes, rollouts, workers, pauses }: FleetView): string[] {
  const cohorts = new Map<string, WorkerView & { count: number }>();
  for (const worker of workers) {
    const key = JSON.stringify([worker.taskQueue, worker.buildId, worker.supportedCompatibilities, worker.status]);
    cohorts.set(key, { ...worker, count: (cohorts.get(key)?.count ?? 0) + 1 });
  }
  return sections(
    [`Namespace ${quote(namespace)}`],
    table(routes, {
      QUEUE: (route) => route.taskQueue,
      FAMILY: (route) => route.compatibility,
      WORKERS: (route) => route.activeWorkers,
      RUNS: (route) => route.openRuns,
      READY: (route) => route.readyTasks,
      LEASED: (route) => route.leasedTasks,
      DELAYED: (route) => route.delayedTasks,
      DEAD: (route) => route.deadTasks,
      STATUS: routeStatus,
    }),
    table([...cohorts.values()], {
      QUEUE: (cohort) => cohort.taskQueue,
      BUILD: (cohort) => cohort.buildId,
      SUPPORTS: (cohort) => cohort.supportedCompatibilities.join(","),
      WORKERS: (cohort) => cohort.count,
      STATUS: (cohort) => cohort.status,
    }),
    workers.length === 0 ? ["No worker is registered. Start one: kinroute worker <module> --queue <queue>"] : [],
    [...cohorts.values()].filter((cohort) => isLeftOver(cohort, routes)).map(leftOverLine),
    pauses.flatMap(pauseLines),
    rollouts.map(rolloutLine),
    routes.flatMap(troubleLines),
    ...routes.map(gapLines),
  );
}

export function workersLines({ workers }: { workers: WorkerView[] }): string[] {
  return table(workers, {
    WORKER: (worker) => worker.workerId,
    QUEUE: (worker) => worker.taskQueue,
    BUILD: (worker) => worker.buildId,
    CURRENT: (worker) => worker.currentCompatibility,
    SUPPORTS: (worker) => worker.supportedCompatibilities.join(","),
    KINDS: (worker) => worker.kinds.join(","),
    RELEASE: (worker) => worker.release,
    STATUS: (worker) => worker.status,
    HEARTBEAT: (worker) => ago(worker.lastHeartbeatAt),
  });
}

export function newRunsLine(newRuns: NewRunsView, verb = "go"): string {
  const rest = `family ${quote(newRuns.compatibility)} (pinned by ${newRuns.pinnedBy})`;
  const ramp = canaryOf(newRuns);
  if (!ramp) return `New runs ${verb} to ${rest}.`;
  return `${ramp.percent}% of new runs ${verb} to family ${quote(ramp.compatibility)} (build ${quote(ramp.buildId)}), the rest to ${rest}.`;
}

export function buildsLines({ buildIds, rollout, newRuns }: BuildsView): string[] {
  if (buildIds.length === 0) return [];
  const routes = new Map(buildIds.flatMap((build) => build.routes).map((route) => [route.compatibility, route]));
  return sections(
    table(buildIds, {
      BUILD: (build) => build.buildId,
      CURRENT: (build) => build.currentCompatibility,
      SUPPORTS: (build) => build.supportedCompatibilities.join(","),
      STATUS: (build) => build.rolloutStatus,
      ACTIVE: (build) => build.activeWorkerCount,
      DRAINING: (build) => build.drainingWorkerCount,
      STALE: (build) => build.staleWorkerCount,
      LEASED: (build) => build.leasedTasks,
      "LAST CLAIM": (build) => ago(build.lastClaimAt),
      HEARTBEAT: (build) => ago(build.lastHeartbeatAt),
    }),
    [newRunsLine(newRuns), ...(rollout ? [rolloutLine(rollout)] : [])],
    ...[...routes.values()].map(gapLines),
  );
}
