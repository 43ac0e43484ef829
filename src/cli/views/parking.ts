import { quote } from "../../core/names.js";
import type { PauseChange } from "../../ops/commands/parking.js";
import type { LimitView, PauseView } from "../../ops/parking.js";
import { table } from "./layout.js";

export function pauseLines({ message, remedy }: PauseView): string[] {
  return [`PAUSED: ${message}`, `  ${remedy}`];
}

export function pauseChangeLines({ taskQueue, pauses, dryRun }: PauseChange): string[] {
  return [
    ...(dryRun ? ["Nothing was changed. This is how it would be:"] : []),
    ...(pauses.length > 0 ? pauses.flatMap(pauseLines) : [`Nothing is paused on queue ${quote(taskQueue)}.`]),
  ];
}

export function limitsLines({ limits }: { limits: LimitView[] }): string[] {
  return table(limits, {
    QUEUE: (limit) => limit.taskQueue,
    ACTIVITY: (limit) => limit.type,
    LIMIT: (limit) => limit.summary,
  });
}
