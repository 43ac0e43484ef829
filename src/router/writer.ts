// The write path. Every change to a run or a task is one pass through `write`: read, apply, commit, announce.
import type { EventEmitter } from "node:events";
import { type Commit, countRecords, emptyCommit, savedTasks } from "../core/commit.js";
import { Draft, type Fact, STALE, type Stale } from "../core/draft.js";
import { KinrouteError } from "../core/errors.js";
import { canRead, unsupportedFormat } from "../core/format.js";
import type { Task } from "../core/model.js";
import { quote } from "../core/names.js";
import type { Context } from "./context.js";
import type { Dispatcher } from "./dispatcher.js";
import type { Batch, Call, Group, Operation, Reads } from "./operation.js";
import type { RunReader } from "./run-reader.js";
import type { TaskReader } from "./task-reader.js";

/** What this process has committed: something to count, a task that is due or called for later, a gate to look at, or the close of a run. */
export type Happenings = {
  fact: [Fact];
  delayed: [Task];
  called: [Task];
  stirred: [gate: string];
  closed: Draft["closed"][number];
};

export interface Readers {
  tasks: TaskReader;
  runs: RunReader;
}

/** What a call is told once its draft is committed. */
type Answer = { call: Call; value: unknown } | { call: Call; refusal: KinrouteError };

export interface Written {
  /** If not, what the batch read was out of date, and none of its calls has been answered. */
  committed: boolean;
  takesPermits: boolean;
  /** Absent unless something was written. */
  commitMs?: number;
}

export class Writer {
  private readonly context: Context;
  private readonly readers: Readers;
  private readonly dispatcher: Dispatcher;
  private readonly happenings: EventEmitter<Happenings>;

  constructor(context: Context, readers: Readers, dispatcher: Dispatcher, happenings: EventEmitter<Happenings>) {
    this.context = context;
    this.readers = readers;
    this.dispatcher = dispatcher;
    this.happenings = happenings;
  }

  async write(batch: Batch): Promise<Written> {
    const { store, host } = this.context;
    const runs = await this.readers.runs.read(batch);

    const now = store.now();
    const drafts = batch.groups.map(({ workflowId }) => new Draft(now, host, runs.get(workflowId), batch.tasks));
    const answers = await Promise.all(
      batch.groups.map((group, n) => this.apply(group, drafts[n] as Draft, batch.reads)),
    );

    const sentAt = host.elapsed();
    let commit: Commit | undefined;
    try {
      if (!answers.includes(STALE)) commit = await this.commit(drafts);
    } finally {
      if (!commit) for (const draft of drafts) draft.discard();
      for (const state of runs.values()) this.readers.runs.keep(state);
    }
    const takesPermits = drafts.some(({ gates }) => gates.size > 0);
    if (!commit) return { committed: false, takesPermits };
    const commitMs = countRecords(commit) > 0 ? host.elapsed() - sentAt : undefined;

    this.readers.tasks.remember(commit);
    // A run that is begun with a history, as by the signals that it is handed, need not be read back.
    for (const { state } of drafts) {
      if (state && state.events.length > 1 && state !== runs.get(state.run.workflowId)) this.readers.runs.keep(state);
    }
    this.announce(commit, drafts);
    for (const answer of (answers as Answer[][]).flat()) {
      if ("refusal" in answer) answer.call.reject(answer.refusal);
      else answer.call.resolve(answer.value);
    }
    return { committed: true, takesPermits, commitMs };
  }

  private async apply(group: Group, draft: Draft, reads: Reads): Promise<Answer[] | Stale> {
    // Its successor began between the read of the run and that of its history.
    if (draft.state?.run.nextRunId) return STALE;
    const answers: Answer[] = [];
    for (const call of group.calls) {
      try {
        this.requireFormat(call.operation, draft);
        const value = await call.operation.apply(draft, reads);
        if (value === STALE) return STALE;
        answers.push({ call, value });
      } catch (error) {
        if (error instanceof KinrouteError) answers.push({ call, refusal: error });
        else return dismiss(group, call, error);
      }
    }
    const last = answers.find((answer) => "value" in answer && answer.call.operation.followUp);
    return last && "value" in last && (await followUp(last, draft, reads)) === STALE ? STALE : answers;
  }

  private requireFormat({ taskIds = [], anyFormat }: Operation<unknown>, draft: Draft): void {
    if (anyFormat) return;
    const { state } = draft;
    if (state && !state.isReadableBy(this.context)) {
      throw unsupportedFormat(`Run ${quote(state.run.workflowId)}`);
    }
    const newer = taskIds.find((id) => !canRead(this.context, draft.task(id) ?? {}));
    if (newer) throw unsupportedFormat(`Task ${quote(newer)}`);
  }

  private async commit(drafts: Draft[]): Promise<Commit | undefined> {
    const commit = emptyCommit();
    for (const draft of drafts) draft.writeTo(commit);
    return (await this.context.store.commit(commit)) ? commit : undefined;
  }

  /** Nothing here is needed for correctness: if the process dies first, sweepers and polls make up for it. */
  private announce(commit: Commit, drafts: Draft[]): void {
    const { broker, store } = this.context;
    const ready: Task[] = [];
    for (const task of savedTasks(commit)) {
      const { kind, state } = task;
      if (state === "delayed") this.happenings.emit("delayed", task);
      else if (state === "ready" && task.gate && task.at > store.now()) this.happenings.emit("called", task);
      else if (state === "ready" && kind !== "message") ready.push(task);
    }
    this.dispatcher.offer(ready);
    const closed = commit.changedRuns.filter((run) => run.status !== "running").map((run) => run.workflowId);
    if (closed.length > 0) broker.announce("closed", closed);
    const answered = commit.answers.map(([receipt]) => receipt);
    if (answered.length > 0) broker.announce("answered", answered);
    const aborted = [...commit.abortedTasks, ...drafts.flatMap((draft) => draft.interrupted)];
    if (aborted.length > 0) broker.announce("aborted", aborted);
    for (const draft of drafts) for (const fact of draft.facts) this.happenings.emit("fact", fact);
    for (const draft of drafts) for (const gate of draft.stirredGates()) this.happenings.emit("stirred", gate);
    for (const draft of drafts) for (const closing of draft.closed) this.happenings.emit("closed", ...closing);
  }
}

/** Unlike a refusal, a fault may have left half a change. The others go again without this call. */
function dismiss(group: Group, call: Call, error: unknown): Stale {
  group.calls = group.calls.filter((other) => other !== call);
  call.reject(error);
  return STALE;
}

/** A follow-up only saves a trip through the broker, so the commit goes ahead without one that fails. */
async function followUp(answer: { call: Call; value: unknown }, draft: Draft, reads: Reads): Promise<unknown> {
  const { operation } = answer.call;
  try {
    answer.value = await operation.followUp?.(draft, reads, answer.value);
    return answer.value;
  } catch {
    operation.followUp = undefined;
    return STALE;
  }
}
