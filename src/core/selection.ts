// What it means to select runs. Stores narrow by a `RunFilter`; the rest of a `Selector` is judged only here.
import type { HistoryEvent } from "./events.js";
import { causesOf, type Failure } from "./failure.js";
import type { Route, Run, RunStatus } from "./model.js";
import type { Tags } from "./tags.js";

/** A run must meet every field that is there. */
export interface RunFilter extends Partial<Route> {
  statuses?: readonly RunStatus[];
  type?: string;
  /** A run whose record names no builds passes, and is then judged by its history. */
  build?: string;
  /** Bounds of `timeOf`, both included. */
  since?: number;
  until?: number;
  tags?: Tags;
  ids?: ReadonlySet<string>;
}

export interface Selector extends RunFilter {
  error?: string;
  failedActivity?: string;
}

export const UNSUCCESSFUL = ["failed", "cancelled", "terminated"] as const;

/** Stands for any text in a wanted error, as it does where `failures` shows one. */
export const GAP = "…";

/** When a run closed or, while it is open, started. */
export function timeOf(run: Run): number {
  return run.closedAt ?? run.start.at;
}

export function matches(selector: Selector, run: Run): boolean {
  const { statuses, build, since = -Infinity, until = Infinity, tags = {}, ids, error, failedActivity } = selector;
  return (
    (["queue", "family", "type"] as const).every((field) => (selector[field] ?? run[field]) === run[field]) &&
    (statuses?.includes(run.status) ?? true) &&
    (build === undefined || (run.builds?.includes(build) ?? true)) &&
    since <= timeOf(run) &&
    timeOf(run) <= until &&
    Object.entries(tags).every(([key, value]) => run.tags?.[key] === value) &&
    (ids?.has(run.workflowId) ?? true) &&
    (error === undefined || (causesOf(run.error) as Failure[]).some((link) => link && holds(errorText(link), error))) &&
    (failedActivity === undefined || failedActivityOf(run) === failedActivity)
  );
}

/** For the instant of a change. A build that worked on the listed run says nothing about the next run of its id. */
export function stillMatches(selector: Selector, listed: Run, current: Run): boolean {
  return matches(selector, current) && (selector.build === undefined || current.runId === listed.runId);
}

export function errorText({ name, message }: Failure): string {
  return `${name}: ${message}`;
}

function holds(text: string, wanted: string): boolean {
  const whole = text.toLowerCase();
  let from = 0;
  for (const part of wanted.toLowerCase().split(GAP)) {
    const at = whole.indexOf(part, from);
    if (at < 0) return false;
    from = at + part.length;
  }
  return true;
}

export function failedActivityOf({ kind, type, status, error }: Run): string | undefined {
  return kind === "activity" && status === "failed" ? type : error?.activity;
}

/** The build that made a decision, or ended an activity. */
export function buildOf(event: HistoryEvent): string | undefined {
  return "buildId" in event ? event.buildId : undefined;
}

export function buildsIn(events: HistoryEvent[]): string[] {
  return [...new Set(events.map(buildOf))].filter((buildId) => buildId !== undefined);
}

/** The activity whose failure a run ended with, for a failure that does not say. */
export function activityBehind(error: Failure, events: HistoryEvent[]): string | undefined {
  const failed = events.findLast((event) => event.type === "activity_failed");
  if (!failed || error.name !== "ActivityError" || error.message !== failed.error.message) return undefined;
  return events.filter((event) => event.type === "activity_scheduled").find(({ step }) => step === failed.step)?.name;
}
