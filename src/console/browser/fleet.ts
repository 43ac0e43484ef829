// The first screen: task queues against families, the worst first.
import type { BuildsView, FleetView } from "../../ops/fleet.js";
import type { Health } from "../../ops/health.js";
import { get, type Query, serverTime } from "./api.js";
import { type Route, routeFigures, stateOf, tile, worstFirst } from "./coverage.js";
import { type Child, h } from "./dom.js";
import {
  ago,
  callout,
  empty,
  href,
  name,
  number,
  type Page,
  pageOf,
  plural,
  queueLink,
  remedy,
  section,
  sum,
  words,
} from "./parts.js";

const QUEUES_PER_PAGE = 20;
const TILES_PER_QUEUE = 8;
/** With more families the matrix would be mostly gaps, so each row then packs its own. */
const MOST_COLUMNS = 5;
/** Where new runs go costs a request per queue, so only a short matrix shows it. */
const MOST_QUEUES_WITH_SHARES = 6;
const MOST_EXPLAINED = 3;
const COUNTS_LATE_MS = 10_000;

export async function fleetPage(query: Query): Promise<Page> {
  const [fleet, health] = await Promise.all([get<FleetView>(["fleet"]), get<Health>(["health"])]);
  const routes = worstFirst(fleet.routes);
  const blocked = sum(routes, (route) => route.blocked_tasks);
  const failing = health.checks.filter((check) => check.status !== "ok" && check.name !== "worker_compatibility");
  const late = serverTime - Date.parse(fleet.counted_at) > COUNTS_LATE_MS;
  const filter = h("input", {
    type: "search",
    placeholder: "Filter queues and families",
    "aria-label": "Filter queues and families",
    value: query.filter ?? "",
    oninput: ({ target }) => location.replace(href("", { filter: (target as HTMLInputElement).value })),
  });
  const content = [
    h("h1.unseen", "Fleet"),
    h(
      ".notices",
      verdict(routes, failing.length === 0),
      failing.map((check) =>
        callout(check.status === "error" ? "bad" : "warn", words(check.name), h("p", check.message)),
      ),
      fleet.warnings.slice(0, MOST_EXPLAINED).map((warning) => callout("warn", warning)),
      late && callout("idle", ["The counts were taken ", ago(fleet.counted_at), ". Coverage is current."]),
    ),
    routes.length > 0 && [
      routeFigures(routes, fleet.workers.filter((worker) => worker.status === "active").length),
      section("Task queues and families", filter, await matrix(routes, query)),
    ],
  ];
  return { title: blocked > 0 ? `${number(blocked)} blocked` : "Fleet", content };
}

function verdict(routes: Route[], healthy: boolean): Child {
  if (routes.length === 0) {
    const advice = remedy("Start a worker, and its queue appears here: kinroute worker <module> --queue <name>");
    return h(".card.welcome", h("h2", "No task queues yet"), advice);
  }
  const gaps = routes.filter((route) => route.cause && stateOf(route).tone !== "idle");
  if (gaps.length === 0) return healthy && callout("good", "Every route with open work has a worker");
  const blocked = gaps.filter((route) => route.blocked_tasks > 0);
  const sleeping = gaps.length - blocked.length;
  const title = [
    blocked.length > 0 &&
      `${plural(
        sum(blocked, (route) => route.blocked_tasks),
        "task",
      )} blocked on ${plural(blocked.length, "route")}`,
    sleeping > 0 && `${plural(sleeping, "route")} with open work and no worker`,
  ];
  const explain = (route: Route): Child =>
    h(
      ".gap",
      { "data-key": `${route.task_queue}\n${route.compatibility}` },
      h("", h("p", route.message), remedy(route.remedy)),
      h("a.button", { href: href("route", { queue: route.task_queue, family: route.compatibility }) }, "Open route"),
    );
  return callout(
    blocked.length > 0 ? "bad" : "warn",
    title.filter(Boolean).join(", and "),
    gaps.slice(0, MOST_EXPLAINED).map(explain),
    gaps.length > MOST_EXPLAINED &&
      h("p.rest", `${number(gaps.length - MOST_EXPLAINED)} more are first in the rows below.`),
  );
}

async function matrix(routes: Route[], query: Query): Promise<Child> {
  const text = (query.filter ?? "").trim().toLowerCase();
  const byQueue = new Map<string, Route[]>();
  for (const route of routes) {
    if (!`${route.task_queue}\n${route.compatibility}`.toLowerCase().includes(text)) continue;
    byQueue.set(route.task_queue, [...(byQueue.get(route.task_queue) ?? []), route]);
  }
  if (byQueue.size === 0) return empty("No task queue or family has that in its name.");
  const [rows, pager] = pageOf([...byQueue], QUEUES_PER_PAGE, "", query);
  const families = [...new Set(worstFirst(rows.flatMap(([, own]) => own)).map((route) => route.compatibility))];
  const aligned = families.length <= MOST_COLUMNS;

  const row = async ([queue, own]: [string, Route[]]): Promise<Child> => {
    const asks = rows.length <= MOST_QUEUES_WITH_SHARES;
    const builds = asks ? await get<BuildsView>(["task-queues", queue, "build-ids"]).catch(() => undefined) : undefined;
    const cells = aligned
      ? families.map((family) => own.find((route) => route.compatibility === family))
      : own.slice(0, TILES_PER_QUEUE);
    const unseen = own.length - cells.length;
    return h(
      ".row",
      { "data-key": queue },
      h(
        ".queue",
        h("h3", queueLink(queue)),
        h(
          "small",
          plural(
            sum(own, (route) => route.open_runs),
            "open run",
          ),
        ),
        unseen > 0 && h("a", { href: href("queue", { queue }) }, plural(unseen, "more route")),
      ),
      h(
        ".tiles",
        cells.map((route) => (route ? tile(route, builds?.new_runs) : h(".blank"))),
      ),
    );
  };
  const head = h(".row.columns", { "aria-hidden": "true" }, h("", "Task queue"), h(".tiles", families.map(name)));
  return [
    h(aligned ? ".card.matrix.aligned" : ".card.matrix", aligned && head, await Promise.all(rows.map(row))),
    pager,
  ];
}
