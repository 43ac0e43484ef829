// What some code makes of a stored run. A worker and a loaded module are judged by this one rule.
import { canRead, FORMAT } from "../core/format.js";
import type { Run } from "../core/model.js";
import { quote } from "../core/names.js";
import type { RunState } from "../core/run-state.js";
import type { WorkflowDefinition } from "./definitions.js";
import { isObstacle, Replay } from "./replay.js";

export const HINDRANCES = [
  "replay_diverged",
  "workflow_bug",
  "unknown_type",
  "unsupported_format",
  "run_not_found",
] as const;

export interface Hindrance {
  reason: (typeof HINDRANCES)[number];
  /** The first step that differs, or the one that a bug came before. */
  step: number | null;
  message: string;
}

export interface Verified {
  /** How many events of the history it replayed. */
  length: number;
  /** The steps to which the code gives another input than the recorded one. */
  changedInputs: { count: number; first?: number };
  /** The patches that the code asked about, with this run's answers. */
  patches: [name: string, applies: boolean][];
}

export type Verdict = Hindrance | Verified;

export const GONE: Hindrance = { reason: "run_not_found", step: null, message: "The run is no longer stored." };

export function isHindrance(verdict: Verdict): verdict is Hindrance {
  return "reason" in verdict;
}

/** `opening` says who lacks it, up to the verb. */
export function lacksType(opening: string, { kind, type, queue }: Run): Hindrance {
  const message = `${opening} the ${kind} ${quote(type)} of queue ${quote(queue)}.`;
  return { reason: "unknown_type", step: null, message };
}

/** The run of a single activity has nothing to replay. */
export function nothingToReplay(length: number): Verified {
  return { length, changedInputs: { count: 0 }, patches: [] };
}

/** Checks the recorded decisions among the first `length` events. Without `length`, an open run also makes its next. */
export async function judge(workflow: WorkflowDefinition, state: RunState, length?: number): Promise<Verdict> {
  if (!canRead({ format: FORMAT }, state.run)) {
    return { reason: "unsupported_format", step: null, message: "Its history needs a newer Kinroute." };
  }
  const { events } = state;
  const replay = new Replay(workflow);
  const upTo = Math.min(length ?? Infinity, events.length);
  const outcome = await (length === undefined && state.running ? replay.decide(events) : replay.verify(events, upTo));
  if (outcome && isObstacle(outcome)) return { reason: outcome.code, step: outcome.step, message: outcome.message };
  const { changedInputs, patches } = replay;
  return {
    length: upTo,
    changedInputs: { count: changedInputs.length, first: changedInputs[0] },
    patches: [...patches],
  };
}
