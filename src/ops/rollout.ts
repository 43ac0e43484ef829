// Drain, resume and promote. Each answers with the fleet as it leaves it or, on a dry run, would leave it.
import { z } from "zod";
import { findBuild } from "../core/admission.js";
import { findQueue } from "../core/coverage.js";
import { KinrouteError } from "../core/errors.js";
import { supports } from "../core/families.js";
import type { Build, QueueRecord } from "../core/model.js";
import { quote } from "../core/names.js";
import { passDefault } from "../core/queues.js";
import { rampWarnings } from "../core/ramps.js";
import { describeShortfall, shortfallWarnings } from "../core/shortfall.js";
import { lacksInUse } from "../router/in-use.js";
import type { QueueChange } from "../router/registry.js";
import { sleep } from "../runtime/host.js";
import type { Call } from "./command.js";
import { BuildView, buildView, NewRunsView, newRunsView, RouteView, routeViews } from "./fleet.js";
import { hasWork } from "./fleet-rules.js";
import { requireKnown } from "./mistyped.js";
import { EXAMPLES } from "./paging.js";
import { texts, view } from "./schema.js";

export const BuildChange = view("BuildChange", {
  ...BuildView.shape,
  dryRun: z.boolean(),
  newRuns: NewRunsView,
  uncovered: z
    .array(RouteView.extend({ examples: texts }))
    .describe("The build's routes that have open work and no worker, each with a few of its runs."),
  warnings: texts,
});
export type BuildChange = z.infer<typeof BuildChange>;

interface BuildTarget {
  queue: string;
  buildId: string;
  /** Of a promotion. */
  percent?: number;
}

/** `then` runs once the change is stored. */
export async function changeBuild(
  call: Call,
  target: BuildTarget,
  change: QueueChange,
  then?: () => Promise<unknown>,
): Promise<BuildChange> {
  const { router } = call;
  await requireKnown(router, target);
  let surprises: string[] = [];
  const noted: QueueChange = (before, workers, now) => {
    const after = change(before, workers, now);
    const settled = passDefault(after, workers, now);
    surprises = [...shortfallWarnings(before, settled, workers, now), ...rampWarnings(before, settled, target)];
    return after;
  };
  const describe = async (preview?: QueueChange): Promise<BuildChange> => {
    const described = await describeChange(call, target, preview);
    return { ...described, warnings: [...described.warnings, ...surprises] };
  };
  if (call.dryRun) return describe(noted);
  // Written even if it seems made already: a deposed primary may have answered the read, and only a write finds out.
  await router.registry.changeQueue(target.queue, noted, true);
  router.context.broker.announce("fleet", [target.queue]);
  call.count = 1;
  await then?.();
  return describe();
}

export async function requireComplete({ router }: Call, target: BuildTarget): Promise<void> {
  const lacking = await lacksInUse(router.context.store, target);
  if (!lacking) return;
  const remedy = "The queue is using that. Start such a worker or, if nothing will start it again, promote with force.";
  throw new KinrouteError("incomplete_build", `${describeShortfall(lacking.family, lacking.lacks)} ${remedy}`);
}

export async function waitForLeases(call: Call, { queue, buildId }: BuildTarget): Promise<void> {
  const { context, sweeper } = call.router;
  for (;;) {
    const leased = (await context.store.leases(queue)).get(buildId);
    if (!leased) return;
    if (call.signal?.aborted) return call.tell?.("Stopped waiting. The build stays drained.");
    call.onProgress?.(leased);
    await sleep(context.host, 250);
    // If the last worker was killed, no other process is there to expire its leases.
    await sweeper.wakeDue("leased");
  }
}

/** With `preview`, that change is applied to a copy first. */
async function describeChange(
  { router, inspector }: Call,
  target: BuildTarget,
  preview?: QueueChange,
): Promise<BuildChange> {
  const { queue, buildId } = target;
  const { store } = router.context;
  const [snapshot, leases] = await Promise.all([inspector.snapshot(), store.leases(queue)]);
  const { now } = snapshot.fleet;
  const workers = snapshot.fleet.workers.filter((worker) => worker.queue === queue);
  const stored = findQueue(snapshot.fleet, queue) as QueueRecord;
  const record = preview ? passDefault(preview(stored, workers, now), workers, now) : stored;
  const fleet = { now, workers, queues: [record] };
  const routes = routeViews({ ...snapshot, fleet }, queue);
  const build = findBuild(record, buildId) as Build;
  const shown = buildView(fleet, queue, build, routes, leases.get(buildId));
  const newRuns = newRunsView(fleet, queue);

  const uncovered: BuildChange["uncovered"] = [];
  for (const route of shown.routes) {
    if (route.status === "covered" || !hasWork(route)) continue;
    const filter = { queue, family: route.compatibility };
    const page = { limit: EXAMPLES };
    const found = await (route.openRuns > 0
      ? store.findRuns({ ...filter, statuses: ["running"] }, page)
      : store.findTasks(filter, page));
    uncovered.push({ ...route, examples: [...new Set(found.map((item) => item.workflowId))] });
  }
  return { ...shown, dryRun: preview !== undefined, newRuns, uncovered, warnings: warnings(build, newRuns, routes) };
}

function warnings(build: Build, { compatibility, ramp }: NewRunsView, routes: RouteView[]): string[] {
  const family = quote(compatibility);
  const found: string[] = [];
  if (routes.some((route) => route.compatibility === compatibility && route.status !== "covered")) {
    found.push(`New runs still go to family ${family}, which has no active worker.`);
  }
  if (ramp?.buildId === build.buildId && ramp.compatibility !== compatibility && supports(build, compatibility)) {
    found.push(
      `Build ${quote(build.buildId)} also supports ${family}, so it runs that family's work too, beyond its share.`,
    );
  }
  return found;
}
