import { CancelledError, type Failure, RunError, toError } from "./errors.js";
import type { Run } from "./model.js";
import { decodePayload } from "./payload.js";

/** The result of a closed run, or its error thrown: the same for a waiting client and a waiting parent. */
export function unwrap(
  workflowId: string,
  { status, result, error, step }: Pick<Run, "status" | "result" | "error"> & { step?: number },
): unknown {
  if (status === "completed") return decodePayload(result);
  if (status === "cancelled") throw cancellation(error);
  throw new RunError(status === "terminated" ? status : "run_failed", workflowId, error as Failure, step);
}

/** A run may end with the cancellation itself, or with another error, which is then the cause. */
function cancellation(failure: Failure | undefined): CancelledError {
  const itself = failure?.name === "CancelledError";
  const cause = itself ? failure.cause : failure;
  return new CancelledError(itself ? failure.message : undefined, { failure, ...(cause && { cause: toError(cause) }) });
}
