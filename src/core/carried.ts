// What a reset run knows of the steps that its predecessor made after the cut, in case the code makes them again.
import { createHash } from "node:crypto";
import type { Draft } from "./draft.js";
import type { StepCarried } from "./events.js";
import type { PastStep } from "./reset-plan.js";
import type { RunState } from "./run-state.js";
import { type Command, inputOf, keyOf, kindOf } from "./steps/index.js";

function digestOf(command: Command): string {
  return createHash("sha256")
    .update(inputOf(command) ?? "")
    .digest("base64url");
}

export function carryStep(draft: Draft, state: RunState, past: PastStep, inherited: object, firstAgain: number): void {
  const { command, fate } = past;
  const outcome = fate === "kept" ? past.outcome : undefined;
  const { isWork } = kindOf(command);
  if (!outcome && !isWork) return;
  // A timer that is made again is due when the code says, since the live workflow already counts on that.
  const fields = isWork ? inherited : {};
  // A step before the point keeps its outcome whatever its input is now, as in any replay.
  const digest = outcome && command.step < firstAgain ? undefined : digestOf(command);
  draft.append(state, { type: "step_carried", was: command.step, call: keyOf(command), digest, fields, outcome });
}

/** Parallel branches may come in another order this time, so a step is also known by its call and its input. */
export function findCarried({ carried }: RunState, command: Command): StepCarried | undefined {
  if (carried.size === 0) return undefined;
  const [call, digest] = [keyOf(command), digestOf(command)];
  const same = carried.get(command.step);
  if (same?.call === call && (same.digest ?? digest) === digest) return same;
  for (const other of carried.values()) if (other.call === call && other.digest === digest) return other;
  return undefined;
}
