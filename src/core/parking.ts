// A task that is paused, or over its limit, is parked at a gate: it has no hint, no lease and no time. Nothing records
// that a gate has opened. Sweepers compare each gate that has parked tasks with the present, so none can be stranded.
import type { Member } from "./admission.js";
import type { Draft } from "./draft.js";
import { type Refusal, refuse } from "./errors.js";
import { PARKED_STATES, type ParkedState, type Task, type TaskState } from "./model.js";
import { describePause, findPause } from "./pauses.js";
import { describeLimit, limitOf, room, takePermit } from "./permits.js";

/** The last instant of a `Date`. A process that does not know parked tasks sees that this one is not due. */
const NEVER = 8.64e15;

/** In a gate's line, a priority counts as having come this much earlier than the one below it, which so never starves. */
const HEAD_START_MS = 3_600_000;

function headStart({ priority }: Task): number {
  return priority ? { high: HEAD_START_MS, low: -HEAD_START_MS }[priority] : 0;
}

/** When a parked task came to its gate. */
export function waitsSince(task: Task): number {
  return (task.parkedAt as number) + headStart(task);
}

export function isParked({ state }: { state: TaskState }): boolean {
  return PARKED_STATES.includes(state as ParkedState);
}

/** The gate of a pause is that of a limit without the part for the key. */
export function readGate(gate: string): { queue: string; type: string; state: ParkedState } {
  const [queue, type, key] = gate.split("\n") as [string, string, string?];
  return { queue, type, state: key === undefined ? "paused" : "limited" };
}

/** A task that was called and finds no room keeps its place in the line. */
function park(draft: Draft, task: Task, state: ParkedState, gate: string): void {
  draft.change(task, { state, gate, at: NEVER, parkedAt: task.parkedAt ?? task.at - headStart(task) });
}

export function parkPaused(draft: Draft, task: Task): boolean {
  if (task.state === "ready") park(draft, task, "paused", `${task.queue}\n${task.type}`);
  return task.state === "ready";
}

/** Parks a ready task that may not be leased now. Otherwise it takes the permit, if the lease needs one. */
export function passGate(draft: Draft, task: Task, { queue, gate }: Member): Refusal | undefined {
  const pause = findPause(queue, task, draft.now);
  if (pause) {
    parkPaused(draft, task);
    return refuse("task_not_claimable", describePause(task.queue, pause).message);
  }
  const limit = limitOf(queue, task);
  if (!limit) return undefined;
  if (!gate) throw new Error(`The gate of task ${task.id} was not read.`);
  const wasCalled = task.gate === gate.id && task.parkedAt !== undefined;
  const ahead = wasCalled ? 0 : gate.hasLine ? Infinity : gate.called;
  if (room(gate, limit, draft.now) <= ahead) {
    park(draft, task, "limited", gate.id);
    return refuse("task_not_claimable", `The task waits for its limit of ${describeLimit(limit)}.`);
  }
  takePermit(gate, limit, draft.now);
  draft.gates.add(gate);
  return undefined;
}

/** Offers a task that is still parked at this gate. One that is called for a time has room kept for it then. */
export function unpark(draft: Draft, task: Task, gate: string, calledFor?: number): boolean {
  if (!isParked(task) || task.gate !== gate) return false;
  const afresh = calledFor === undefined && { gate: undefined, parkedAt: undefined };
  draft.change(task, { state: "ready", at: Math.max(draft.now, calledFor ?? 0), resends: 0, ...afresh });
  return true;
}
