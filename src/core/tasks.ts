// The life of a task: delayed → ready → leased → finished, or back to ready, or dead. A claim may park it.

import { admit, hasRunSince, isStale, type Member, takesType, unknownType } from "./admission.js";
import { applyDecision } from "./decisions.js";
import { type Draft, STALE, type Stale, type TaskResult } from "./draft.js";
import { formatDuration } from "./duration.js";
import { type Failure, type Refusal, refuse, toFailure } from "./errors.js";
import type { Decision, HistoryEvent } from "./events.js";
import { EXPIRIES_UNTIL_DEAD } from "./limits.js";
import {
  type Kind,
  type Lease,
  type Payload,
  type Pin,
  type Problem,
  runIdOf,
  type Stamp,
  type Task,
  type TaskProgress,
  type WorkerRecord,
} from "./model.js";
import { commandLine, invalid, quote } from "./names.js";
import { passGate } from "./parking.js";
import { definedPolicy, retryDelayMs, setbackDelayMs } from "./retry.js";
import { eventBytes, type RunState } from "./run-state.js";
import { CANCELLED, close, tell } from "./runs.js";

const QUICK_PASSES = 3;
const SLOWEST_PASS_MS = 5000;
const OVERDUE_LOOK_MS = 250;

export type Leased = Task & { lease: Lease };

/** What the owner of a lease shows on every call. */
export interface Owner {
  taskId: string;
  workerId: string;
  fence: number;
}

export interface ClaimRequest {
  workerId: string;
  requestId?: string;
  leaseMs: number;
}

export type Report =
  | { type: "complete"; result: Payload }
  | { type: "decide"; decision: Decision; upgrade?: Pin }
  | { type: "fail"; error: Failure; final: boolean; timedOut?: boolean }
  | { type: "release"; problem?: Problem & { code: "unknown_type" | "replay_diverged" | "workflow_bug" } };

/** Roughly what accepting the report adds to a commit. What a decision holds is written to its history, and once more. */
export function reportBytes(report: Report): number {
  if (report.type !== "decide") return eventBytes(report);
  const { commands, answers = [], end = {} } = report.decision;
  return 2 * [...commands, ...answers].reduce((sum, event) => sum + eventBytes(event), eventBytes(end));
}

export function taskNotFound(): Refusal {
  return refuse("task_not_found", "There is no such task. It may have finished.");
}

/** A refusal spends no attempt. It parks the task, or writes nothing and leaves it for the sweeper to offer again. */
export function claim(draft: Draft, task: Task, member: Member | undefined, request: ClaimRequest): Leased | Refusal {
  const { workerId, requestId, leaseMs } = request;
  const { lease } = task;
  if (task.state === "leased" && requestId && lease?.requestId === requestId && lease.workerId === workerId) {
    return task as Leased;
  }
  const refusal =
    admit(member, task, draft.now) ??
    (task.state === "ready" ? undefined : refuse("task_not_claimable", `The task is ${task.state}.`)) ??
    passGate(draft, task, member as Member);
  const waitedMs = refusal ? undefined : Math.max(0, draft.now - task.at);
  draft.facts.push({ type: "claim", route: task, result: refusal?.refused ?? "granted", waitedMs });
  if (refusal) return refusal;

  const { buildId, epoch } = (member as Member).worker;
  // Keeps the first epoch: if it was replaced meanwhile, the earlier grants of this draft must fail.
  if (!draft.grants.has(workerId)) draft.grants.set(workerId, epoch);
  const granted = { workerId, buildId, requestId, fence: task.version + 1, grantedAt: draft.now, durationMs: leaseMs };
  const policy = definedPolicy(task, (member as Member).worker) ?? task.policy;
  const gate = member?.gate?.id;
  const at = leaseEnd({ policy }, granted, draft.now);
  return draft.change(task, { state: "leased", lease: granted, at, policy, gate, parkedAt: undefined }) as Leased;
}

/** Whether the task is ready, and its type is all that keeps this worker from it. */
export function lacksOnlyType(member: Member, task: Task, now: number): boolean {
  return task.state === "ready" && !takesType(member, task) && !admit(member, { ...task, type: undefined }, now);
}

/**
 * Offers the task again, since a worker that lacks its type has used up its hint. `others` are the workers that could
 * take it. If there are none its run says so, and it is tried less and less often.
 */
export function passOn(draft: Draft, task: Task, worker: WorkerRecord, others: WorkerRecord[]): void {
  if (others.length === 0) {
    const problem = unknownType(worker, task.kind as Kind, task.type);
    draft.facts.push({ type: "result", route: task, result: problem.code, buildId: worker.buildId, ranMs: 0 });
    offer(draft, task, { releases: task.releases + 1, problem }, setbackDelayMs(task.releases));
    return;
  }
  // At once at first. Then chance breaks step with the broker's turns, and a longer wait spares it while they are full.
  const writes = task.version - (task.lease?.fence ?? 0);
  const delayMs =
    writes <= QUICK_PASSES ? 0 : Math.ceil(draft.chance.random() * Math.min(writes ** 2, SLOWEST_PASS_MS));
  offer(draft, task, task.problem?.code === "unknown_type" ? { releases: 0, problem: undefined } : {}, delayMs);
}

type Timed = Pick<Task, "policy" | "checkpoint">;

function stallsAt({ policy, checkpoint }: Timed, lease: Lease): number {
  return Math.max(lease.grantedAt, checkpoint?.at ?? 0) + (policy?.stallMs ?? Infinity);
}

function timeoutAt(task: Timed, lease: Lease): number {
  return Math.min(lease.grantedAt + (task.policy?.timeoutMs ?? Infinity), stallsAt(task, lease));
}

function leaseEnd(task: Timed, lease: Lease, now: number): number {
  return Math.min(now + lease.durationMs, timeoutAt(task, lease));
}

/** Its timeout has come, and the lease is kept only to learn whether its owner is alive. */
export function isOverdue(task: Task | undefined): boolean {
  return task?.state === "leased" && task.at > timeoutAt(task, task.lease as Lease);
}

/** Spends an attempt, so it is only for an owner that is known to have outlived the timeout. */
export function timeOut(draft: Draft, task: Leased): Refusal | Stale {
  const stalled = stallsAt(task, task.lease) === timeoutAt(task, task.lease);
  return settle(draft, task, { taskId: task.id, ...task.lease }, timeoutReport(task, stalled)) ?? staleFence();
}

function isLeaseOf(lease: Partial<Pick<Lease, "fence" | "workerId">> | undefined, owner: Owner): boolean {
  return lease?.fence === owner.fence && lease.workerId === owner.workerId;
}

/** The fence. An owner that was replaced, by its own worker too, fails it. */
export function holds(task: Task | undefined, owner: Owner): task is Leased {
  return task?.state === "leased" && isLeaseOf(task.lease, owner);
}

export function staleFence(): Refusal {
  return refuse("stale_fence", "This lease has ended: it expired, was revoked, or its task is finished or cancelled.");
}

export function renew(draft: Draft, task: Leased): void {
  draft.change(task, { at: leaseEnd(task, task.lease, draft.now) });
}

/** Gives nothing when the report is accepted, or was accepted before. */
export function settle(draft: Draft, task: Task, owner: Owner, report: Report): Refusal | Stale | undefined {
  if (!holds(task, owner)) {
    return isLeaseOf(task.lease, owner) && task.lease?.endedBy === report.type ? undefined : staleFence();
  }
  if (report.type !== "release" && (report.type === "decide") !== (task.kind === "workflow")) return staleFence();
  if (report.type === "complete" && isOverdue(task)) return timeOut(draft, task);
  const { lease } = task;
  const { workerId, buildId, fence } = lease;
  const stamp = { taskId: task.id, fence, workerId, buildId, family: task.family };
  draft.facts.push({
    type: "result",
    route: task,
    result: task.stopping && report.type !== "complete" ? "released" : resultOf(report),
    buildId,
    ranMs: draft.now - lease.grantedAt,
    error: report.type === "fail" ? report.error : undefined,
  });

  if (task.stopping && report.type !== "complete") {
    return finishStopped(draft, task, stamp, report.type === "fail" ? report.error : undefined);
  }
  if (report.type === "release") {
    const { problem } = report;
    // A plain release, as at a shutdown, is offered again at once the first time.
    const earlier = problem ? task.releases : task.releases - 1;
    const change = { lease: { ...lease, endedBy: report.type }, releases: task.releases + 1, problem };
    offer(draft, task, change, earlier < 0 ? 0 : setbackDelayMs(earlier));
  } else if (report.type === "fail") {
    const delayMs = report.final ? undefined : retryDelayMs(task.policy, task.attempt);
    const problem = { code: "attempt_failed", message: report.error.message } as const;
    const ended = report.timedOut ? lease : { ...lease, endedBy: report.type };
    const error: Failure = report.final ? { ...report.error, nonRetryable: true } : report.error;
    if (delayMs === undefined) return finishActivity(draft, task, { error, ...stamp });
    offer(draft, task, { lease: ended, attempt: task.attempt + 1, releases: 0, problem }, delayMs);
  } else if (report.type === "complete") {
    return finishActivity(draft, task, { result: report.result, ...stamp });
  } else {
    const state = finish(draft, task);
    // The decision names events by their index, so a history that is behind it will not do.
    if (state === STALE || state.events.length < report.decision.seen) return STALE;
    applyDecision(draft, state, report.decision, stamp, report.upgrade);
  }
  return undefined;
}

function resultOf(report: Report): TaskResult {
  if (report.type === "release") return report.problem?.code ?? "released";
  if (report.type === "fail") return report.timedOut ? "timed_out" : "failed";
  const end = report.type === "decide" ? report.decision.end : undefined;
  return end?.type === "throw" && !end.cancelled ? "failed" : "completed";
}

/** What became of a task that no longer exists, from the stored history of its run. */
export function fateOf(history: HistoryEvent[], owner: Owner): Report["type"] | "cancelled" | "replaced" | undefined {
  const event = history.findLast((candidate) => "taskId" in candidate && candidate.taskId === owner.taskId);
  if (!event) return history.length > 0 ? "cancelled" : undefined;
  if (!isLeaseOf(event as Partial<Stamp>, owner)) return "replaced";
  return event.type === "workflow_decided" ? "decide" : event.type === "activity_failed" ? "fail" : "complete";
}

function offer(draft: Draft, task: Task, change: Partial<TaskProgress>, delayMs = 0): void {
  draft.change(task, { ...change, state: delayMs > 0 ? "delayed" : "ready", at: draft.now + delayMs, resends: 0 });
}

/** Removes the task and gives its run. A run takes its tasks along when it closes, so any other finding is a stale read. */
function finish(draft: Draft, task: Task): RunState | Stale {
  const { state } = draft;
  draft.remove(task.id);
  return state?.running && state.run.runId === runIdOf(task.id) ? state : STALE;
}

function finishActivity(
  draft: Draft,
  task: Task,
  outcome: (Stamp & { result: Payload }) | (Partial<Stamp> & { error: Failure }),
): Stale | undefined {
  const state = finish(draft, task);
  if (state === STALE) return STALE;
  const place = { step: Number(task.id.slice(state.run.runId.length + 1)), attempt: task.attempt };
  const news =
    "error" in outcome
      ? ({ type: "activity_failed", ...place, ...outcome } as const)
      : ({ type: "activity_completed", ...place, ...outcome } as const);
  if (state.run.kind === "workflow") {
    tell(draft, state, news);
  } else if (news.type === "activity_failed") {
    draft.append(state, news);
    close(draft, state, { status: task.stopping ? "cancelled" : "failed", error: news.error });
  } else {
    draft.append(state, { ...news, result: undefined });
    close(draft, state, { status: "completed", result: news.result });
  }
  return undefined;
}

/** An activity that nobody runs ends at once. One under a lease ends with that, since its handler may still have an effect. */
export function stop(draft: Draft, taskId: string): Stale | undefined {
  const task = draft.task(taskId);
  if (task?.state !== "leased") return task && finishStopped(draft, task, { taskId });
  draft.change(task, { stopping: true });
  draft.interrupted.push(taskId);
  return undefined;
}

function finishStopped(draft: Draft, task: Task, stamp: Partial<Stamp>, cause?: Failure): Stale | undefined {
  return finishActivity(draft, task, { error: { ...(CANCELLED.error as Failure), cause }, ...stamp });
}

export function timeoutReport(task: Task, stalled: boolean): Report & { type: "fail" } {
  const { timeoutMs = 0, stallMs = 0 } = task.policy ?? {};
  const what = stalled
    ? `stalled: it made no checkpoint for ${formatDuration(stallMs)}`
    : `timed out after ${formatDuration(timeoutMs)}`;
  const message = `Activity ${quote(task.type)} ${what}.`;
  return { type: "fail", error: { name: "TimeoutError", message }, final: false, timedOut: true };
}

/** Does what a delayed or leased task's time calls for. The time is checked here, so a renewal that got in first wins. */
export function wake(draft: Draft, task: Task, owner?: WorkerRecord): boolean | Stale {
  if (task.at > draft.now || (task.state !== "delayed" && task.state !== "leased")) return false;
  if (task.state === "delayed") offer(draft, task, {});
  else if (lapse(draft, task as Leased, owner) === STALE) return STALE;
  return true;
}

/** Whether `wake` needs the record of the task's owner. */
export function hasReachedTimeout(task: Task): task is Leased {
  return task.state === "leased" && task.at >= timeoutAt(task, task.lease as Lease);
}

/**
 * Silence at the timeout may be a handler that hangs, which spends an attempt, or a crash, which spends none. A later
 * heartbeat of the same process tells them apart, and is awaited for one lease at most.
 */
function lapse(draft: Draft, task: Leased, owner: WorkerRecord | undefined): Refusal | Stale | undefined {
  const { lease } = task;
  if (task.stopping) return finishStopped(draft, task, { taskId: task.id });
  const dueAt = timeoutAt(task, lease);
  if (task.at >= dueAt && owner && hasRunSince(owner, lease.grantedAt)) {
    if (owner.heartbeatAt >= dueAt) return timeOut(draft, task);
    const mayBeAlive = !isStale(owner, draft.now);
    if (mayBeAlive && draft.now < dueAt + lease.durationMs) {
      draft.change(task, { at: draft.now + OVERDUE_LOOK_MS });
      return undefined;
    }
  }
  expire(draft, task);
  return undefined;
}

function expire(draft: Draft, task: Leased): void {
  const { lease } = task;
  draft.facts.push({ type: "expiry", route: task });
  const expiries = task.expiries + 1;
  const message = `Worker ${quote(lease.workerId)} of build ${quote(lease.buildId)} let its lease expire.`;
  const change = { expiries, problem: { code: "lease_expired", message } } as const;
  if (expiries >= EXPIRIES_UNTIL_DEAD) {
    draft.change(task, { ...change, state: "dead", at: draft.now });
    return;
  }
  // A task that crashes its worker takes its neighbours' leases along. The random delay parts them from it.
  const spreadMs = expiries < 2 ? 0 : (lease.durationMs / 3) * 2 ** expiries;
  offer(draft, task, change, Math.ceil(draft.chance.random() * spreadMs));
}

/**
 * Only if it is still as the operator saw it, so that a lease granted since is not revoked. A `blocked` task keeps its
 * time, which says how long it has waited for a worker.
 */
export function requeue(draft: Draft, task: Task, seen: Task, blocked = false): boolean {
  if (task.stopping || task.state !== seen.state || task.lease?.fence !== seen.lease?.fence) return false;
  const forgiven = { expiries: 0, releases: 0 };
  if (blocked) draft.change(task, { ...forgiven, state: "ready", resends: 0 });
  else offer(draft, task, forgiven);
  return true;
}

/** On an activity, or on a workflow that a bug holds. */
export function giveUp(draft: Draft, task: Task, message: string): Stale | undefined {
  const error = toFailure({ name: "OperatorFailure", message });
  if (task.kind === "activity") return finishActivity(draft, task, { error, taskId: task.id });
  if (task.problem?.code !== "workflow_bug") {
    throw invalid(
      `Task ${task.id} is not an activity. To give up on its run: ${commandLine("terminate", [task.workflowId])}`,
    );
  }
  const state = finish(draft, task);
  if (state === STALE) return STALE;
  close(draft, state, { status: "failed", error: { ...error, cause: task.problem.failure } });
  return undefined;
}

/**
 * Whether a ready task's hint is probably lost. `lostBefore` comes from evidence about its queue; the delay
 * doubles, so that a consumer that swallows hints causes no busy loop.
 */
export function isSuspect(task: Task, lostBefore: number, now: number): boolean {
  return task.state === "ready" && task.at <= lostBefore && task.at + setbackDelayMs(task.resends) <= now;
}

export function resend(draft: Draft, task: Task, lostBefore: number): boolean {
  const suspect = isSuspect(task, lostBefore, draft.now);
  if (suspect) draft.change(task, { at: draft.now, resends: task.resends + 1 });
  return suspect;
}
