import { formatDuration } from "../../core/duration.js";
import type { RetentionView } from "../../ops/commands/retention.js";
import { count } from "./layout.js";

export function retentionLines({ retentionSeconds, previousSeconds, expiredRuns, dryRun }: RetentionView): string[] {
  const [now, before] = [retentionSeconds, previousSeconds].map((seconds) => seconds && formatDuration(seconds * 1000));
  return [
    `Closed runs ${dryRun ? "would be" : "are"} kept for ${now}${before ? `, in place of ${before}` : ""}.`,
    `That ${dryRun ? "would remove" : "removes"} ${count(expiredRuns, "run")} now.`,
  ];
}
