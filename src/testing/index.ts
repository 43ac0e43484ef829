import type { Received } from "../core/received.js";
import { type ActivityContext, type ActivityDefinition, checkDefinition } from "../workflow/definitions.js";

export { createTestApp, type TestApp, type TestAppOptions } from "./app.js";
export { replay } from "./replay.js";

/** The same activity with another body. List it in a worker's `activities` in place of the real one. */
export function substitute<I, O>(
  activity: ActivityDefinition<I, O>,
  run: (ctx: ActivityContext, input: Received<NoInfer<I>>) => NoInfer<O> | Promise<NoInfer<O>>,
): ActivityDefinition<I, O> {
  checkDefinition("activity", activity);
  return { ...activity, run: run as ActivityDefinition<I, O>["run"] };
}
