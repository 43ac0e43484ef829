// How each command's answer reads on a terminal. The compiler wants one for every form of every command.

import { quote } from "../../core/names.js";
import type { Checked, Command } from "../../ops/command.js";
import type { COMMANDS } from "../../ops/commands/index.js";
import { rollbackLines, rolloutLines, rolloutsLines, unneededLines } from "./canary.js";
import { buildChangeLines, checkLines, moveLines, retireLines, tallyLine } from "./changes.js";
import { buildsLines, fleetLines, workersLines } from "./fleet.js";
import { sections } from "./layout.js";
import { limitsLines, pauseChangeLines } from "./parking.js";
import { resetLines, resetRunLines } from "./reset.js";
import { retentionLines } from "./retention.js";
import { auditLines, failuresLines, historyLines, runLines, runsLines, runsOfIdLines, tasksLines } from "./runs.js";
import { scheduleLines, schedulesLines, triggeredLines } from "./schedules.js";
import { stepLines, stepsLines } from "./timeline.js";

type View<C> =
  C extends Command<infer S, infer _Args, infer Answer, infer _Progress>
    ? (answer: Answer, input: Checked<S>) => string[]
    : { [At in keyof C]: View<C[At]> };

const CANCELLING = "The run is asked to stop. It stays open until a worker of its family has run its compensation.";

const resultLines = ({ result }: { result: unknown }): string[] => JSON.stringify(result, null, 2).split("\n");

const VIEWS: { [Name in keyof typeof COMMANDS]: View<(typeof COMMANDS)[Name]> } = {
  start: runLines,
  signal: (_, { workflowId, name }) => [`Signal ${quote(name)} sent to ${quote(workflowId)}.`],
  query: resultLines,
  update: resultLines,
  cancel: [
    (run) => sections(run.status === "running" ? [CANCELLING] : [], runLines(run)),
    ({ cancelled, dryRun }) => [tallyLine(cancelled, "run", "cancelled", dryRun)],
  ],
  terminate: [runLines, ({ terminated, dryRun }) => [tallyLine(terminated, "run", "terminated", dryRun)]],
  reset: [resetRunLines, resetLines],
  retry: [runLines, ({ retried, dryRun }) => [tallyLine(retried, "run", "retried", dryRun)]],
  requeue: ({ requeued, dryRun }) => [tallyLine(requeued, "task", "requeued", dryRun)],
  fail: runLines,
  pause: pauseChangeLines,
  unpause: pauseChangeLines,
  retention: [retentionLines, retentionLines],

  status: fleetLines,
  runs: [runsOfIdLines, runsLines],
  failures: failuresLines,
  tasks: tasksLines,
  workers: workersLines,
  builds: buildsLines,
  limits: limitsLines,
  explain: runLines,
  steps: stepsLines,
  step: stepLines,
  history: historyLines,
  retirement: (answer) => retireLines({ ...answer, retired: false }),
  audit: auditLines,

  rollout: rolloutLines,
  rollouts: [rolloutLines, rolloutsLines],
  abort: rolloutLines,
  rollback: rollbackLines,
  drain: (change) => buildChangeLines(change, "drained"),
  resume: (change) => buildChangeLines(change, "resumed"),
  promote: (change, { percent }) =>
    buildChangeLines(
      change,
      percent === undefined ? "promoted" : percent > 0 ? `ramped to ${percent}%` : "without a ramp",
    ),
  check: [checkLines, checkLines],
  move: [moveLines, moveLines],
  retire: [retireLines, unneededLines],

  schedules: [scheduleLines, schedulesLines],
  scheduleSet: scheduleLines,
  schedulePause: scheduleLines,
  scheduleUnpause: scheduleLines,
  scheduleTrigger: triggeredLines,
  scheduleDelete: ({ id }) => [`Schedule ${quote(id)} is deleted. Its runs go on.`],
};

export function viewOf(name: string, form: number): View<Command> {
  return [VIEWS[name as keyof typeof VIEWS]].flat()[form] as View<Command>;
}
