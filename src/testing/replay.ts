import { z } from "zod";
import { KinrouteError, toFailure } from "../core/errors.js";
import type { HistoryEvent } from "../core/events.js";
import { invalid, quote } from "../core/names.js";
import { fromWire, toWire } from "../ops/spelling.js";
import type { EventView } from "../ops/views.js";
import { checkDefinition, type WorkflowDefinition } from "../workflow/definitions.js";
import { isObstacle, Replay } from "../workflow/replay.js";

const savedEvent = z.looseObject({ index: z.number(), type: z.string(), at: z.iso.datetime() });
const savedHistory = z.object({
  workflow_id: z.string(),
  events: z.array(savedEvent),
  next_cursor: z.string().nullish(),
});

const EXPECTED = 'Expected what "kinroute history <id> --json" prints, or what app.ops.history gives.';

/**
 * Runs a workflow's code against a recorded history, given as JSON text, as its bytes or parsed. It runs no
 * activity. Rejects with the code `replay_diverged` at the first step that differs.
 */
export async function replay(workflow: WorkflowDefinition, history: unknown): Promise<void> {
  checkDefinition("workflow", workflow);
  const saved = savedHistory.safeParse(toWire(parse(history)));
  if (!saved.success) throw invalid(`This is not a history. ${EXPECTED}`);
  const { workflow_id, events, next_cursor } = saved.data;
  const run = `Run ${quote(workflow_id)}`;
  if (next_cursor || events[0]?.type !== "run_started" || events.some((event, index) => event.index !== index)) {
    throw invalid(`${run} has more events than these. Save its whole history, without a limit or a cursor.`);
  }
  if (events[0].name !== workflow.name) {
    throw invalid(`${run} is a run of ${quote(String(events[0].name))}, not of ${quote(workflow.name)}.`);
  }
  const outcome = await new Replay(workflow).decide(events.map(toEvent));
  if (isObstacle(outcome)) {
    throw new KinrouteError("replay_diverged", `${run} does not replay on this code. ${outcome.message}`);
  }
}

function parse(history: unknown): unknown {
  const text = history instanceof Uint8Array ? new TextDecoder().decode(history) : history;
  try {
    return typeof text === "string" ? JSON.parse(text.trim()) : text;
  } catch (error) {
    throw invalid(`The history is not JSON in UTF-8: ${quote(toFailure(error).message)}. ${EXPECTED}`);
  }
}

/** Undoes `toWire` and `eventView`. */
function toEvent(saved: z.infer<typeof savedEvent>): HistoryEvent {
  const { taskQueue, input, result, ...shown } = fromWire(saved) as EventView;
  const fields = Object.entries(shown).map(([key, value]) => [key, value instanceof Date ? value.getTime() : value]);
  return {
    ...Object.fromEntries(fields),
    ...(shown.type === "update_received" && { type: "signal_received", update: true }),
    queue: taskQueue,
    input: JSON.stringify(input),
    result: JSON.stringify(result),
  };
}
