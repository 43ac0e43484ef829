import { adopt, adoptiveFamily, holdsOrphans } from "../core/adoption.js";
import type { Fleet } from "../core/coverage.js";
import { canRead } from "../core/format.js";
import { type Route, type Run, routeKey } from "../core/model.js";
import { UNVERSIONED } from "../core/names.js";
import { RunState } from "../core/run-state.js";
import type { Committer } from "./committer.js";
import type { Context } from "./context.js";
import type { Registry } from "./registry.js";

const RUNS_PER_PASS = 200;

/** Finds the runs that started before their queue had a worker for them, and gives them its family. */
export class Orphans {
  private readonly context: Context;
  private readonly committer: Committer;
  private readonly registry: Registry;
  /** By route, where the last full page ended. Runs that asked for its family must not hide those behind them. */
  private readonly cursors = new Map<string, string>();

  constructor(context: Context, committer: Committer, registry: Registry) {
    this.context = context;
    this.committer = committer;
    this.registry = registry;
  }

  /** One page for each route. Gives true when there is more to do at once. */
  async adopt(): Promise<boolean> {
    const { store } = this.context;
    const ready = await store.lanes("ready", store.now());
    const lanes = ready.filter(({ kind, family }) => kind === "workflow" || family === UNVERSIONED);
    if (lanes.length === 0) return false;
    const fleet = await this.registry.fleet();
    let more = false;
    for (const route of new Map(lanes.map((lane) => [routeKey(lane), lane])).values()) {
      if (holdsOrphans(fleet, route)) more = (await this.adoptPage(fleet, route)) || more;
    }
    return more;
  }

  private async adoptPage(fleet: Fleet, { queue, family }: Route): Promise<boolean> {
    const key = routeKey({ queue, family });
    const page = { after: this.cursors.get(key), limit: RUNS_PER_PASS };
    const runs = await this.context.store.findRuns({ queue, family, statuses: ["running"] }, page);
    const last = runs[RUNS_PER_PASS - 1];
    if (last) this.cursors.set(key, last.workflowId);
    else this.cursors.delete(key);
    const orphans = runs.filter((run) => canRead(this.context, run) && adoptiveFamily(fleet, run));
    const adopted = await Promise.all(orphans.map((run) => this.adoptRun(fleet, run)));
    return last !== undefined && adopted.includes(true);
  }

  private adoptRun(fleet: Fleet, run: Run): Promise<boolean> {
    return this.committer.submit({
      workflowId: run.workflowId,
      taskIds: new RunState(run).openTaskIds(),
      mayCollide: true,
      run: () => "fresh",
      apply: (draft) => draft.state !== undefined && adopt(draft, draft.state, fleet),
    });
  }
}
