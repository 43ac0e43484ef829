import { quote } from "../../core/names.js";
import type { ResetResult, ResetRun } from "../../ops/commands/reset.js";
import type { StepView } from "../../ops/reset.js";
import { tallyLine } from "./changes.js";
import { count, more, sections, table } from "./layout.js";
import { runLines } from "./runs.js";

const SHOWN = 10;

function some<T>(items: T[], lines: (items: T[]) => string[]): string[] {
  return [...lines(items.slice(0, SHOWN)), ...more(items.length - SHOWN).map((line) => `  ${line}`)];
}

function stepLines({ kept, again }: Pick<ResetRun, "kept" | "again">): string[] {
  const list = (steps: StepView[], fate: (step: StepView) => string): string[] =>
    some(steps, (shown) => shown.map((step) => `  Step ${step.step}, ${step.what}: ${fate(step)}`));
  return [
    ...list(kept, () => "kept"),
    ...list(again, ({ completed }) => (completed ? "RUNS AGAIN, although it completed" : "runs again")),
  ];
}

export function resetRunLines(run: ResetRun): string[] {
  const headline = `Run ${quote(run.workflowId)} ${run.dryRun ? "would go" : "goes"} on from step ${run.fromStep}.`;
  return sections([headline, ...stepLines(run)], run.dryRun ? [] : runLines(run));
}

export function resetLines({ reset, skipped, groups, dryRun }: ResetResult): string[] {
  return sections(
    [
      tallyLine(reset, "run", "reset", dryRun),
      ...(skipped.length > 0 ? [tallyLine(skipped.length, "run", "skipped", dryRun)] : []),
    ],
    ...groups.map((group) => [
      `${count(group.count, "run")} of ${quote(group.type)} from step ${group.fromStep}, such as ${quote(group.examples[0] ?? "")}:`,
      ...stepLines(group),
    ]),
    some(skipped, (shown) =>
      table(shown, { ID: (run) => run.workflowId, REASON: (run) => run.reason, WHY: (run) => run.message }),
    ),
  );
}
