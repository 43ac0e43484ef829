// Resetting runs: what each would keep, whether its children and its new family allow that, and then the commit.
import { z } from "zod";
import type { Run } from "../core/model.js";
import { commandLine, quote } from "../core/names.js";
import { childOf, type PastStep, planReset, type ResetPlan, type ResetPoint, succeeded } from "../core/reset-plan.js";
import type { RunState } from "../core/run-state.js";
import { kindOf } from "../core/steps/index.js";
import { replayOnWorkers } from "../router/ask.js";
import { HISTORIES_AT_ONCE, readHistories } from "../router/histories.js";
import type { RunToReplay } from "../router/questions.js";
import type { Router } from "../router/router.js";
import { isHindrance } from "../workflow/verdict.js";
import { count, text } from "./schema.js";

export interface ResetOrder extends ResetPoint {
  family?: string;
  dryRun: boolean;
}

export interface Skip {
  reason: string;
  message: string;
}

export const StepView = z.object({ step: count, what: text, completed: z.boolean() });
export type StepView = z.infer<typeof StepView>;

/** A run that can be reset. */
export interface Rescue {
  run: Run;
  /** Of its history, which the commit copies. */
  bytes: number;
  point: ResetPoint;
  plan: ResetPlan;
  /** The kept parts of the run and of the children that are reset with it, which another family has to replay. */
  parts: RunToReplay[];
}

const TRIES = 3;

/** Gives, for each run in order, what was done or on a dry run would be, with the new run, or why it was left alone. */
export async function resetRuns(
  router: Router,
  runs: Run[],
  order: ResetOrder,
  tries = TRIES,
): Promise<(Rescue | Skip)[]> {
  const answers: (Rescue | Skip)[] = [];
  for (let from = 0; from < runs.length; from += HISTORIES_AT_ONCE) {
    const ids = runs.slice(from, from + HISTORIES_AT_ONCE).map((run) => run.workflowId);
    const states = await readStates(router, ids);
    const rescues = await Promise.all(
      runs.slice(from, from + ids.length).map((run) => {
        const state = states.get(run.workflowId);
        return state?.run.runId === run.runId ? prepare(router, state, order) : CHANGED;
      }),
    );
    await verify(router, rescues, order.family);
    answers.push(
      ...(await Promise.all(rescues.map((each) => ("plan" in each ? commit(router, each, order, tries) : each)))),
    );
  }
  return answers;
}

const CHANGED: Skip = { reason: "history_changed", message: "The run changed while it was looked at. Run this again." };

async function readStates({ context: { store } }: Router, workflowIds: string[]): Promise<Map<string, RunState>> {
  const states = await readHistories(store, await store.runs(workflowIds));
  return new Map(states.map((state) => [state.run.workflowId, state]));
}

async function prepare(router: Router, state: RunState, order: ResetOrder): Promise<Rescue | Skip> {
  const { run } = state;
  const [parent] =
    run.start.parent && !state.running ? await router.context.store.runs([run.start.parent.workflowId]) : [];
  if (parent && parent.runId === run.start.parent?.runId && ["failed", "terminated"].includes(parent.status)) {
    const message = `Its parent has ${parent.status === "failed" ? "failed" : "been terminated"}, and would never get its result. Reset that, which takes the child along: ${commandLine("reset", [parent.workflowId])}`;
    return { reason: "has_parent", message };
  }
  return withChildren(router, state, { step: order.step, beforeBuild: order.beforeBuild });
}

async function withChildren(router: Router, state: RunState, point: ResetPoint): Promise<Rescue | Skip> {
  if (!state.isReadableBy(router.context))
    return { reason: "unsupported_format", message: "It needs a newer Kinroute." };
  const plan = planReset(state, point);
  if ("reason" in plan) return plan;
  const { run, bytes } = state;
  const parts = [{ workflowId: run.workflowId, runId: run.runId, length: plan.cut }];
  const afresh: string[] = [];
  for (const past of plan.steps) {
    const id = past.fate === "resumed" && !(past.dropped && past.index < plan.cut) ? childOf(past) : undefined;
    const child = id && (await prepareChild(router, id, state.running));
    if (!id || !child) continue;
    if ("parts" in child) parts.push(...(child.parts as typeof parts));
    else if (!plan.byDefault && past.command.step >= plan.step) afresh.push(id);
    else
      return {
        reason: child.reason,
        message: `Its child ${quote(id)}, at step ${past.command.step}, cannot go on. ${child.message}`,
      };
  }
  if (afresh.length === 0) return { run, bytes, point, plan, parts };
  return { run, bytes, point: { ...point, afresh }, plan: planReset(state, { ...point, afresh }) as ResetPlan, parts };
}

/** Gives nothing for one that only has to report to the new run. */
async function prepareChild(router: Router, id: string, parentIsOpen: boolean): Promise<Rescue | Skip | undefined> {
  const child = (await readStates(router, [id])).get(id);
  if (!child) return { reason: "child_gone", message: "It has expired." };
  if (child.running && !parentIsOpen) {
    return { reason: "child_busy", message: "It is still being cancelled. Run this again once it has closed." };
  }
  return child.running || child.run.status === "completed" ? undefined : withChildren(router, child, {});
}

/** Replaces each rescue that the family's workers cannot replay with the reason. */
async function verify(router: Router, rescues: (Rescue | Skip)[], family: string | undefined): Promise<void> {
  const moving = rescues.filter(
    (each): each is Rescue => "plan" in each && (family ?? each.run.family) !== each.run.family,
  );
  for (const queue of new Set(moving.map(({ run }) => run.queue))) {
    const some = moving.filter(({ run }) => run.queue === queue);
    const verdicts = await replayOnWorkers(
      router,
      { queue, family: family as string },
      some.flatMap(({ parts }) => parts),
    );
    for (const rescue of some) {
      const hindrance = verdicts.splice(0, rescue.parts.length).find(isHindrance);
      if (!hindrance) continue;
      const message = `Family ${quote(family as string)} cannot replay the part that is kept. ${hindrance.message}`;
      rescues[rescues.indexOf(rescue)] = { reason: hindrance.reason, message };
    }
  }
}

async function commit(router: Router, rescue: Rescue, order: ResetOrder, tries: number): Promise<Rescue | Skip> {
  if (order.dryRun) return rescue;
  const { run, bytes, point, plan } = rescue;
  const moves = (order.family ?? run.family) !== run.family;
  const done = await router.runs.reset(run, point, {
    family: order.family,
    bytes,
    verified: moves ? plan.cut : Infinity,
  });
  if (done) return { ...rescue, ...done };
  return tries > 1 ? ((await resetRuns(router, [run], order, tries - 1))[0] as Rescue | Skip) : CHANGED;
}

/** Only activities and children: a sleep or a wait that is made again repeats nothing. */
export function stepViews({ steps }: ResetPlan): { kept: StepView[]; again: StepView[] } {
  const work = steps.filter((past) => kindOf(past.command).isWork);
  const view = (past: PastStep): StepView => {
    const { command } = past;
    return { step: command.step, what: kindOf(command).describe(command), completed: succeeded(past) };
  };
  return {
    kept: work.filter(({ fate }) => fate === "kept").map(view),
    again: work.filter(({ fate }) => fate !== "kept").map(view),
  };
}
