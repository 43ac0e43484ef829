import { beginRun, send } from "../effects.js";
import type { Outcome, Payload } from "../model.js";
import { quote } from "../names.js";
import { unwrap } from "../outcome.js";
import type { StepKind } from "./kind.js";

export interface ChildStarted {
  type: "child_started";
  step: number;
  name: string;
  workflowId: string;
  input?: Payload;
  /** It was begun by the run before a reset. */
  adopted?: boolean;
}

export interface ChildClosed extends Outcome {
  type: "child_closed";
  step: number;
  workflowId?: string;
}

export const child: StepKind<ChildStarted, ChildClosed> = {
  outcomes: ["child_closed"],
  isWork: true,
  hasTask: () => false,
  schedule(draft, state, { step, name, workflowId, input, adopted }) {
    const { run } = state;
    const { queue, family, pinnedBy, tags } = run;
    const parent = { workflowId: run.workflowId, runId: run.runId, step };
    if (adopted)
      return send(draft, state, `a${step}`, workflowId, { type: "adopt", parent, family: run.start.reset?.family });
    const spec = { workflowId, runId: draft.chance.id(), kind: "workflow", type: name, queue, input } as const;
    beginRun(draft, spec, { family, pinnedBy, origin: "child", parent, tags });
  },
  drop: (draft, state, { step, workflowId }, type) => send(draft, state, `${type[0]}${step}`, workflowId, { type }),
  stop: (draft, state, { step, workflowId }) => send(draft, state, `s${step}`, workflowId, { type: "cancel" }),
  inherit: ({ workflowId }) => ({ workflowId, adopted: true }),
  result: ({ workflowId }, outcome) => unwrap(outcome.workflowId ?? workflowId, outcome),
  identity: ({ name }) => ({ name }),
  describe: ({ name }) => `child ${quote(name)}`,
  diagnose: ({ name, workflowId }) => ({
    code: "waiting_for_child",
    message: `The run waits for its child ${quote(name)}.`,
    remedy: `Look at the child: kinroute explain ${workflowId}`,
  }),
};
