import type { Task } from "./model.js";

/** Whether the task waits out the delay of its run's start. */
export function awaitsBeginning({ state, at, beginsAt }: Task): boolean {
  return state === "delayed" && at === beginsAt;
}
