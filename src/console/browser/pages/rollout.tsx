// A queue's latest rollout: its verdict, the canary against the baseline, and the evidence.
import "./rollout.css";
import type { JSX } from "preact";
import { rate } from "../../../core/rollout/evidence.js";
import type { RolloutView } from "../../../ops/canary-view.js";
import { BeginRollout, RollBack, StopRollout } from "../actions/rollouts.js";
import { Opens } from "../frame/action.js";
import { href, type PageProps } from "../frame/address.js";
import { serverNow } from "../frame/api.js";
import { useRead } from "../frame/reads.js";
import { Command } from "../parts/command.js";
import { Empty, Facts, Heading, Loaded, Section } from "../parts/layout.js";
import { Name, QueueLink, RouteLink, RunLink } from "../parts/names.js";
import { elapsed, type Line, type Period, Plot } from "../parts/plot.js";
import { Callout, VERDICTS, Warnings } from "../parts/status.js";
import { Pager, pageOf, Table } from "../parts/table.js";
import { Time } from "../parts/time.js";
import { number, plural, words } from "../parts/words.js";

const EVIDENCE_PER_PAGE = 25;

type Evidence = RolloutView["evidence"][number];
type Trials = Evidence["canary"];

const MEASURES: Record<Evidence["measure"], string> = {
  run: "Runs",
  workflow: "Workflow tasks",
  activity: "First attempts",
};

const percentOf = (trials: Trials): number => 100 * rate(trials);
const figures = (trials: Trials): string =>
  `${number(trials.failed)} of ${number(trials.tried)} (${Number(percentOf(trials).toFixed(1))}%)`;

export function RolloutPage({ query: { queue = "", cursor } }: PageProps): JSX.Element {
  const read = useRead("rollouts", { queue });
  const { status, move } = read.data ?? {};
  const isActive = status === "running" || move?.done === false;
  const trail = [
    <a key="all" href={href("rollouts")}>
      Rollouts
    </a>,
    <QueueLink key="queue" queue={queue} />,
  ];
  return (
    <>
      <Heading title={read.data ? `${read.data.buildId} on ${queue}` : queue} trail={trail}>
        {isActive && <Opens dialog={<StopRollout queue={queue} />}>Stop</Opens>}
        {(read.error?.refused || status === "running" || status === "promoted") && (
          <Opens dialog={<RollBack queue={queue} />}>Roll back</Opens>
        )}
        {!isActive && <Opens dialog={<BeginRollout queue={queue} />}>Begin a rollout</Opens>}
      </Heading>
      <Loaded read={read}>
        {(rollout) => (
          <>
            <Verdict rollout={rollout} />
            <Warnings of={rollout.warnings} />
            <Plan rollout={rollout} />
            {rollout.shares.length > 0 && <Plots rollout={rollout} />}
            <Findings evidence={rollout.evidence} cursor={cursor} />
          </>
        )}
      </Loaded>
    </>
  );
}

function Verdict({ rollout }: { rollout: RolloutView }): JSX.Element {
  const { status, percent, reason, move, stranded, rescue, taskQueue: queue, compatibility: family } = rollout;
  return (
    <Callout tone={VERDICTS[status]} title={status === "running" ? `Running at ${percent}%` : words(status)}>
      <p class="text">{reason}</p>
      {move && (
        <p class="text">
          {move.done ? "Moved" : "Moving"} from <Name>{move.from}</Name> to <Name>{move.to}</Name>:{" "}
          {plural(move.moved, "run")}, with {number(move.skipped)} skipped. {move.problem}
        </p>
      )}
      {stranded && (
        <p>
          Left in its family:{" "}
          <a href={href("runs", { queue, family, status: "running" })}>{plural(stranded.count, "open run")}</a>, and{" "}
          <a href={href("failures", { queue, build: rollout.buildId })}>those that failed</a>.
        </p>
      )}
      {rescue.map((command) => (
        <Command key={command}>{command}</Command>
      ))}
    </Callout>
  );
}

function Plan({ rollout }: { rollout: RolloutView }): JSX.Element {
  const { taskQueue: queue, endedAt } = rollout;
  return (
    <Facts
      of={{
        Canary: <RouteLink queue={queue} family={rollout.compatibility} />,
        Baseline: <RouteLink queue={queue} family={rollout.baseline} />,
        Steps: rollout.steps.map((percent) => `${percent}%`).join(", "),
        "Bake time": elapsed(rollout.bakeSeconds * 1000),
        Begun: <Time at={rollout.startedAt} />,
        Ended: endedAt && <Time at={endedAt} />,
        "Times out": !endedAt && <Time at={rollout.timeoutAt} />,
      }}
    />
  );
}

function Plots({ rollout }: { rollout: RolloutView }): JSX.Element {
  const { samples, shares, startedAt, endedAt, buildId, baseline, percent } = rollout;
  const times = [...samples, ...shares].map(({ at }) => at.getTime());
  const period: Period = [startedAt.getTime(), Math.max(endedAt?.getTime() ?? serverNow(), ...times)];
  const line = (of: "runs" | "tasks", side: "canary" | "baseline"): Line => ({
    look: side,
    legend: (
      <>
        {words(side)} <Name>{side === "canary" ? buildId : baseline}</Name>:{" "}
        <b>{figures(samples.at(-1)?.[side][of] ?? { tried: 0, failed: 0 })}</b>
      </>
    ),
    points: samples
      .filter((sample) => sample[side][of].tried > 0)
      .map((sample) => ({ at: sample.at, percent: percentOf(sample[side][of]) })),
  });
  const share = (
    <>
      Canary <Name>{buildId}</Name>: <b>{percent}%</b>
    </>
  );
  return (
    <div class="plots">
      <Plot title="Failed runs so far" period={period} lines={[line("runs", "canary"), line("runs", "baseline")]} />
      <Plot title="Failed tasks so far" period={period} lines={[line("tasks", "canary"), line("tasks", "baseline")]} />
      <Plot title="Share of new runs" period={period} lines={[{ look: "canary", legend: share, points: shares }]} />
    </div>
  );
}

function Findings({ evidence, cursor }: { evidence: Evidence[]; cursor?: string }): JSX.Element {
  const [rows, next] = pageOf(evidence, EVIDENCE_PER_PAGE, cursor);
  return (
    <Section title="Evidence" aside={<small>What speaks most against the build comes first</small>}>
      {rows.length === 0 ? (
        <Empty>Nothing has been counted.</Empty>
      ) : (
        <Table
          rows={rows}
          id={({ measure, type }) => `${measure} ${type}`}
          columns={{
            Type: ({ type }) => <Name>{type}</Name>,
            Counted: ({ measure }) => MEASURES[measure],
            "Failed on the canary": ({ canary }) => figures(canary),
            "Failed on the baseline": ({ baseline }) => figures(baseline),
            Why: ({ problem, examples }) => (
              <div class="finding">
                <p class="text">{problem}</p>
                {examples.map((id) => (
                  <RunLink key={id} id={id} />
                ))}
              </div>
            ),
          }}
        />
      )}
      <Pager next={next} />
    </Section>
  );
}
