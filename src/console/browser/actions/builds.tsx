// Drain, resume and promote.
import type { JSX } from "preact";
import { useState } from "preact/hooks";
import type { BuildView } from "../../../ops/fleet.js";
import { shares } from "../../../ops/fleet-rules.js";
import type { BuildChange } from "../../../ops/rollout.js";
import { Action, Opens } from "../frame/action.js";
import { useRead } from "../frame/reads.js";
import { Remedy } from "../parts/command.js";
import { Examples } from "../parts/examples.js";
import { Name } from "../parts/names.js";
import { Shares } from "../parts/routes.js";
import { Callout } from "../parts/status.js";
import { number, plural } from "../parts/words.js";

interface Target {
  queue: string;
  buildId: string;
}

const subjectOf = ({ queue, buildId }: Target): JSX.Element => (
  <>
    <Name>{buildId}</Name> on <Name>{queue}</Name>
  </>
);

function effect({ dryRun, uncovered, drainIntent, leasedTasks, newRuns }: BuildChange): JSX.Element {
  return (
    <>
      {uncovered.map((route) => (
        <Callout
          key={route.compatibility}
          tone="bad"
          title={
            <>
              <Name>{route.compatibility}</Name> {dryRun ? "would have" : "has"} no worker
            </>
          }
        >
          <p>
            {plural(route.openRuns, "open run")} and {plural(route.readyTasks, "ready task")}, such as{" "}
            <Examples ids={route.examples} />
          </p>
          {!dryRun && <Remedy text={route.remedy} />}
        </Callout>
      ))}
      {uncovered.length === 0 && (
        <Callout tone="good" title={`All open work of this build ${dryRun ? "would have" : "has"} a worker`} />
      )}
      {drainIntent === "draining" && <p>It holds {plural(leasedTasks, "leased task")} now.</p>}
      <h3>Where new runs {dryRun ? "would go" : "go"}</h3>
      <Shares of={newRuns} />
    </>
  );
}

/** Says how things stand now, which need not be what was asked for. */
function report(change: BuildChange, done = ""): JSX.Element | string {
  if (change.uncovered.length > 0)
    return (
      <>
        {done && <p class="text">{done}</p>}
        {effect(change)}
      </>
    );
  const going = [...shares(change.newRuns)].map(([family, percent]) => `${number(percent)}% to ${family}`);
  return `${done} New runs go ${going.join(" and ")}.`.trimStart();
}

function Drain(target: Target): JSX.Element {
  return (
    <Action
      command="drain"
      fields={target}
      verb="Drain"
      subject={subjectOf(target)}
      about="Its workers take no more tasks. They may finish those that they hold."
      preview={effect}
      report={(change) => report(change, `Drained ${target.buildId}.`)}
    />
  );
}

function Resume(target: Target): JSX.Element {
  return (
    <Action
      command="resume"
      fields={target}
      verb="Resume"
      subject={subjectOf(target)}
      about="Its workers take tasks again."
      preview={effect}
      report={(change) => report(change, `Resumed ${target.buildId}.`)}
    />
  );
}

function Promote(target: Target): JSX.Element {
  const [percent, setPercent] = useState(100);
  const [force, setForce] = useState(false);
  const fields = { ...target, percent: percent === 100 ? undefined : percent, force: force || undefined };
  return (
    <Action
      command="promote"
      fields={Number.isNaN(percent) ? null : fields}
      verb="Promote"
      subject={subjectOf(target)}
      about="New runs go to its family. Open runs stay where they are."
      preview={effect}
      report={(change) => report(change)}
    >
      <label>
        Percent of new runs
        <input
          type="number"
          min="0"
          max="100"
          step="any"
          required
          defaultValue="100"
          onInput={(event) => setPercent(event.currentTarget.valueAsNumber)}
        />
        <small>100 makes its family the default. 0 ends its ramp.</small>
      </label>
      <label class="choice">
        <input type="checkbox" checked={force} onInput={() => setForce(!force)} />
        Force it, even if it lacks a type in use
      </label>
    </Action>
  );
}

export function BuildButtons({ queue, build }: { queue: string; build: BuildView }): JSX.Element {
  const target = { queue, buildId: build.buildId };
  const drained = build.drainIntent === "draining";
  return (
    <div class="actions">
      <Opens dialog={<Promote {...target} />}>Promote</Opens>
      <Opens dialog={drained ? <Resume {...target} /> : <Drain {...target} />}>{drained ? "Resume" : "Drain"}</Opens>
    </div>
  );
}

/** For the drained builds whose workers could take over an uncovered route at once. */
export function ResumeButtons({ queue, family }: { queue: string; family: string }): JSX.Element {
  const builds = (useRead("builds", { queue }).data?.buildIds ?? [])
    .filter((build) => build.drainIntent === "draining" && build.drainingWorkerCount > 0)
    .filter((build) => build.routes.some((route) => route.compatibility === family && route.cause));
  return (
    <div class="actions">
      {builds.map(({ buildId }) => (
        <Opens key={buildId} primary dialog={<Resume queue={queue} buildId={buildId} />}>
          Resume <Name>{buildId}</Name>
        </Opens>
      ))}
    </div>
  );
}
