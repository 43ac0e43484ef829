import { diagnose } from "../core/diagnosis.js";
import { type Run, runIdOf, type Task } from "../core/model.js";
import type { RunState } from "../core/run-state.js";
import type { Command } from "../core/steps/index.js";
import { HISTORIES_AT_ONCE, readHistories } from "../router/histories.js";
import type { Router } from "../router/router.js";
import { batched } from "../runtime/batcher.js";
import { CountsCache } from "./counts.js";
import type { Snapshot } from "./fleet.js";
import { countFanOut, type Progress, readCheckpoints } from "./progress.js";
import { type RunView, runView } from "./views.js";

/** The reads that commands share. */
export class Inspector {
  /** A run with its diagnosis. Calls that come together share their reads. */
  readonly describe: (run: Run) => Promise<RunView>;
  readonly counts: CountsCache;
  protected readonly router: Router;

  constructor(router: Router) {
    this.router = router;
    this.counts = new CountsCache(router.context);
    this.describe = batched(router.context.host, (runs: Run[]) => this.describeAll(runs));
  }

  async snapshot(): Promise<Snapshot> {
    const { registry, context } = this.router;
    const [fleet, routes, counts, rollouts] = await Promise.all([
      registry.fleet(),
      context.store.routes(),
      this.counts.get(),
      context.store.briefRollouts(),
    ]);
    return { fleet, routes, counts, rollouts };
  }

  currentRun(workflowId: string): Promise<Run> {
    return this.router.waiters.latest(workflowId);
  }

  async awaitedSignals(workflowId: string): Promise<string[]> {
    const run = await this.currentRun(workflowId);
    if (run.status !== "running") return [];
    const [{ open }] = (await readHistories(this.router.context.store, [run])) as [RunState];
    return [...open.values()].flatMap((step) => (step.type === "signal_awaited" ? [step.name] : []));
  }

  async explainRun(run: Run): Promise<RunView> {
    return (await this.describeAll([run], true))[0] as RunView;
  }

  /** With `whole`, it reads the histories of open runs also where only the count of unread signals needs them. */
  async describeAll(runs: Run[], whole = false): Promise<RunView[]> {
    const { context, registry } = this.router;
    const open = runs.filter((run) => run.status === "running");
    const tasks = new Map(open.map((run) => [run.runId, [] as Task[]]));
    const [fleet, found] = await Promise.all([
      registry.fleet(),
      open.length > 0 ? context.store.tasksOfRuns([...tasks.keys()]) : [],
    ]);
    for (const task of found) tasks.get(runIdOf(task.id))?.push(task);
    // Only a run with no task for a worker needs its history read, to name the signal or child that it waits for.
    const idle = open.filter(
      (run) => run.kind === "workflow" && (whole || tasks.get(run.runId)?.every((task) => task.kind === "message")),
    );
    const read = new Map<string, { steps: Command[]; unread: number; fanOut: Progress["steps"] }>();
    for (let from = 0; from < idle.length; from += HISTORIES_AT_ONCE) {
      const states = await readHistories(context.store, idle.slice(from, from + HISTORIES_AT_ONCE));
      for (const state of states)
        read.set(state.run.runId, {
          steps: [...state.open.values()],
          unread: state.unreadSignals.length,
          fanOut: whole ? countFanOut(state.events) : null,
        });
    }
    const views = runs.map(async (run) => {
      const own = tasks.get(run.runId);
      const { steps = [], unread, fanOut = null } = read.get(run.runId) ?? {};
      const shown = runView(run, diagnose(run, own ?? [], steps, fleet), unread);
      if (whole && own) shown.progress = { steps: fanOut, checkpoints: await readCheckpoints(context.store, own) };
      return shown;
    });
    return Promise.all(views);
  }
}
