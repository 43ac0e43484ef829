import { z } from "zod";
import { formatDuration } from "../core/duration.js";
import { type BriefRollout, HOLDS, ROLLOUT_STATUSES, type Rollout } from "../core/rollout/record.js";
import { evidenceOf, rescueCommands } from "../core/rollout/report.js";
import { MEASURES } from "../core/rollout/tally.js";
import { count, text, texts, time, view } from "./schema.js";

const Trials = z.object({ tried: count, failed: count });
const Totals = z.object({ runs: Trials, tasks: Trials });

export const RolloutBrief = view("RolloutBrief", {
  taskQueue: text,
  buildId: text,
  compatibility: text,
  baseline: text.describe("The family that it is compared with."),
  status: z.enum(ROLLOUT_STATUSES),
  percent: z.number().describe("The build's share of new runs."),
  reason: text,
  waitingFor: z.enum(HOLDS).nullable(),
  steps: z.array(z.number()),
  bakeSeconds: z.number(),
  startedAt: time,
  timeoutAt: time,
  endedAt: time.nullable(),
  move: z
    .object({ from: text, to: text, moved: count, skipped: count, done: z.boolean(), problem: text.nullable() })
    .nullable(),
});
export type RolloutBrief = z.infer<typeof RolloutBrief>;

export const RolloutView = view("Rollout", {
  ...RolloutBrief.shape,
  evidence: z
    .array(
      z.object({
        measure: z.enum(MEASURES).describe("run: failed runs, of those begun. Otherwise first attempts of that kind."),
        type: text,
        canary: Trials,
        baseline: Trials,
        examples: texts,
        problem: text.nullable(),
      }),
    )
    .describe("What speaks most against the build comes first."),
  shares: z.array(z.object({ at: time, percent: z.number() })),
  samples: z.array(z.object({ at: time, canary: Totals, baseline: Totals })).describe("Running totals, 120 at most."),
  stranded: z
    .object({ count, examples: texts })
    .nullable()
    .describe("After a rollback, the runs that are still open in the build's family."),
  rescue: texts.describe("After a rollback, the commands for the runs that the build began."),
  warnings: texts,
});
export type RolloutView = z.infer<typeof RolloutView>;

export function rolloutBrief(rollout: BriefRollout): RolloutBrief {
  const { queue, buildId, family, baseline, status, percent, reason, hold, plan, startedAt, endedAt, move } = rollout;
  return {
    taskQueue: queue,
    buildId,
    compatibility: family,
    baseline,
    status,
    percent,
    reason,
    waitingFor: hold ?? null,
    steps: plan.steps,
    bakeSeconds: plan.bakeMs / 1000,
    startedAt: new Date(startedAt),
    timeoutAt: new Date(startedAt + plan.timeoutMs),
    endedAt: endedAt === undefined ? null : new Date(endedAt),
    move: move
      ? {
          from: move.from,
          to: move.to,
          moved: move.moved,
          skipped: move.skipped + move.busy,
          done: move.done === true,
          problem: move.problem ?? null,
        }
      : null,
  };
}

export function rolloutView(rollout: Rollout, stranded: RolloutView["stranded"]): RolloutView {
  const { queue, family, baseline, buildId, status, plan } = rollout;
  const dated = <T extends { at: number }>(point: T): Omit<T, "at"> & { at: Date } => ({
    ...point,
    at: new Date(point.at),
  });
  const bakingMs = plan.steps.length * plan.bakeMs;
  const hurried = status === "running" && plan.timeoutMs <= bakingMs;
  return {
    ...rolloutBrief(rollout),
    evidence: evidenceOf(rollout),
    shares: rollout.shares.map(dated),
    samples: rollout.samples.map(dated),
    stranded,
    rescue: stranded ? rescueCommands(queue, family, baseline, [buildId], stranded.count > 0) : [],
    warnings: hurried
      ? [`The steps bake for ${formatDuration(bakingMs)}, so it will time out before it can promote.`]
      : [],
  };
}
