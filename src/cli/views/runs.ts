import { formatDuration } from "../../core/duration.js";
import type { Failure } from "../../core/errors.js";
import { LIMIT_IN_WORDS } from "../../core/limits.js";
import { quote } from "../../core/names.js";
import { tagPairs } from "../../core/tags.js";
import type { AuditView } from "../../ops/audit.js";
import type { FailuresView } from "../../ops/failures.js";
import type { HistoryView } from "../../ops/history.js";
import { diagnosisLines, type EventView, type RunView, type TaskView } from "../../ops/views.js";
import { ago, clip, fields, sections, table, time } from "./layout.js";

export function runLines(run: RunView): string[] {
  const { diagnosis, closedAt, progress, history } = run;
  return sections(
    fields({
      Id: run.workflowId,
      Type: `${run.type} (${run.kind})`,
      Queue: run.taskQueue,
      Family: `${run.compatibility} (pinned by ${run.pinnedBy})`,
      Status: run.status === "running" ? `running (${diagnosis.code})` : run.status,
      Started: `${time(run.startedAt)} (${ago(run.startedAt)})`,
      Closed: closedAt && `${time(closedAt)} (${ago(closedAt)})`,
      Priority: run.priority === "normal" ? null : run.priority,
      Tags: tagPairs(run.tags).join(", ") || null,
      Parent: run.parentWorkflowId,
      Follows: run.previousRunId && `run ${run.previousRunId} (${run.origin})`,
      "Followed by": run.nextRunId && `run ${run.nextRunId}`,
      Steps: progress?.steps ? `${progress.steps.done} of ${progress.steps.total} done` : null,
      History: history?.nearLimit
        ? `${history.events} events and ${Math.round(history.bytes / 2 ** 20)} MiB, near the limit of ${LIMIT_IN_WORDS}`
        : null,
      "Unread signals": run.unreadSignals || null,
      Result: run.status === "completed" ? JSON.stringify(run.result) : null,
    }),
    diagnosisLines(run),
    (progress?.checkpoints ?? []).map(
      ({ type, checkpoint, at }) => `Checkpoint of ${quote(type)}, ${ago(at)}: ${clip(JSON.stringify(checkpoint))}`,
    ),
    run.error?.stack || run.error?.cause ? failureLines(run.error) : [],
  );
}

/** As Node prints an error. A stack from another language need not begin with the message. */
export function failureLines({ name, message, stack = "", cause, activity, step }: Failure, lead = ""): string[] {
  const heading = `${name}: ${message}`;
  const [first, ...frames] = (stack.includes(message.slice(0, 80)) && stack ? stack : `${heading}\n${stack}`)
    .trimEnd()
    .split(/\r?\n/);
  const origin = [activity && `activity ${quote(activity)}`, step && `step ${step}`].filter(Boolean).join(", ");
  return [`${lead}${first}${origin && ` (${origin})`}`, ...frames, ...(cause ? failureLines(cause, "Caused by ") : [])];
}

export function runsLines({ runs }: { runs: RunView[] }): string[] {
  return table(runs, {
    ID: (run) => run.workflowId,
    TYPE: (run) => run.type,
    QUEUE: (run) => run.taskQueue,
    FAMILY: (run) => run.compatibility,
    STARTED: (run) => ago(run.startedAt),
    CLOSED: (run) => ago(run.closedAt),
    STATUS: (run) => run.status,
    DIAGNOSIS: ({ status, compatibilityStatus, diagnosis: { code } }) =>
      status !== "running" ? null : compatibilityStatus === "compatible" ? code : `BLOCKED: ${code}`,
  });
}

export function runsOfIdLines({ runs }: { runs: RunView[] }): string[] {
  return table(runs, {
    RUN: (run) => run.runId,
    ORIGIN: (run) => run.origin,
    FAMILY: (run) => run.compatibility,
    STARTED: (run) => ago(run.startedAt),
    CLOSED: (run) => ago(run.closedAt),
    STATUS: (run) => run.status,
    ERROR: ({ error }) => error && clip(error.message),
  });
}

export function failuresLines({ groups }: FailuresView): string[] {
  return table(groups, {
    RUNS: (group) => group.count,
    TYPE: (group) => group.type,
    ACTIVITY: (group) => group.activity,
    BUILDS: (group) => group.buildIds.join(",") || null,
    FIRST: (group) => time(group.firstAt),
    LAST: (group) => time(group.lastAt),
    GROUP: (group) => group.id,
    EXAMPLE: (group) => group.examples[0],
    ERROR: (group) => clip(group.error),
  });
}

export function tasksLines({ tasks }: { tasks: TaskView[] }): string[] {
  return table(tasks, {
    TASK: (task) => task.taskId,
    RUN: (task) => task.workflowId,
    KIND: (task) => task.kind,
    TYPE: (task) => task.type,
    QUEUE: (task) => task.taskQueue,
    FAMILY: (task) => task.compatibility,
    STATE: (task) => (task.blocked ? `ready, BLOCKED (${task.cause})` : task.state),
    ATTEMPT: (task) => task.attempt,
    LOST: (task) => task.lostLeases,
    BUILD: (task) => task.buildId,
    PROBLEM: ({ problem }) => problem && `${problem.code}: ${clip(problem.message)}`,
  });
}

export function historyLines({ events }: HistoryView): string[] {
  const names = new Map(events.filter((event) => event.step && event.name).map(({ step, name }) => [step, name]));
  return table(events, {
    "#": (event) => event.index,
    TIME: (event) => event.at.toISOString(),
    EVENT: (event) => event.type,
    STEP: (event) => event.step,
    NAME: (event) => event.name ?? names.get(event.step),
    BUILD: (event) => event.buildId,
    FAMILY: (event) => event.compatibility,
    DETAIL: detail,
  });
}

function detail(event: EventView): string {
  const json = (value: unknown): string | false => value !== undefined && clip(JSON.stringify(value));
  const parts = [
    event.status,
    event.continued && "continued as new",
    event.pinnedBy && `pinned by ${event.pinnedBy}`,
    event.origin !== "start" && event.origin,
    event.type === "run_moved" && `from ${event.from} to ${event.to}`,
    event.type === "child_started" && `id ${event.workflowId}`,
    event.steps && `steps ${event.steps}`,
    Number(event.attempt) > 1 && `attempt ${event.attempt}`,
    typeof event.durationMs === "number" && formatDuration(event.durationMs),
    event.error && clip((event.error as Failure).message),
    json(event.input),
    json(event.result),
  ];
  return parts.filter(Boolean).join(", ");
}

export function auditLines({ entries }: { entries: AuditView[] }): string[] {
  return table(entries, {
    TIME: (entry) => time(entry.at),
    ACTION: (entry) => entry.action,
    COUNT: (entry) => entry.count,
    OUTCOME: (entry) => entry.outcome,
    SOURCE: (entry) => entry.source,
    REQUEST: (entry) => JSON.stringify(entry.request),
  });
}
