// Limits on an activity type. Each type of a task queue, or each key of it, has a gate. A permit is no record: it is a
// leased task that names the gate, so whatever ends the lease returns it. Grants are put in order by the gate's version.
import { createHash } from "node:crypto";
import { findBuild, workerStatus } from "./admission.js";
import { type Duration, formatDuration, parseDuration } from "./duration.js";
import type { Gate, Limit, Payload, QueueRecord, Task, TypeLimit, WorkerRecord } from "./model.js";
import { invalid, quote } from "./names.js";
import { checkOptions } from "./options.js";
import { decodePayload } from "./payload.js";

export interface LimitOptions {
  /** At most this many run at once. */
  concurrency?: number;
  /** At most `count` attempts begin in any stretch of `per`. */
  rate?: { count: number; per: Duration };
  /** A field of the input. The limit then holds for each of its values. */
  key?: string;
}

/** A longer key is known by its beginning and a digest. */
const KEY_CHARS = 80;
/** A gate remembers its rate's period in this many parts, which bounds its size and wastes one part at most. */
const PARTS = 100;
const LOOK_AHEAD_MS = 500;

export function parseLimit(options: LimitOptions | undefined): Limit | undefined {
  if (options === undefined) return undefined;
  checkOptions("a limit", options, ["concurrency", "rate", "key"]);
  const { concurrency, rate, key } = options;
  checkOptions("a limit's rate", rate, ["count", "per"]);
  if (concurrency === undefined && rate === undefined) throw invalid("A limit needs a concurrency, a rate, or both.");
  if (key !== undefined && (typeof key !== "string" || key === "")) {
    throw invalid('The key of a limit is the name of a field of the input, such as "customerId".');
  }
  return {
    concurrency: concurrency === undefined ? undefined : checkCount("concurrency", concurrency),
    rate: rate && { count: checkCount("count", rate.count), perMs: parseDuration("period of the rate", rate.per, 1) },
    key,
  };
}

function checkCount(what: string, value: number): number {
  if (Number.isSafeInteger(value) && value >= 1) return value;
  throw invalid(`The ${what} of a limit must be a whole number from 1 up, not ${quote(String(value))}.`);
}

export function describeLimit({ concurrency, rate, key }: Limit): string {
  const parts = [concurrency && `${concurrency} at once`, rate && `${rate.count} per ${formatDuration(rate.perMs)}`];
  return parts.filter(Boolean).join(" and ") + (key === undefined ? "" : ` for each ${quote(key)}`);
}

function keyOf(field: string, input: Payload): string | undefined {
  const fields = decodePayload(input);
  const value = typeof fields === "object" ? (fields as Record<string, unknown> | null)?.[field] : undefined;
  return ["string", "number", "boolean"].includes(typeof value) ? String(value) : undefined;
}

export function requireKey(type: string, limit: Limit | undefined, input: Payload): void {
  if (limit?.key === undefined || keyOf(limit.key, input) !== undefined) return;
  throw invalid(
    `Activity ${quote(type)} is limited for each ${quote(limit.key)}, but its input has no such field that holds a string, number or boolean.`,
  );
}

/** The gate of a task's limit. Inputs without the key, whose callers did not know of it, share one. */
export function gateOf({ queue, type, input }: Task, { key: field }: Limit): string {
  const key = field === undefined ? "" : JSON.stringify(keyOf(field, input) ?? null);
  const digest = key.length > KEY_CHARS ? createHash("sha256").update(key).digest("base64url") : "";
  return `${queue}\n${type}\n${key.slice(0, KEY_CHARS).toWellFormed()}${digest}`;
}

/** What the queue's workers declare comes before what the caller's definition said, so one limit holds for all builds. */
export function limitOf(
  queue: QueueRecord | undefined,
  { kind, type, policy }: Pick<Task, "kind" | "type" | "policy">,
): Limit | undefined {
  if (kind !== "activity") return undefined;
  return queue?.limits?.find((declared) => declared.type === type)?.limit ?? policy?.limit;
}

/**
 * For each type, the limit of the newest build that declares one. A worker that is not active counts until an active one
 * has the type. With no worker that could declare any, they stay as they were.
 */
export function declaredLimits(queue: QueueRecord, workers: WorkerRecord[], now: number): TypeLimit[] | undefined {
  const firstSeen = (worker: WorkerRecord): number => findBuild(queue, worker.buildId)?.firstSeenAt ?? now;
  const declaring = workers
    .filter((worker) => worker.policies)
    .sort((a, b) => firstSeen(a) - firstSeen(b) || (a.registeredAt ?? 0) - (b.registeredAt ?? 0));
  if (declaring.length === 0) return queue.limits;
  const active = declaring.filter((worker) => workerStatus({ worker, queue }, now) === "active");
  const limitsOf = (some: WorkerRecord[]): TypeLimit[] =>
    some.flatMap(({ types, policies = [] }) =>
      policies.flatMap(({ limit }, at) => (limit ? { type: types?.activity[at] as string, limit } : [])),
    );
  const left = limitsOf(declaring).filter(({ type }) => !active.some(({ types }) => types?.activity.includes(type)));
  const byType = new Map([...left, ...limitsOf(active)].map((declared) => [declared.type, declared]));
  return byType.size > 0 ? [...byType.values()].sort((a, b) => (a.type < b.type ? -1 : 1)) : undefined;
}

/** How many more leases the limit allows now. */
export function room(gate: Gate, { concurrency = Infinity, rate }: Limit, now: number): number {
  const spent = gate.spent.reduce((sum, [until, count]) => (now < until ? sum + count : sum), 0);
  return Math.min(concurrency - gate.leased, (rate?.count ?? Infinity) - spent);
}

/**
 * When each of up to `most` further tasks could be leased, and when to ask again. It looks a little ahead, so that the
 * time which it takes to call a task is not lost to the rate in every period.
 */
export function openings(gate: Gate, limit: Limit, now: number, most: number): { times: number[]; askAt: number } {
  const aheadMs = Math.min(Math.floor((limit.rate?.perMs ?? 0) / 2), LOOK_AHEAD_MS);
  const refills = gate.spent.flatMap(([until]) => (now < until ? until : [])).sort((a, b) => a - b);
  const times: number[] = [];
  for (const at of [now, ...refills.filter((until) => until <= now + aheadMs)]) {
    while (times.length < Math.min(room(gate, limit, at) - gate.called, most)) times.push(at);
  }
  return { times, askAt: (refills.find((until) => until > now + aheadMs) ?? Infinity) - aheadMs };
}

/** The drafts of one commit share the gate, and so see each other's permits. */
export function takePermit(gate: Gate, { rate }: Limit, now: number): void {
  gate.leased++;
  gate.spent = gate.spent.filter(([until]) => now < until);
  if (!rate) return;
  const until = now + rate.perMs;
  const partOf = (time: number): number => Math.floor((time * PARTS) / rate.perMs);
  const part = gate.spent.find(([other]) => partOf(other) === partOf(until));
  if (part) Object.assign(part, [Math.max(part[0], until), part[1] + 1]);
  else gate.spent.push([until, 1]);
}
