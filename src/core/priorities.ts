// The order in which waiting tasks are taken. A route's queues keep their hints in order, so whatever is to go sooner or
// later travels on a branch: another pair of queues, made at its first use.
import {
  type ListedRoute,
  PRIORITIES,
  type Prioritised,
  type Priority,
  type Route,
  routeKey,
  type Task,
} from "./model.js";
import { checkChoice } from "./names.js";

export interface Branch extends Route, Prioritised {
  /** It carries second hints, for tasks that lost their lease or were called from a gate, or for later steps and lost hints. */
  ahead?: "lost" | "next";
}

/** From the first to be served to the last. */
const ORDER = PRIORITIES.flatMap((priority) =>
  (["lost", "next", undefined] as const).map((ahead) => ({
    ...(priority !== "normal" && { priority }),
    ...(ahead && { ahead }),
  })),
);
const NAMES = ORDER.map(branchName);

export function checkPriority(given: unknown): Priority | undefined {
  return checkChoice("priority", given, PRIORITIES);
}

export function storedPriority(priority: Priority | undefined): Prioritised["priority"] {
  return priority === "normal" ? undefined : priority;
}

/** Empty for the route's own queues. */
export function branchName({ priority, ahead }: Omit<Branch, keyof Route>): string {
  return priority && ahead ? `${priority}.${ahead}` : (priority ?? ahead ?? "");
}

export function branchKey(branch: Branch): string {
  return `${routeKey(branch)}\n${branchName(branch)}`;
}

/** 0 is served first. */
export function rankOf(branch: Branch): number {
  return NAMES.indexOf(branchName(branch));
}

/** With the route itself among them, by rank. */
export function branchesOf({ queue, family, branches = [] }: ListedRoute): Branch[] {
  const listed = ORDER.filter((_, rank) => NAMES[rank] === "" || branches.includes(NAMES[rank] as string));
  return listed.map((branch) => ({ queue, family, ...branch }));
}

/** Why a ready task goes before the runs of its priority that have not begun, if it does. */
export function aheadOf({ problem, underWay, lease, parkedAt }: Task): Branch["ahead"] {
  // One that was called from a gate's line has queued once already, and its permit lies unused while it waits.
  if (problem?.code === "lease_expired" || parkedAt !== undefined) return "lost";
  return underWay || lease ? "next" : undefined;
}
