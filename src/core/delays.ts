import type { Start, Task } from "./model.js";

/** Whether the task waits out the delay of its run's start. */
export function awaitsBeginning({ state, at, beginsAt }: Task): boolean {
  return state === "delayed" && at === beginsAt;
}

/** When a delayed start begins, while that lies ahead. A reset keeps it, unlike the backoff of a retry run. */
export function delayedUntil({ attempt, beginsAt = 0 }: Start, now: number): number | undefined {
  return attempt === 1 && beginsAt > now ? beginsAt : undefined;
}
