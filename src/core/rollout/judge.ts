// What a rollout does next, given what has been counted.
import { formatDuration } from "../duration.js";
import { quote } from "../names.js";
import {
  type Comparison,
  FEWEST_TO_CLEAR,
  isAlarming,
  isCleared,
  isDoubtful,
  isFailing,
  isWorse,
  look,
  oddsOfWorse,
  rate,
  runsOn,
} from "./evidence.js";
import type { Hold, Rollout, Sample } from "./record.js";
import { NONE, plus, type Row, type Side, type Trials } from "./tally.js";

/** What the fleet shows at one look. Each text is a sentence for the report. */
export interface Scene {
  now: number;
  rows: Row[];
  /** Why the build cannot be given runs. */
  unready?: string;
  /** Why some of the work is not being counted. */
  uncounted?: string;
  /** Why activities are held back on both sides, so that their failures cannot show. */
  pause?: string;
  blocked?: Partial<Record<Side, string>>;
}

const RUNS_PER_STEP = 20;
/** At 100 % nothing tells a bad build from an outage, so trouble there sends the rollout back to this share. */
const SIDE_BY_SIDE_PERCENT = 50;
const UNWATCHED_MS = 30_000;
const MOST_SAMPLES = 120;

const clamp = (value: number, least: number, most: number): number => Math.min(Math.max(value, least), most);

export function isDue({ plan, lookedAt, step }: Rollout, now: number): boolean {
  return step < 0 || now - lookedAt >= clamp(plan.bakeMs / 120, 1000, 5000);
}

export function judge(stored: Rollout, scene: Scene): Rollout {
  const { now } = scene;
  const before = skipUnwatched(stored, now);
  const next = before.step < 0 ? open(before, scene) : decide(observe(before, scene), scene, now - before.lookedAt);
  if (next.verdict || now < next.startedAt + next.plan.timeoutMs) return next;
  return conclude(next, "inconclusive", `No verdict within ${formatDuration(next.plan.timeoutMs)}. ${next.reason}`);
}

export function conclude(rollout: Rollout, verdict: Rollout["verdict"], reason: string): Rollout {
  return { ...rollout, verdict, reason, hold: undefined };
}

/** If nobody has looked for long, MongoDB or every process was away. That time neither bakes nor blames the build. */
function skipUnwatched(rollout: Rollout, now: number): Rollout {
  const gapMs = now - rollout.lookedAt;
  if (rollout.step < 0 || gapMs < UNWATCHED_MS) return rollout;
  return { ...rollout, bakingSince: rollout.bakingSince + gapMs, blockedSince: undefined, lookedAt: now };
}

function open(rollout: Rollout, { now, unready, uncounted }: Scene): Rollout {
  if (unready) return hold(rollout, "worker", unready);
  return uncounted ? hold(rollout, "uncounted", uncounted) : takeStep({ ...rollout, lookedAt: now }, now);
}

function observe(rollout: Rollout, { now, rows, blocked }: Scene): Rollout {
  const comparisons = look(rollout.comparisons, rows, rollout.percent === 100);
  const blockedSince = blocked?.canary && !blocked.baseline ? (rollout.blockedSince ?? now) : undefined;
  return { ...rollout, comparisons, blockedSince, lookedAt: now, samples: sample(rollout, comparisons, now) };
}

function decide(rollout: Rollout, { now, unready, uncounted, pause, blocked }: Scene, elapsedMs: number): Rollout {
  const { comparisons, plan, blockedSince = now } = rollout;
  const worst = comparisons.toSorted((a, b) => oddsOfWorse(b) - oddsOfWorse(a));
  const worse = worst.find((one) => isWorse(one, comparisons.length));
  if (worse) return conclude(rollout, "rolled_back", `The build is worse. ${figures(rollout, worse)}`);
  if (now - blockedSince >= clamp(plan.bakeMs, 10_000, 60_000)) {
    const reason = `Its work has been blocked for ${formatDuration(now - blockedSince)}. ${blocked?.canary}`;
    return conclude(rollout, "rolled_back", reason);
  }

  // Time in which nothing can be told does not count as baking.
  const paused = { ...rollout, bakingSince: rollout.bakingSince + elapsedMs };
  const gap = blocked?.canary ?? blocked?.baseline ?? pause;
  if (gap) return hold(paused, "blocked", gap);
  if (unready) return hold(paused, "worker", unready);
  if (uncounted) return hold(paused, "uncounted", uncounted);
  const alarming = rollout.percent === 100 && worst.find(isAlarming);
  if (alarming) {
    const reason = `Comparing side by side again. ${figures(rollout, alarming)}`;
    return hold(withShare({ ...rollout, bakingSince: now }, SIDE_BY_SIDE_PERCENT, now), "doubt", reason);
  }
  const shared = worst.find((one) => isFailing(one, "canary") && isFailing(one, "baseline"));
  if (shared) return hold(paused, "outage", `Both sides are failing, as in an outage. ${figures(rollout, shared)}`);
  return proceed(rollout, worst, now);
}

/** With nothing plainly wrong: bakes, takes the next step, or promotes. */
function proceed(rollout: Rollout, worst: Comparison[], now: number): Rollout {
  const { comparisons, plan, percent } = rollout;
  const runs = runsOn(comparisons, "canary").tried;
  const isLast = rollout.step === plan.steps.length - 1;
  const doubtful = worst.find((one) => isDoubtful(one, runs, isLast));
  if (doubtful) return hold(rollout, "doubt", `More runs must tell if it is worse. ${figures(rollout, doubtful)}`);
  const atStep = runs - rollout.runsBeforeStep;
  if (atStep < RUNS_PER_STEP) {
    const had = `the build has had ${atStep} of the ${RUNS_PER_STEP} that a step needs`;
    const more = Math.ceil(((RUNS_PER_STEP - atStep) * 100) / percent);
    return hold(rollout, "runs", `Too few runs: ${had}. At ${percent}% that takes about ${more} more on the queue.`);
  }
  if (now - rollout.bakingSince < plan.bakeMs) return hold(rollout, "baking", `Not worse so far, on ${runs} runs.`);
  if (!isLast) return takeStep(rollout, now);
  return isCleared(comparisons)
    ? conclude(rollout, "promoted", `The build is not worse, on ${runs} runs.`)
    : hold(
        rollout,
        "runs",
        `Too few runs: ${runs} do not yet show that the build is not worse. That takes ${FEWEST_TO_CLEAR} at least.`,
      );
}

function hold(rollout: Rollout, hold: Hold, reason: string): Rollout {
  return { ...rollout, hold, reason };
}

function takeStep(rollout: Rollout, now: number): Rollout {
  const step = rollout.step + 1;
  const runsBeforeStep = runsOn(rollout.comparisons, "canary").tried;
  const next = withShare(
    { ...rollout, step, runsBeforeStep, bakingSince: now },
    rollout.plan.steps[step] as number,
    now,
  );
  return hold(
    next,
    "baking",
    step === 0 ? "The first step has begun." : `Not worse so far, on ${runsBeforeStep} runs.`,
  );
}

export function withShare(rollout: Rollout, percent: number, at: number): Rollout {
  return { ...rollout, percent, shares: [...rollout.shares, { at, percent }], unauditedAt: at };
}

/** The samples stay evenly spread over the whole rollout, and the last is always the present. */
function sample({ samples, startedAt }: Rollout, comparisons: Comparison[], at: number): Sample[] {
  const of = (side: Side): Sample[Side] => ({
    runs: runsOn(comparisons, side),
    tasks: comparisons.reduce((sum, one) => (one.measure === "run" ? sum : plus(sum, one[side])), NONE),
  });
  const tooClose = at - (samples.at(-2)?.at ?? -Infinity) < (at - startedAt) / (MOST_SAMPLES / 2);
  const kept = tooClose ? samples.slice(0, -1) : samples;
  const thinned = kept.length < MOST_SAMPLES ? kept : kept.filter((_, index) => index % 2 === 1);
  return [...thinned, { at, canary: of("canary"), baseline: of("baseline") }];
}

export function describeTrials(trials: Trials): string {
  return `${trials.failed} of ${trials.tried} (${Math.round(rate(trials) * 1000) / 10}%)`;
}

const SUBJECTS = { run: "Runs of", workflow: "Tasks of the workflow", activity: "First attempts of the activity" };

function figures({ buildId, baseline }: Rollout, one: Comparison): string {
  const canary = `${describeTrials(one.canary)} on build ${quote(buildId)}`;
  return `${SUBJECTS[one.measure]} ${quote(one.type)} failed: ${canary}, ${describeTrials(one.baseline)} in family ${quote(baseline)}.`;
}
