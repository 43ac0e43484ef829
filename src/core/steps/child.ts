import type { Draft } from "../draft.js";
import { beginRun, send } from "../effects.js";
import type { Message, Outcome, Payload } from "../model.js";
import { commandLine, quote } from "../names.js";
import { unwrap } from "../outcome.js";
import type { RunState } from "../run-state.js";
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

function adoption({ run }: RunState, step: number, child: string, stopping?: true): Message {
  const parent = { workflowId: run.workflowId, runId: run.runId, step };
  const { family, unverified } = run.start.reset ?? {};
  return { type: "adopt", parent, family: unverified?.includes(child) ? undefined : family, stopping };
}

/** Messages keep no order, so an adoption that is still on its way could undo whatever is sent after it. */
export function withdrawAdoption(
  draft: Draft,
  state: RunState,
  { step, adopted }: Pick<ChildStarted, "step" | "adopted">,
): void {
  if (adopted) for (const suffix of [`a${step}`, `s${step}`]) draft.remove(state.taskId(suffix));
}

export const child: StepKind<ChildStarted, ChildClosed> = {
  outcomes: ["child_closed"],
  isWork: true,
  hasTask: () => false,
  schedule(draft, state, { step, name, workflowId, input, adopted }) {
    if (adopted) return send(draft, state, `a${step}`, workflowId, adoption(state, step, workflowId));
    const { run } = state;
    const { queue, family, pinnedBy, tags, priority } = run;
    const parent = { workflowId: run.workflowId, runId: run.runId, step };
    const spec = {
      workflowId,
      runId: draft.chance.id(),
      kind: "workflow",
      type: name,
      queue,
      input,
      priority,
    } as const;
    beginRun(draft, spec, { family, pinnedBy, origin: "child", parent, tags });
  },
  drop(draft, state, command, type) {
    withdrawAdoption(draft, state, command);
    send(draft, state, `${type[0]}${command.step}`, command.workflowId, { type });
  },
  stop(draft, state, { step, workflowId, adopted }) {
    if (adopted) draft.remove(state.taskId(`a${step}`));
    send(draft, state, `s${step}`, workflowId, adopted ? adoption(state, step, workflowId, true) : { type: "cancel" });
  },
  inherit: ({ workflowId }) => ({ workflowId, adopted: true }),
  result: ({ workflowId }, outcome) => unwrap(outcome.workflowId ?? workflowId, outcome),
  identity: ({ name }) => ({ name }),
  describe: ({ name }) => `child ${quote(name)}`,
  diagnose: ({ name, workflowId }) => ({
    code: "waiting_for_child",
    message: `The run waits for its child ${quote(name)}.`,
    remedy: `Look at the child: ${commandLine("explain", [workflowId])}`,
  }),
};
