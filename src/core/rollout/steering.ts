// What a rollout does to its queue's record. Each change can be repeated, and one that comes late does nothing: it needs
// the rollout's own ramp, which every `promote` replaces.
import { findBuild } from "../admission.js";
import type { QueueRecord } from "../model.js";
import { quote } from "../names.js";
import { makeDefault } from "../queues.js";
import { withdraw } from "../rollback.js";
import { conclude, withShare } from "./judge.js";
import type { Rollout } from "./record.js";

/**
 * Ends the share of a rollout, which then finds that it was stopped. New runs have thereby gone back, so a `rollback`
 * that follows withdraws this build, and not the healthy baseline.
 */
export function withoutRollout(queue: QueueRecord, now: number): QueueRecord {
  if (!queue.ramp?.rollout) return queue;
  const [from, to] = [findBuild(queue, queue.ramp.buildId)?.current, queue.defaultFamily];
  const ended = { ...queue, ramp: undefined };
  return from && to && from !== to ? { ...ended, handover: { from, to, at: now, how: "rollback" } } : ended;
}

function interference(queue: QueueRecord, rollout: Rollout): string | undefined {
  const drained = queue.builds.find(({ drainedAt = -Infinity }) => drainedAt > rollout.startedAt);
  if (queue.defaultFamily !== rollout.baseline)
    return `New runs were sent to family ${quote(`${queue.defaultFamily}`)}.`;
  if (drained) return `Build ${quote(drained.buildId)} was drained.`;
  if (queue.ramp?.rollout !== rollout.number) return "An operator ended or replaced its share of new runs.";
  const moved = findBuild(queue, rollout.buildId)?.current !== rollout.family;
  return moved ? `Build ${quote(rollout.buildId)} has left family ${quote(rollout.family)}.` : undefined;
}

export function steer(queue: QueueRecord, rollout: Rollout, now: number): QueueRecord {
  const { number, buildId, percent, verdict } = rollout;
  const ramp = { buildId, percent, rollout: number };
  if ((queue.rollout?.number ?? 0) < number) {
    return steer({ ...queue, managed: true, promoted: true, ramp, rollout: { number } }, rollout, now);
  }
  if (queue.ramp?.rollout !== number) return queue;
  if (interference(queue, rollout)) return withoutRollout(queue, now);
  if (!verdict) return { ...queue, ramp };
  const ended = { ...withoutRollout(queue, now), rollout: { number, concluded: true } };
  if (verdict === "promoted") return makeDefault(ended, buildId, now);
  return verdict === "rolled_back" ? withdraw(ended, rollout.family, rollout.baseline, now) : ended;
}

/** The rollout as it ends, if the queue's record, once steered, says that it has. */
export function findEnd(rollout: Rollout, queue: QueueRecord, now: number): Rollout | undefined {
  if (queue.ramp?.rollout === rollout.number) return undefined;
  const concluded = queue.rollout?.number === rollout.number && queue.rollout.concluded;
  const ended = concluded ? rollout : conclude(rollout, "stopped", interference(queue, rollout) as string);
  const { verdict: status, plan, family, baseline } = ended;
  // A copy from before the verdict: the stored one is newer.
  if (!status) return undefined;
  const way = { promoted: { from: baseline, to: family }, rolled_back: { from: family, to: baseline } };
  const moves = plan.move && (status === "promoted" || status === "rolled_back");
  const move = moves
    ? { ...way[status], moved: 0, movedBeforePass: 0, skipped: 0, busy: 0, progressAt: now, nextAt: now }
    : undefined;
  const kept = queue.ramp?.buildId === rollout.buildId && !concluded ? queue.ramp.percent : 0;
  return withShare({ ...ended, status, endedAt: now, move }, queue.defaultFamily === family ? 100 : kept, now);
}
