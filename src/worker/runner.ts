// One task's way through a worker: claim it, run it, report it. A claim or a report may bring the run's next leases.
import type { Delivery } from "../broker/broker.js";
import { hasCode, isRefusal, KinrouteError, type Refusal, toFailure } from "../core/errors.js";
import type { Kind, Task } from "../core/model.js";
import type { Report } from "../core/tasks.js";
import type { Router } from "../router/router.js";
import type { LocalWorker } from "../router/shortcut.js";
import type { Grant } from "../router/tasks.js";
import { detached } from "../runtime/detached.js";
import { persist } from "../runtime/persist.js";
import type { Executor } from "./execute.js";
import type { Intake } from "./intake.js";
import { Hold, Leases } from "./leases.js";

/** `stopping`: no more claims. `releasing`: no more handlers. `stopped`: no more reports. */
export type Phase = "running" | "stopping" | "releasing" | "stopped";

/** What a runner needs of its worker. */
export interface RunnerOwner {
  id: string;
  intakes: Record<Kind, Intake>;
  phase(): Phase;
  serves(task: Task): boolean;
  /** A claim was refused because of the worker, so it should ask for its status. */
  checkIn(): Promise<void>;
  /** A claim did not reach the store. */
  onOutage(): void;
}

export class Runner {
  readonly leases: Leases;
  private readonly router: Router;
  private readonly executor: Executor;
  private readonly worker: RunnerOwner;
  /** Claims, handlers and reports in flight. */
  private readonly work = new Set<Promise<void>>();
  /** Each has an activity slot, whether or not it still has its lease. */
  private readonly handlers = new Set<Hold>();
  /** The tasks whose claim has had no answer, and was not announced. */
  private readonly unannounced = new Set<string>();

  constructor(router: Router, executor: Executor, worker: RunnerOwner) {
    this.router = router;
    this.executor = executor;
    this.worker = worker;
    this.leases = new Leases(router);
  }

  /** The hint has a slot of its kind, which is freed when its task has run or was refused. */
  take(kind: Kind, hint: Delivery, taskId: string, requestId: string): void {
    this.track(this.claim(kind, hint, taskId, requestId));
  }

  announceClaims(): void {
    this.router.cutClaims.announce(this.worker.id, [...this.unannounced]);
    this.unannounced.clear();
  }

  /** How many handlers run on after their abort. */
  get stuck(): number {
    return [...this.handlers].filter((hold) => hold.reason).length;
  }

  async idle(): Promise<void> {
    while (this.work.size > 0) await Promise.all(this.work);
  }

  private async claim(kind: Kind, hint: Delivery, taskId: string, requestId: string): Promise<void> {
    const { tasks, context } = this.router;
    const { id, intakes, phase, checkIn, onOutage } = this.worker;
    const running = (): boolean => phase() === "running";
    let held: Delivery | undefined = hint;
    // The claim is repeated all the same, since it may have been granted.
    const handBack = (error: unknown): never => {
      if (held && hasCode(error, "unavailable")) {
        onOutage();
        held.giveBack();
        held = undefined;
      }
      throw error;
    };
    // A hint that comes again may have crashed its last worker. Under a real lease, that is counted.
    const recovered = intakes[kind].isRecovered(hint);
    const shortcut = kind === "workflow" && !hint.redelivered && !recovered;
    const take = (local?: LocalWorker): Promise<Grant[] | Refusal> =>
      tasks.take(taskId, id, requestId, local, recovered).catch(handBack);
    this.unannounced.add(taskId);
    const answer = await intakes[kind]
      .awaitCommit(() => this.call(shortcut, running, take))
      .catch((error) => {
        if (!running()) return "stopping" as const;
        context.host.log.error({ taskId, error: toFailure(error).message }, "A claim failed");
        return [];
      });
    this.unannounced.delete(taskId);
    const aboutUs = isRefusal(answer) && ["worker_draining", "worker_not_registered"].includes(answer.refused);
    if (aboutUs) await checkIn();
    if (aboutUs || answer === "stopping") held?.giveBack();
    else held?.ack();
    if (isRefusal(answer)) intakes[kind].refund(hint);
    const grants = Array.isArray(answer) ? answer : [];
    if (grants.every((grant) => grant.onTheWay)) intakes[kind].free();
    for (const grant of grants) this.track(this.run(grant, grant.onTheWay ? "activity" : kind));
  }

  private async run(grant: Grant, slot: Kind): Promise<void> {
    const { tasks, context } = this.router;
    const { phase, intakes } = this.worker;
    const hold = new Hold(grant.task, context.host.elapsed());
    this.leases.held.add(hold);
    try {
      const report = await this.execute(grant, hold, intakes[slot]);
      if (!report) return;
      const { expiries, kind, start } = grant.task;
      const isWholeRun = kind === "activity" && start !== undefined;
      // After a lost lease, the next decision gets a lease of its own, in case it is what kills the worker.
      const shortcut = expiries === 0 && !isWholeRun;
      const wanted = (): boolean => phase() !== "stopped";
      const answer = await intakes[slot].awaitCommit(() =>
        this.call(shortcut, wanted, (local) => tasks.report(hold.owner, report, local)),
      );
      if (!isRefusal(answer)) for (const next of answer) this.track(this.run(next, "activity"));
      else if (!hold.reason) this.leases.lose(hold, new KinrouteError(answer.refused, answer.message));
    } finally {
      this.leases.held.delete(hold);
    }
  }

  /** The slot is freed when the code has ended, which for an aborted handler may be long after its report. */
  private execute({ history }: Grant, hold: Hold, slots: Intake): Report | Promise<Report | undefined> {
    const free = (): void => {
      this.handlers.delete(hold);
      slots.free();
    };
    if (!["running", "stopping"].includes(this.worker.phase())) {
      free();
      return { type: "release" };
    }
    if (history) return this.decide(history).finally(free);
    this.handlers.add(hold);
    return this.executor.runActivity(hold, free, (value) => this.leases.checkpoint(hold, value));
  }

  /** A replay may read its history, so it is repeated through an outage too. */
  private decide({ state, length }: NonNullable<Grant["history"]>): Promise<Report> {
    const wanted = (): boolean => ["running", "stopping"].includes(this.worker.phase());
    return persist(this.router.context.host, wanted, () => detached(() => this.executor.decide(state, length, wanted)));
  }

  /** Repeats the call through an outage. With `shortcut` it may lease activities, and each of those keeps a slot. */
  private async call(
    shortcut: boolean,
    stillWanted: () => boolean,
    call: (local?: LocalWorker) => Promise<Grant[] | Refusal>,
  ): Promise<Grant[] | Refusal> {
    const { host } = this.router.context;
    if (!shortcut) return persist(host, stillWanted, call);
    const { id, serves, intakes } = this.worker;
    let slots = 0;
    const local: LocalWorker = {
      id,
      serves,
      isWarm: (state) => this.executor.isWarm(state),
      decide: (state) => detached(() => this.executor.decideAtOnce(state, state.events.length)),
      hasSlots(count) {
        while (slots < count && intakes.activity.reserve()) slots++;
        return slots >= count;
      },
    };
    try {
      const answer = await persist(host, stillWanted, () => call(local));
      if (!isRefusal(answer)) slots -= answer.filter((grant) => grant.onTheWay).length;
      return answer;
    } finally {
      for (; slots > 0; slots--) intakes.activity.free();
    }
  }

  private track(work: Promise<void>): void {
    const { log } = this.router.context.host;
    const ended = (): void => void this.work.delete(tracked);
    const tracked: Promise<void> = work.then(ended, (error) => {
      ended();
      log.warn({ error: toFailure(error).message }, "A report was not saved; its lease will expire");
    });
    this.work.add(tracked);
  }
}
