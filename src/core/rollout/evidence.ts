// The two tests behind a verdict. Each is a likelihood ratio that is carried from look to look. Such a ratio reaches x
// by chance at most once in x times, however often it is looked at (Ville's inequality).
import { firstExamples, NONE, plus, type Row, type Side, type Subject, subjectKey, type Trials } from "./tally.js";

type Sides = Record<Side, Trials>;

/** One type and measure, on both sides. */
export interface Comparison extends Subject, Sides {
  examples: string[];
  problem?: string;
  /** About the last `MEMORY` trials of each side. */
  recent: Sides;
  /** The trials that are not weighed yet, since one side has had none meanwhile. */
  pending: Sides;
  /** The failures that are never weighed, since nothing ran beside them. */
  unmatched: number;
  /** The canary's trials outside outages, and how many of them the baseline would have failed. */
  fair: Trials & { expected: number };
  /** For each of `FACTORS`, the odds that the canary fails that much more often, and what the last look held back. */
  odds: number[];
  withheld: number[];
  /** The looks that have weighed a failure, and the canary's share of the trials at the last one. */
  weighed: number;
  share?: number;
}

/** The canary may fail this many times as often as the baseline, or this much more, before it matters. */
const TOLERATED_FACTOR = 1.5;
const TOLERATED_EXCESS = 0.01;
const FACTORS = [3, 10, 40];
/** For all comparisons together. */
const FALSE_ALARMS = 0.005;
/** One look multiplies the odds by at most this, so one burst, or one side's counts coming late, decides nothing. */
const MOST_PER_LOOK = Math.log(20);
const MOST_ODDS = 1e12;
const SUSPICIOUS_ODDS = 10;

/** A canary is cleared by telling the baseline's rate, taken as at least 1 %, from 1.5 times that and 3.5 points more. */
const LEAST_RATE = 0.01;
const MARGIN = 0.035;
const CLEARED = Math.log(20);

const MEMORY = 50;
const FAILING_RATE = 0.2;
/** After this many trials, a type that the baseline never runs is compared with all its types of that measure. */
const NEW_TYPE_TRIALS = 10;
const MOST_COMPARISONS = 600;

const NEITHER: Sides = { canary: NONE, baseline: NONE };
const ZEROS = FACTORS.map(() => 0);

/** A run can fail long after it was counted as begun, so recent failures can outnumber recent trials. */
export function rate({ tried, failed }: Trials): number {
  return failed > 0 ? failed / Math.max(tried, failed) : 0;
}

export function isFailing({ recent }: Pick<Comparison, "recent">, side: Side): boolean {
  return rate(recent[side]) >= FAILING_RATE;
}

/** Takes in what `rows`, which hold everything counted so far, add. `alone`: the baseline gets no new runs. */
export function look(comparisons: Comparison[], rows: Row[], alone: boolean): Comparison[] {
  const known = new Map(comparisons.map((comparison) => [subjectKey(comparison), comparison]));
  const totals = new Map<string, Sides>();
  const unmatched = new Map<string, number>();
  for (const row of rows) {
    const key = subjectKey(row);
    const old = known.get(key) ?? (known.size < MOST_COMPARISONS ? blank(row) : undefined);
    if (!old) continue;
    const shown = row.side === "canary" && row.failed > 0;
    const examples = shown && {
      examples: firstExamples(old.examples, row.examples),
      problem: old.problem ?? row.problem,
    };
    known.set(key, examples ? { ...old, ...examples } : old);
    const sides = totals.get(key) ?? NEITHER;
    totals.set(key, { ...sides, [row.side]: plus(sides[row.side], row) });
    if (row.unmatched) unmatched.set(key, (unmatched.get(key) ?? 0) + row.failed);
  }
  const changes = [...known].map(([key, old]) => {
    const { canary, baseline } = totals.get(key) ?? old;
    return { old, fresh: { canary: since(canary, old.canary), baseline: since(baseline, old.baseline) } };
  });
  const pooled = { run: NONE, workflow: NONE, activity: NONE };
  for (const { old, fresh } of changes) pooled[old.measure] = plus(pooled[old.measure], fresh.baseline);
  return changes.map(({ old, fresh }) => {
    const next = { ...record(old, fresh, alone), unmatched: unmatched.get(subjectKey(old)) ?? old.unmatched };
    const canary = since(fresh.canary, { tried: 0, failed: next.unmatched - old.unmatched });
    const isNew = next.baseline.tried === 0 && next.canary.tried >= NEW_TYPE_TRIALS;
    return weigh(next, { canary, baseline: isNew ? pooled[old.measure] : fresh.baseline });
  });
}

function blank({ measure, type }: Subject): Comparison {
  const tests = { fair: { ...NONE, expected: 0 }, odds: ZEROS, withheld: ZEROS, weighed: 0, unmatched: 0 };
  return { measure, type, ...NEITHER, examples: [], recent: NEITHER, pending: NEITHER, ...tests };
}

function since(total: Trials, before: Trials): Trials {
  return { tried: Math.max(0, total.tried - before.tried), failed: Math.max(0, total.failed - before.failed) };
}

function record(old: Comparison, fresh: Sides, alone: boolean): Comparison {
  const fade = (side: Side): Trials => {
    const kept = (1 - 1 / MEMORY) ** fresh[side].tried;
    return plus({ tried: old.recent[side].tried * kept, failed: old.recent[side].failed * kept }, fresh[side]);
  };
  const recent = { canary: fade("canary"), baseline: fade("baseline") };
  const mayBeOutage = isFailing({ recent }, "canary") && (alone || isFailing({ recent }, "baseline"));
  const expected = old.fair.expected + fresh.canary.tried * rate(recent.baseline);
  const fair = mayBeOutage ? old.fair : { ...plus(old.fair, fresh.canary), expected };
  return { ...old, canary: plus(old.canary, fresh.canary), baseline: plus(old.baseline, fresh.baseline), recent, fair };
}

/**
 * If the builds are alike, a failure falls on the canary as often as a trial of the same moment does, whatever the rate
 * is then. So an outage, or a change of the share, proves nothing.
 */
function weigh(old: Comparison, fresh: Sides): Comparison {
  const pending = {
    canary: plus(old.pending.canary, fresh.canary),
    baseline: plus(old.pending.baseline, fresh.baseline),
  };
  const { canary, baseline } = pending;
  const { tried, failed } = plus(canary, baseline);
  const share = tried === 0 ? old.share : canary.tried > 0 && baseline.tried > 0 ? canary.tried / tried : undefined;
  if (share === undefined || tried + failed === 0) {
    // What was held back counts once a look has passed and nothing spoke against it.
    const unopposed = canary.tried + baseline.failed === 0;
    return unopposed ? multiply({ ...old, pending }, old.withheld) : { ...old, pending, withheld: ZEROS };
  }
  const next = { ...old, pending: NEITHER, share };
  if (failed === 0) return { ...next, withheld: ZEROS };

  // Each look stakes a little on trouble that begins only now, so a long good start hides nothing. The stakes sum to 1.
  const weighed = old.weighed + 1;
  const odds = old.odds.map((before) => before + 1 / (weighed * (weighed + 1)));
  const likelihood = (factor: number): number =>
    canary.failed * Math.log(factor) - failed * Math.log(1 - share + share * factor);
  const gains = FACTORS.map((factor) => likelihood(factor) - likelihood(TOLERATED_FACTOR));
  return multiply({ ...next, weighed, odds }, gains);
}

function multiply(comparison: Comparison, gains: number[]): Comparison {
  const grow = (odds: number, at: number): number => odds * Math.exp(Math.min(gains[at] as number, MOST_PER_LOOK));
  return {
    ...comparison,
    odds: comparison.odds.map((odds, at) => Math.min(grow(odds, at), MOST_ODDS)),
    withheld: gains.map((gain) => Math.max(0, gain - MOST_PER_LOOK)),
  };
}

/** The odds that the canary is worse, or 0 while the difference is too small to matter. */
export function oddsOfWorse({ odds, canary, baseline, recent }: Comparison): number {
  const excess = Math.max(rate(canary) - rate(baseline), rate(recent.canary) - rate(recent.baseline) - FAILING_RATE);
  return excess < TOLERATED_EXCESS ? 0 : odds.reduce((sum, one) => sum + one) / odds.length;
}

export function isWorse(comparison: Comparison, among: number): boolean {
  return oddsOfWorse(comparison) >= among / FALSE_ALARMS;
}

/** The logarithm of the odds that the canary is as good as the baseline, rather than worse by the margin. */
function clearance({ fair: { tried, failed, expected } }: Pick<Comparison, "fair">): number {
  const same = Math.min(Math.max(LEAST_RATE, rate({ tried, failed: expected })), 0.5);
  const worse = same * TOLERATED_FACTOR + MARGIN;
  return failed * Math.log(same / worse) + Math.max(0, tried - failed) * Math.log((1 - same) / (1 - worse));
}

/**
 * Not shown to be worse, but leaning that way. It takes 40 good trials to outweigh one failure, which a type that few
 * of the `runs` reach may never get. So that must lean further, and its first failure holds only the promotion.
 */
export function isDoubtful(comparison: Comparison, runs: number, isLastStep: boolean): boolean {
  const { tried, failed } = comparison.canary;
  const isRare = tried < runs / 2;
  if (isRare && failed <= 1 && !isLastStep) return false;
  return isAlarming(comparison) || oddsOfWorse(comparison) >= SUSPICIOUS_ODDS || (!isRare && clearance(comparison) < 0);
}

/** Leaning far enough that it should be compared side by side again. */
export function isAlarming(comparison: Comparison): boolean {
  return isFailing(comparison, "canary") || clearance(comparison) < -CLEARED;
}

/** The trials that clear a type if none of them fails. */
export const FEWEST_TO_CLEAR = Math.ceil(CLEARED / clearance({ fair: { tried: 1, failed: 0, expected: 0 } }));

export function runsOn(comparisons: Comparison[], side: Side): Trials {
  return comparisons.reduce((sum, one) => (one.measure === "run" ? plus(sum, one[side]) : sum), NONE);
}

/** Whether the runs as a whole, and each type that half of them reach, are shown not to be worse. */
export function isCleared(comparisons: Comparison[]): boolean {
  const runs = comparisons.filter(({ measure }) => measure === "run");
  const sum = (field: keyof Comparison["fair"]): number => runs.reduce((total, { fair }) => total + fair[field], 0);
  const fair = { tried: sum("tried"), failed: sum("failed"), expected: sum("expected") };
  const common = comparisons.filter((one) => one.measure !== "run" && one.fair.tried >= fair.tried / 2);
  return [{ fair }, ...common].every((one) => clearance(one) >= CLEARED);
}
