// What users see of the stored records. `toWire` makes the JSON of these.

import { z } from "zod";
import { type Member, WORKER_STATUSES, workerStatus } from "../core/admission.js";
import { CAUSES, type Fleet, findBlock } from "../core/coverage.js";
import type { Diagnosis } from "../core/diagnosis.js";
import type { Failure } from "../core/errors.js";
import type { HistoryEvent } from "../core/events.js";
import {
  KINDS,
  type Lane,
  PINNED_BY,
  PRIORITIES,
  type Problem,
  RUN_STATUSES,
  type Run,
  type Start,
  TASK_STATES,
  type Task,
} from "../core/model.js";
import { isParked, waitsSince } from "../core/parking.js";
import { decodePayload } from "../core/payload.js";
import { Progress } from "./progress.js";
import { count, text, texts, time, view } from "./schema.js";

export function date(at: number | undefined): Date | null {
  return at === undefined ? null : new Date(at);
}

const kind = z.enum(KINDS);
/** Parsing a stored failure leaves out what only the rules need. */
export const failure: z.ZodType<Omit<Failure, "nonRetryable">> = view("Failure", {
  name: text,
  message: text,
  stack: text.optional(),
  cause: z.lazy(() => failure).optional(),
  activity: text.optional(),
  step: count.optional(),
});
const diagnosis: z.ZodType<Diagnosis> = z.object({
  code: z.string<Diagnosis["code"]>(),
  message: text,
  remedy: text.nullable(),
  goOnIn: text.optional(),
  stack: text.optional(),
});
const problem: z.ZodType<Problem> = z.object({ code: z.string<Problem["code"]>(), message: text });

/** What a worker or a build says about itself. */
export const identity = { buildId: text, currentCompatibility: text, supportedCompatibilities: texts };

export const RunView = view("Run", {
  workflowId: text,
  runId: text,
  kind,
  type: text,
  taskQueue: text,
  status: z.enum(RUN_STATUSES),
  compatibility: text,
  pinnedBy: z.enum(PINNED_BY),
  compatibilityStatus: z.enum(["compatible", "no_compatible_worker"]),
  diagnosis,
  result: z.unknown(),
  error: failure.nullable(),
  unreadSignals: count
    .nullable()
    .describe("Accepted, and not taken by the workflow. Of an open run, only explain counts them."),
  progress: Progress.nullable().describe("Only from explain, of an open run."),
  history: z
    .object({ events: count, bytes: count, nearLimit: z.boolean() })
    .nullable()
    .describe("Its size as the limit counts it. Only from explain, of an open workflow."),
  origin: z.string<Start["origin"]>(),
  attempt: count,
  previousRunId: text.nullable(),
  nextRunId: text.nullable().describe("Only explain finds the run that an operator's retry began."),
  parentWorkflowId: text.nullable(),
  parentRunId: text.nullable(),
  tags: z.record(text, text),
  priority: z.enum(PRIORITIES),
  startedAt: time,
  beginsAt: time.nullable().describe("Where a delay, or the backoff of a retry run, makes that later than its start."),
  closedAt: time.nullable(),
});
export type RunView = z.infer<typeof RunView>;

export function runView(run: Run, diagnosis: Diagnosis, unreadSignals?: number): RunView {
  const { workflowId, runId, kind, type, status, pinnedBy, start } = run;
  return {
    workflowId,
    runId,
    kind,
    type,
    taskQueue: run.queue,
    status,
    compatibility: run.family,
    pinnedBy,
    compatibilityStatus: diagnosis.code === "no_compatible_worker" ? diagnosis.code : "compatible",
    diagnosis,
    result: decodePayload(run.result) ?? null,
    error: run.error ? failure.parse(run.error) : null,
    unreadSignals: run.status === "running" ? (unreadSignals ?? null) : (run.unreadSignals ?? 0),
    progress: null,
    history: null,
    origin: start.origin,
    attempt: start.attempt,
    previousRunId: start.previousRunId ?? null,
    nextRunId: run.nextRunId ?? null,
    parentWorkflowId: start.parent?.workflowId ?? null,
    parentRunId: start.parent?.runId ?? null,
    tags: { ...run.tags },
    priority: run.priority ?? "normal",
    startedAt: new Date(start.at),
    beginsAt: date(start.beginsAt),
    closedAt: date(run.closedAt),
  };
}

export function diagnosisLines({ compatibilityStatus, diagnosis: { message, remedy, stack } }: RunView): string[] {
  return [
    compatibilityStatus === "compatible" ? message : `BLOCKED: ${message}`,
    ...(stack?.split("\n") ?? []),
    ...(remedy?.split("\n") ?? []),
  ];
}

export const TaskView = view("Task", {
  taskId: text,
  workflowId: text,
  kind,
  type: text,
  taskQueue: text,
  compatibility: text,
  state: z.enum(TASK_STATES),
  blocked: z.boolean(),
  /** Why it is blocked. */
  cause: z.enum(CAUSES).nullable(),
  attempt: count,
  lostLeases: count,
  /** Of its current or last lease. */
  buildId: text.nullable(),
  workerId: text.nullable(),
  problem: problem.nullable(),
  /** delayed: when it is due. ready: when it was last offered. leased: when the lease ends. Otherwise: since when. */
  at: time,
});
export type TaskView = z.infer<typeof TaskView>;

export function taskView(task: Task & Lane, fleet: Fleet): TaskView {
  const { workflowId, kind, type, state, attempt, lease } = task;
  const gap = findBlock(fleet, task);
  return {
    taskId: task.id,
    workflowId,
    kind,
    type,
    taskQueue: task.queue,
    compatibility: task.family,
    state,
    blocked: gap !== undefined,
    cause: gap?.cause ?? null,
    attempt,
    lostLeases: task.expiries,
    buildId: lease?.buildId ?? null,
    workerId: lease?.workerId ?? null,
    problem: task.problem ?? null,
    at: new Date(isParked(task) ? waitsSince(task) : task.at),
  };
}

export const WorkerView = view("Worker", {
  workerId: text,
  taskQueue: text,
  ...identity,
  status: z.enum(WORKER_STATUSES),
  kinds: z.array(kind),
  release: text.describe("Its version of Kinroute, or that of the server that registered it."),
  lastHeartbeatAt: time,
});
export type WorkerView = z.infer<typeof WorkerView>;

/** The one release whose workers do not state theirs. */
const FIRST_RELEASE = "0.1.0";

export function workerView(member: Member, now: number): WorkerView {
  const { worker } = member;
  return {
    workerId: worker.id,
    taskQueue: worker.queue,
    buildId: worker.buildId,
    currentCompatibility: worker.current,
    supportedCompatibilities: worker.supported,
    status: workerStatus(member, now),
    kinds: worker.kinds,
    release: worker.release ?? FIRST_RELEASE,
    lastHeartbeatAt: new Date(worker.heartbeatAt),
  };
}

/** An event has the fields of its type in `core/events.ts`, under their public names and with payloads decoded. */
export const EventView = z.looseObject({
  index: count,
  type: z.string<HistoryEvent["type"] | "update_received">(),
  at: time,
  step: count.optional(),
  name: text.optional(),
  taskQueue: text.optional(),
  compatibility: text.optional(),
  buildId: text.optional(),
  workerId: text.optional(),
  input: z.unknown().optional(),
  result: z.unknown().optional(),
});
export type EventView = z.infer<typeof EventView>;

const TIMES = ["dueAt", "beginsAt"];
const PUBLIC_NAMES: Record<string, string> = { queue: "taskQueue", family: "compatibility" };

export function eventView({ type, at, ...fields }: HistoryEvent, index: number): EventView {
  const shown = Object.entries(fields as object)
    .filter(([key, value]) => value !== undefined && key !== "update" && key !== "shelved")
    .map(([key, value]) => [
      PUBLIC_NAMES[key] ?? key,
      key === "input" || key === "result" ? decodePayload(value) : TIMES.includes(key) ? date(value) : value,
    ]);
  const isUpdate = "update" in fields && fields.update;
  return { index, type: isUpdate ? "update_received" : type, at: new Date(at), ...Object.fromEntries(shown) };
}
