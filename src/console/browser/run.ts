// A run: its diagnosis, and a timeline that shows which build ran each step.
import type { Diagnosis } from "../../core/diagnosis.js";
import type { Failure } from "../../core/errors.js";
import type { BuildsView } from "../../ops/fleet.js";
import type { HistoryView } from "../../ops/history.js";
import type { EventView, RunView } from "../../ops/views.js";
import { resumeButtons } from "./actions.js";
import { get, type Query, type Wire } from "./api.js";
import { type Child, h } from "./dom.js";
import {
  ago,
  callout,
  duration,
  facts,
  heading,
  name,
  type Page,
  pager,
  queueLink,
  remedy,
  routeLink,
  runLink,
  section,
  type Tone,
  words,
} from "./parts.js";

const EVENTS_PER_PAGE = "100";
const SHOWN_CHARS = 5000;
const BUILD_COLOURS = 4;

export const DIAGNOSES: Record<Diagnosis["code"], Tone> = {
  no_compatible_worker: "bad",
  failed: "bad",
  dead_task: "warn",
  replay_diverged: "warn",
  workflow_bug: "bad",
  unknown_type: "warn",
  unsupported_format: "warn",
  paused: "warn",
  limited: "idle",
  retrying: "warn",
  executing: "busy",
  queued: "busy",
  waiting_for_signal: "busy",
  waiting_for_condition: "busy",
  waiting_for_child: "busy",
  sleeping: "busy",
  delayed: "busy",
  completed: "good",
  cancelled: "idle",
  terminated: "idle",
};

/** The server reads a whole history for any page of it, so a page that can no longer change is asked for once. */
let settled: { key: string; history: Wire<HistoryView> } | undefined;

async function readHistory(run: Wire<RunView>, cursor: Query[string]): Promise<Wire<HistoryView>> {
  if (settled?.key === `${run.run_id} ${cursor}`) return settled.history;
  const history = await get<HistoryView>(["workflows", run.workflow_id, "history"], { cursor, limit: EVENTS_PER_PAGE });
  if (history.next_cursor || run.closed_at) settled = { key: `${history.run_id} ${cursor}`, history };
  return history;
}

export async function runPage(query: Query): Promise<Page> {
  const run = await get<RunView>(["workflows", query.id ?? ""]);
  const { task_queue: queue, compatibility: family, diagnosis } = run;
  const [history, builds] = await Promise.all([
    readHistory(run, query.cursor),
    diagnosis.code === "no_compatible_worker" && get<BuildsView>(["task-queues", queue, "build-ids"]),
  ]);
  const content = [
    heading("Run", run.workflow_id, queueLink(queue), routeLink(queue, family)),
    callout(
      DIAGNOSES[diagnosis.code],
      words(diagnosis.code),
      h("p", diagnosis.message),
      remedy(diagnosis.remedy),
      builds && resumeButtons(queue, family, builds.build_ids),
    ),
    facts({
      [words(run.kind)]: name(run.type),
      Family: routeLink(queue, family),
      "Pinned by": run.pinned_by,
      Attempt: run.attempt > 1 && String(run.attempt),
      Parent: run.parent_workflow_id && runLink(run.parent_workflow_id),
      Started: ago(run.started_at),
      Closed: run.closed_at && ago(run.closed_at),
      "Run id": name(run.run_id),
    }),
    run.result !== null && section("Result", null, h(".card", json(run.result))),
    section(
      "Timeline",
      h("small", "Open an event for its fields"),
      timeline(history.events),
      pager("run", query, history.next_cursor),
    ),
  ];
  return { title: run.workflow_id, content };
}

function json(value: unknown): Child {
  const text = JSON.stringify(value, null, 2);
  const rest = text.length > SHOWN_CHARS && '\n… "kinroute history --json" shows the rest.';
  return h("pre", text.slice(0, SHOWN_CHARS), rest);
}

function timeline(events: Wire<EventView>[]): Child {
  const names = new Map(events.filter((event) => event.step && event.name).map((event) => [event.step, event.name]));
  const builds = [...new Set(events.flatMap((event) => event.build_id ?? []))];
  const entry = (event: Wire<EventView>, position: number): Child => {
    const { index, type, step, build_id: build } = event;
    const subject = event.name ?? names.get(step);
    const error = event.error as Failure | undefined;
    const tone = error ? "bad" : type === "activity_completed" || event.status === "completed" ? "good" : "idle";
    const at = new Date(event.at);
    const day = at.toLocaleDateString(undefined, { dateStyle: "medium" });
    const newDay = at.toDateString() !== new Date(events[position - 1]?.at ?? 0).toDateString();
    const summary = h(
      "summary",
      h("span.index", String(index)),
      h(
        ".what",
        h("b", type === "steps_dropped" ? "Stopped waiting" : words(type)),
        subject && name(subject),
        type === "run_moved" && h("span", name(String(event.from)), " to ", name(String(event.to))),
        h(
          "small",
          [
            step && `step ${step}`,
            Array.isArray(event.steps) && `step ${event.steps.join(", ")}`,
            Number(event.attempt) > 1 && `attempt ${event.attempt}`,
            event.status,
            typeof event.duration_ms === "number" && duration(event.duration_ms / 1000),
            error?.message,
          ]
            .filter(Boolean)
            .join(" · "),
        ),
      ),
      build && h(`span.build.colour${builds.indexOf(build) % BUILD_COLOURS}`, "build ", name(build)),
      h("time", { datetime: event.at, title: event.at }, newDay && `${day}, `, at.toLocaleTimeString("en-GB")),
    );
    const child = type === "child_started" && h("p", "Child run: ", runLink(String(event.workflow_id)));
    return h(`li.event.${tone}`, { "data-key": String(index) }, h("details", summary, child, json(event)));
  };
  return h("ol.card.timeline", events.map(entry));
}
