import { activeBuilds } from "../core/queues.js";
import { defaultTypes, type Lack, shortfall } from "../core/shortfall.js";
import type { Store } from "../store/store.js";

const RUNS_SAMPLED = 100;

/**
 * What an active build's family could not run of what the queue is using: a kind that the default family has, or a type
 * of which a run is stored that was started from outside. A type that only workflows call goes with their code.
 */
export async function lacksInUse(
  store: Store,
  { queue, buildId }: { queue: string; buildId: string },
): Promise<{ family: string; lacks: Lack[] } | undefined> {
  const [[record], workers] = await Promise.all([store.queues(queue), store.workers({ queue })]);
  const now = store.now();
  const build = record && activeBuilds(record, workers, now).find((active) => active.buildId === buildId);
  if (!build) return undefined;
  const lacks: Lack[] = [];
  const types = defaultTypes(record, workers);
  // Beside workflows, a build may need no activity at all, so there the kind counts by its types.
  const byType = (lack: Lack): Lack[] =>
    lack.kind === "activity" && !lack.type && types.workflow.length > 0 && types.activity.length > 0
      ? types.activity.map((type) => ({ ...lack, type }))
      : [lack];
  for (const lack of shortfall(record, build.current, workers, now).flatMap(byType)) {
    const runs = lack.type ? await store.findRuns({ queue, type: lack.type }, { limit: RUNS_SAMPLED }) : undefined;
    if (runs?.some((run) => !run.start.parent) ?? true) lacks.push(lack);
  }
  return lacks.length > 0 ? { family: build.current, lacks } : undefined;
}
