// An update is a signal that is answered. Its answer is stored under its receipt, by the commit that records it.
import { type Fleet, findGap } from "./coverage.js";
import type { Draft } from "./draft.js";
import { HandlerError, KinrouteError } from "./errors.js";
import type { UpdateAnswered } from "./events.js";
import { formatOf } from "./format.js";
import type { Answer, Payload, Run } from "./model.js";
import { quote } from "./names.js";
import { NoWorkerError, nobodyDefines, workersWith } from "./respondents.js";
import type { RunState } from "./run-state.js";
import { receiptOf } from "./signals.js";

/** The format of a run that has had an update. */
export const UPDATE_FORMAT = 2;

/** A signal and an update may have the same request id. */
export function updateReceipt(chainId: string, requestId: string): string {
  return receiptOf(chainId, `update\n${requestId}`);
}

/** Its caller waits, so an update is accepted only while a worker could take it. */
export function requireTaker(fleet: Fleet, run: Run): void {
  const { queue, family } = run;
  const gap = findGap(fleet, { queue, family, format: Math.max(formatOf(run), UPDATE_FORMAT) }, ["workflow"]);
  if (gap) throw new NoWorkerError(gap);
  if (workersWith(fleet, { queue, family }, run).length === 0) throw nobodyDefines(run);
}

export function answer(draft: Draft, state: RunState, answered: UpdateAnswered): void {
  const { requestId, result, error } = answered;
  draft.append(state, answered);
  draft.answers.set(updateReceipt(state.run.start.chainId, requestId), { result, error });
}

/** For a run that has a successor. Where the chain ends instead, its callers see that for themselves. */
export function cutShort(draft: Draft, { mailbox, run }: RunState): void {
  for (const requestId of mailbox.begun.keys()) {
    draft.answers.set(updateReceipt(run.start.chainId, requestId), { cutShort: true });
  }
}

/** What the caller gets. Nothing while the chain is open and no answer is stored; read `run` first. */
export function outcomeOf(name: string, run: Run, answer: Answer | undefined): { result: Payload } | undefined {
  if (answer?.error) throw new HandlerError("update_failed", answer.error);
  if (answer && !answer.cutShort) return { result: answer.result };
  if (!answer && run.status === "running") return undefined;
  const how = answer ? "was followed by its next run while it handled" : `closed as ${run.status} before it answered`;
  throw new KinrouteError("run_closed", `Run ${quote(run.workflowId)} ${how} the update ${quote(name)}.`);
}
