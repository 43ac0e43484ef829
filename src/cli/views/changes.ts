// What an operator's action did, or on a dry run would do.
import { quote } from "../../core/names.js";
import type { CheckResult } from "../../ops/check.js";
import type { MoveResult } from "../../ops/move.js";
import type { Retired } from "../../ops/retire.js";
import type { BuildChange } from "../../ops/rollout.js";
import { gapLines, newRunsLine } from "./fleet.js";
import { count, more, names, sections, table } from "./layout.js";

const SKIPPED_SHOWN = 20;

const examples = (list: string[]): string => `  For example: ${names(list)}`;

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

export function checkLines(result: CheckResult, { on, allowEmpty }: { on?: string; allowEmpty?: boolean }): string[] {
  const { checked, checkedClosed: closed, diverged, divergences, changedInputs, patches } = result;
  const runs = count(checked, "open run") + (closed > 0 ? ` and ${count(closed, "closed run")}` : "");
  const code = on === undefined ? "this code" : `build ${quote(on)}`;
  const finding = (group: CheckResult["changedInputs" | "divergences"][number], what: string): string[] => [
    `${count(group.count, "run")} of ${quote(group.workflowType)}: ${what}`,
    examples(group.examples),
  ];
  const bugs = divergences.filter(({ reason }) => reason === "workflow_bug");
  return sections(
    [`${runs} replayed on ${code}, and ${diverged || "none"} diverged.`],
    ...divergences.map((group) => finding(group, group.message)),
    ...changedInputs.map((group) => finding(group, `Step ${group.step} now gets another input. It keeps its result.`)),
    table(patches, {
      WORKFLOW: (patch) => patch.workflowType,
      PATCH: (patch) => patch.name,
      "NEED THE OLD BRANCH": (patch) => patch.oldBranch,
      "NEED THE NEW": (patch) => patch.newBranch,
    }),
    bugs.length > 0 ? ["This code has a bug that would hold runs (workflow_bug). Fix it."] : [],
    divergences.length > bugs.length ? ["This code cannot share the family. Give its build a new one."] : [],
    checked + closed === 0 && !allowEmpty ? ["That proves nothing. If no run is expected, add --allow-empty."] : [],
  );
}

export function moveLines({ moved, skipped, dryRun }: MoveResult, { to }: { to: string }): string[] {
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
    more(skipped.length - SKIPPED_SHOWN),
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
