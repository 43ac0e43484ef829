// A workflow id can be used again, and by another type. These keep a call from reaching a run that it did not mean.
import { KinrouteError } from "./errors.js";
import type { Run } from "./model.js";
import { quote } from "./names.js";

/** A start gives the run that has its id only if that is what it would have started. */
export function checkSameType(existing: Run, { kind, type }: Pick<Run, "kind" | "type">): void {
  if (existing.kind === kind && existing.type === type) return;
  const owner = `a run of the ${existing.kind} ${quote(existing.type)}`;
  const advice = existing.status === "running" ? "Choose another id." : "Choose another id, or ask to reuse this one.";
  throw new KinrouteError(
    "id_in_use",
    `The id ${quote(existing.workflowId)} belongs to ${owner}, not of the ${kind} ${quote(type)}. ${advice}`,
  );
}

/** For a caller that means one chain of retry runs and continuations. */
export function checkChain(current: Run, chainId: string | undefined): void {
  if (chainId === undefined || chainId === current.start.chainId) return;
  const message = `This run has closed, and its id ${quote(current.workflowId)} has gone to a new one. app.run(id) reaches that.`;
  throw new KinrouteError("run_closed", message);
}
