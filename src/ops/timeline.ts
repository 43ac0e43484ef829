// A run's steps: a page of them with an outline of all, or one with its payloads.
import { z } from "zod";
import { type HistoryEvent, isCommand, isOutcome } from "../core/events.js";
import { type Run, TASK_STATES } from "../core/model.js";
import { invalid } from "../core/names.js";
import type { RunHead } from "../core/pages.js";
import { decodePayload } from "../core/payload.js";
import { inputOf, noSuchStep } from "../core/steps/index.js";
import {
  countSteps,
  EXCERPT_CHARS,
  MARKS,
  MARKS_KEPT,
  PROBLEM_CHARS,
  STEP_FILTERS,
  STEP_KINDS,
  STEP_STATES,
  type Step,
  type StepFilter,
  Timeline,
} from "../core/timeline.js";
import { historyPieces } from "../router/pieces.js";
import type { Store } from "../store/store.js";
import { readWholeRun } from "./history.js";
import { findChild } from "./relatives.js";
import { count, text, texts, time, view } from "./schema.js";
import { date, failure } from "./views.js";

const MOST_BANDS = 50;
const BUILDS_NAMED = 20;

export const StepLine = view("Step", {
  step: count,
  kind: z.enum(STEP_KINDS),
  name: text.nullable(),
  state: z.enum(STEP_STATES).describe("ended: a wait that the workflow has left, as after its signal."),
  startedAt: time,
  endedAt: time.nullable(),
  dueAt: time.nullable().describe("The end of a sleep, the timeout of a wait, or the next attempt."),
  attempt: count,
  decidedBy: text.nullable().describe("The build whose workflow code made the call."),
  buildId: text.nullable().describe("The build that had an activity's last attempt."),
  problem: text.nullable().describe(`The first ${PROBLEM_CHARS} characters.`),
  taskId: text.nullable().describe("Of an open activity."),
  taskState: z.enum(TASK_STATES).nullable(),
  childId: text.nullable(),
});
export type StepLine = z.infer<typeof StepLine>;

const counts = { failed: count, retried: count, open: count };

const Band = z.object({
  first: count,
  last: count,
  startedAt: time,
  endedAt: time.nullable(),
  ...counts,
  buildId: text.nullable().describe("The one that ran most of its activities."),
});

export const StepsView = view("Steps", {
  workflowId: text,
  runId: text,
  readAt: time,
  total: count,
  ...counts,
  focus: StepLine.nullable().describe("The step that failed the run, or that it waits for."),
  buildIds: texts.describe(`The first ${BUILDS_NAMED} that its steps name.`),
  outline: z.array(Band).describe(`All steps, in up to ${MOST_BANDS} stretches.`),
  marks: z
    .array(
      z.object({
        type: z.enum(MARKS),
        at: time,
        name: text.nullable(),
        excerpt: text.nullable().describe(`The first ${EXCERPT_CHARS} characters of its input's JSON.`),
      }),
    )
    .describe(`The start, and the latest ${MARKS_KEPT} things that happened to the run as a whole.`),
  earlierMarks: count,
  steps: z.array(StepLine),
  previous: count.nullable().describe("A step on the page before."),
  next: count.nullable().describe("The first step of the page after."),
});
export type StepsView = z.infer<typeof StepsView>;

export const StepDetail = view("StepDetail", {
  ...StepLine.shape,
  input: z.unknown(),
  result: z.unknown(),
  error: failure.nullable(),
  childRunId: text.nullable().describe("The run of the child that reported to this run, or will."),
});
export type StepDetail = z.infer<typeof StepDetail>;

async function readTimeline(store: Store, run: Run, see?: (event: HistoryEvent) => void): Promise<Timeline> {
  const timeline = new Timeline(run);
  for await (const events of historyPieces(store, run.runId)) {
    for (const event of events) {
      timeline.add(event);
      see?.(event);
    }
  }
  if (run.status === "running") for (const task of await store.tasksOfRuns([run.runId])) timeline.addTask(task);
  return timeline;
}

/** Gives the page that has the step `around`, by default the focus. */
export async function readSteps(
  store: Store,
  head: RunHead,
  { around, only, limit = 100 }: { around?: number; only?: StepFilter; limit?: number },
): Promise<StepsView> {
  const run = await readWholeRun(store, head);
  const { steps, focus, start, marks, earlierMarks } = await readTimeline(store, run);
  const listed = only ? steps.filter(STEP_FILTERS[only]) : steps;
  const place = listed.findIndex(({ step }) => step >= (around ?? focus?.step ?? 1));
  const from = Math.floor((place < 0 ? Math.max(0, listed.length - 1) : place) / limit) * limit;
  const builds = new Set(steps.flatMap(({ decidedBy, buildId }) => [decidedBy ?? [], buildId ?? []].flat()));
  return {
    workflowId: run.workflowId,
    runId: run.runId,
    readAt: new Date(store.now()),
    total: steps.length,
    ...countSteps(steps),
    focus: focus ? stepLine(focus) : null,
    buildIds: [...builds].slice(0, BUILDS_NAMED),
    outline: outline(steps),
    marks: [start, ...marks].map(({ type, at, name = null, excerpt = null }) => {
      return { type, at: new Date(at), name, excerpt };
    }),
    earlierMarks,
    steps: listed.slice(from, from + limit).map(stepLine),
    previous: listed[from - limit]?.step ?? null,
    next: listed[from + limit]?.step ?? null,
  };
}

export async function readStep(store: Store, head: RunHead, number: number): Promise<StepDetail> {
  const run = await readWholeRun(store, head);
  const isAlone = run.kind === "activity";
  let input = isAlone ? run.input : undefined;
  let outcome: Pick<Run, "result" | "error"> = {};
  const { steps } = await readTimeline(store, run, (event) => {
    if (isCommand(event) && event.step === number) input = inputOf(event);
    if (isOutcome(event) && event.step === number && event.type !== "timer_fired") outcome = event;
  });
  const step = steps[number - 1];
  if (!step) throw invalid(noSuchStep(number, steps.length));
  return {
    ...stepLine(step),
    input: decodePayload(input) ?? null,
    result: decodePayload(isAlone ? run.result : outcome.result) ?? null,
    error: outcome.error ? failure.parse(outcome.error) : null,
    childRunId: (step.childId && (await findChild(store, run, step.childId))) ?? null,
  };
}

function stepLine(step: Step): StepLine {
  const { name = null, decidedBy = null, buildId = null, problem = null, childId = null } = step;
  const task = { taskId: step.taskId ?? null, taskState: step.taskState ?? null };
  const times = { startedAt: new Date(step.startedAt), endedAt: date(step.endedAt), dueAt: date(step.dueAt) };
  return { ...step, name, ...times, decidedBy, buildId, problem, ...task, childId };
}

function outline(steps: Step[]): StepsView["outline"] {
  const size = Math.ceil(steps.length / MOST_BANDS);
  return Array.from({ length: size && Math.ceil(steps.length / size) }, (_, at) => {
    const band = steps.slice(at * size, (at + 1) * size);
    const counted = countSteps(band);
    return {
      first: at * size + 1,
      last: at * size + band.length,
      startedAt: new Date(Math.min(...band.map(({ startedAt }) => startedAt))),
      endedAt: counted.open > 0 ? null : new Date(Math.max(...band.map(({ endedAt = 0 }) => endedAt))),
      ...counted,
      buildId: busiestBuild(band),
    };
  });
}

function busiestBuild(steps: Step[]): string | null {
  const counts = new Map<string, number>();
  for (const { buildId } of steps) if (buildId) counts.set(buildId, (counts.get(buildId) ?? 0) + 1);
  return [...counts].sort((a, b) => b[1] - a[1])[0]?.[0] ?? null;
}
