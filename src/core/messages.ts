// What each message does to the run that it is addressed to.
import { type Draft, STALE, type Stale } from "./draft.js";
import { unsupportedFormat } from "./format.js";
import type { Message, Task } from "./model.js";
import { quote } from "./names.js";
import { takeOver } from "./reset.js";
import type { RunState } from "./run-state.js";
import { cancel, tell, terminate, terminateOrphans } from "./runs.js";
import { stop } from "./tasks.js";

type Delivery<M> = (draft: Draft, state: RunState, message: M, dueAt: number) => unknown;

const DELIVERIES: { [M in Message as M["type"]]: Delivery<M> } = {
  cancel,
  terminate,
  adopt: takeOver,
  stop: (draft, _, { taskId }) => stop(draft, taskId),
  // It counts as fired when it was due, so that the workflow's clock does not depend on when a sweeper looked.
  timer: (draft, state, { step }, dueAt) =>
    tell(draft, state, { type: "timer_fired", step }, Math.max(dueAt, state.lastAt)),
  child_closed(draft, state, { step, outcome }) {
    const child = state.open.get(step) ?? state.leaving.get(step);
    // An adopted child may be asked for its outcome twice.
    if (!child) return;
    const workflowId = child.type === "child_started" && child.adopted ? child.workflowId : undefined;
    tell(draft, state, { type: "child_closed", step, workflowId, ...outcome });
  },
};

/** Says whether it was due. One for a run that has closed, or been followed by another, is dropped. */
export function deliver(draft: Draft, task: Task, message: Message): boolean | Stale {
  if (!Object.hasOwn(DELIVERIES, message.type)) throw unsupportedFormat(`The message ${quote(task.id)}`);
  if (task.at > draft.now) return false;
  draft.remove(task.id);
  const { state } = draft;
  if (!state || ("runId" in message && message.runId !== state.run.runId)) return true;
  const delivery = DELIVERIES[message.type] as Delivery<Message>;
  if (state.running || message.type === "adopt")
    return delivery(draft, state, message, task.at) === STALE ? STALE : true;
  if (message.type === "terminate") terminateOrphans(draft, state, state.run.orphans);
  return true;
}
