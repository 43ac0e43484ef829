import { type Duration, parseDuration } from "./duration.js";
import type { ActivityPolicy, RetryPolicy, Task, WorkerRecord } from "./model.js";
import { invalid } from "./names.js";

export interface RetryOptions {
  /** With the first one. Default 3. */
  attempts?: number;
  /** The wait before the second attempt. It doubles up to 5m. Default 1s. */
  backoff?: Duration;
}

export function retryPolicy(options: RetryOptions = {}): RetryPolicy {
  const { attempts = 3, backoff = "1s", ...unknown } = options ?? {};
  if (typeof options !== "object" || Object.keys(unknown).length > 0) {
    throw invalid('retry takes only attempts and backoff, as in { attempts: 5, backoff: "1s" }.');
  }
  if (!Number.isSafeInteger(attempts) || attempts < 1) throw invalid("retry.attempts must be a whole number from 1.");
  return { attempts, backoffMs: parseDuration("retry.backoff", backoff) };
}

export function activityPolicy(
  retry?: RetryOptions,
  timeout: Duration = "1h",
  stallTimeout?: Duration,
): ActivityPolicy {
  const stall = stallTimeout !== undefined && { stallMs: parseDuration("stallTimeout", stallTimeout, 1) };
  return { ...retryPolicy(retry), timeoutMs: parseDuration("timeout", timeout, 1), ...stall };
}

/** Whether it holds something that a process of the first format would ignore. */
export function raisesFormat(policy: ActivityPolicy | undefined): boolean {
  return policy?.limit !== undefined || policy?.stallMs !== undefined;
}

/** For a start by name. What it leaves out has the default, until a worker that has the definition claims the task. */
export function policyOfStart(
  retry: RetryOptions | undefined,
  timeout: Duration | undefined,
  stallTimeout?: Duration,
): ActivityPolicy {
  const given = { attempts: retry?.attempts, backoffMs: retry?.backoff, timeoutMs: timeout, stallMs: stallTimeout };
  const stated = (Object.keys(given) as (keyof typeof given)[]).filter((field) => given[field] !== undefined);
  return { ...activityPolicy(retry, timeout, stallTimeout), stated };
}

/** The policy of a task that was started by name, as this worker defines it. Nothing for any other task. */
export function definedPolicy({ policy, type }: Task, worker: WorkerRecord): ActivityPolicy | undefined {
  const defined = policy?.stated && worker.policies?.[worker.types?.activity.indexOf(type) ?? -1];
  if (!policy?.stated || !defined) return undefined;
  const { stated } = policy;
  return { ...defined, ...Object.fromEntries(stated.map((field) => [field, policy[field]])), stated };
}

function doubled(firstMs: number, times: number, mostMs: number): number {
  return Math.min(firstMs * 2 ** Math.min(times, 30), Math.max(firstMs, mostMs));
}

/** The wait after `attempt` failed, or nothing if it was the last. */
export function retryDelayMs(policy: RetryPolicy | undefined, attempt: number): number | undefined {
  return policy && attempt < policy.attempts ? doubled(policy.backoffMs, attempt - 1, 300_000) : undefined;
}

/** For what repeats without spending an attempt: 1 s the first time, doubling to 30 s. */
export function setbackDelayMs(earlier: number): number {
  return doubled(1000, earlier, 30_000);
}
