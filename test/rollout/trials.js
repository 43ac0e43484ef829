// Seeded rollouts on the default plan, judged by the product's own rule. Each run is one workflow with one activity.
import { pathToFileURL } from "node:url";
import { judge } from "../../dist/core/rollout/judge.js";
import { beginRollout, planOf } from "../../dist/core/rollout/record.js";

const LOOK_MS = 5000;
const USUAL = 0.01;
const usual = () => USUAL;

/** Fails for `lengthMs` once in every `everyMs`, beginning at a seeded time. */
function bursts(random, everyMs, lengthMs) {
  const offset = random() * everyMs;
  return (now) => ((now + offset) % everyMs < lengthMs ? 1 : USUAL);
}

function outage(random, { bakeMs }, endsAfterMs) {
  const begins = random() * 2.5 * bakeMs;
  const rate = 0.3 + 0.7 * random();
  const both = (now) => (now >= begins && now < begins + endsAfterMs ? rate : USUAL);
  return { canary: both, baseline: both };
}

/**
 * Each gives the chance that an attempt fails, by side and time. `rare` is the share of runs that call a second activity,
 * and `tail` the number of sound ones, of which one run in ten calls one.
 */
export const KINDS = {
  "An equal build": () => ({ canary: usual, baseline: usual }),
  "Fails 30%": () => ({ canary: () => 0.3, baseline: usual }),
  "Fails 5%": () => ({ canary: () => 0.05, baseline: usual }),
  "An outage of both that lasts": (random, plan) => outage(random, plan, Infinity),
  "An outage of both for 5 minutes": (random, plan) => outage(random, plan, 300_000),
  "A type in 1% of runs always fails": () => ({ canary: usual, baseline: usual, rare: 0.01 }),
  "Equal, with 20 types that 0.5% of runs call each": () => ({ canary: usual, baseline: usual, tail: 20 }),
  "Equal, both fail for 20 s in every 5 minutes": (random) => {
    const both = bursts(random, 300_000, 20_000);
    return { canary: both, baseline: both };
  },
  "Equal, each fails by itself for 2 s in every 5 minutes": (random) => ({
    canary: bursts(random, 300_000, 2000),
    baseline: bursts(random, 300_000, 2000),
  }),
  "Only the build fails for 20 s in every 5 minutes": (random) => ({
    canary: bursts(random, 300_000, 20_000),
    baseline: usual,
  }),
};

function seeded(seed) {
  let state = Math.imul(seed + 1, 0x9e3779b9) || 1;
  return () => {
    state ^= state << 13;
    state ^= state >>> 17;
    state ^= state << 5;
    return (Math.imul(state, 0x2545f491) >>> 0) / 2 ** 32;
  };
}

/** Runs arrive at random, `perSecond` on average. Gives the verdict, and the number of runs that the build got. */
export function trial(kind, seed, perSecond, plan = {}) {
  const random = seeded(seed);
  const world = (KINDS[kind] ?? kind)(random, planOf(plan));
  const contest = { queue: "q", buildId: "new", family: "new", baseline: "old", startedAt: 0 };
  const rowsOf = (side) => {
    const row = (measure, type) => ({ side, buildId: side, measure, type, tried: 0, failed: 0, examples: [] });
    const tail = Array.from({ length: world.tail ?? 0 }, (_, at) => row("activity", `tail${at}`));
    return { run: row("run", "order"), usual: row("activity", "charge"), rare: row("activity", "refund"), ...tail };
  };
  const sides = { canary: rowsOf("canary"), baseline: rowsOf("baseline") };
  const all = Object.values(sides).flatMap(Object.values);
  const count = (row, chance) => {
    row.tried++;
    if (random() < chance) row.failed++;
  };
  let rollout = beginRollout("trial", contest, planOf(plan));
  const gapMs = () => (-Math.log(1 - random()) * 1000) / perSecond;
  let arrival = 0;
  for (let now = 0; !rollout.verdict; now += LOOK_MS) {
    for (; arrival < now; arrival += gapMs()) {
      const side = random() * 100 < rollout.percent ? "canary" : "baseline";
      count(sides[side].run, 0);
      count(sides[side].usual, world[side](arrival));
      if (world.rare && random() < world.rare) count(sides[side].rare, side === "canary" ? 1 : USUAL);
      if (world.tail && random() < 0.1) count(sides[side][Math.floor(random() * world.tail)], USUAL);
    }
    rollout = judge(rollout, { now, rows: all.filter(({ tried }) => tried > 0) });
  }
  return { verdict: rollout.verdict, runs: sides.canary.run.tried, rollout };
}

export function trials(kind, perSecond, seeds = 1000, plan = {}) {
  const ends = { promoted: 0, rolled_back: 0, inconclusive: 0 };
  const runs = [];
  for (let seed = 0; seed < seeds; seed++) {
    const result = trial(kind, seed, perSecond, plan);
    ends[result.verdict]++;
    runs.push(result.runs);
  }
  return { ...ends, medianRuns: runs.sort((a, b) => a - b)[seeds >> 1] };
}

if (import.meta.url === pathToFileURL(process.argv[1]).href) {
  const [perSecond = 3, seeds = 1000] = process.argv.slice(2).map(Number);
  console.log(`${seeds} rollouts of each kind, at ${perSecond} runs a second`);
  console.table(Object.fromEntries(Object.keys(KINDS).map((kind) => [kind, trials(kind, perSecond, seeds)])));
}
