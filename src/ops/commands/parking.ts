import { z } from "zod";
import { defines, isStale } from "../../core/admission.js";
import type { QueueRecord } from "../../core/model.js";
import { invalid, quote } from "../../core/names.js";
import * as rules from "../../core/pauses.js";
import { blankQueue } from "../../core/queues.js";
import { type Call, command } from "../command.js";
import { dryRun, duration, name, only, optional } from "../fields.js";
import { findUnknown, listNames, requireKnown } from "../mistyped.js";
import { findLimits, LimitView, PauseView, pauseViews } from "../parking.js";
import { note, text, texts, view } from "../schema.js";

const PauseChange = view("PauseChange", {
  taskQueue: text,
  dryRun: z.boolean(),
  pauses: z.array(PauseView).describe("Those that hold on the queue afterwards."),
  outdatedWorkers: texts.describe("Those whose Kinroute is too old to obey a pause."),
  warnings: texts,
});
export type PauseChange = z.infer<typeof PauseChange>;

const target = { queue: name, type: optional(name, "only this activity"), dryRun };

export const pause = command({
  summary: "Hold a task queue's activities, or one type, in every build; those under way finish",
  endpoint: ["POST /api/task-queues/{queue}/pause", "pauseQueue"],
  args: ["queue"],
  input: { ...target, for: optional(duration, "end by itself after this long, such as 30m") },
  output: PauseChange,
  refusals: ["unknown_queue"],
  audit: ["queue", "type", "for"],
  check(input) {
    if (input.for === 0) throw invalid("A pause of no length would hold nothing. Give a duration such as 30m.");
  },
  async run({ queue, type, for: forMs }, call) {
    const { registry, parking, context } = call.router;
    const record = await changePauses(call, queue, (before, now) => rules.pause(before, type, forMs, now));
    if (!call.dryRun) {
      await registry.replaceEpochs(queue);
      // The pause holds already, and sweepers park what this leaves.
      await parking.park(queue, type).catch(() => {});
    }
    const now = context.store.now();
    const workers = await context.store.workers({ queue });
    const live = workers.filter((worker) => !isStale(worker, now));
    const able = live.filter((worker) => defines(worker, { kind: "activity", type }));
    const outdatedWorkers = able.filter(rules.ignoresPauses).map(({ id }) => id);
    const warnings: string[] = [];
    if (outdatedWorkers.length > 0) {
      warnings.push(
        `The workers ${listNames(outdatedWorkers)} have a Kinroute that knows no pauses, and go on taking these activities. Drain their builds to stop them.`,
      );
    }
    if (type !== undefined && live.length > 0 && able.length === 0) {
      const known = listNames(live.flatMap((worker) => worker.types?.activity ?? [])) || "none";
      warnings.push(`No worker of queue ${quote(queue)} has the activity ${quote(type)}. They have ${known}.`);
    }
    return { ...describe(call, record), outdatedWorkers, warnings };
  },
});

export const unpause = command({
  summary: "End the pause of one type, or every pause of a task queue",
  endpoint: ["POST /api/task-queues/{queue}/unpause", "unpauseQueue"],
  args: ["queue"],
  input: target,
  output: PauseChange,
  refusals: ["unknown_queue"],
  audit: ["queue", "type"],
  async run({ queue, type }, call) {
    let ended = 0;
    const record = await changePauses(call, queue, (before, now) => {
      const after = rules.unpause(before, type, now);
      ended = rules.activePauses(before, now).length - rules.activePauses(after, now).length;
      return after;
    });
    // Sweepers bring back what this leaves.
    if (!call.dryRun) await call.router.parking.openGates().catch(() => {});
    call.count = ended;
    const what = type === undefined ? "no pause" : `no pause of its own for ${quote(type)}`;
    const warnings = ended > 0 ? [] : [`Queue ${quote(queue)} had ${what}, so nothing has changed.`];
    return { ...describe(call, record), outdatedWorkers: [], warnings };
  },
});

export const limits = command({
  summary: "List the limits on activities",
  endpoint: ["GET /api/limits", "listLimits"],
  input: { queue: only.queue },
  output: view("Limits", { limits: z.array(LimitView), note }),
  async run({ queue }, { router }) {
    const limits = await findLimits(router.context, queue);
    if (limits.length > 0) return { limits };
    return {
      limits,
      note:
        (await findUnknown(router, { queue }))?.message ?? "No worker has declared a limit, and no task waits for one.",
    };
  },
});

/** Gives the record as it is afterwards or, on a dry run, would be. */
async function changePauses(
  call: Call,
  name: string,
  change: (queue: QueueRecord, now: number) => QueueRecord,
): Promise<QueueRecord> {
  const { registry, context } = call.router;
  await requireKnown(call.router, { queue: name });
  if (call.dryRun) {
    const [record = blankQueue(name)] = await context.store.queues(name);
    return change(record, context.store.now());
  }
  const record = await registry.changeQueue(name, (before, _, now) => change(before, now), true);
  call.count = 1;
  return record;
}

function describe({ router, dryRun }: Call, record: QueueRecord): Pick<PauseChange, "taskQueue" | "dryRun" | "pauses"> {
  return { taskQueue: record.name, dryRun, pauses: pauseViews({ queues: [record], now: router.context.store.now() }) };
}
