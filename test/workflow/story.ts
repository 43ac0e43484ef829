import { expect } from "vitest";
import { applyDecision } from "../../src/core/decisions.js";
import type { Decision, News } from "../../src/core/events.js";
import { cancel, tell } from "../../src/core/runs.js";
import type { WorkflowContext } from "../../src/workflow/context.js";
import { defineActivity, defineSignal, defineWorkflow } from "../../src/workflow/definitions.js";
import { isObstacle, Replay } from "../../src/workflow/replay.js";
import { begun, draftAt } from "../core/support.js";

export type Code = (ctx: WorkflowContext) => unknown;

export const a = defineActivity<unknown>({ name: "a" });
export const b = defineActivity<unknown>({ name: "b" });
export const go = defineSignal<unknown>("go");
export const kid = defineWorkflow({ name: "kid", run: () => {} });

const stamp = { taskId: "t", fence: 2, workerId: "w1", buildId: "b1", family: "f1" };
const replayOf = (run: Code) => new Replay(defineWorkflow({ name: "story", run }));

export const done = (step: number, result?: unknown): News => {
  return { type: "activity_completed", step, attempt: 1, result: JSON.stringify(result), ...stamp };
};
export const failed = (step: number, message: string): News => {
  return { type: "activity_failed", step, attempt: 3, error: { name: "Error", message } };
};
export const fired = (step: number): News => ({ type: "timer_fired", step });
export const sent = (input: unknown, name = "go"): News => {
  return { type: "signal_received", name, input: JSON.stringify(input) };
};
export const cancelled: News = { type: "cancel_requested" };

/** One run, written by the real rules with no store. Each decision is made warm and cold, and the two must agree. */
export function story(code: Code, runId?: string, gapMs = 100) {
  const { state } = begun("story", undefined, runId);
  const warm = replayOf(code);
  let now = 1000;
  let last: ReturnType<typeof draftAt> | undefined;

  const self = {
    state,
    warm,
    replayOn: (other: Code) => replayOf(other).decide(state.events),
    /** Each event comes `gapMs` after the last. */
    add(...news: News[]) {
      for (const event of news) {
        now += gapMs;
        if (event === cancelled) cancel(draftAt(now, state), state);
        else tell(draftAt(now, state), state, event);
      }
    },
    commit(decision: Decision) {
      last = draftAt(now, state);
      applyDecision(last, state, decision, stamp);
    },
    successor: () => (last?.state === state ? undefined : last?.state),
    async decide(...news: News[]) {
      self.add(...news);
      const decision = await warm.decide(state.events);
      if (isObstacle(decision)) throw new Error(decision.message);
      expect(await self.replayOn(code)).toEqual(decision);
      self.commit(decision);
      return decision;
    },
    /** The names of the activities that were scheduled. */
    calls: () => state.events.flatMap((event) => (event.type === "activity_scheduled" ? event.name : [])),
    /** Decides at the start and after each event, and gives the result. */
    async play(...news: News[]) {
      await self.decide();
      for (const event of news) await self.decide(event);
      return JSON.parse(state.run.result ?? "null");
    },
  };
  return self;
}
