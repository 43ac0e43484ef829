// What users see of pauses and limits.
import { z } from "zod";
import type { Fleet } from "../core/coverage.js";
import type { Limit } from "../core/model.js";
import { readGate } from "../core/parking.js";
import { activePauses, describePause } from "../core/pauses.js";
import { describeLimit } from "../core/permits.js";
import type { Context } from "../router/context.js";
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

function limitView(taskQueue: string, type: string, limit: Limit): LimitView {
  return {
    taskQueue,
    type,
    concurrency: limit.concurrency ?? null,
    rate: limit.rate ? { count: limit.rate.count, perSeconds: limit.rate.perMs / 1000 } : null,
    key: limit.key ?? null,
    summary: describeLimit(limit),
  };
}

export function limitViews({ queues }: Pick<Fleet, "queues">): LimitView[] {
  return queues.flatMap(({ name, limits = [] }) => limits.map(({ type, limit }) => limitView(name, type, limit)));
}

/** The declared limits, and those that only callers know, which show in the tasks that they hold back. */
export async function findLimits({ store, format }: Context, only?: string): Promise<LimitView[]> {
  const limits = limitViews({ queues: await store.queues(only) });
  for (let after: string | undefined; ; ) {
    const [gate] = await store.parkedGates({ after, limit: 1 });
    if (gate === undefined) return limits;
    const { queue, type, state } = readGate(gate);
    // This sorts behind every key of the type.
    after = state === "paused" ? gate : `${queue}\n${type}\v`;
    const isListed = limits.some((other) => other.taskQueue === queue && other.type === type);
    if (state === "paused" || isListed || queue !== (only ?? queue)) continue;
    const [first] = await store.parked(gate, format, 1);
    if (first?.policy?.limit) limits.push(limitView(queue, type, first.policy.limit));
  }
}
