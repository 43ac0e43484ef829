import { z } from "zod";
import { buildsOf } from "../core/admission.js";
import { findGap, findQueue } from "../core/coverage.js";
import { KINDS, type QueueRecord } from "../core/model.js";
import { quote } from "../core/names.js";
import { blankQueue } from "../core/queues.js";
import { findWayBack, rollBack } from "../core/rollback.js";
import { rescueCommands } from "../core/rollout/report.js";
import type { Call } from "./command.js";
import { NewRunsView, newRunsView } from "./fleet.js";
import { requireKnown } from "./mistyped.js";
import { EXAMPLES } from "./paging.js";
import { count, text, texts, view } from "./schema.js";

export const RolledBack = view("RolledBack", {
  taskQueue: text,
  from: text,
  to: text,
  resumed: texts,
  drained: texts,
  newRuns: NewRunsView,
  stranded: z.object({ count, examples: texts }).describe("The runs that are still open in the family `from`."),
  rescue: texts,
  dryRun: z.boolean(),
  warnings: texts,
});
export type RolledBack = z.infer<typeof RolledBack>;

export async function rollBackQueue(call: Call, queue: string): Promise<RolledBack> {
  const { router, dryRun } = call;
  const { registry, rollouts, context } = router;
  await requireKnown(router, { queue });
  const fleet = await registry.fleet();
  let before = findQueue(fleet, queue) ?? blankQueue(queue);
  const change = (record: QueueRecord, _: unknown, now: number): QueueRecord => {
    before = record;
    return rollBack(record, now);
  };
  const after = dryRun ? rollBack(before, fleet.now) : await registry.changeQueue(queue, change, true);
  const { from, to, done } = findWayBack(before);
  if (!dryRun) {
    await registry.fenceDrained(after, from);
    await rollouts.advance(queue);
  }

  const drainedIn = ({ builds }: QueueRecord): string[] =>
    builds.filter(({ drainedAt }) => drainedAt !== undefined).map(({ buildId }) => buildId);
  const [was, is] = [drainedIn(before), drainedIn(after)];
  const [resumed, drained] = [was.filter((id) => !is.includes(id)), is.filter((id) => !was.includes(id))];
  call.count = resumed.length + drained.length;
  const left = { ...fleet, queues: [after] };
  const gap = findGap(left, { queue, family: to }, KINDS);
  const withdrawn = buildsOf(after, from).map(({ buildId }) => buildId);
  const stranded = await context.store.openRuns(from, EXAMPLES);
  return {
    taskQueue: queue,
    from,
    to,
    resumed,
    drained,
    newRuns: newRunsView(left, queue),
    stranded,
    rescue: rescueCommands(queue, from, to, withdrawn, stranded.count > 0),
    dryRun,
    warnings: [
      ...(done
        ? [`New runs had gone back to ${quote(to)} already. To go back further, promote an earlier build.`]
        : []),
      ...(gap ? [`${gap.message} New runs wait for one. ${gap.remedy}`] : []),
    ],
  };
}
