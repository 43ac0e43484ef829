// What a rule can set in motion: a task, a message, a run. Each takes its run's family, which is the pin, and its format.
import { delayedUntil } from "./delays.js";
import type { Draft, NewTask } from "./draft.js";
import { type Kind, type Message, type Run, runIdOf, type Start, type Task } from "./model.js";
import { raisesFormat } from "./retry.js";
import type { RunState } from "./run-state.js";

export type RunSpec = Pick<Run, "workflowId" | "runId" | "kind" | "type" | "queue" | "input" | "priority">;
export type Lineage = Omit<Start, "at" | "chainId" | "attempt"> & Partial<Pick<Start, "chainId" | "attempt">>;
type TaskSpec = Pick<NewTask, "id" | "kind" | "type"> & Partial<Omit<NewTask, "family" | "format">>;

/** A workflow's first task carries a copy of the input only up to this size. */
const CARRIED_INPUT_CHARS = 4096;

export function addTask(draft: Draft, state: RunState, task: TaskSpec, delayMs?: number): void {
  const { run } = state;
  const { workflowId, queue, family, format } = run;
  const traceparent = task.kind === "activity" ? run.start.traceparent : undefined;
  const forWorker = task.kind !== "message";
  const priority = forWorker ? run.priority : undefined;
  const underWay = (forWorker && state.underWay) || undefined;
  draft.add({ workflowId, queue, family, format, traceparent, priority, underWay, ...task }, delayMs);
}

export function addWorkflowTask(draft: Draft, state: RunState): void {
  const id = state.workflowTaskId;
  if (!id) return;
  const beginsAt = id === state.taskId("w0") ? delayedUntil(state.run.start, draft.now) : undefined;
  addTask(draft, state, { id, kind: "workflow", type: state.run.type, beginsAt }, beginsAt && beginsAt - draft.now);
}

/** A message is stored with its cause and delivered in a commit of its own, so no commit waits on a second run. */
export function send(
  draft: Draft,
  from: RunState,
  suffix: string | number,
  to: string,
  message: Message,
  delayMs = 0,
): void {
  addTask(
    draft,
    from,
    { id: from.taskId(suffix), workflowId: to, kind: "message", type: message.type, message },
    delayMs,
  );
}

export function openRun({ workflowId, runId, kind, type, queue, input, priority }: RunSpec, start: Start): Run {
  const { family, pinnedBy, format, tags } = start;
  return {
    workflowId,
    runId,
    kind,
    type,
    queue,
    input,
    priority,
    family,
    pinnedBy,
    format,
    tags,
    start,
    status: "running",
  };
}

export function beginRun(draft: Draft, spec: RunSpec, lineage: Lineage, delayMs?: number): RunState {
  const { runId, kind, type, input } = spec;
  const start: Start = { at: draft.now, chainId: runId, attempt: 1, ...lineage };
  if (delayMs) start.beginsAt = draft.now + delayMs;
  // Any other run is begun in the draft of its parent, or of the run that it follows.
  if (start.origin !== "start") start.traceparent = draft.state?.run.start.traceparent;
  const beginsAt = delayedUntil(start, draft.now);
  if (beginsAt || spec.priority || start.tags || raisesFormat(start.policy)) start.format ??= 2;
  const state = draft.begin(openRun(spec, start));
  const id = state.openTaskIds()[0] as string;
  const carries = kind === "activity" || (input?.length ?? 0) <= CARRIED_INPUT_CHARS;
  const carried = carries && { input, policy: lineage.policy, key: lineage.key, start };
  addTask(
    draft,
    state,
    { id, kind, type, beginsAt, ...carried },
    beginsAt ? beginsAt - draft.now : delayMs || undefined,
  );
  return state;
}

/** The run as it began. It spares a worker the read of a new run. */
export function runOfFirstTask({ id, workflowId, kind, type, queue, input, priority, start }: Task): Run | undefined {
  return start && openRun({ workflowId, runId: runIdOf(id), kind: kind as Kind, type, queue, input, priority }, start);
}
