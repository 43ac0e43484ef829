import { addTask, send } from "../effects.js";
import { ActivityError, type Failure } from "../errors.js";
import type { ActivityPolicy, Payload, Priority, Stamp } from "../model.js";
import { quote } from "../names.js";
import { decodePayload } from "../payload.js";
import { storedPriority } from "../priorities.js";
import type { StepKind } from "./kind.js";

export interface ActivityScheduled {
  type: "activity_scheduled";
  step: number;
  name: string;
  queue: string;
  input?: Payload;
  policy: ActivityPolicy;
  key?: string;
  /** Absent: the run's. */
  priority?: Priority;
}

export type ActivityOutcome =
  | ({ type: "activity_completed"; step: number; attempt: number; result?: Payload } & Stamp)
  | ({ type: "activity_failed"; step: number; attempt: number; error: Failure } & Partial<Stamp>);

export const activity: StepKind<ActivityScheduled, ActivityOutcome> = {
  outcomes: ["activity_completed", "activity_failed"],
  isWork: true,
  hasTask: () => true,
  schedule(draft, state, { step, name, queue, input, policy, key, priority: own }) {
    const priority = storedPriority(own ?? state.run.priority);
    addTask(draft, state, {
      id: state.taskId(step),
      kind: "activity",
      type: name,
      queue,
      input,
      policy,
      key,
      priority,
    });
  },
  stop(draft, state, { step }) {
    const { workflowId, runId } = state.run;
    send(draft, state, `s${step}`, workflowId, { type: "stop", runId, taskId: state.taskId(step) });
  },
  // Its effect may have happened.
  inherit: ({ step, key }, from) => ({ key: key ?? from.taskId(step) }),
  result({ name }, outcome) {
    if (outcome.type === "activity_failed") throw new ActivityError(name, outcome.error, outcome.step);
    return decodePayload(outcome.result);
  },
  identity: ({ name, queue }) => ({ name, queue }),
  describe: ({ name, queue }) => `activity ${quote(name)} on queue ${quote(queue)}`,
};
