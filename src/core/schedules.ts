// A schedule's times. Each one that comes is taken once: it waits to be started, or is counted as skipped or missed.
// A time leaves `waiting` in the commit that begins its run. Each change returns a new record.
import { KinrouteError } from "./errors.js";
import type { Formatted } from "./format.js";
import type { ActivityPolicy, Kind, Payload } from "./model.js";
import { invalid, quote } from "./names.js";

export const OVERLAPS = ["skip", "buffer", "allow"] as const;
export type Overlap = (typeof OVERLAPS)[number];

/** What is left of a workflow id's length holds the time. */
export const SCHEDULE_ID_CHARS = 200;
const MOST_WAITING = 1000;
/** The times that one look goes through, which bounds how long it holds the process. */
const TIMES_PER_LOOK = 5000;
/** A sweeper looks once a second, so a time is not late before this, whatever `catchUp` says. */
const PUNCTUAL_MS = 2000;

/** The first time after an instant, if there is one. */
export type Timetable = (after: number) => number | undefined;

/** What its user sets. */
export interface ScheduleSpec {
  id: string;
  kind: Kind;
  type: string;
  queue: string;
  input?: Payload;
  policy?: ActivityPolicy;
  cron: string;
  timeZone: string;
  overlap: Overlap;
  catchUpMs: number;
}

export interface Tally {
  count: number;
  /** The latest of the times that it counts. */
  lastAt?: number;
}

export interface Schedule extends ScheduleSpec, Formatted {
  /** Replaced by every write, which names the one that it read. A count could repeat after a delete. */
  revision?: string;
  pausedAt?: number;
  /** The first time that has not been taken. Absent while it is paused, and after its last. */
  nextAt?: number;
  /** Times that have come and are to be started, oldest first. */
  waiting: number[];
  started: Tally;
  skipped: Tally;
  /** With `atLeast`, an outage held more times than were counted. */
  missed: Tally & { atLeast?: boolean };
  lastWorkflowId?: string;
  /** Why its last time could not be started. */
  problem?: string;
}

/** What a rule needs to know beside the record. */
export interface Moment {
  now: number;
  /** Its last run is open, and it allows no second. */
  busy: boolean;
}

export function scheduleNotFound(id: string): KinrouteError {
  const message = `No schedule has the id ${quote(id)}. "kinroute schedules" lists those that exist.`;
  return new KinrouteError("schedule_not_found", message);
}

/** From when a sweeper has something to do. */
export function dueAt({ waiting, nextAt }: Schedule): number | undefined {
  return waiting[0] ?? nextAt;
}

/** None of its times can be started, and no further one has come. */
export function onlyWaits({ nextAt = Infinity }: Schedule, { now, busy }: Moment): boolean {
  return busy && nextAt > now;
}

export function workflowIdAt({ id }: Schedule, at: number): string {
  return `${id}@${new Date(at).toISOString().replace(".000Z", "Z")}`;
}

function plus<T extends Tally>(tally: T, times: number[]): T {
  if (times.length === 0) return tally;
  return { ...tally, count: tally.count + times.length, lastAt: Math.max(tally.lastAt ?? 0, ...times) };
}

/** What it has done, and a pause, stay. So does its next time, unless its times have changed. */
export function set(before: Schedule | undefined, spec: ScheduleSpec, times: Timetable, now: number): Schedule {
  const first = times(now);
  if (first === undefined) throw invalid(`The cron expression ${quote(spec.cron)} never fires.`);
  const fresh = { waiting: [], started: { count: 0 }, skipped: { count: 0 }, missed: { count: 0 } };
  const keeps = before?.pausedAt !== undefined || (before?.cron === spec.cron && before.timeZone === spec.timeZone);
  return { ...(before ?? fresh), ...spec, nextAt: keeps ? before.nextAt : first };
}

/** The times that wait are skipped. Those within a pause are not times of the schedule at all. */
export function pause(schedule: Schedule, now: number): Schedule {
  const { pausedAt = now, skipped, waiting } = schedule;
  return { ...schedule, pausedAt, nextAt: undefined, waiting: [], skipped: plus(skipped, waiting) };
}

export function unpause(schedule: Schedule, times: Timetable, now: number): Schedule {
  return schedule.pausedAt === undefined ? schedule : { ...schedule, pausedAt: undefined, nextAt: times(now) };
}

/** Takes the times that have come. */
export function takeDue(schedule: Schedule, times: Timetable, moment: Moment): Schedule {
  const earliest = moment.now - Math.max(schedule.catchUpMs, PUNCTUAL_MS);
  const [late, due]: [number[], number[]] = [[], []];
  let { nextAt, missed } = schedule;
  while (nextAt !== undefined && nextAt <= moment.now && late.length + due.length < TIMES_PER_LOOK) {
    (nextAt < earliest ? late : due).push(nextAt);
    nextAt = times(nextAt);
  }
  if (nextAt !== undefined && nextAt < earliest) {
    nextAt = times(earliest);
    missed = { ...missed, atLeast: true };
  }
  return take({ ...schedule, nextAt, missed: plus(missed, late) }, due, moment);
}

function take(schedule: Schedule, due: number[], { busy }: Moment): Schedule {
  if (busy && schedule.overlap === "skip") return { ...schedule, skipped: plus(schedule.skipped, due) };
  const waiting = [...schedule.waiting, ...due];
  const surplus = waiting.splice(0, Math.max(0, waiting.length - MOST_WAITING));
  return { ...schedule, waiting, missed: plus(schedule.missed, surplus) };
}

/** One more time, now. It is off the whole second, so that its run's id is never that of a time of the cron. */
export function trigger(schedule: Schedule, moment: Moment): { schedule: Schedule; at: number } {
  const { waiting, started } = schedule;
  const free = Math.ceil(Math.max(moment.now, (waiting.at(-1) ?? started.lastAt ?? 0) + 1));
  const at = free % 1000 === 0 ? free + 1 : free;
  return { schedule: take(schedule, [at], moment), at };
}

/** Its first waiting time has a run or, with a `problem`, can have none. */
export function advance(schedule: Schedule, problem?: string): Schedule {
  const [at, ...waiting] = schedule.waiting as [number, ...number[]];
  if (problem) return { ...schedule, waiting, problem, missed: plus(schedule.missed, [at]) };
  const lastWorkflowId = workflowIdAt(schedule, at);
  return { ...schedule, waiting, problem, lastWorkflowId, started: plus(schedule.started, [at]) };
}
