// A route: whether it has a worker, and its runs.
import type { RunStatus } from "../../core/model.js";
import type { BuildsView, FleetView } from "../../ops/fleet.js";
import type { Ops } from "../../ops/ops.js";
import { requeueButtons, resumeButtons } from "./actions.js";
import { ApiError, get, type Query } from "./api.js";
import { routeFigures, stateOf } from "./coverage.js";
import { type Child, h } from "./dom.js";
import {
  ago,
  badge,
  callout,
  empty,
  heading,
  href,
  name,
  type Page,
  pager,
  plural,
  queueLink,
  remedy,
  runLink,
  section,
  table,
  words,
} from "./parts.js";
import { DIAGNOSES } from "./run.js";

const RUNS_PER_PAGE = "50";
const STATUSES: RunStatus[] = ["running", "completed", "failed", "cancelled", "terminated"];

export async function routePage(query: Query): Promise<Page> {
  const { cursor } = query;
  const [queue, family, status] = [query.queue ?? "", query.family ?? "", query.status ?? "running"];
  const filter = { task_queue: queue, compatibility: family, status, cursor, limit: RUNS_PER_PAGE };
  const [fleet, list] = await Promise.all([
    get<FleetView>(["fleet"]),
    get<Awaited<ReturnType<Ops["runs"]>>>(["workflows"], filter),
  ]);
  const route = fleet.routes.find((route) => route.task_queue === queue && route.compatibility === family);
  if (!route && list.runs.length === 0 && !query.status) {
    throw new ApiError(404, `Task queue "${queue}" has no route for family "${family}". It may have been retired.`);
  }
  const builds = route?.cause === "draining" ? await get<BuildsView>(["task-queues", queue, "build-ids"]) : undefined;
  const tab = (to: string): Child =>
    h("a", { href: href("route", { queue, family, status: to }), "aria-current": to === status && "page" }, words(to));
  const runs = table(list.runs, (run) => run.workflow_id, {
    Run: (run) => runLink(run.workflow_id),
    Type: (run) => name(run.type),
    State: ({ diagnosis: { code } }) => badge(DIAGNOSES[code], words(code)),
    "Pinned by": (run) => run.pinned_by,
    Started: (run) => ago(run.started_at),
  });
  const content = [
    heading("Route", family, queueLink(queue)),
    route && [
      callout(
        stateOf(route).tone,
        stateOf(route).label,
        h("p", route.message ?? `${plural(route.active_workers, "active worker")} can take this family's tasks.`),
        remedy(route.remedy),
        h(".actions", builds && resumeButtons(queue, family, builds.build_ids), requeueButtons(route)),
      ),
      routeFigures([route], route.active_workers),
    ],
    section(
      "Runs",
      h("nav.tabs", { "aria-label": "Status" }, STATUSES.map(tab)),
      list.runs.length > 0 ? runs : empty(`No ${status} runs${cursor ? " on this page" : ""}.`),
      pager("route", query, list.next_cursor),
    ),
  ];
  return { title: `${family} on ${queue}`, content };
}
