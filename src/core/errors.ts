import { inspect } from "node:util";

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
  | "run_not_found"
  | "run_closed"
  | "run_not_retryable"
  | "unknown_queue"
  | "unknown_build"
  | "unknown_family"
  | "no_active_worker"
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
}

/** What is stored of a thrown error. */
export interface Failure {
  name: string;
  message: string;
}

/** Thrown into a workflow when an activity is out of attempts. The message is that of the last attempt. */
export class ActivityError extends KinrouteError {
  readonly activity: string;
  readonly failure: Failure;

  constructor(activity: string, failure: Failure) {
    super("activity_failed", failure.message);
    this.activity = activity;
    this.failure = failure;
  }
}

/** Thrown by `result()`, and into a parent, when a run failed or was terminated. */
export class RunError extends KinrouteError {
  readonly workflowId: string;
  readonly failure: Failure;

  constructor(code: "run_failed" | "terminated", workflowId: string, failure: Failure) {
    super(code, failure.message);
    this.workflowId = workflowId;
    this.failure = failure;
  }
}

export class CancelledError extends KinrouteError {
  constructor(message = "The run was cancelled.") {
    super("cancelled", message);
  }
}

/** Throw it from an activity or a workflow to end its retries. */
export class NonRetryableError extends KinrouteError {
  constructor(message: string, options?: ErrorOptions) {
    super("non_retryable", message, options);
  }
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

/** Reads `code` rather than the class: a user's module may have loaded another copy of this package. */
export function hasCode(error: unknown, ...codes: ErrorCode[]): boolean {
  return error instanceof Error && codes.includes((error as KinrouteError).code);
}

/** Whether another attempt is pointless. */
export function isFinal(error: unknown): boolean {
  return hasCode(error, "non_retryable", "payload_not_json", "payload_too_large");
}

const FAILURE_CHARS = 4096;

export function toFailure(thrown: unknown): Failure {
  const { name = "Error", message: own, errors } = Object(thrown) as Partial<AggregateError>;
  // Node's error for a refused connection to a name with two addresses has no message of its own.
  const message = own === "" ? (errors?.[0]?.message ?? name) : own;
  const clip = (value: unknown): string =>
    (typeof value === "string" ? value : inspect(value)).slice(0, FAILURE_CHARS).toWellFormed();
  return { name: clip(name), message: clip(message ?? thrown) };
}
