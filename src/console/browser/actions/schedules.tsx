// Making, changing, pausing, triggering and deleting a schedule.
import type { JSX } from "preact";
import { OVERLAPS, type Overlap } from "../../../core/schedules.js";
import type { ScheduleDetail } from "../../../ops/schedules.js";
import { Action, Opens } from "../frame/action.js";
import { Field, useForm } from "../parts/form.js";
import { typedJson } from "../parts/json.js";
import { Name, RunLink } from "../parts/names.js";
import { clock } from "../parts/plot.js";
import { Callout } from "../parts/status.js";

/** Setting replaces all that a schedule says, so a change begins with all of it, the input too. */
export function SetSchedule({ before }: { before?: ScheduleDetail }): JSX.Element {
  const [{ scheduleId, type, queue, cron, input, overlap, ...rest }, bind] = useForm({
    scheduleId: before?.id ?? "",
    type: before?.type ?? "",
    queue: before?.taskQueue ?? "",
    cron: before?.cron ?? "",
    timeZone: before?.timeZone ?? "",
    overlap: before?.overlap ?? "skip",
    catchUp: before ? `${before.catchUpSeconds}s` : "",
    input: JSON.stringify(before?.input, null, 2) ?? "",
  });
  const { value, problem } = typedJson(input);
  const activity = before?.kind === "activity" && type === before.type;
  const options = { ...rest, overlap: overlap as Overlap, input: value, activity };
  return (
    <Action
      command="scheduleSet"
      fields={scheduleId && type && queue && cron && !problem ? { scheduleId, type, queue, cron, ...options } : null}
      verb="Set"
      subject={before ? <Name>{before.id}</Name> : "a schedule"}
      about="This replaces any schedule of the id. A program that sets it at boot will replace it again."
      report={({ id, nextAt: [next] }) => `Set ${id}.${next ? ` Its next time is ${clock(next)}.` : ""}`}
    >
      {!before && <Field label="Id" {...bind("scheduleId")} />}
      <div class="side-by-side">
        <Field label="Workflow or activity" {...bind("type")} />
        <Field label="Task queue" {...bind("queue")} />
      </div>
      <div class="side-by-side">
        <Field label="Cron" placeholder="30 2 * * *" {...bind("cron")} />
        <Field label="Time zone" placeholder="UTC" {...bind("timeZone")} />
      </div>
      <div class="side-by-side">
        <Field label="While the last run is open" options={OVERLAPS} {...bind("overlap")} />
        <Field label="Catch up after an outage" placeholder="1h" {...bind("catchUp")} />
      </div>
      <Field label="Input, as JSON" placeholder="None" rows={3} problem={problem} {...bind("input")} />
    </Action>
  );
}

const PLAIN = {
  Pause: ["schedulePause", "Paused", "It starts no runs until it is unpaused. Those under way go on."],
  Unpause: [
    "scheduleUnpause",
    "Unpaused",
    "It goes on with its next time. Those within the pause are not made up for.",
  ],
  Delete: ["scheduleDelete", "Deleted", "The schedule and its counts are removed. Its runs go on."],
} as const;

export function ScheduleButton({ id, verb }: { id: string; verb: keyof typeof PLAIN }): JSX.Element {
  const [command, done, about] = PLAIN[verb];
  const dialog = (
    <Action
      {...{ command, verb, about }}
      fields={{ scheduleId: id }}
      danger={verb === "Delete"}
      subject={<Name>{id}</Name>}
      report={() => `${done} ${id}.`}
    />
  );
  return <Opens dialog={dialog}>{verb}</Opens>;
}

const OUTCOMES = {
  started: "A run has started.",
  waiting: "A run starts once the last one has closed.",
  skipped: "No run has started, since the last one is still open.",
  missed: "No run could be started.",
};

export function TriggerButton({ id }: { id: string }): JSX.Element {
  const dialog = (
    <Action
      command="scheduleTrigger"
      fields={{ scheduleId: id }}
      verb="Trigger"
      subject={<Name>{id}</Name>}
      about="It starts a run now, even in a pause, as far as its overlap allows."
      report={({ outcome, workflowId, schedule }) => (
        <Callout tone={workflowId ? "good" : "warn"} title={OUTCOMES[outcome]}>
          {outcome === "started" && <RunLink id={workflowId as string} />}
          {outcome === "missed" && <p class="text">{schedule.problem}</p>}
        </Callout>
      )}
    />
  );
  return <Opens dialog={dialog}>Trigger</Opens>;
}
