// A run: what is wrong or awaited, then its steps, then the runs around it.
import "./run.css";
import type { JSX } from "preact";
import { useRef } from "preact/hooks";
import { tagPairs } from "../../../core/tags.js";
import type { StepsView } from "../../../ops/timeline.js";
import type { RunView } from "../../../ops/views.js";
import { ResumeButtons } from "../actions/builds.js";
import { goesOnWithParent, RunButtons } from "../actions/run.js";
import { href, hrefWith, type PageProps, type Query } from "../frame/address.js";
import { type Read, useRead } from "../frame/reads.js";
import { Remedy } from "../parts/command.js";
import { FailureDetail, Stack } from "../parts/failure.js";
import { Json } from "../parts/json.js";
import { Facts, Heading, Loaded, Section } from "../parts/layout.js";
import { Name, QueueLink, RouteLink, RunLink } from "../parts/names.js";
import { clock, elapsed } from "../parts/plot.js";
import { Callout, DIAGNOSES, RunState } from "../parts/status.js";
import { Table } from "../parts/table.js";
import { Time } from "../parts/time.js";
import { number, words } from "../parts/words.js";
import { everyMsOf, STEPS_PER_PAGE, Steps, stepHref } from "./run-steps.js";

const RUNS_PER_PAGE = 10;

const ORIGINS: Record<RunView["origin"], string> = {
  start: "Start",
  child: "Parent",
  retry: "Retry policy",
  continue_as_new: "Continuation",
  upgrade: "Upgrade",
  operator_retry: "Operator's retry",
  reset: "Reset",
};

const MARKS: Record<StepsView["marks"][number]["type"], string> = {
  started: "Started",
  signal: "Signal",
  update: "Update",
  cancel: "Asked to cancel",
  reset: "Reset",
  moved: "Moved to",
};

export function RunPage({ query }: PageProps): JSX.Element {
  return (
    <Loaded read={useRead("explain", { workflowId: query.id ?? "", runId: query.run })}>
      {(run) => <Run key={run.runId} run={run} query={query} />}
    </Loaded>
  );
}

/** Shows the last answer until the next has come, so that turning a page moves neither the view nor the focus. */
function useSteady<T>(read: Read<T>): Read<T> {
  const last = useRef(read);
  if (read.data || read.error) last.current = read;
  return last.current;
}

function Run({ run, query }: { run: RunView; query: Query }): JSX.Element {
  const { workflowId, runId, taskQueue: queue, compatibility: family } = run;
  const page = { around: Number(query.around) || undefined, only: query.only as "open", limit: STEPS_PER_PAGE };
  const steps = useSteady(useRead("steps", { workflowId, runId, ...page }, everyMsOf(run)));
  const latest = useRead("runs", query.run ? { workflowId, limit: 1 } : null).data?.runs[0];
  const currentId = query.run ? latest?.runId : runId;
  const focus = steps.data?.focus;
  const awaited = focus?.kind === "signal" ? (focus.name as string) : undefined;
  const trail = [<QueueLink key="queue" queue={queue} />, <RouteLink key="route" queue={queue} family={family} />];
  return (
    <>
      <Heading title={workflowId} trail={[...trail, "Run"]}>
        {currentId === runId && <RunButtons run={run} awaited={awaited} />}
      </Heading>
      {latest && currentId !== runId && (
        <Callout tone="idle" title="This is an earlier run of its id">
          <p>
            <a href={href("run", { id: workflowId })}>Open the current run</a> <RunState code={latest.diagnosis.code} />
          </p>
        </Callout>
      )}
      <Diagnosis run={run} focus={focus} isCurrent={currentId === runId} />
      <About run={run} />
      {run.result !== null && (
        <Section title="Result">
          <Json of={run.result} />
        </Section>
      )}
      <Loaded read={steps}>
        {(view) => (
          <>
            <Steps run={run} view={view} query={query} canReset={currentId === runId && !goesOnWithParent(run)} />
            <Marks view={view} />
          </>
        )}
      </Loaded>
      <RunsOfId run={run} cursor={query.runs} />
    </>
  );
}

function Diagnosis(props: { run: RunView; focus?: StepsView["focus"]; isCurrent: boolean }): JSX.Element {
  const { run, focus, isCurrent } = props;
  const { code, message, stack, remedy } = run.diagnosis;
  return (
    <Callout tone={DIAGNOSES[code]} title={words(code)}>
      {focus && (
        <p>
          <a href={stepHref(focus.step)}>Step {focus.step}</a>, {focus.kind} {focus.name && <Name>{focus.name}</Name>}
          {focus.attempt > 1 && `, attempt ${focus.attempt}`}
          {focus.buildId && [", on build ", <Name key="build">{focus.buildId}</Name>]}
        </p>
      )}
      {run.error ? <FailureDetail failure={run.error} open={run.status === "failed"} /> : <p class="text">{message}</p>}
      {stack && (
        <div class="failure">
          <Stack stack={stack} open />
        </div>
      )}
      {run.progress?.checkpoints.map(({ taskId, type, checkpoint, at }, index) => (
        <details key={taskId} class="checkpoint" open={index === 0}>
          <summary>
            Checkpoint of <Name>{type}</Name>, <Time at={at} />
          </summary>
          <Json of={checkpoint} />
        </details>
      ))}
      {isCurrent && <Remedy text={remedy} />}
      {code === "no_compatible_worker" && <ResumeButtons queue={run.taskQueue} family={run.compatibility} />}
    </Callout>
  );
}

function About({ run }: { run: RunView }): JSX.Element {
  const { workflowId: id, previousRunId, nextRunId, parentWorkflowId, closedAt, progress } = run;
  const tags = tagPairs(run.tags);
  return (
    <Facts
      of={{
        [words(run.kind)]: <Name>{run.type}</Name>,
        Started: <Time at={run.startedAt} />,
        Begins: run.beginsAt && <Time at={run.beginsAt} />,
        Closed: closedAt && <Time at={closedAt} />,
        Took: closedAt && elapsed(closedAt.getTime() - run.startedAt.getTime()),
        "Fan-out": progress?.steps && `${number(progress.steps.done)} of ${number(progress.steps.total)} done`,
        "Pinned by": run.pinnedBy,
        Priority: run.priority !== "normal" && run.priority,
        Attempt: run.attempt > 1 && run.attempt,
        "Unread signals": run.unreadSignals,
        Parent: parentWorkflowId && <RunLink id={parentWorkflowId} run={run.parentRunId} />,
        [`${ORIGINS[run.origin]} after`]: previousRunId && (
          <a href={href("run", { id, run: previousRunId })}>Previous run</a>
        ),
        "Followed by": nextRunId && <a href={href("run", { id, run: nextRunId })}>Next run</a>,
        "Run id": <Name>{run.runId}</Name>,
        Tags: tags.length > 0 && (
          <ul class="tags">
            {tags.map((tag) => (
              <li key={tag}>
                <a href={href("runs", { tags: tag })}>
                  <Name>{tag}</Name>
                </a>
              </li>
            ))}
          </ul>
        ),
      }}
    />
  );
}

function Marks({ view: { marks, earlierMarks } }: { view: StepsView }): JSX.Element {
  const aside = earlierMarks > 0 && <small>{number(earlierMarks)} earlier ones are left out</small>;
  return (
    <Section title="Input and signals" aside={aside}>
      <ol class="card marks">
        {marks.map(({ type, at, name, excerpt }, index) => (
          <li key={index}>
            <time dateTime={at.toISOString()}>{clock(at)}</time>
            <span>
              {MARKS[type]} {name && <Name>{name}</Name>}
            </span>
            <code>{excerpt}</code>
          </li>
        ))}
      </ol>
    </Section>
  );
}

function RunsOfId({ run: { workflowId, runId }, cursor }: { run: RunView; cursor?: string }): JSX.Element | null {
  const { data } = useSteady(useRead("runs", { workflowId, cursor, limit: RUNS_PER_PAGE }));
  if (!data || (data.runs.length < 2 && !cursor)) return null;
  return (
    <Section title="Runs of this id">
      <Table
        rows={data.runs}
        id={(run) => run.runId}
        columns={{
          Run: (run) =>
            run.runId === runId ? (
              <b>This run</b>
            ) : (
              <a href={href("run", { id: workflowId, run: run.runId })}>
                <Name>{run.runId}</Name>
              </a>
            ),
          State: (run) => <RunState code={run.diagnosis.code} />,
          "Begun by": (run) => ORIGINS[run.origin],
          Family: (run) => <Name>{run.compatibility}</Name>,
          Started: (run) => <Time at={run.startedAt} />,
        }}
      />
      <nav class="pager" aria-label="Pages of runs">
        {cursor && (
          <a class="button" href={hrefWith({ runs: null })}>
            Latest runs
          </a>
        )}
        {data.nextCursor && (
          <a class="button" href={hrefWith({ runs: data.nextCursor })}>
            Earlier runs
          </a>
        )}
      </nav>
    </Section>
  );
}
