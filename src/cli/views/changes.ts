// What an operator's action did, or on a dry run would do.
import { quote } from "../../core/names.js";
import type { CheckResult, MoveResult } from "../../ops/replay.js";
import type { Retired } from "../../ops/retire.js";
import type { BuildChange } from "../../ops/rollout.js";
import { gapLines, newRunsLine } from "./fleet.js";
import { count, sections, table } from "./layout.js";

const SKIPPED_SHOWN = 20;

const examples = (names: string[]): string => `  For example: ${names.map(quote).join(", ")}`;

export function tallyLine(amount: number, noun: string, done: string, dryRun: boolean): string {
  return `${count(amount, noun)} ${dryRun ? "would be " : ""}${done}.`;
}

export function buildChangeLines(change: BuildChange, done: string): string[] {
  const { dryRun, buildId, leasedTasks } = change;
  return sections(
    [
      `Build ${quote(buildId)} ${dryRun ? "would be" : "is"} ${done}. It holds ${count(leasedTasks, "lease")}.`,
      newRunsLine(change.newRuns, dryRun ? "would go" : "go"),
    ],
    ...change.uncovered.map((route) => [...gapLines(route), examples(route.examples)]),
  );
}

export function checkLines({ checked, diverged, divergences }: CheckResult): string[] {
  return sections(
    [`${count(checked, "open run")} replayed on this code, and ${diverged || "none"} diverged.`],
    ...divergences.map((group) => [
      `${count(group.count, "run")} of ${quote(group.workflowType)}: ${group.message}`,
      examples(group.examples),
    ]),
    diverged > 0 ? ["This code cannot share the family. Give its build a new one."] : [],
  );
}

export function moveLines({ moved, skipped, dryRun }: MoveResult, to: string): string[] {
  const hidden = skipped.length - SKIPPED_SHOWN;
  return sections(
    [
      tallyLine(moved, "run", `moved to family ${quote(to)}`, dryRun),
      ...(skipped.length > 0 ? [tallyLine(skipped.length, "run", "skipped", dryRun)] : []),
    ],
    table(skipped.slice(0, SKIPPED_SHOWN), {
      ID: (run) => run.workflowId,
      REASON: (run) => run.reason,
      STEP: (run) => run.step,
      WHY: (run) => run.message,
    }),
    hidden > 0 ? [`And ${hidden} more, which --json lists.`] : [],
  );
}

export function retireLines({ compatibility, retirable, retired, blockers }: Retired): string[] {
  const verdict = retired ? "is retired: nothing needs its workers" : retirable ? "can be retired" : "is still needed";
  return sections(
    [`Family ${quote(compatibility)} ${verdict}.`],
    ...blockers.map((blocker) => [
      `${blocker.message} (${blocker.code}: ${blocker.count})`,
      examples(blocker.examples),
      `  ${blocker.remedy}`,
    ]),
  );
}
