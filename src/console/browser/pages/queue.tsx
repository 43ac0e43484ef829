// A task queue: its routes, where its new runs go, and its builds.
import type { JSX } from "preact";
import type { BuildsView, BuildView, FleetView, NewRunsView } from "../../../ops/fleet.js";
import { canaryOf } from "../../../ops/fleet-rules.js";
import { BuildButtons } from "../actions/builds.js";
import { href, type PageProps } from "../frame/address.js";
import { useRead } from "../frame/reads.js";
import { Attention } from "../parts/attention.js";
import { Empty, Heading, Loaded, Section } from "../parts/layout.js";
import { Name } from "../parts/names.js";
import { Families, listOf, RouteTable, Shares } from "../parts/routes.js";
import { Badge, type Tone } from "../parts/status.js";
import { Count, Table } from "../parts/table.js";
import { Time } from "../parts/time.js";
import { number, words } from "../parts/words.js";

const TONES: Record<BuildView["rolloutStatus"], Tone> = {
  active: "good",
  draining: "warn",
  stale_only: "bad",
  no_workers: "idle",
};
const REASONS: Partial<Record<NewRunsView["pinnedBy"], string>> = {
  promotion: "Set by a promotion or a ramp. A start that names a family still gets that one.",
  fleet: "The queue's default. A start that names a family, or whose process has one, gets that one.",
  default: "No worker has ever registered on this queue.",
};

export function QueuePage({ query: { queue = "", cursor } }: PageProps): JSX.Element {
  const [builds, fleet] = [useRead("builds", { queue }), useRead("status", {})];
  return (
    <>
      <Heading
        title={queue}
        trail={[
          <a key="up" href={href("")}>
            Overview
          </a>,
          "Task queue",
        ]}
      >
        <a class="button" href={href("runs", { queue })}>
          Runs
        </a>
        <a class="button" href={href("tasks", { queue })}>
          Tasks
        </a>
        <a class="button" href={href("rollout", { queue })}>
          Rollout
        </a>
      </Heading>
      <Loaded read={builds}>
        {(view) => (
          <Loaded read={fleet}>
            {(fleet) => (
              <>
                <Routes view={view} fleet={fleet} cursor={cursor} />
                <Section title="Builds">
                  {view.buildIds.length > 0 ? <Builds {...view} /> : <Empty>{view.note}</Empty>}
                </Section>
              </>
            )}
          </Loaded>
        )}
      </Loaded>
    </>
  );
}

function Routes({ view, fleet, cursor }: { view: BuildsView; fleet: FleetView; cursor?: string }): JSX.Element | null {
  const { taskQueue: queue, newRuns } = view;
  const own = <T extends { taskQueue: string }>(all: T[]): T[] => all.filter(({ taskQueue }) => taskQueue === queue);
  const routes = own(fleet.routes);
  if (routes.length === 0) return null;
  return (
    <>
      <Attention routes={routes} pauses={own(fleet.pauses)} rollouts={own(fleet.rollouts)} scope={{ queue }} />
      <Section title="Routes">
        <RouteTable routes={routes} newRuns={() => newRuns} cursor={cursor} ofOneQueue />
      </Section>
      <Section title="Where new runs go">
        <div class="card padded">
          <Shares of={newRuns} />
          <small>{REASONS[newRuns.pinnedBy]}</small>
        </div>
      </Section>
    </>
  );
}

function Builds({ taskQueue: queue, buildIds, newRuns }: BuildsView): JSX.Element {
  const workers = (build: BuildView): string =>
    (["active", "draining", "stale"] as const)
      .filter((status) => build[`${status}WorkerCount`] > 0)
      .map((status) => `${number(build[`${status}WorkerCount`])} ${status}`)
      .join(", ");
  return (
    <Table
      rows={buildIds.toReversed()}
      id={(build) => build.buildId}
      numeric={["Leased"]}
      columns={{
        Build: ({ buildId }) => (
          <>
            <Name>{buildId}</Name>
            {canaryOf(newRuns)?.buildId === buildId && <span class="share">canary</span>}
          </>
        ),
        Status: ({ rolloutStatus }) => <Badge tone={TONES[rolloutStatus]}>{words(rolloutStatus)}</Badge>,
        Family: (build) => <Families {...build} />,
        Workers: (build) =>
          workers(build) ? <a href={href("workers", { queue, buildId: build.buildId })}>{workers(build)}</a> : "none",
        Leased: ({ buildId, leasedTasks }) => <Count of={leasedTasks} to={listOf("leased", { queue, buildId })} />,
        "Last claim": (build) => <Time at={build.lastClaimAt} />,
        Heartbeat: (build) => <Time at={build.lastHeartbeatAt} />,
        Actions: (build) => <BuildButtons queue={queue} build={build} />,
      }}
    />
  );
}
