// Pauses are part of a task queue's record, which every admission reads and every release rewrites whole.
import { formatOf } from "./format.js";
import type { Pause, QueueRecord, TaskKind, WorkerRecord } from "./model.js";
import { commandLine, quote } from "./names.js";

export function activePauses(queue: QueueRecord | undefined, now: number): Pause[] {
  return queue?.pauses?.filter(({ until = Infinity }) => now < until) ?? [];
}

/** Of the pauses that hold such a task, the one that ends last. */
export function findPause(
  queue: QueueRecord | undefined,
  task: { kind: TaskKind; type?: string },
  now: number,
): Pause | undefined {
  if (!queue?.pauses || task.kind !== "activity") return undefined;
  const holding = activePauses(queue, now).filter(({ type = task.type }) => type === task.type);
  return holding.find((one) => holding.every(({ until = Infinity }) => until <= (one.until ?? Infinity)));
}

/** Pausing again replaces the end. */
export function pause(
  queue: QueueRecord,
  type: string | undefined,
  forMs: number | undefined,
  now: number,
): QueueRecord {
  const active = activePauses(queue, now);
  const since = active.find((old) => old.type === type)?.since ?? now;
  const until = forMs === undefined ? undefined : now + forMs;
  return { ...queue, pauses: [...active.filter((old) => old.type !== type), { type, since, until }] };
}

/** Without a type, it ends every pause of the queue. */
export function unpause(queue: QueueRecord, type: string | undefined, now: number): QueueRecord {
  const pauses = activePauses(queue, now).filter((old) => type !== undefined && old.type !== type);
  return { ...queue, pauses: pauses.length > 0 ? pauses : undefined };
}

export function ignoresPauses(worker: WorkerRecord): boolean {
  return formatOf(worker) < 2 && worker.kinds.includes("activity");
}

export function describePause(queue: string, { type, until }: Pause): { message: string; remedy: string } {
  const what = type === undefined ? "All activities are" : `Activity ${quote(type)} is`;
  const end = until === undefined ? "" : ` until ${new Date(until).toISOString()}`;
  return {
    message: `${what} paused on queue ${quote(queue)}${end}.`,
    remedy: `End the pause: ${commandLine("unpause", [queue], type === undefined ? {} : { type })}`,
  };
}
