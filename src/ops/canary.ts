// Beginning, following and ending a rollout. Sweepers do the rest, so none of this has to stay alive.
import { findBuild, isDrained } from "../core/admission.js";
import { type Fleet, findQueue } from "../core/coverage.js";
import { hasCode, KinrouteError } from "../core/errors.js";
import type { Build, QueueRecord } from "../core/model.js";
import { commandLine, quote } from "../core/names.js";
import { runsOn } from "../core/rollout/evidence.js";
import { describeTrials } from "../core/rollout/judge.js";
import { beginRollout, type Plan, type Rollout } from "../core/rollout/record.js";
import { findUncounted } from "../core/rollout/scene.js";
import { withoutRollout } from "../core/rollout/steering.js";
import type { Contest } from "../core/rollout/tally.js";
import type { Router } from "../router/router.js";
import { sleep } from "../runtime/host.js";
import { type RolloutView, rolloutView } from "./canary-view.js";
import type { Call } from "./command.js";
import { findUnknown, requireKnown } from "./mistyped.js";
import { EXAMPLES } from "./paging.js";
import { requireComplete } from "./rollout.js";

const LOOK_EVERY_MS = 500;
const REMIND_EVERY_MS = 30_000;

/** Gives the same rollout again while it runs, and afterwards for as long as its verdict stands. */
export async function beginOrFind(call: Call, queue: string, buildId: string, plan: Plan): Promise<Rollout> {
  const { router } = call;
  const { store, host, broker } = router.context;
  await requireKnown(router, { queue, buildId });
  for (;;) {
    const last = await router.rollouts.advance(queue);
    const fleet = await router.registry.fleet();
    const record = findQueue(fleet, queue) as QueueRecord;
    if (last?.buildId === buildId && stands(last, record)) return last;
    if (last?.active) throw alreadyRunning(last);
    const contest = contestOf(fleet, record, buildId);
    await requireComplete(call, contest);
    if (!(await store.saveRollout(beginRollout(host.id(), contest, plan, last)))) continue;
    call.count = 1;
    broker.announce("rollout", [queue]);
    await router.rollouts.wake();
    return (await router.rollouts.advance(queue)) as Rollout;
  }
}

function stands({ status, buildId, family }: Rollout, queue: QueueRecord): boolean {
  if (status === "promoted") return queue.defaultFamily === family;
  return status === "running" || (status === "rolled_back" && isDrained(queue, buildId));
}

function alreadyRunning({ queue, buildId, status }: Rollout): KinrouteError {
  const doing = status === "running" ? "is running" : "is still moving runs";
  const follow = commandLine("rollout", [queue, buildId], { wait: true });
  const remedy = `Wait for it (${follow}), or stop it: ${commandLine("abort", [queue])}`;
  return new KinrouteError(
    "rollout_running",
    `The rollout of build ${quote(buildId)} on queue ${quote(queue)} ${doing}. ${remedy}`,
  );
}

function contestOf(fleet: Fleet, record: QueueRecord, buildId: string): Contest {
  const { current: family, drainedAt } = findBuild(record, buildId) as Build;
  const { name: queue, defaultFamily: baseline = family } = record;
  if (family === baseline) {
    const cause = `Build ${quote(buildId)} is in family ${quote(family)}, which has the new runs already, so there is nothing to compare.`;
    const remedy =
      "Start the new code with a build id of its own and without DW_V2_CURRENT_COMPATIBILITY, and roll that out.";
    throw new KinrouteError("same_family", `${cause} ${remedy}`);
  }
  if (drainedAt !== undefined) {
    const remedy = `Resume it first: ${commandLine("resume", [queue, buildId])}`;
    throw new KinrouteError("no_active_worker", `Build ${quote(buildId)} is drained. ${remedy}`);
  }
  const contest = { queue, buildId, family, baseline, startedAt: fleet.now };
  const uncounted = findUncounted(fleet, contest);
  if (uncounted) throw new KinrouteError("uncounted", uncounted);
  return contest;
}

/** It advances the rollout and its move too, so that it ends even if no worker is left. An outage of MongoDB only delays it. */
export async function follow({ router, signal, tell, onProgress }: Call, first: Rollout): Promise<Rollout> {
  const { host } = router.context;
  let rollout = first;
  let told = { state: "", at: 0 };
  while (rollout.active && !signal?.aborted) {
    const state = `${rollout.status} ${rollout.percent} ${rollout.hold}`;
    const line = progressLine(rollout);
    if (line && (state !== told.state || host.elapsed() - told.at >= REMIND_EVERY_MS)) {
      told = { state, at: host.elapsed() };
      tell?.(line);
    }
    onProgress?.(runsOn(rollout.comparisons, "canary").tried);
    await sleep(host, LOOK_EVERY_MS);
    const latest = await router.rollouts.drive(first.queue).catch((error) => {
      if (!hasCode(error, "unavailable")) throw error;
      return rollout;
    });
    if (latest?.id !== first.id) {
      if (rollout.status !== "running") break;
      const message =
        'The rollout has ended, and another has begun. "kinroute audit --action rollout" has its verdict.';
      throw new KinrouteError("rollout_running", message);
    }
    rollout = latest;
  }
  if (rollout.active) tell?.(`Stopped waiting. The rollout goes on, until: ${commandLine("abort", [first.queue])}`);
  return rollout;
}

/** The verdict is left to the answer. */
function progressLine({ verdict, percent, reason, samples, move }: Rollout): string | undefined {
  if (move) return `Runs moved to family ${quote(move.to)} so far: ${move.moved}. ${move.problem ?? ""}`.trim();
  if (verdict) return undefined;
  const last = samples.at(-1);
  const figures =
    last && ` Failed tasks: ${describeTrials(last.canary.tasks)} against ${describeTrials(last.baseline.tasks)}.`;
  return `At ${percent}%. ${reason}${figures ?? ""}`;
}

export async function readRollout(router: Router, queue: string): Promise<Rollout> {
  const [rollout] = await router.context.store.rollouts({ queue });
  if (rollout) return rollout;
  const begin = `Begin one: ${commandLine("rollout", [queue])} <build>`;
  throw (
    (await findUnknown(router, { queue })) ??
    new KinrouteError("no_rollout", `Queue ${quote(queue)} has had no rollout. ${begin}`)
  );
}

export async function abortRollout(call: Call, queue: string): Promise<Rollout> {
  const { registry, rollouts, context } = call.router;
  await readRollout(call.router, queue);
  for (;;) {
    const rollout = (await rollouts.advance(queue)) as Rollout;
    const { status, move, version } = rollout;
    if (status !== "running" && (!move || move.done)) return rollout;
    call.count = 1;
    const stopped = move && { ...move, done: true, problem: "An operator stopped it." };
    if (stopped)
      await context.store.saveRollout({
        ...rollout,
        version: version + 1,
        move: stopped,
        unauditedAt: context.store.now(),
      });
    else await registry.changeQueue(queue, (record, _, now) => withoutRollout(record, now));
  }
}

export async function describeRollout({ context: { store } }: Router, rollout: Rollout): Promise<RolloutView> {
  return rolloutView(rollout, rollout.status === "rolled_back" ? await store.openRuns(rollout.family, EXAMPLES) : null);
}
