// What a seed stands for. The plan fixes what is done and when; its own `seed` decides everything finer.
import fc from "fast-check";
import { BUILDS } from "../checker/workload.js";
import { ACTIONS } from "./actions.js";
import { SKEW_MS } from "./process.js";

const WEIGHTS = { start: 4, burst: 2, ambush: 3, regret: 2, rescue: 3, throttle: 2, crash: 2, freeze: 2, move: 2 };
const names = Object.keys(ACTIONS).flatMap((name) => Array(WEIGHTS[name] ?? 1).fill(name));
const storeMethod = fc.constantFrom(undefined, "commit", "events", "runs", "tasks", "workers", "queues");

export const plans = fc.record({
  seed: fc.noShrink(fc.integer()),
  actions: fc.array(
    fc.record({
      name: fc.constantFrom(...names),
      afterMs: fc.constantFrom(0, 2, 10, 30, 100, 400),
      leases: fc.constantFrom(0, 0.05, 0.5, 1, 2),
    }),
    { maxLength: 24, size: "max" },
  ),
  /** Follows every third action, so that a seed presses on one spot. */
  theme: fc.option(fc.constantFrom(...Object.keys(ACTIONS)), { freq: 2 }),
  /** Multiplies each `afterMs`. A small one makes large batches. */
  pace: fc.constantFrom(1, 0.1),
  /** Beside a server and one worker of each build. */
  extras: fc.array(
    fc.record({
      kind: fc.constantFrom("worker", "foreign", "careless", "server"),
      buildId: fc.constantFrom(...Object.keys(BUILDS)),
    }),
    { maxLength: 4 },
  ),
  faults: fc.record({
    calls: fc.constantFrom(0, 0.01, 0.05, 0.15),
    conflicts: fc.constantFrom(0, 0.05, 0.4),
    hints: fc.constantFrom(0, 0.1, 0.4),
    redeliveries: fc.constantFrom(0, 0.2, 0.9),
    stalls: fc.constantFrom(0, 0.005, 0.03),
    evictions: fc.constantFrom(0, 0, 0.05, 0.6),
    /** One call that is always slow, and one that often fails, hold the same race open for a whole seed. */
    slow: storeMethod,
    flaky: storeMethod,
  }),
  leaseMs: fc.constantFrom(1000, 2000),
  ttlMs: fc.constantFrom(3000, 6000),
  timeoutMs: fc.constantFrom(3_600_000, 3500),
  concurrency: fc.constantFrom(8, 2, 1),
  latencyMs: fc.constantFrom(2, 10, 40),
  skewMs: fc.constantFrom(0, SKEW_MS),
  /** Rare, since it outlasts five leases. */
  poisoned: fc.nat(29).map((draw) => draw === 29),
  /** How the build b1 is kept away for a while after the faults, if it is. */
  absence: fc.constantFrom(undefined, undefined, undefined, "drained", "killed"),
  /** A server and a worker of each build run a later release too, which starts runs of its format and raises others. */
  twoFormats: fc.constantFrom(false, false, false, true),
  /** Runs have any of the three priorities. */
  priorities: fc.constantFrom(false, false, true),
  /** Activities save a checkpoint before their work. */
  checkpoints: fc.constantFrom(false, false, true),
});

export function planOf(seed) {
  return fc.sample(plans, { seed, numRuns: 1, unbiased: true })[0];
}

/** The smallest plan that fast-check finds from this seed's for which `fails` still holds. */
export async function shrink(seed, fails) {
  const passes = fc.asyncProperty(plans, async (plan) => !(await fails(plan)));
  return (await fc.check(passes, { seed, numRuns: 1, unbiased: true })).counterexample?.[0];
}
