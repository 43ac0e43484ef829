// How far an open run has come, for `explain`.
import { z } from "zod";
import { type HistoryEvent, isCommand, isOutcome } from "../core/events.js";
import type { Task } from "../core/model.js";
import { decodePayload } from "../core/payload.js";
import { kindOf } from "../core/steps/index.js";
import type { Store } from "../store/store.js";
import { count, text, time } from "./schema.js";

const CHECKPOINTS_SHOWN = 20;

export const Progress = z.object({
  steps: z
    .object({ done: count, total: count })
    .nullable()
    .describe("Of a fan-out: its activities and children since the run last had none open."),
  checkpoints: z
    .array(z.object({ taskId: text, type: text, checkpoint: z.unknown(), at: time }))
    .describe(`Of its open activities: the latest ${CHECKPOINTS_SHOWN}.`),
});
export type Progress = z.infer<typeof Progress>;

export function countFanOut(events: HistoryEvent[]): Progress["steps"] {
  const open = new Set<number>();
  let total = 0;
  for (const event of events) {
    if (isCommand(event) && kindOf(event).isWork) {
      total = open.size === 0 ? 1 : total + 1;
      open.add(event.step);
    } else if (isOutcome(event)) {
      open.delete(event.step);
    } else if (event.type === "steps_dropped") {
      for (const step of event.steps) if (open.delete(step)) total--;
    }
  }
  return open.size > 0 && total > 1 ? { done: total - open.size, total } : null;
}

/** The tasks come without the values, which for a large fan-out would not fit in memory. */
export async function readCheckpoints(store: Store, tasks: Task[]): Promise<Progress["checkpoints"]> {
  const latestFirst = (a: Task, b: Task): number => (b.checkpoint?.at ?? 0) - (a.checkpoint?.at ?? 0);
  const latest = tasks.filter((task) => task.checkpoint).sort(latestFirst);
  const whole = await store.tasks(latest.slice(0, CHECKPOINTS_SHOWN).map(({ id }) => id));
  return whole
    .sort(latestFirst)
    .flatMap(({ id, type, checkpoint }) =>
      checkpoint
        ? { taskId: id, type, checkpoint: decodePayload(checkpoint.value) ?? null, at: new Date(checkpoint.at) }
        : [],
    );
}
