import { adopt, adoptiveFamily, takesOrphans } from "../core/adoption.js";
import type { Fleet } from "../core/coverage.js";
import { canRead } from "../core/format.js";
import type { Run } from "../core/model.js";
import { UNVERSIONED } from "../core/names.js";
import { RunState } from "../core/run-state.js";
import type { Committer } from "./committer.js";
import type { Context } from "./context.js";
import type { Registry } from "./registry.js";

const RUNS_PER_PASS = 200;

/** Finds the runs that started before their queue had a worker, and gives them its family. */
export class Orphans {
  private readonly context: Context;
  private readonly committer: Committer;
  private readonly registry: Registry;
  /** By queue, where the last full page ended. Runs that asked for `unversioned` must not hide those behind them. */
  private readonly cursors = new Map<string, string>();

  constructor(context: Context, committer: Committer, registry: Registry) {
    this.context = context;
    this.committer = committer;
    this.registry = registry;
  }

  /** One page for each queue. Gives true when there is more to do at once. */
  async adopt(): Promise<boolean> {
    const { store } = this.context;
    const lanes = (await store.lanes("ready", store.now())).filter(({ family }) => family === UNVERSIONED);
    if (lanes.length === 0) return false;
    const fleet = await this.registry.fleet();
    let more = false;
    for (const queue of new Set(lanes.map((lane) => lane.queue))) {
      if (takesOrphans(fleet, queue)) more = (await this.adoptPage(fleet, queue)) || more;
    }
    return more;
  }

  private async adoptPage(fleet: Fleet, queue: string): Promise<boolean> {
    const page = { after: this.cursors.get(queue), limit: RUNS_PER_PASS };
    const runs = await this.context.store.findRuns({ queue, family: UNVERSIONED, statuses: ["running"] }, page);
    const last = runs[RUNS_PER_PASS - 1];
    if (last) this.cursors.set(queue, last.workflowId);
    else this.cursors.delete(queue);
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
