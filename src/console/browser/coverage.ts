// How a route's state, which the server decides, is worded and ranked.
import type { NewRunsView, RouteView } from "../../ops/fleet.js";
import type { Wire } from "./api.js";
import { type Child, h } from "./dom.js";
import { badge, duration, figures, href, name, number, plural, sum, type Tone } from "./parts.js";

export type Route = Wire<RouteView>;

const WORST_FIRST: Tone[] = ["bad", "warn", "good", "idle"];
const CAUSES = {
  never_seen: "never had one",
  draining: "drained",
  outdated: "Kinroute too old",
  impaired: "cannot work",
  stale: "no heartbeat",
  gone: "workers left",
};

export function stateOf(route: Route): { tone: Tone; label: string } {
  const open = route.open_runs + route.ready_tasks + route.delayed_tasks + route.dead_tasks;
  if (route.blocked_tasks > 0) return { tone: "bad", label: `${number(route.blocked_tasks)} blocked` };
  if (route.cause) return open > 0 ? { tone: "warn", label: "No worker" } : { tone: "idle", label: "Unused" };
  if (route.dead_tasks > 0) return { tone: "warn", label: `${number(route.dead_tasks)} dead` };
  if (route.diverged_tasks > 0) return { tone: "warn", label: `${number(route.diverged_tasks)} diverged` };
  if (route.workflow_bug_tasks > 0) return { tone: "warn", label: `${number(route.workflow_bug_tasks)} held by a bug` };
  return { tone: "good", label: "Covered" };
}

export function worstFirst(routes: Route[]): Route[] {
  const rank = (route: Route): number => WORST_FIRST.indexOf(stateOf(route).tone);
  return routes.toSorted((a, b) => rank(a) - rank(b));
}

export function routeFigures(routes: Route[], activeWorkers: number): Child {
  return figures({
    "Open runs": sum(routes, (route) => route.open_runs),
    "Ready tasks": sum(routes, (route) => route.ready_tasks),
    "Leased tasks": sum(routes, (route) => route.leased_tasks),
    "Delayed tasks": sum(routes, (route) => route.delayed_tasks),
    "Blocked tasks": [sum(routes, (route) => route.blocked_tasks), "bad"],
    "Dead tasks": [sum(routes, (route) => route.dead_tasks), "warn"],
    "Active workers": activeWorkers,
  });
}

/** The percent of new runs that each family gets. */
export function shares({ compatibility, ramp }: Wire<NewRunsView>): Map<string, number> {
  if (!ramp || ramp.compatibility === compatibility) return new Map([[compatibility, 100]]);
  return new Map([
    [compatibility, 100 - ramp.percent],
    [ramp.compatibility, ramp.percent],
  ]);
}

export function shareBars(newRuns: Wire<NewRunsView>): Child {
  const bar = ([family, percent]: [string, number]): Child =>
    h("li", name(family), h("progress", { max: "100", value: String(percent) }), h("b", `${number(percent)}%`));
  return h("ul.shares", [...shares(newRuns)].map(bar));
}

export function tile(route: Route, newRuns?: Wire<NewRunsView>): Child {
  const { task_queue: queue, compatibility: family, cause } = route;
  const { tone, label } = stateOf(route);
  const share = newRuns && shares(newRuns).get(family);
  const waited = route.blocked_tasks > 0 ? ` · ${duration(route.blocked_oldest_seconds)}` : "";
  return h(
    `a.tile.${tone}`,
    { href: href("route", { queue, family }), "data-key": family },
    h(".family", name(family)),
    h(".state", badge(tone, label), !!share && h("span.share", `${number(share)}% of new`)),
    h(
      ".counts",
      h("span", h("b", number(route.open_runs)), " open"),
      h("span", h("b", number(route.ready_tasks)), " ready"),
    ),
    h("small", cause ? `No worker: ${CAUSES[cause]}${waited}` : plural(route.active_workers, "worker")),
  );
}
