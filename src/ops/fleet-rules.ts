// How the fleet's views are read. It imports only types, so that the console's bundle can have it too.
import type { NewRunsView, RouteView } from "./fleet.js";
import type { WorkerView } from "./views.js";

/** An idle route without a worker is what a finished rollout leaves behind, and no cause for alarm. */
export function hasWork(route: RouteView): boolean {
  const { openRuns, readyTasks, delayedTasks, deadTasks, pausedTasks, limitedTasks } = route;
  return openRuns + readyTasks + delayedTasks + deadTasks + pausedTasks + limitedTasks > 0;
}

/** Every family that it names has been retired from its queue. */
export function isLeftOver(
  { taskQueue, supportedCompatibilities: families, status }: WorkerView,
  routes: RouteView[],
): boolean {
  const isServed = (route: RouteView): boolean =>
    route.taskQueue === taskQueue && families.includes(route.compatibility);
  return status !== "stale" && !families.includes("*") && !routes.some(isServed);
}

/** A ramp to the family that has all new runs anyway shares nothing out. */
export function canaryOf({ compatibility, ramp }: NewRunsView): NewRunsView["ramp"] {
  return ramp?.compatibility === compatibility ? null : ramp;
}

/** The percent of new runs that each family gets. */
export function shares(newRuns: NewRunsView): Map<string, number> {
  const canary = canaryOf(newRuns);
  const usual = new Map([[newRuns.compatibility, 100 - (canary?.percent ?? 0)]]);
  return canary ? usual.set(canary.compatibility, canary.percent) : usual;
}
