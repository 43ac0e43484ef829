import { types } from "node:util";
import { attempt, causesOf, type Failure, failureOf, membersOf, read, withOrigin } from "./failure.js";

export type { Failure };

/** Why a worker's call on a task was turned down. */
export type RefusalCode =
  | "compatibility_blocked"
  | "worker_draining"
  | "task_queue_mismatch"
  | "task_not_claimable"
  | "stale_fence"
  | "worker_not_registered"
  | "unsupported_format"
  | "task_not_found";

export type ErrorCode =
  | RefusalCode
  | "invalid_argument"
  | "payload_too_large"
  | "payload_not_json"
  | "limit_exceeded"
  | "id_in_use"
  | "run_not_found"
  | "run_closed"
  | "run_not_retryable"
  | "compensated"
  | "schedule_not_found"
  | "unknown_queue"
  | "unknown_build"
  | "unknown_family"
  | "no_active_worker"
  | "no_compatible_worker"
  | "incomplete_build"
  | "same_family"
  | "rollout_running"
  | "no_rollout"
  | "no_earlier_family"
  | "uncounted"
  | "unknown_query"
  | "query_failed"
  | "update_failed"
  | "update_pending"
  | "activity_failed"
  | "non_retryable"
  | "run_failed"
  | "cancelled"
  | "terminated"
  | "replay_diverged"
  | "module_not_loaded"
  | "unavailable"
  | "unauthorized"
  | "unsupported_service"
  | "no_services"
  | "closed";

/** Every error that Kinroute raises on purpose. `code` is stable, and is the `reason` on the wire. */
export class KinrouteError extends Error {
  readonly code: ErrorCode;

  constructor(code: ErrorCode, message: string, options?: ErrorOptions) {
    super(message, options);
    this.name = new.target.name;
    this.code = code;
  }

  /** A user's module may have loaded another copy of this package, whose errors count as ours. */
  static override [Symbol.hasInstance](value: unknown): boolean {
    // biome-ignore lint/complexity/noThisInStatic: it is the class on the right of `instanceof`
    return isInstance(this, value);
  }
}

/** Thrown into a workflow when an activity is out of attempts. Its message and cause are those of the last attempt. */
export class ActivityError extends KinrouteError {
  readonly activity: string;
  readonly failure: Failure;

  constructor(activity: string, failure: Failure, step?: number) {
    super("activity_failed", failure.message, { cause: toError(failure) });
    this.activity = activity;
    this.failure = structuredClone(failure);
    withOrigin(this, { activity, step });
  }
}

/** Thrown by `result()`, and into a parent, when a run failed or was terminated. `step` is the parent's. */
export class RunError extends KinrouteError {
  readonly workflowId: string;
  readonly failure: Failure;

  constructor(code: "run_failed" | "terminated", workflowId: string, failure: Failure, step?: number) {
    super(code, failure.message, { cause: toError(failure) });
    this.workflowId = workflowId;
    this.failure = structuredClone(failure);
    withOrigin(this, { activity: failure.activity, step });
  }
}

/** Thrown by `query` and `update` for what the workflow's handler threw, which is its cause. */
export class HandlerError extends KinrouteError {
  readonly failure: Failure;

  constructor(code: "query_failed" | "update_failed", failure: Failure) {
    super(code, failure.message, { cause: toError(failure) });
    this.failure = structuredClone(failure);
  }
}

/** Its cause, if any, is the failure that the run was handling when it was cancelled. */
export class CancelledError extends KinrouteError {
  /** What a cancelled run ended with. */
  declare readonly failure?: Failure;

  constructor(message = "The run was cancelled.", options?: ErrorOptions & { failure?: Failure }) {
    super("cancelled", message, options);
    if (options?.failure) this.failure = structuredClone(options.failure);
  }
}

/** Throw it from an activity or a workflow to end its retries. */
export class NonRetryableError extends KinrouteError {
  constructor(message: string, options?: ErrorOptions) {
    super("non_retryable", message, options);
  }
}

const BRANDS = new Map<object, symbol>();
for (const [name, type] of Object.entries({
  KinrouteError,
  ActivityError,
  RunError,
  HandlerError,
  CancelledError,
  NonRetryableError,
})) {
  const brand = Symbol.for(`kinroute.${name}`);
  BRANDS.set(type, brand);
  Object.defineProperty(type.prototype, brand, { value: true });
}

/** A user's subclass has no brand of its own, and is tested as any class is. */
function isInstance(type: object, value: unknown): boolean {
  const brand = BRANDS.get(type);
  return brand ? read(value, brand) === true : Function.prototype[Symbol.hasInstance].call(type, value);
}

/** A lost claim or a replaced owner is an ordinary outcome, so it is a value. */
export interface Refusal {
  refused: RefusalCode;
  message: string;
}

export function refuse(refused: RefusalCode, message: string): Refusal {
  return { refused, message };
}

export function isRefusal(value: unknown): value is Refusal {
  return typeof value === "object" && value !== null && "refused" in value;
}

export function hasCode(error: unknown, ...codes: ErrorCode[]): boolean {
  return codes.includes(read(error, "code") as ErrorCode) && types.isNativeError(error);
}

/** Wrapping an error keeps its meaning. */
function comesFrom(error: unknown, ...codes: ErrorCode[]): boolean {
  return causesOf(error).some((link) => {
    // Each member of an aggregate has to agree: one that is worth another attempt makes the whole so.
    const members = membersOf(link);
    return hasCode(link, ...codes) || (members.length > 0 && members.every(leadsThere));
  });

  function leadsThere(member: unknown): boolean {
    return causesOf(member).some((link) => hasCode(link, ...codes));
  }
}

export function isCancellation(error: unknown): boolean {
  return comesFrom(error, "cancelled");
}

/** Whether another attempt is pointless. */
export function isFinal(error: unknown): boolean {
  return comesFrom(error, "non_retryable", "payload_not_json", "payload_too_large");
}

export const BUG_TYPES = [TypeError, ReferenceError, RangeError, SyntaxError];

/** Whether the error is a defect of the code that threw it. One that was wrapped, or came from a step, is not. */
export function isBug(error: unknown): boolean {
  return types.isNativeError(error) && BUG_TYPES.some((type) => attempt(() => error instanceof type));
}

/** What is stored of any thrown value. It never throws. */
export function toFailure(thrown: unknown): Failure {
  const failure = failureOf(thrown);
  return isFinal(thrown) ? { ...failure, nonRetryable: true } : failure;
}

/** A stored failure as an error again, with its chain of causes. */
export function toError(failure: Failure): Error {
  const { name, message, stack = `${name}: ${message}`, activity, step } = failure;
  const error = Object.assign(blankError(failure), { name, message, stack });
  return withOrigin(error, { activity, step });
}

function blankError({ name, message, cause, activity, nonRetryable }: Failure): Error {
  if (name === "ActivityError" && activity !== undefined && cause) {
    return new ActivityError(activity, nonRetryable ? { ...cause, nonRetryable } : cause);
  }
  const options = cause && { cause: toError(cause) };
  if (name === "CancelledError") return new CancelledError(message, options);
  if (nonRetryable || name === "NonRetryableError") return new NonRetryableError(message, options);
  return new Error(message, options);
}
