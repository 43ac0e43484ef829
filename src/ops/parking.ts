// What users see of pauses and limits.
import { z } from "zod";
import type { Fleet } from "../core/coverage.js";
import { activePauses, describePause } from "../core/pauses.js";
import { describeLimit } from "../core/permits.js";
import { count, text, time, view } from "./schema.js";
import { date } from "./views.js";

export const PauseView = view("Pause", {
  taskQueue: text,
  type: text.nullable().describe("Null: every activity of the queue."),
  pausedAt: time,
  endsAt: time.nullable(),
  message: text,
  remedy: text,
});
export type PauseView = z.infer<typeof PauseView>;

export function pauseViews({ queues, now }: Pick<Fleet, "queues" | "now">): PauseView[] {
  return queues.flatMap((queue) =>
    activePauses(queue, now).map((pause) => ({
      taskQueue: queue.name,
      type: pause.type ?? null,
      pausedAt: new Date(pause.since),
      endsAt: date(pause.until),
      ...describePause(queue.name, pause),
    })),
  );
}

export const LimitView = view("Limit", {
  taskQueue: text,
  type: text,
  concurrency: count.nullable(),
  rate: z.object({ count, perSeconds: z.number() }).nullable(),
  key: text.nullable().describe("The field of the input for each of whose values it holds."),
  summary: text,
});
export type LimitView = z.infer<typeof LimitView>;

export function limitViews({ queues }: Pick<Fleet, "queues">): LimitView[] {
  return queues.flatMap(({ name, limits = [] }) =>
    limits.map(({ type, limit }) => ({
      taskQueue: name,
      type,
      concurrency: limit.concurrency ?? null,
      rate: limit.rate ? { count: limit.rate.count, perSeconds: limit.rate.perMs / 1000 } : null,
      key: limit.key ?? null,
      summary: describeLimit(limit),
    })),
  );
}
