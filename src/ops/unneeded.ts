// `retire --unneeded`: every family that nothing needs, and the builds that served only those.
import { z } from "zod";
import { isStale } from "../core/admission.js";
import { unreserve } from "../core/bridges.js";
import { namedFamilies, supports } from "../core/families.js";
import type { Build, QueueRecord, WorkerRecord } from "../core/model.js";
import type { Call } from "./command.js";
import { Retirement, retireIfUnneeded } from "./retire.js";
import { count, text, texts, view } from "./schema.js";

export const Unneeded = view("Unneeded", {
  retired: texts,
  needed: z.array(Retirement),
  switchOff: z
    .array(z.object({ taskQueue: text, buildId: text, workers: count }))
    .describe("Builds that support no family that is needed, with the number of their workers that are up."),
  dryRun: z.boolean(),
});
export type Unneeded = z.infer<typeof Unneeded>;

export async function retireUnneeded(call: Call): Promise<Unneeded> {
  const { router, dryRun } = call;
  const { registry, context } = router;
  const [fleet, routes] = await Promise.all([registry.fleet(), context.store.routes()]);
  const named = fleet.queues.flatMap(({ builds }) => builds.flatMap(namedFamilies));
  const retired: string[] = [];
  const needed: Retirement[] = [];
  for (const family of [...new Set([...routes.map((route) => route.family), ...named])].sort()) {
    const retirement = await retireIfUnneeded(call, family);
    if (retirement.retirable) retired.push(family);
    else needed.push(retirement);
  }

  const isSpare = (build: Build): boolean =>
    namedFamilies(build).every((family) => retired.includes(family)) &&
    !needed.some(({ compatibility }) => supports(build, compatibility));
  const switchOff: Unneeded["switchOff"] = [];
  for (const queue of fleet.queues) {
    const gone = new Set<string>();
    for (const { buildId } of queue.builds.filter(isSpare)) {
      const own = fleet.workers.filter((worker) => worker.queue === queue.name && worker.buildId === buildId);
      const workers = own.filter((worker) => !isStale(worker, fleet.now)).length;
      switchOff.push({ taskQueue: queue.name, buildId, workers });
      if (workers > 0 || dryRun) continue;
      for (const worker of own) await registry.remove(worker, true);
      gone.add(buildId);
    }
    if (gone.size > 0) await registry.changeQueue(queue.name, (record, workers) => forget(record, workers, gone));
  }
  return { retired, needed, switchOff, dryRun };
}

/** A build whose worker has come back meanwhile stays. */
function forget(queue: QueueRecord, workers: WorkerRecord[], gone: Set<string>): QueueRecord {
  const stays = (buildId: string): boolean =>
    !gone.has(buildId) || queue.ramp?.buildId === buildId || workers.some((worker) => worker.buildId === buildId);
  return {
    ...unreserve(queue, (buildId) => !stays(buildId)),
    builds: queue.builds.filter(({ buildId }) => stays(buildId)),
  };
}
