import { KinrouteError } from "../core/errors.js";
import type { Run } from "../core/model.js";
import type { RunHead } from "../core/pages.js";
import { runNotFound } from "../core/runs.js";
import { Batcher, batched, type Item } from "../runtime/batcher.js";
import { Loop } from "../runtime/loop.js";
import type { Context } from "./context.js";
import { outcomeReader } from "./outcomes.js";

interface WaitOptions {
  /** Waits for this chain, and not for a later use of the id. */
  chainId?: string;
  /** The `mark` at which the caller saw the run open. */
  openAtMark?: number;
  /** Withdraws the waiter, which rejects with the signal's reason. */
  signal?: AbortSignal;
}

type Ending = Pick<Run, "status" | "result" | "error">;

interface Waiter {
  chainId?: string;
  resolve(ending: Ending): void;
  reject(error: unknown): void;
}

/** Waits for runs to close. A notice says when to look, and a slow poll stands behind it. */
export class Waiters {
  /** The current run of a workflow id. Calls that come together share one read. */
  readonly read: (workflowId: string) => Promise<RunHead | undefined>;
  /** Changes with every notice. A caller who saw a run open at this mark, and finds it the same, has missed none. */
  mark: number | undefined;
  private readonly context: Context;
  private readonly readOutcome: (head: RunHead) => Promise<Run | undefined>;
  private readonly waiting = new Map<string, Set<Waiter>>();
  private readonly announced: Batcher<Item & { workflowId: string }>;
  private listening: Promise<void> | undefined;
  private poll: Loop | undefined;
  private closedWith: KinrouteError | undefined;

  constructor(context: Context) {
    this.context = context;
    this.readOutcome = outcomeReader(context);
    this.announced = new Batcher(context.host, (runs) => this.checkAnnounced(runs.map((run) => run.workflowId)));
    this.read = batched(context.host, async (ids: string[]) => {
      const runs = new Map((await context.store.heads(ids)).map((run) => [run.workflowId, run]));
      return ids.map((id) => runs.get(id));
    });
  }

  /** Gives how the last run of the chain ended. It waits through outages. */
  closed(workflowId: string, { chainId, openAtMark, signal }: WaitOptions = {}): Promise<Ending> {
    if (signal?.aborted) return Promise.reject(signal.reason);
    if (this.closedWith) return Promise.reject(this.closedWith);
    const { broker, host } = this.context;
    this.listening ??= broker.listen("closed", (ids) => {
      this.mark = (this.mark ?? 0) + 1;
      for (const workflowId of ids) if (this.waiting.has(workflowId)) this.announced.add({ workflowId });
    });
    const everyMs = (): number => Math.max(1000, this.waiting.size);
    this.poll ??= new Loop(host, "Polling for results", everyMs, () => this.check([...this.waiting.keys()]));
    let withdraw = (): void => {};
    const closed = new Promise<Ending>((resolve, reject) => {
      const waiter = { chainId, resolve, reject };
      this.waiting.set(workflowId, (this.waiting.get(workflowId) ?? new Set<Waiter>()).add(waiter));
      withdraw = () => {
        this.remove(workflowId, waiter);
        reject(signal?.reason);
      };
      if (openAtMark === undefined || openAtMark !== this.mark)
        void this.listening?.then(() => this.check([workflowId]));
    });
    signal?.addEventListener("abort", withdraw);
    return signal ? closed.finally(() => signal.removeEventListener("abort", withdraw)) : closed;
  }

  /** The latest run of a chain, whether or not its workflow id has been used again. */
  async latest(workflowId: string, chainId?: string): Promise<RunHead> {
    const run = await this.ofChain(await this.read(workflowId), chainId);
    if (!run) throw runNotFound(workflowId);
    return run;
  }

  /** The run with its result or failure, however large. */
  async withOutcome(head: RunHead): Promise<Run> {
    const run = await this.readOutcome(head);
    if (!run) throw runNotFound(head.workflowId);
    return run;
  }

  async close(): Promise<void> {
    this.closedWith = new KinrouteError("closed", "The app was closed before the run. The run itself goes on.");
    for (const waiters of this.waiting.values()) for (const waiter of waiters) waiter.reject(this.closedWith);
    this.waiting.clear();
    await this.poll?.stop();
  }

  /** Most such runs are the first of their chain and have completed, which a far cheaper read tells. */
  private async checkAnnounced(workflowIds: string[]): Promise<void> {
    const firsts = workflowIds.flatMap((workflowId) =>
      [...(this.waiting.get(workflowId) ?? [])].flatMap(({ chainId }) =>
        chainId ? { workflowId, runId: chainId } : [],
      ),
    );
    const completed = firsts.length > 0 ? await this.context.store.completed(firsts).catch(() => []) : [];
    for (const { workflowId, runId, result } of completed) {
      for (const waiter of this.waiting.get(workflowId) ?? []) {
        if (waiter.chainId !== runId) continue;
        waiter.resolve({ status: "completed", result });
        this.remove(workflowId, waiter);
      }
    }
    void this.check(workflowIds);
  }

  private async check(workflowIds: string[]): Promise<void> {
    await Promise.allSettled(workflowIds.filter((id) => this.waiting.has(id)).map((id) => this.checkOne(id)));
  }

  private async checkOne(workflowId: string): Promise<void> {
    // Only those that were waiting before the read: it may be older than a later caller's run.
    const waiters = [...(this.waiting.get(workflowId) ?? [])];
    const current = await this.read(workflowId);
    for (const waiter of waiters) {
      const head = await this.ofChain(current, waiter.chainId);
      if (head?.status === "running") continue;
      const run = head && (await this.readOutcome(head));
      if (run) waiter.resolve(run);
      else waiter.reject(runNotFound(workflowId));
      this.remove(workflowId, waiter);
    }
  }

  private async ofChain(current: RunHead | undefined, chainId: string | undefined): Promise<RunHead | undefined> {
    const isCurrent = chainId === undefined || chainId === current?.start.chainId;
    return isCurrent ? current : this.context.store.endOfPastChain(chainId);
  }

  private remove(workflowId: string, waiter: Waiter): void {
    const waiters = this.waiting.get(workflowId);
    if (waiters?.delete(waiter) && waiters.size === 0) this.waiting.delete(workflowId);
  }
}
