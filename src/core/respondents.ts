// Which workers can be asked a question about a run.
import { defines, findBuild, isStale, workerStatus } from "./admission.js";
import { type Cause, type Fleet, findGap, findQueue, type Gap, membersOf } from "./coverage.js";
import { KinrouteError } from "./errors.js";
import { supports } from "./families.js";
import { canRead, type Formatted } from "./format.js";
import type { Kind, Route, Run, WorkerRecord } from "./model.js";
import { quote } from "./names.js";

/** The workers of a route, or of one build. */
export type Audience = Route | { queue: string; buildId: string };

export class NoWorkerError extends KinrouteError {
  override readonly cause: Cause;

  constructor({ cause, message, remedy }: Gap) {
    super("no_compatible_worker", `[${cause}] ${message} ${remedy}`);
    this.cause = cause;
  }
}

export function describeAudience(audience: Audience): string {
  return "buildId" in audience ? `build ${quote(audience.buildId)}` : `family ${quote(audience.family)}`;
}

function belongs(worker: WorkerRecord, audience: Audience): boolean {
  return "buildId" in audience ? worker.buildId === audience.buildId : supports(worker, audience.family);
}

/** Those that are up, drained or not. One that is stopping may be gone before it has answered. */
export function liveWorkers(fleet: Fleet, audience: Audience): WorkerRecord[] {
  return membersOf(fleet, audience.queue)
    .map(({ worker }) => worker)
    .filter((worker) => !isStale(worker, fleet.now) && !worker.stopping && belongs(worker, audience));
}

/**
 * The live workers that have the run's type, by build. Drained builds count only where no other has it, since the
 * active ones are those that would get the run. It is empty if the workers that are up lack the type, and throws
 * if none is up.
 */
export function workersWith(fleet: Fleet, audience: Audience, run: { kind: Kind; type: string }): WorkerRecord[][] {
  const live = liveWorkers(fleet, audience);
  if (live.length === 0) throw new NoWorkerError(whyNone(fleet, audience, run.kind));
  const queue = findQueue(fleet, audience.queue);
  const able = live.filter((worker) => defines(worker, run));
  const active = able.filter((worker) => workerStatus({ worker, queue }, fleet.now) === "active");
  const chosen = active.length > 0 ? active : able;
  return [...new Set(chosen.map(({ buildId }) => buildId))].map((id) => chosen.filter(({ buildId }) => buildId === id));
}

/** For each build that has the workflow, its workers that can answer this question about such a run. */
export function respondents(
  fleet: Fleet,
  audience: Audience,
  question: string,
  run: { type: string } & Formatted,
): WorkerRecord[][] {
  const builds = workersWith(fleet, audience, { kind: "workflow", type: run.type });
  const canAnswer = (worker: WorkerRecord): boolean =>
    (worker.answers?.questions.includes(question) ?? false) && canRead(worker, run);
  const able = builds.map((workers) => workers.filter(canAnswer)).filter((workers) => workers.length > 0);
  const outdated = able.length === 0 && builds[0]?.[0];
  if (!outdated) return able;
  throw new NoWorkerError({
    cause: "outdated",
    message: `${nobody(audience)}: the Kinroute of build ${quote(outdated.buildId)} is too old for it.`,
    remedy: "Start a worker on a newer Kinroute.",
  });
}

/** For a run whose family has live workers, none of which has its workflow. */
export function nobodyDefines({ queue, family, type }: Run): NoWorkerError {
  const message = `${nobody({ queue, family })}: none defines the workflow ${quote(type)}.`;
  return new NoWorkerError({ cause: "impaired", message, remedy: "Deploy a worker that defines it." });
}

export function unanswered(audience: Audience, asked: WorkerRecord[]): Gap {
  const names = asked.map(({ id }) => quote(id)).join(", ");
  const message = `${nobody(audience)}: no answer came from ${names}.`;
  const remedy = "It may have died, or be frozen, overloaded or cut off from RabbitMQ. Try again.";
  return { cause: "impaired", message, remedy };
}

function nobody(audience: Audience): string {
  return `No worker of ${describeAudience(audience)} on queue ${quote(audience.queue)} can be asked`;
}

export function whyNone(fleet: Fleet, audience: Audience, kind: Kind): Gap {
  const gap = "family" in audience && findGap(fleet, audience, [kind]);
  if (gap) return gap;
  const members = membersOf(fleet, audience.queue).filter(({ worker }) => belongs(worker, audience));
  const queue = findQueue(fleet, audience.queue);
  const because = (cause: Cause, why: string): Gap => ({
    cause,
    message: `${nobody(audience)}: ${why}.`,
    remedy: "Start one; the build may be drained.",
  });
  if (members.some(({ worker }) => !worker.stopping)) return because("stale", "they have stopped sending heartbeats");
  const known = "buildId" in audience && findBuild(queue, audience.buildId);
  return known ? because("gone", "they have left") : because("never_seen", "none has ever registered");
}
