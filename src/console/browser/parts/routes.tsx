// How a route's state, which the server decides, is worded and ranked, and where each of its counts leads.
import type { JSX } from "preact";
import type { NewRunsView, RouteView } from "../../../ops/fleet.js";
import { hasWork, shares } from "../../../ops/fleet-rules.js";
import { href, type Settings } from "../frame/address.js";
import { Figure } from "./layout.js";
import { Name, QueueLink, RouteLink } from "./names.js";
import { Badge, type Tone } from "./status.js";
import { Count, Pager, pageOf, Table } from "./table.js";
import { duration, number, sum } from "./words.js";

const ROUTES_PER_PAGE = 50;
export const CAUSES: Record<NonNullable<RouteView["cause"]>, string> = {
  never_seen: "never had a worker",
  draining: "build drained",
  outdated: "Kinroute too old",
  impaired: "worker cannot work",
  stale: "no heartbeat",
  gone: "workers left",
};

/** Each count of a route: its field, and the page and filter that list what it counts. */
const COUNTS = {
  open: ["openRuns", "runs", { status: "running" }],
  failed: ["recentFailedRuns", "failures", { since: "1h" }],
  ready: ["readyTasks", "tasks", { state: "ready" }],
  leased: ["leasedTasks", "tasks", { state: "leased" }],
  delayed: ["delayedTasks", "tasks", { state: "delayed" }],
  paused: ["pausedTasks", "tasks", { state: "paused" }],
  limited: ["limitedTasks", "tasks", { state: "limited" }],
  dead: ["deadTasks", "tasks", { state: "dead" }],
  blocked: ["blockedTasks", "tasks", { state: "blocked" }],
  bugs: ["workflowBugTasks", "tasks", { problem: "workflow_bug" }],
  diverged: ["divergedTasks", "tasks", { problem: "replay_diverged" }],
} as const satisfies Record<string, [keyof RouteView, string, Settings]>;
export type Counted = keyof typeof COUNTS;

export const scopeOf = (route: RouteView): Settings => ({ queue: route.taskQueue, family: route.compatibility });
export const countOf = (routes: RouteView[], what: Counted): number => sum(routes, (route) => route[COUNTS[what][0]]);
export const listOf = (what: Counted, scope: Settings = {}): string =>
  href(COUNTS[what][1], { ...scope, ...COUNTS[what][2] });

export function longestWait(routes: RouteView[]): string {
  return `oldest waiting ${duration(Math.max(...routes.map((route) => route.blockedOldestSeconds)))}`;
}

/** The worst first. */
const TROUBLES: [Counted, Tone, string][] = [
  ["blocked", "bad", "blocked"],
  ["bugs", "bad", "held by a bug"],
  ["dead", "warn", "dead"],
  ["diverged", "warn", "diverged"],
  ["paused", "warn", "paused"],
];

const troublesOf = (route: RouteView): typeof TROUBLES => TROUBLES.filter(([what]) => countOf([route], what) > 0);

export function coverageOf(route: RouteView): { tone: Tone; label: string } {
  if (!route.cause) return { tone: "good", label: "Covered" };
  if (route.blockedTasks > 0) return { tone: "bad", label: "No worker" };
  return hasWork(route) ? { tone: "warn", label: "No worker" } : { tone: "idle", label: "Unused" };
}

/** The first that holds ranks a route. */
function rankOf(route: RouteView): number {
  const { tone } = coverageOf(route);
  const troubles = TROUBLES.map(([what]) => countOf([route], what) > 0);
  return [...troubles, tone === "warn", route.recentFailedRuns > 0, tone === "good", true].indexOf(true);
}

/** A queue's routes stay together, at the place of its worst. */
function worstFirst(routes: RouteView[]): RouteView[] {
  const byQueue = new Map<string, RouteView[]>();
  for (const route of routes.toSorted((a, b) => rankOf(a) - rankOf(b))) {
    byQueue.set(route.taskQueue, [...(byQueue.get(route.taskQueue) ?? []), route]);
  }
  return [...byQueue.values()].flat();
}

function State({ route }: { route: RouteView }): JSX.Element {
  const { tone, label } = coverageOf(route);
  const troubles = troublesOf(route);
  const why = route.cause &&
    tone !== "idle" && [CAUSES[route.cause], ...(route.blockedTasks > 0 ? [longestWait([route])] : [])];
  return (
    <div class="states">
      {(troubles.length === 0 || tone === "warn") && <Badge tone={tone}>{label}</Badge>}
      {troubles.map(([what, tone, words]) => (
        <a key={what} href={listOf(what, scopeOf(route))}>
          <Badge tone={tone}>
            {number(countOf([route], what))} {words}
          </Badge>
        </a>
      ))}
      {why && <small>{why.join(", ")}</small>}
    </div>
  );
}

interface RouteTableProps {
  routes: RouteView[];
  newRuns(queue: string): NewRunsView | undefined;
  cursor: string | undefined;
  /** They are all of one queue, which needs no column. */
  ofOneQueue?: boolean;
}

export function RouteTable({ routes, newRuns, cursor, ofOneQueue }: RouteTableProps): JSX.Element {
  const [rows, next] = pageOf(worstFirst(routes), ROUTES_PER_PAGE, cursor);
  const count = (what: Counted, tone?: Tone) => (route: RouteView) => (
    <Count of={countOf([route], what)} to={listOf(what, scopeOf(route))} tone={tone} />
  );
  const numbers = {
    "New runs": (route: RouteView) => {
      const going = newRuns(route.taskQueue);
      const share = going && shares(going).get(route.compatibility);
      return share ? `${number(share)}%` : <span class="zero">0%</span>;
    },
    Workers: (route: RouteView) => (
      <Count of={route.activeWorkers} to={href("workers", { ...scopeOf(route), status: "active" })} />
    ),
    "Open runs": count("open"),
    Ready: count("ready"),
    Leased: count("leased"),
    Delayed: count("delayed"),
    "Failed, 1 h": count("failed", "bad"),
  };
  return (
    <>
      <Table<RouteView>
        rows={rows}
        id={(route) => `${route.taskQueue}/${route.compatibility}`}
        numeric={Object.keys(numbers)}
        columns={{
          ...(!ofOneQueue && { "Task queue": (route) => <QueueLink queue={route.taskQueue} /> }),
          Family: (route) => <RouteLink queue={route.taskQueue} family={route.compatibility} />,
          State: (route) => <State route={route} />,
          ...numbers,
        }}
      />
      <Pager next={next} />
    </>
  );
}

/** `failed` stands in for the routes' own count, which leaves out retired families. */
export function RouteFigures({
  routes,
  scope,
  failed,
}: {
  routes: RouteView[];
  scope?: Settings;
  failed?: number;
}): JSX.Element {
  const of = (what: Counted): { count: number; to: string } => ({
    count: countOf(routes, what),
    to: listOf(what, scope),
  });
  return (
    <div class="figures">
      <Figure label="Open runs" {...of("open")} />
      <Figure label="Failed, last hour" tone="bad" {...of("failed")} count={failed ?? countOf(routes, "failed")} />
      <Figure label="Blocked tasks" tone="bad" {...of("blocked")} />
      <Figure label="Held by a bug" tone="bad" {...of("bugs")} />
      <Figure label="Dead tasks" tone="warn" {...of("dead")} />
      <Figure label="Paused tasks" tone="warn" {...of("paused")} />
      <Figure label="Ready tasks" {...of("ready")} />
      <Figure label="Leased tasks" {...of("leased")} />
      <Figure label="Delayed tasks" {...of("delayed")} />
      <Figure label="Over a limit" {...of("limited")} />
    </div>
  );
}

export function Shares({ of }: { of: NewRunsView }): JSX.Element {
  return (
    <ul class="shares">
      {[...shares(of)].map(([family, percent]) => (
        <li key={family}>
          <Name>{family}</Name>
          <progress max={100} value={percent} aria-hidden="true" />
          <b>{number(percent)}%</b>
        </li>
      ))}
    </ul>
  );
}

/** The family of a build or a worker, and any others that it supports. */
export function Families(props: { currentCompatibility: string; supportedCompatibilities: string[] }): JSX.Element {
  const others = props.supportedCompatibilities.filter((family) => family !== props.currentCompatibility);
  return (
    <>
      <Name>{props.currentCompatibility}</Name>
      {others.length > 0 && (
        <small>
          also <Name>{others.join(", ")}</Name>
        </small>
      )}
    </>
  );
}
