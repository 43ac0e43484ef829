import { STALE } from "../core/draft.js";
import { hasCode } from "../core/errors.js";
import { canRead } from "../core/format.js";
import { deliver } from "../core/messages.js";
import type { Task } from "../core/model.js";
import { hasReachedTimeout, wake } from "../core/tasks.js";
import type { Committer } from "./committer.js";
import type { Context } from "./context.js";
import { ownerOf } from "./operation.js";
import { RunTurnstiles } from "./turnstiles.js";

/** Anything due later is left to the sweeper, whose interval is then small beside the wait. */
const SOON_MS = 2000;

/** Acts on tasks whose time has come: timers, messages between runs, retry delays and lapsed leases. */
export class Deliveries {
  private readonly context: Context;
  private readonly committer: Committer;
  private readonly underWay = new Map<string, Promise<unknown>>();
  private readonly turnstiles = new RunTurnstiles();
  private readonly timers = new Set<() => void>();
  private closed = false;

  constructor(context: Context, committer: Committer) {
    this.context = context;
    this.committer = committer;
  }

  /** Says whether it was this call that did it. A terminate resolves once it has reached the children. */
  async wake(id: string, mayCollide = false): Promise<boolean> {
    const woken = this.committer.submit<Task[] | undefined>({
      taskIds: [id],
      line: "ending",
      mayCollide,
      run: (task) => {
        if (task?.message?.type === "adopt") return "whole";
        return task && (task.message || task.stopping || hasReachedTimeout(task)) ? "fresh" : "none";
      },
      apply: async (draft, reads) => {
        const task = draft.task(id);
        const owner = task && hasReachedTimeout(task) ? await ownerOf(this.context.store, task, reads) : undefined;
        const due = task && (task.message ? deliver(draft, task, task.message) : wake(draft, task, owner));
        if (!due || due === STALE) return due || undefined;
        const spreads = task.message?.type === "terminate";
        return spreads ? draft.created() : [];
      },
    });
    const caused = await woken.catch((error) =>
      hasCode(error, "unsupported_format") ? this.passUp(id) : Promise.reject(error),
    );
    await this.delivered(caused ?? []);
    return caused !== undefined;
  }

  /** A head start on the sweeper for a task that this process has just delayed. If it fails, the sweeper remains. */
  expect(task: Task): void {
    const { store, host } = this.context;
    const waitMs = task.at - store.now();
    if (waitMs > SOON_MS || this.closed) return;
    const run = (): void => {
      const done = this.turnstiles.run(task.workflowId, () => this.wake(task.id)).catch(() => {});
      this.underWay.set(task.id, done);
      void done.then(() => this.underWay.get(task.id) === done && this.underWay.delete(task.id));
    };
    if (waitMs <= 0) {
      run();
      return;
    }
    const cancel = host.after(waitMs + 2, () => {
      this.timers.delete(cancel);
      run();
    });
    this.timers.add(cancel);
  }

  async delivered(tasks: Task[]): Promise<void> {
    await Promise.all(tasks.map((task) => this.underWay.get(task.id)));
  }

  async flush(): Promise<void> {
    await Promise.all(this.underWay.values());
  }

  close(): void {
    this.closed = true;
    for (const cancel of this.timers) cancel();
  }

  /** A message may be for a run of a later format than its sender's. It is left to the processes that can read that. */
  private passUp(id: string): Promise<undefined> {
    return this.committer.submit({
      taskIds: [id],
      anyFormat: true,
      run: () => "none",
      apply: (draft) => {
        const task = draft.task(id);
        if (task && canRead(this.context, task)) draft.change(task, { format: this.context.format + 1 });
        return undefined;
      },
    });
  }
}
