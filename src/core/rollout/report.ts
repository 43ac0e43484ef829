// What a rollout tells: its evidence, the audit entry of each act, and the commands that rescue its runs.
import type { AuditEntry } from "../model.js";
import { commandLine } from "../names.js";
import { type Comparison, oddsOfWorse, rate } from "./evidence.js";
import type { Rollout } from "./record.js";
import type { Side, Subject, Trials } from "./tally.js";

export type Evidence = Subject & Record<Side, Trials> & { examples: string[]; problem: string | null };

const AUDITED = 5;

/** What speaks most against the build comes first. */
export function evidenceOf({ comparisons }: Rollout): Evidence[] {
  const worseFirst = (a: Comparison, b: Comparison): number =>
    oddsOfWorse(b) - oddsOfWorse(a) || rate(b.canary) - rate(a.canary) || b.canary.tried - a.canary.tried;
  return comparisons.toSorted(worseFirst).map(({ measure, type, canary, baseline, examples, problem = null }) => {
    return { measure, type, canary, baseline, examples, problem };
  });
}

/** Its id follows from the act, so several sweepers write one entry. */
export function actOf(rollout: Rollout, at: number): AuditEntry {
  const { id, shares, queue, buildId, status, percent, reason, move } = rollout;
  const request = { queue, buildId, status, percent, reason, evidence: evidenceOf(rollout).slice(0, AUDITED) };
  const entry = {
    at,
    action: "rollout",
    source: "rollout",
    request: JSON.stringify(request),
    count: 1,
    outcome: "done",
  };
  const key = `${String(at).padStart(15, "0")}${id}.${String(shares.length).padStart(2, "0")}`;
  if (!move?.done) return { ...entry, id: key };
  const { from, to, moved, skipped, busy } = move;
  const moving = JSON.stringify({ queue, from, to, skipped: skipped + busy });
  return { ...entry, id: `${key}m`, action: "move", request: moving, count: moved };
}

/**
 * For the open runs of a withdrawn family, then the failed ones, and last the open ones that the old code cannot replay. The
 * failed ones go by build: a run can be moved between the failure of its step and its own.
 */
export function rescueCommands(
  queue: string,
  from: string,
  to: string,
  buildIds: string[],
  anyOpen: boolean,
): string[] {
  const reset = (flags: Record<string, string | true>): string => commandLine("reset", [], { queue, ...flags });
  const failed = buildIds.map((build) => reset({ build, status: "failed", family: to }));
  if (!anyOpen) return failed;
  return [
    commandLine("move", [], { queue, from, to }),
    ...failed,
    ...buildIds.map((build) => reset({ from, "before-build": build, family: to, "dry-run": true })),
  ];
}
