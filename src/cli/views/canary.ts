import { quote } from "../../core/names.js";
import { describeTrials } from "../../core/rollout/judge.js";
import type { RolloutBrief, RolloutView } from "../../ops/canary-view.js";
import type { RolledBack } from "../../ops/rollback.js";
import type { Unneeded } from "../../ops/unneeded.js";
import { ago, clip, count, more, names, sections, table } from "./layout.js";

const EVIDENCE_SHOWN = 15;
const MEASURES = { run: "runs", workflow: "workflow tasks", activity: "first attempts" };

export function rolloutLine({ taskQueue, buildId, status, percent, reason }: RolloutBrief): string {
  const state = status === "running" ? `running at ${percent}%` : status.replace("_", " ");
  return `Rollout of build ${quote(buildId)} on queue ${quote(taskQueue)}: ${state}. ${reason}`;
}

function rescueLines(family: string, { stranded, rescue }: Pick<RolloutView, "stranded" | "rescue">): string[] {
  if (!stranded) return [];
  const examples = stranded.count > 0 ? `, such as ${names(stranded.examples)}` : "";
  return [
    `Family ${quote(family)} has ${count(stranded.count, "open run")}${examples}.`,
    stranded.count > 0
      ? "Move those that replay, let the failed ones go on, and see what the rest would have to repeat:"
      : "To rescue any that failed:",
    ...rescue.map((line) => `  ${line}`),
  ];
}

function moveLines({ move }: RolloutBrief): string[] {
  if (!move) return [];
  const moved = `${count(move.moved, "run")} moved to family ${quote(move.to)}${move.done ? "" : " so far"}`;
  return [`${moved}, and ${move.skipped} skipped. ${move.problem ?? ""}`.trim()];
}

export function rolloutLines(rollout: RolloutView): string[] {
  const { evidence, buildId, baseline } = rollout;
  const shown = evidence.slice(0, EVIDENCE_SHOWN);
  const [worst] = evidence;
  return sections(
    [rolloutLine(rollout)],
    table(shown, {
      TYPE: (row) => row.type,
      FAILED: (row) => MEASURES[row.measure],
      [`BUILD ${buildId}`]: (row) => describeTrials(row.canary),
      [`FAMILY ${baseline}`]: (row) => describeTrials(row.baseline),
    }),
    more(evidence.length - shown.length),
    worst?.problem ? [`${quote(worst.type)}: ${worst.problem}`, `  For example: ${names(worst.examples)}`] : [],
    moveLines(rollout),
    rescueLines(rollout.compatibility, rollout),
  );
}

export function rolloutsLines({ rollouts }: { rollouts: RolloutBrief[] }): string[] {
  return table(rollouts, {
    QUEUE: (rollout) => rollout.taskQueue,
    BUILD: (rollout) => rollout.buildId,
    STATUS: (rollout) => rollout.status,
    SHARE: (rollout) => `${rollout.percent}%`,
    STARTED: (rollout) => ago(rollout.startedAt),
    REASON: (rollout) => clip(rollout.reason),
  });
}

export function rollbackLines(result: RolledBack): string[] {
  const { from, to, resumed, drained, dryRun } = result;
  const builds = (done: string, list: string[]): string[] =>
    list.length > 0 ? [`Builds ${dryRun ? "that would be " : ""}${done}: ${names(list)}`] : [];
  return sections(
    [
      `New runs ${dryRun ? "would go" : "go"} back from family ${quote(from)} to ${quote(to)}.`,
      ...builds("resumed", resumed),
      ...builds("drained", drained),
    ],
    rescueLines(from, result),
  );
}

export function unneededLines({ retired, needed, switchOff, dryRun }: Unneeded): string[] {
  const why = ({ compatibility, blockers }: Unneeded["needed"][number]): string =>
    `Family ${quote(compatibility)} is still needed (${blockers.map(({ code, count }) => `${code}: ${count}`).join(", ")}).`;
  return sections(
    [
      retired.length > 0 ? `${dryRun ? "Would retire" : "Retired"}: ${names(retired)}` : "No family can be retired.",
      ...needed.map(why),
    ],
    table(switchOff, {
      QUEUE: (build) => build.taskQueue,
      "SWITCH OFF": (build) => build.buildId,
      WORKERS: (build) => build.workers,
    }),
  );
}
