import { emptyCommit } from "../core/commit.js";
import { hasCode, KinrouteError, toFailure } from "../core/errors.js";
import { canRead, unsupportedFormat } from "../core/format.js";
import { quote } from "../core/names.js";
import * as rules from "../core/schedules.js";
import { timetable } from "../runtime/cron.js";
import { detached } from "../runtime/detached.js";
import { sleep } from "../runtime/host.js";
import { traceStart } from "../runtime/traces.js";
import { Turnstile } from "../runtime/turnstile.js";
import { GIVE_UP_MS } from "./abandoned.js";
import type { Committer } from "./committer.js";
import type { Context } from "./context.js";
import type { RunCalls } from "./runs.js";

type Schedule = rules.Schedule;

const SCHEDULES_PER_PASS = 100;
/** A round that takes longer has met an outage, after which `catchUp` applies. */
const LONGEST_ROUND_MS = 60_000;
/** Each may have the largest input, which its writes copy several times. */
const INPUTS_AT_ONCE = 16;

/** Keeps schedules, and starts their runs. Every write is checked against the stored record, so any process may. */
export class Schedules {
  private readonly context: Context;
  private readonly committer: Committer;
  private readonly runs: RunCalls;
  private readonly inputs = new Turnstile(INPUTS_AT_ONCE);
  /**
   * Where the last full page ended, since schedules that wait for a run must not hide those behind them. All pages of a
   * round are judged at its first instant, so that a time that was due then is not missed for its place in the line.
   */
  private round: { began: number; after: string } | undefined;

  constructor(context: Context, committer: Committer, runs: RunCalls) {
    this.context = context;
    this.committer = committer;
    this.runs = runs;
  }

  set(spec: rules.ScheduleSpec): Promise<Schedule> {
    const times = timetable(spec);
    return this.change(spec.id, (before, { now }) => rules.set(before, spec, times, now));
  }

  pause(id: string): Promise<Schedule> {
    return this.changeExisting(id, (before, { now }) => rules.pause(before, now));
  }

  unpause(id: string): Promise<Schedule> {
    return this.changeExisting(id, (before, { now }) => rules.unpause(before, timetable(before), now));
  }

  /** Gives the time that it added, and the schedule once that has been started, if it can be now. */
  async trigger(id: string): Promise<{ schedule: Schedule; at: number }> {
    let at = 0;
    const schedule = await this.changeExisting(id, (before, moment) => {
      const triggered = rules.trigger(before, moment);
      at = triggered.at;
      return triggered.schedule;
    });
    await this.look(schedule);
    return { schedule: (await this.read(id)) ?? schedule, at };
  }

  /** Gives it as it was. Its runs go on. */
  async delete(id: string): Promise<Schedule> {
    const schedule = await this.read(id);
    if (!schedule) throw rules.scheduleNotFound(id);
    await this.context.store.removeSchedule(id);
    return schedule;
  }

  /** One page of those that are due. Gives true when there is more to do at once. */
  async fireDue(): Promise<boolean> {
    const { store } = this.context;
    const { began = store.now(), after } = this.round ?? {};
    const now = Math.max(began, store.now() - LONGEST_ROUND_MS);
    const due = await store.schedules({ dueBy: now, brief: true }, { after, limit: SCHEDULES_PER_PASS });
    const last = due[SCHEDULES_PER_PASS - 1];
    this.round = last && { began, after: last.id };
    const own = due.filter((schedule) => canRead(this.context, schedule));
    const looks = await Promise.allSettled(own.map((schedule) => detached(() => this.fire(schedule, now))));
    const failed = looks.find((look) => look.status === "rejected");
    if (failed) throw failed.reason;
    return this.round !== undefined || looks.some((look) => look.status === "fulfilled" && look.value);
  }

  /** One that waits for its last run is due at every pass, so its input is read only when there is something to do. */
  private async fire(brief: Schedule, now: number): Promise<boolean> {
    if (rules.onlyWaits(brief, await this.momentOf(brief, now))) return false;
    return this.inputs.run(async () => {
      const stored = await this.read(brief.id);
      return stored !== undefined && this.look(stored, now);
    });
  }

  /** Takes the times that have come, and starts the first that waits. Says whether the next could follow at once. */
  private async look(stored: Schedule, now?: number): Promise<boolean> {
    const moment = await this.momentOf(stored, now);
    const schedule = await this.save(stored, rules.takeDue(stored, timetable(stored), moment));
    if (!schedule || schedule.waiting.length === 0 || moment.busy) return false;
    try {
      return (await this.start(schedule)) && schedule.overlap === "allow" && schedule.waiting.length > 1;
    } catch (error) {
      if (!hasCode(error, "invalid_argument", "id_in_use")) throw error;
      // Trying again would give the same answer, and hold up every later time.
      await this.save(schedule, rules.advance(schedule, toFailure(error).message));
      return false;
    }
  }

  /** Says whether it was this call that did it. */
  private async start(schedule: Schedule): Promise<boolean> {
    const { id, kind, type, queue, input, policy, waiting, revision } = schedule;
    const { host } = this.context;
    const workflowId = rules.workflowIdAt(schedule, waiting[0] as number);
    const runId = host.id();
    const trace = traceStart(type);
    const request = { kind, type, queue, input, policy, tags: { schedule: id } };
    const run = await this.committer.submit({
      workflowId,
      bytes: 2 * (input?.length ?? 0),
      mayCollide: true,
      anyFormat: true,
      run: () => "fresh",
      apply: async (draft, reads) => {
        const [current] = await this.context.store.schedules({ id, brief: true }, { limit: 1 });
        if (current?.revision !== revision || draft.schedules.length > 0) return undefined;
        if (draft.state) throw new KinrouteError("id_in_use", `Another run has the id ${quote(workflowId)}.`);
        const begun = await this.runs.begin(draft, reads, request, { workflowId, runId }, trace.traceparent);
        draft.schedules.push({ schedule: { ...rules.advance(schedule), revision: host.id() }, was: revision });
        return begun;
      },
    });
    if (run) trace.end(run);
    return run !== undefined;
  }

  private changeExisting(id: string, rule: (before: Schedule, moment: rules.Moment) => Schedule): Promise<Schedule> {
    return this.change(id, (before, moment) => {
      if (!before) throw rules.scheduleNotFound(id);
      return rule(before, moment);
    });
  }

  /** The times that have come are taken first, so that no change hides one. */
  private async change(
    id: string,
    rule: (before: Schedule | undefined, moment: rules.Moment) => Schedule,
  ): Promise<Schedule> {
    const { host } = this.context;
    for (const began = host.elapsed(); host.elapsed() - began < GIVE_UP_MS; await sleep(host, host.random() * 50)) {
      const stored = await this.read(id);
      const moment = await this.momentOf(stored);
      const saved = await this.save(stored, rule(stored && rules.takeDue(stored, timetable(stored), moment), moment));
      if (saved) return saved;
    }
    throw new KinrouteError("unavailable", "Another writer keeps holding this schedule. Try again.");
  }

  private async read(id: string): Promise<Schedule | undefined> {
    const [schedule] = await this.context.store.schedules({ id }, { limit: 1 });
    if (schedule && !canRead(this.context, schedule)) throw unsupportedFormat(`Schedule ${quote(id)}`);
    return schedule;
  }

  private async momentOf(schedule: Schedule | undefined, now = this.context.store.now()): Promise<rules.Moment> {
    const last = schedule?.overlap === "allow" ? undefined : schedule?.lastWorkflowId;
    const [run] = last === undefined ? [] : await this.context.store.heads([last]);
    return { now, busy: run?.status === "running" };
  }

  /** Gives the record as it is stored, or nothing if another process changed it first. */
  private async save(before: Schedule | undefined, after: Schedule): Promise<Schedule | undefined> {
    if (JSON.stringify(after) === JSON.stringify(before)) return before;
    const { store, host } = this.context;
    const schedule = { ...after, revision: host.id() };
    if (!(await store.commit({ ...emptyCommit(), schedules: [{ schedule, was: before?.revision }] }))) return undefined;
    const missed = after.missed.count - (before?.missed.count ?? 0);
    if (missed > 0) host.log.warn({ schedule: after.id, missed, error: after.problem }, "A schedule has missed times");
    return schedule;
  }
}
