import { saveCheckpoint } from "../core/checkpoints.js";
import { type Draft, STALE, type Stale } from "../core/draft.js";
import { hasCode, isRefusal, type Refusal, refuse, toFailure } from "../core/errors.js";
import { canRead } from "../core/format.js";
import type { Payload, Task } from "../core/model.js";
import type { RunState } from "../core/run-state.js";
import * as rules from "../core/tasks.js";
import { batched } from "../runtime/batcher.js";
import type { Committer } from "./committer.js";
import type { Context } from "./context.js";
import type { Dispatcher } from "./dispatcher.js";
import { readFates } from "./fates.js";
import type { Operation, Reads } from "./operation.js";
import type { Registry } from "./registry.js";
import { type LocalWorker, Shortcut } from "./shortcut.js";

export interface Grant {
  task: rules.Leased;
  /** For a workflow task: the history is the first `length` events of this run. */
  history?: { state: RunState; length: number };
  /** An activity that was not asked for: it was leased on the way, for a slot that the local worker kept. */
  onTheWay?: boolean;
}

const DOUBT_MS = 30_000;

/** Calls on a task. Any process can serve any of them. */
export class TaskCalls {
  private readonly context: Context;
  private readonly committer: Committer;
  private readonly registry: Registry;
  private readonly dispatcher: Dispatcher;
  private readonly shortcut: Shortcut;
  /** A cancelled fan-out ends many leases of one run at once, so their owners share the read. */
  private readonly fate: (owner: rules.Owner) => Promise<ReturnType<typeof rules.fateOf>>;
  /**
   * A run's first task tells how it began, so its history is not read: the first decision collides if there is one.
   * That costs the whole batch a second try, and where runs are signalled as they start it would do so every time.
   */
  private readsNewRunsUntil = 0;

  constructor(context: Context, committer: Committer, registry: Registry, dispatcher: Dispatcher) {
    this.context = context;
    this.committer = committer;
    this.registry = registry;
    this.dispatcher = dispatcher;
    this.shortcut = new Shortcut(registry, context.leaseMs);
    this.fate = batched(context.host, (owners: rules.Owner[]) => readFates(context.store, owners));
  }

  async claim(taskId: string, workerId: string, requestId?: string): Promise<Grant | Refusal> {
    const answer = await this.take(taskId, workerId, requestId);
    return isRefusal(answer) ? answer : (answer[0] as Grant);
  }

  /** A claim by which a `local` worker may decide a workflow task at once, and gain the leases of its activities instead. */
  take(
    taskId: string,
    workerId: string,
    requestId?: string,
    local?: LocalWorker,
    recovered = false,
  ): Promise<Grant[] | Refusal> {
    const { host } = this.context;
    let takenForNew = false;
    const taken = this.committer.submit<Grant[] | Refusal>({
      line: recovered ? "takeover" : "claim",
      taskIds: [taskId],
      run: (task) => {
        takenForNew = local !== undefined && task?.start !== undefined && host.elapsed() >= this.readsNewRunsUntil;
        return task?.kind !== "workflow" ? "none" : takenForNew ? "cached" : "fresh";
      },
      apply: async (draft, reads) => {
        const task = draft.task(taskId);
        if (!task) return rules.taskNotFound();
        this.dispatcher.noteClaim(task);
        if (takenForNew && reads.fresh) this.readsNewRunsUntil = host.elapsed() + DOUBT_MS;
        const decided = local && (await this.shortcut.decide(draft, reads, local, task));
        if (decided) return decided === STALE ? STALE : [];
        const member = await this.registry.member(workerId, task, reads);
        const leased = rules.claim(draft, task, member, { workerId, requestId, leaseMs: this.context.leaseMs });
        if (isRefusal(leased)) {
          if (member && rules.lacksOnlyType(member, task, draft.now)) {
            rules.passOn(draft, task, member.worker, await this.registry.takers(member, task, reads));
          }
          return leased;
        }
        if (task.kind !== "workflow") return [{ task: leased }];
        // A lease writes no history, so nothing would collide with what an unread one holds.
        if (draft.state?.workflowTaskId !== taskId || (takenForNew && !reads.fresh)) return STALE;
        return [{ task: leased, history: { state: draft.state, length: draft.state.events.length } }];
      },
      followUp: local && ((draft, reads, answer) => this.leaseNext(draft, reads, local, answer)),
    });
    return taken.catch(refuseIfNewer);
  }

  /** With a checkpoint, that is saved too, or the call is refused. */
  async renew(owner: rules.Owner, checkpoint?: { value: Payload }): Promise<{ cancelRequested: boolean } | Refusal> {
    const answer = await this.onLease(owner, {
      line: "renewal",
      bytes: checkpoint?.value?.length,
      run: (task) => (rules.isOverdue(task) ? "cached" : "none"),
      apply: (draft) => {
        const task = draft.task(owner.taskId);
        if (!rules.holds(task, owner)) return task ? rules.staleFence() : "gone";
        if (rules.isOverdue(task)) return rules.timeOut(draft, task);
        rules.renew(draft, checkpoint ? saveCheckpoint(draft, task, checkpoint.value) : task);
        return { cancelRequested: task.stopping === true };
      },
    });
    if (answer !== "gone") return answer;
    const fate = await this.fate(owner);
    if (fate === "cancelled" && !checkpoint) return { cancelRequested: true };
    return fate ? rules.staleFence() : rules.taskNotFound();
  }

  /** Gives nothing when the report is accepted, or was accepted before. */
  async settle(owner: rules.Owner, report: rules.Report): Promise<Refusal | undefined> {
    const answer = await this.report(owner, report);
    return isRefusal(answer) ? answer : undefined;
  }

  /** Settles, and gives the leases that a `local` worker gains in the same commit by going on with the run. */
  async report(owner: rules.Owner, report: rules.Report, local?: LocalWorker): Promise<Grant[] | Refusal> {
    const answer = await this.onLease<Grant[] | Refusal | "gone">(owner, {
      line: "ending",
      bytes: rules.reportBytes(report),
      run: (task) => (!task || (report.type === "release" && !task.stopping) ? "none" : "cached"),
      apply: async (draft, reads) => {
        const task = draft.task(owner.taskId);
        if (!task) return "gone";
        return rules.settle(draft, task, owner, await this.registry.withUpgrade(draft, reads, task, report)) ?? [];
      },
      followUp:
        local &&
        (async (draft, reads, answer) => {
          if (answer === "gone" || isRefusal(answer)) return answer;
          if (report.type !== "decide" && (await this.shortcut.decideNext(draft, reads, local)) === STALE) return STALE;
          return this.leaseNext(draft, reads, local, answer);
        }),
    });
    if (answer !== "gone") return answer;
    const fate = await this.fate(owner);
    return fate === report.type ? [] : fate ? rules.staleFence() : rules.taskNotFound();
  }

  /** Takes the worker out of the fleet, which ends its claims, and then releases its leases. Gives their number. */
  async deregister(workerId: string): Promise<number> {
    const { store } = this.context;
    const [worker] = await store.workers({ id: workerId });
    if (worker) await this.registry.remove(worker);
    let released = 0;
    for (let after: string | undefined; ; ) {
      const held = (await store.findTasks({ state: "leased", workerId }, { after, limit: 500 })) as rules.Leased[];
      // A cancelled handler may still be running, and a release would let its clean-up begin. That lease expires.
      const own = held.filter((task) => canRead(this.context, task) && !task.stopping);
      await Promise.all(own.map(({ id, lease }) => this.settle({ taskId: id, ...lease }, { type: "release" })));
      released += own.length;
      if (held.length < 500) return released;
      after = held.at(-1)?.id;
    }
  }

  /** Applies a rule to the task as it is stored now. Gives false if it is gone. */
  change(
    taskId: string,
    run: "none" | "fresh",
    rule: (draft: Draft, task: Task) => boolean | Stale,
    mayCollide = false,
  ): Promise<boolean> {
    return this.committer.submit<boolean>({
      taskIds: [taskId],
      mayCollide,
      run: () => run,
      apply: (draft) => {
        const task = draft.task(taskId);
        return task !== undefined && rule(draft, task);
      },
    });
  }

  private async leaseNext(
    draft: Draft,
    reads: Reads,
    local: LocalWorker,
    answer: Grant[] | Refusal,
  ): Promise<Grant[] | Refusal> {
    if (isRefusal(answer)) return answer;
    return [...answer, ...(await this.shortcut.lease(draft, reads, local)).map((task) => ({ task, onTheWay: true }))];
  }

  private onLease<T>(owner: rules.Owner, operation: Operation<T>): Promise<T | Refusal> {
    return this.committer.submit({ taskIds: [owner.taskId], owner, ...operation }).catch(refuseIfNewer);
  }
}

/** A run can be raised under a lease. To its worker that is a refusal like any other: the task is no longer its own. */
function refuseIfNewer(error: unknown): Refusal {
  if (!hasCode(error, "unsupported_format")) throw error;
  return refuse("unsupported_format", toFailure(error).message);
}
