import { z } from "zod";
import { decodePayload } from "../../core/payload.js";
import { OVERLAPS, type Schedule, scheduleNotFound, workflowIdAt } from "../../core/schedules.js";
import { type Call, command } from "../command.js";
import { choice, duration, name, optional, page, payload } from "../fields.js";
import { readPage } from "../paging.js";
import { ScheduleDetail, ScheduleView, scheduleSpec, scheduleView } from "../schedules.js";
import { nextCursor, note, text, view } from "../schema.js";
import { askKind } from "./start.js";

const scheduleId = name.describe("a schedule's id");
const BY_ID = ["scheduleId"] as const;
const onOne = {
  args: BY_ID,
  input: { scheduleId },
  output: ScheduleView,
  refusals: ["schedule_not_found" as const],
  audit: BY_ID,
};

function changed(call: Call, schedule: Schedule): ScheduleView {
  call.count = 1;
  return scheduleView(schedule);
}

export const schedules = [
  command({
    summary: "Show one schedule, with its input",
    endpoint: ["GET /api/schedules/{id}", "readSchedule"],
    args: BY_ID,
    input: { scheduleId },
    output: ScheduleDetail,
    refusals: ["schedule_not_found"],
    async run({ scheduleId }, { router }) {
      const [schedule] = await router.context.store.schedules({ id: scheduleId }, { limit: 1 });
      if (!schedule) throw scheduleNotFound(scheduleId);
      return { ...scheduleView(schedule), input: decodePayload(schedule.input) };
    },
  }),
  command({
    summary: "List the schedules, with their next times and what they skipped or missed",
    endpoint: ["GET /api/schedules", "listSchedules"],
    input: page,
    output: view("Schedules", { schedules: z.array(ScheduleView), nextCursor, note }),
    async run(input, { router }) {
      const { store } = router.context;
      const [found, nextCursor] = await readPage(
        input,
        (page) => store.schedules({ brief: true }, page),
        ({ id }) => id,
      );
      if (found.length > 0) return { schedules: found.map(scheduleView), nextCursor };
      return { schedules: [], nextCursor, note: "There are no schedules." };
    },
  }),
] as const;

export const scheduleSet = command({
  summary: "Create a schedule, or change it; a paused one stays paused",
  endpoint: ["POST /api/schedules/{id}", "setSchedule"],
  args: ["scheduleId", "type"],
  input: {
    scheduleId,
    type: name,
    queue: name.describe("the task queue of its runs"),
    cron: z.string().describe('its times, such as "30 2 * * *"; seconds may come first'),
    timeZone: optional(name, "such as Europe/Berlin; default UTC"),
    overlap: optional(choice(OVERLAPS), "for a time while the last run is open, by default skip"),
    catchUp: optional(duration, "after an outage, start the times up to this long ago; default 1h"),
    input: payload,
    activity: optional(z.boolean(), "the type is an activity, where no worker of the queue says so"),
  },
  output: ScheduleView,
  audit: ["scheduleId", "type", "queue", "cron", "timeZone", "overlap", "catchUp"],
  async run({ scheduleId, type, input, activity, ...options }, call) {
    const kind = activity ? "activity" : await askKind(call, options.queue, type);
    return changed(call, await call.router.schedules.set(scheduleSpec(scheduleId, type, input, { ...options, kind })));
  },
});

export const schedulePause = command({
  summary: "Start no runs until it is unpaused; those under way go on",
  endpoint: ["POST /api/schedules/{id}/pause", "pauseSchedule"],
  ...onOne,
  run: async ({ scheduleId }, call) => changed(call, await call.router.schedules.pause(scheduleId)),
});

export const scheduleUnpause = command({
  summary: "Go on with its next time; those within the pause are not made up for",
  endpoint: ["POST /api/schedules/{id}/unpause", "unpauseSchedule"],
  ...onOne,
  run: async ({ scheduleId }, call) => changed(call, await call.router.schedules.unpause(scheduleId)),
});

const Triggered = view("Triggered", {
  outcome: z.enum(["started", "waiting", "skipped", "missed"]),
  workflowId: text.nullable().describe("Of the run that has started, or will."),
  schedule: ScheduleView,
});
export type Triggered = z.infer<typeof Triggered>;

export const scheduleTrigger = command({
  summary: "Start a run now, even in a pause, as far as its overlap allows; exits 1 if there will be none",
  endpoint: ["POST /api/schedules/{id}/trigger", "triggerSchedule"],
  ...onOne,
  output: Triggered,
  no: ({ workflowId }) => workflowId === null,
  async run({ scheduleId }, call): Promise<Triggered> {
    const { schedule, at } = await call.router.schedules.trigger(scheduleId);
    const workflowId = workflowIdAt(schedule, at);
    if (schedule.waiting.includes(at)) return { outcome: "waiting", workflowId, schedule: changed(call, schedule) };
    const [run] = await call.router.context.store.heads([workflowId]);
    if (run) return { outcome: "started", workflowId, schedule: changed(call, schedule) };
    call.refused = true;
    const outcome = schedule.missed.lastAt === at ? "missed" : "skipped";
    return { outcome, workflowId: null, schedule: scheduleView(schedule) };
  },
});

export const scheduleDelete = command({
  summary: "Remove a schedule; its runs go on",
  endpoint: ["DELETE /api/schedules/{id}", "deleteSchedule"],
  ...onOne,
  run: async ({ scheduleId }, call) => ({
    ...changed(call, await call.router.schedules.delete(scheduleId)),
    nextAt: [],
  }),
});
