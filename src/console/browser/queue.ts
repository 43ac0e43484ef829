// A task queue: its builds, where its new runs go, and its routes.
import type { BuildsView, BuildView, FleetView, NewRunsView } from "../../ops/fleet.js";
import { buildButton } from "./actions.js";
import { get, type Query } from "./api.js";
import { shareBars, tile, worstFirst } from "./coverage.js";
import { h } from "./dom.js";
import {
  ago,
  badge,
  empty,
  heading,
  name,
  number,
  type Page,
  pageOf,
  section,
  type Tone,
  table,
  words,
} from "./parts.js";

const ROUTES_PER_PAGE = 48;
const TONES: Record<BuildView["rolloutStatus"], Tone> = {
  active: "good",
  draining: "warn",
  stale_only: "bad",
  no_workers: "idle",
};
const REASONS: Partial<Record<NewRunsView["pinnedBy"], string>> = {
  promotion: "Set by a promotion or a ramp. A start that names a family still gets that one.",
  fleet: "The queue's default. A start that names a family, or whose process has one, gets that one.",
  default: "No worker has ever registered on this queue.",
};

export async function queuePage(query: Query): Promise<Page> {
  const queue = query.queue ?? "";
  const [view, fleet] = await Promise.all([
    get<BuildsView>(["task-queues", queue, "build-ids"]),
    get<FleetView>(["fleet"]),
  ]);
  const { new_runs } = view;
  const own = worstFirst(fleet.routes.filter((route) => route.task_queue === view.task_queue));
  const [routes, pager] = pageOf(own, ROUTES_PER_PAGE, "queue", query);
  const builds = table(view.build_ids.toReversed(), (build) => build.build_id, {
    Build: (build) => [name(build.build_id), new_runs.ramp?.build_id === build.build_id && h("span.share", "canary")],
    Status: (build) => badge(TONES[build.rollout_status], words(build.rollout_status)),
    Family: ({ current_compatibility: current, supported_compatibilities: supported }) => [
      name(current),
      String(supported) !== current && h("small", "supports ", name(supported.join(", "))),
    ],
    Workers: (build) =>
      (["active", "draining", "stale"] as const)
        .filter((status) => build[`${status}_worker_count`] > 0)
        .map((status) => `${number(build[`${status}_worker_count`])} ${status}`)
        .join(", ") || "none",
    Leased: (build) => number(build.leased_tasks),
    "Last claim": (build) => ago(build.last_claim_at),
    Heartbeat: (build) => ago(build.last_heartbeat_at),
    Actions: (build) =>
      h(
        ".actions",
        buildButton("promote", queue, build),
        buildButton(build.drain_intent === "draining" ? "resume" : "drain", queue, build),
      ),
  });
  const content = [
    heading("Task queue", queue),
    routes.length > 0 && [
      section(
        "Routes",
        null,
        h(
          ".tiles",
          routes.map((route) => tile(route, new_runs)),
        ),
        pager,
      ),
      section(
        "Where new runs go",
        null,
        h(".card.padded", shareBars(new_runs), h("small", REASONS[new_runs.pinned_by])),
      ),
    ],
    section("Builds", null, view.build_ids.length > 0 ? builds : empty(view.note ?? "No worker has registered here.")),
  ];
  return { title: queue, content };
}
