import { expect, test } from "vitest";
import { eventView } from "../../src/ops/views.js";

test("a history shows times as dates, and the step that met the limit as a number", () => {
  expect(eventView({ type: "timer_started", step: 1, durationMs: 5, dueAt: 9, at: 4 }, 2).dueAt).toEqual(new Date(9));
  expect(eventView({ type: "workflow_decided", seen: 1, fullAt: 25_001, at: 4 }, 1).fullAt).toBe(25_001);
});
