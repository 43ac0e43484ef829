import { invalid, quote } from "../names.js";
import type { Comparison } from "./evidence.js";
import type { Contest, Share, Side, Trials } from "./tally.js";

export const ROLLOUT_STATUSES = ["running", "promoted", "rolled_back", "inconclusive", "stopped"] as const;
export type RolloutStatus = (typeof ROLLOUT_STATUSES)[number];

/** What keeps a running rollout at its step. */
export const HOLDS = ["worker", "baking", "runs", "doubt", "outage", "blocked", "uncounted"] as const;
export type Hold = (typeof HOLDS)[number];

export interface Plan {
  steps: number[];
  bakeMs: number;
  timeoutMs: number;
  move: boolean;
}

/** Each side's trials so far, over all types. */
export type Sample = { at: number } & Record<Side, Record<"runs" | "tasks", Trials>>;

export interface Move {
  from: string;
  to: string;
  moved: number;
  movedBeforePass: number;
  /** Of the pass under way, or the last: runs that do not replay, and those that were being worked on. */
  skipped: number;
  busy: number;
  /** The last workflow id of the pass under way. */
  after?: string;
  progressAt: number;
  /** One sweeper moves at a time. Another takes over then. */
  nextAt: number;
  problem?: string;
  done?: boolean;
}

/** A queue's latest rollout. It is the intent: the queue's record is made to follow it. */
export interface Rollout extends Contest {
  id: string;
  /** Both rise through all the rollouts of the queue: the version with each write, and the number with each rollout. */
  version: number;
  number: number;
  plan: Plan;
  /** While it is set, sweepers have something to do. */
  active?: true;
  status: RolloutStatus;
  /** Reached, and the status once the queue's record has taken it. */
  verdict?: Exclude<RolloutStatus, "running">;
  reason: string;
  hold?: Hold;
  /** The index in `plan.steps`; -1 until the build has a worker. */
  step: number;
  percent: number;
  bakingSince: number;
  runsBeforeStep: number;
  blockedSince?: number;
  lookedAt: number;
  endedAt?: number;
  comparisons: Comparison[];
  shares: Share[];
  samples: Sample[];
  move?: Move;
  /** When it last acted, until that is in the audit trail. */
  unauditedAt?: number;
}

export type BriefRollout = Omit<Rollout, "comparisons" | "shares" | "samples">;

const DEFAULT_STEPS = [5, 25, 100];
const DEFAULT_BAKE_MS = 600_000;
const DEFAULT_TIMEOUT_MS = 7_200_000;
const MOST_STEPS = 20;

export function parseSteps(given: string | number[]): number[] {
  const parts = typeof given === "string" ? given.trim().split(/\s*,\s*|\s+(?!%)/) : given.map(String);
  const steps = parts.map((part) => Number(/^(\d+(?:\.\d+)?)\s*%?$/.exec(part)?.[1]));
  const refuse = (why: string): Error => invalid(`The steps ${quote(String(given))} ${why}. Write them like 5,25,100.`);
  if (!steps.every((step) => step > 0 && step <= 100)) throw refuse("are not all percents above 0 and up to 100");
  if (steps.some((step, at) => step <= (steps[at - 1] ?? 0))) throw refuse("do not rise");
  if (steps.at(-1) !== 100) throw refuse("do not end at 100");
  if (steps.length > MOST_STEPS) throw refuse(`are more than ${MOST_STEPS}`);
  return steps;
}

export function planOf({ steps = DEFAULT_STEPS, bakeMs = DEFAULT_BAKE_MS, timeoutMs, move }: Partial<Plan>): Plan {
  const roomy = Math.max(DEFAULT_TIMEOUT_MS, 2 * steps.length * bakeMs);
  return { steps, bakeMs, timeoutMs: timeoutMs ?? roomy, move: move === true };
}

export function beginRollout(id: string, contest: Contest, plan: Plan, last?: Rollout): Rollout {
  return {
    ...contest,
    id,
    version: (last?.version ?? 0) + 1,
    number: (last?.number ?? 0) + 1,
    plan,
    active: true,
    status: "running",
    reason: `Waiting for an active worker of build ${quote(contest.buildId)}.`,
    hold: "worker",
    step: -1,
    percent: 0,
    bakingSince: contest.startedAt,
    runsBeforeStep: 0,
    lookedAt: 0,
    comparisons: [],
    shares: [],
    samples: [],
  };
}
