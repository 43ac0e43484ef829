// What a family could not run, were it given a queue's new runs. Every path that chooses a family asks here.
import { buildsOf, defines, findBuild, workerStatus } from "./admission.js";
import { supports } from "./families.js";
import { KINDS, type Kind, type QueueRecord, type WorkerRecord } from "./model.js";
import { quote } from "./names.js";

const TYPES_REMEMBERED = 2000;
const NAMED = 10;

/** One type or, without `type`, a whole kind. */
export interface Lack {
  kind: Kind;
  type?: string;
}

/** What the workers of the default family define, with those that have left. */
export function defaultTypes(queue: QueueRecord, workers: WorkerRecord[]): Record<Kind, string[]> {
  const lists = [queue, ...workers.filter((worker) => worker.current === queue.defaultFamily)];
  const of = (kind: Kind): string[] =>
    [...new Set(lists.flatMap(({ types }) => types?.[kind] ?? []))].slice(-TYPES_REMEMBERED);
  return { workflow: of("workflow"), activity: of("activity") };
}

/** What the default family has, and no active worker that supports `family` does. */
export function shortfall(queue: QueueRecord, family: string, workers: WorkerRecord[], now: number): Lack[] {
  if (family === queue.defaultFamily) return [];
  const able = workers.filter(
    (worker) => supports(worker, family) && workerStatus({ worker, queue }, now) === "active",
  );
  const isLacking = (lack: Lack): boolean => !able.some((worker) => defines(worker, lack));
  const owners = buildsOf(queue, queue.defaultFamily);
  const types = defaultTypes(queue, workers);
  return KINDS.filter((kind) => owners.some((build) => build.kinds.includes(kind))).flatMap((kind) =>
    isLacking({ kind }) ? [{ kind }] : types[kind].map((type) => ({ kind, type })).filter(isLacking),
  );
}

export function describeShortfall(family: string, lacks: Lack[]): string {
  const named = lacks.slice(0, NAMED).map(({ kind, type }) => (type ? `the ${kind} ${quote(type)}` : `any ${kind}`));
  const more = lacks.length > NAMED ? `, or ${lacks.length - NAMED} more` : "";
  return `No active worker of family ${quote(family)} defines ${named.join(", or ")}${more}.`;
}

/** For a change of the queue's record that sends new runs, or a share of them, to a family that lacks something. */
export function shortfallWarnings(
  before: QueueRecord,
  after: QueueRecord,
  workers: WorkerRecord[],
  now: number,
): string[] {
  const ramped = after.ramp && after.ramp !== before.ramp ? findBuild(after, after.ramp.buildId)?.current : undefined;
  const chosen = new Set([after.defaultFamily, ramped].filter((family) => family !== undefined));
  return [...chosen].flatMap((family) => {
    const lacks = shortfall(before, family, workers, now);
    const effect = "New runs go to it, and those that need this will wait.";
    return lacks.length > 0 ? `${describeShortfall(family, lacks)} ${effect}` : [];
  });
}
