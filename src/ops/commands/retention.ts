import { z } from "zod";
import { isStale } from "../../core/admission.js";
import { parseDuration } from "../../core/duration.js";
import {
  expiredBefore,
  LEAST_RETENTION_MS,
  obeysRetention,
  proposeRetention,
  type Retention,
  setRetention,
} from "../../core/retention.js";
import { changeRetention } from "../../router/retention.js";
import { type Call, command } from "../command.js";
import { dryRun } from "../fields.js";
import { listNames } from "../mistyped.js";
import { count, texts, view } from "../schema.js";

export const RetentionView = view("Retention", {
  retentionSeconds: z.number(),
  previousSeconds: z.number().nullable().describe("null unless this call replaced a stored retention."),
  expiredRuns: count.describe("Closed runs that are past it, which the sweepers remove."),
  outdatedWorkers: texts.describe("Their Kinroute goes by their own KINROUTE_RETENTION instead."),
  warnings: texts,
  dryRun: z.boolean().optional(),
});
export type RetentionView = z.infer<typeof RetentionView>;

const parse = (duration: string): number => parseDuration("retention", duration, LEAST_RETENTION_MS);

export const retention = [
  command({
    summary: "Set how long the namespace keeps closed runs",
    endpoint: ["POST /api/retention", "setRetention"],
    args: ["duration"],
    // Never a number, which would be milliseconds to someone who meant days.
    input: { duration: z.string().describe("such as 7d or 365d"), dryRun },
    output: RetentionView,
    audit: ["duration"],
    check: ({ duration }) => void parse(duration),
    async run({ duration }, call) {
      const { store } = call.router.context;
      const change = (stored?: Retention): Retention => setRetention(stored, parse(duration));
      if (call.dryRun) return { ...(await describe(call, change(), await store.retention())), dryRun: true };
      const { before, after } = await changeRetention(store, change);
      return describe(call, after, before);
    },
  }),
  command({
    summary: "Without a duration, show it",
    endpoint: ["GET /api/retention", "readRetention"],
    input: {},
    output: RetentionView,
    async run(_, call) {
      const { store } = call.router.context;
      return describe(call, proposeRetention(await store.retention(), undefined, store.now()));
    },
  }),
] as const;

async function describe({ router }: Call, retention: Retention, before?: Retention): Promise<RetentionView> {
  const { now, workers } = await router.registry.fleet();
  const outdatedWorkers = workers
    .filter((worker) => !obeysRetention(worker) && !isStale(worker, now))
    .map(({ id }) => id);
  const warnings = [
    outdatedWorkers.length > 0 &&
      `The workers ${listNames(outdatedWorkers)} have an older Kinroute, and remove runs by their own KINROUTE_RETENTION (default 30d). So does an older "kinroute serve".`,
    before &&
      retention.ms < before.ms &&
      "A worker or server that starts with a longer KINROUTE_RETENTION lengthens it again.",
  ];
  return {
    retentionSeconds: retention.ms / 1000,
    previousSeconds: before ? before.ms / 1000 : null,
    expiredRuns: await router.context.store.countClosed(expiredBefore(retention, now)),
    outdatedWorkers,
    warnings: warnings.filter((warning) => typeof warning === "string"),
  };
}
