import { z } from "zod";
import { type ErrorCode, KinrouteError } from "../../core/errors.js";
import { RUN_STATUSES, type Run } from "../../core/model.js";
import { invalid, quote } from "../../core/names.js";
import type { Selector } from "../../core/selection.js";
import { BulkResult, Destinations, summarize } from "../bulk.js";
import { type Call, command } from "../command.js";
import { choice, dryRun, family, name, optional, workflowId } from "../fields.js";
import { findRuns, runPages } from "../find.js";
import { EXAMPLES } from "../paging.js";
import { hasFailed, type Rescue, resetRun, resetRuns, type Skip, StepView, stepViews } from "../reset.js";
import { count, text, texts, view } from "../schema.js";
import { requireFilter, SELECTED, select, selection } from "../selection.js";
import { RunView } from "../views.js";

const point = {
  step: optional(z.int().min(1), "go on from this step, which runs again with those after it"),
  beforeBuild: optional(name, "go on from the first step that this build touched"),
  family: optional(family, "go on in this family, once its workers have replayed the part that is kept"),
  dryRun,
};
const POINT = ["step", "beforeBuild", "family"] as const;

const Steps = z.object({ fromStep: count, kept: z.array(StepView), again: z.array(StepView) });

export const ResetRun = view("ResetRun", { ...RunView.shape, ...Steps.shape, dryRun: z.boolean(), warnings: texts });
export type ResetRun = z.infer<typeof ResetRun>;

export const ResetResult = view("Reset", {
  reset: count,
  skipped: z.array(z.object({ workflowId: text, reason: text, message: text })),
  /** By workflow and step, the largest group first, with the steps of its first run. */
  groups: z.array(Steps.extend({ type: text, count, examples: texts })),
  ...BulkResult.shape,
});
export type ResetResult = z.infer<typeof ResetResult>;

const MOST_GROUPS = 50;
/** How far back the audit trail is searched for an earlier try of the same command. */
const ENTRIES_SEARCHED = 100;

const CODES: Record<string, ErrorCode> = {
  compensated: "compensated",
  no_such_step: "invalid_argument",
  not_touched: "invalid_argument",
  replay_diverged: "replay_diverged",
  unknown_type: "replay_diverged",
  unsupported_format: "unsupported_format",
};

function onePoint({ step, beforeBuild }: { step?: number; beforeBuild?: string }): void {
  if (step !== undefined && beforeBuild !== undefined) throw invalid("Name a step or a build to go on from, not both.");
}

const stepsOf = ({ plan }: Rescue): z.infer<typeof Steps> => ({ fromStep: plan.step, ...stepViews(plan) });

export const reset = [
  command({
    summary: "Let a run go on from where it failed, without repeating the steps that completed",
    endpoint: ["POST /api/workflows/{id}/reset", "resetRun"],
    args: ["workflowId"],
    input: { workflowId, ...point },
    output: ResetRun,
    refusals: ["run_not_found", "run_not_retryable", "compensated", "replay_diverged", "no_compatible_worker"],
    audit: ["workflowId", ...POINT],
    check: onePoint,
    async run({ workflowId, step, beforeBuild, family }, call) {
      const { router, inspector, dryRun } = call;
      const run = await inspector.currentRun(workflowId);
      const answer = await resetRun(router, run, { step, beforeBuild, family, dryRun });
      if ("reason" in answer) {
        throw new KinrouteError(
          CODES[answer.reason] ?? "run_not_retryable",
          `Run ${quote(workflowId)} is not reset. ${answer.message}`,
        );
      }
      call.count = 1;
      const destinations = new Destinations();
      destinations.add({ ...run, family: family ?? run.family, format: 2 });
      return {
        ...(await inspector.describe(answer.run)),
        ...stepsOf(answer),
        dryRun,
        warnings: await destinations.warnings(router),
      };
    },
  }),
  command({
    summary: "Let the selected runs go on from where they failed",
    endpoint: ["POST /api/workflows/reset", "resetRuns"],
    input: {
      ...selection,
      status: optional(
        choice(RUN_STATUSES),
        "instead of failed and terminated runs, and with --before-build open ones, only",
      ),
      ...point,
    },
    output: ResetResult,
    refusals: ["unknown_queue", "unknown_family", "unknown_build", "no_compatible_worker"],
    audit: [...SELECTED, ...POINT],
    progress: "runs looked at",
    check(input) {
      onePoint(input);
      requireFilter({ ...input, build: input.build ?? input.beforeBuild });
    },
    no: ({ skipped }) => skipped.length > 0,
    async run(input, call) {
      const { step, beforeBuild, family } = input;
      const { router, dryRun } = call;
      const open = beforeBuild === undefined ? [] : (["running"] as const);
      const filter = select(call, { ...input, build: input.build ?? beforeBuild }, ["failed", "terminated", ...open]);
      const resets = new Resets(call, await firstTry(call), family);
      for await (const page of runPages(call, filter)) {
        const due = await resets.due(page, filter);
        for await (const [run, answer] of resetRuns(router, due, { step, beforeBuild, family, dryRun }))
          resets.add(run, answer);
      }
      const summary = await summarize(call, "run", filter, resets.matched, resets.destinations);
      return {
        reset: call.count,
        ...resets.result(),
        ...summary,
        warnings: [...summary.warnings, ...resets.warnings()],
      };
    },
  }),
] as const;

/** When this command was first given, if every try since was cut short. A run that was reset since then is done. */
async function firstTry({ router, entry }: Call): Promise<number> {
  const { store } = router.context;
  let since = entry?.at ?? store.now();
  for (const earlier of entry
    ? await store.audit({ action: entry.action }, { after: entry.id, limit: ENTRIES_SEARCHED })
    : []) {
    if (earlier.request !== entry?.request) continue;
    if (earlier.outcome === "done") break;
    since = earlier.at;
  }
  return since;
}

class Resets {
  matched = 0;
  readonly destinations = new Destinations();
  private readonly call: Call;
  private readonly since: number;
  private readonly family: string | undefined;
  private readonly groups = new Map<string, ResetResult["groups"][number]>();
  private readonly skipped: ResetResult["skipped"] = [];
  private children = 0;
  private already = 0;

  constructor(call: Call, since: number, family: string | undefined) {
    this.call = call;
    this.since = since;
    this.family = family;
  }

  async due(page: Run[], filter: Selector): Promise<Run[]> {
    const along = new Set(await this.goingAlong(page, filter));
    const outermost = page.filter((run) => !along.has(run));
    const due = outermost.filter((run) => !this.isDone(run));
    this.matched += page.length;
    this.children += along.size;
    this.already += outermost.length - due.length;
    return due;
  }

  private isDone({ start }: Run): boolean {
    return start.origin === "reset" && start.at >= this.since;
  }

  /** The children that ended badly, and have an ancestor that this command has reset or will come to. */
  private async goingAlong(runs: Run[], filter: Selector): Promise<Run[]> {
    const parentOf = ({ start }: Run): string => start.parent?.workflowId ?? "";
    const children = runs.filter((run) => run.start.parent && !["running", "completed"].includes(run.status));
    if (children.length === 0) return [];
    const parents = await this.call.router.context.store.heads([...new Set(children.map(parentOf))]);
    const failed = parents.filter(hasFailed);
    const ids = new Set(failed.map((run) => run.workflowId).filter((id) => filter.ids?.has(id) ?? true));
    const takers = [
      ...parents.filter((run) => this.isDone(run)),
      ...(await findRuns(this.call, { ...filter, ids }, { limit: ids.size })),
      ...(await this.goingAlong(failed, filter)),
    ];
    const taking = new Set(takers.map((run) => run.workflowId));
    return children.filter((run) => taking.has(parentOf(run)));
  }

  add(run: Run, answer: Rescue | Skip): void {
    const { workflowId, type } = run;
    if ("reason" in answer) {
      this.skipped.push({ workflowId, ...answer });
      return;
    }
    this.call.count++;
    this.destinations.add({ ...run, family: this.family ?? run.family, format: 2 });
    const key = `${type}\n${answer.plan.step}`;
    if (!this.groups.has(key) && this.groups.size < MOST_GROUPS) {
      this.groups.set(key, { type, ...stepsOf(answer), count: 0, examples: [] });
    }
    const group = this.groups.get(key);
    if (group && group.count++ < EXAMPLES) group.examples.push(workflowId);
  }

  result(): Pick<ResetResult, "skipped" | "groups"> {
    return {
      skipped: this.skipped,
      groups: [...this.groups.values()].sort((a, b) => b.count - a.count),
    };
  }

  warnings(): string[] {
    const { already, children } = this;
    return [
      ...(already > 0 ? [`Runs left out, since an interrupted try of this command has reset them: ${already}.`] : []),
      ...(children > 0 ? [`Child runs left out of the count: ${children}. They go on with their parents.`] : []),
    ];
  }
}
