// An activity's own record of how far it has come. It belongs to the task, so it adds nothing to the history.
import type { Draft } from "./draft.js";
import { formatOf } from "./format.js";
import { CHECKPOINT_BYTES } from "./limits.js";
import type { Payload, Task } from "./model.js";
import { encodePayload } from "./payload.js";

export function encodeCheckpoint(value: unknown): Payload {
  return encodePayload("checkpoint", value, { limit: { bytes: CHECKPOINT_BYTES, words: "64 KiB" } });
}

/**
 * A task that gets on is not what kills its workers, so its lost leases are forgiven. The first format would run it
 * from the beginning, so the task is raised. Its run is not, since the history holds nothing new.
 */
export function saveCheckpoint<T extends Task>(draft: Draft, task: T, value: Payload): T {
  const format = Math.max(2, formatOf(task));
  return draft.change(task, { checkpoint: { value, at: draft.now }, expiries: 0, format }) as T;
}
