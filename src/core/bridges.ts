// An AMQP queue's consumers state no build, so the queue stands for one: that of the first bridge to name it.
// This outlasts the bridge, since the consumers may, and ends when the build is retired and gone.
import { isStale } from "./admission.js";
import { BUILDS_PER_QUEUE } from "./limits.js";
import type { BridgeQueue, QueueRecord, WorkerRecord } from "./model.js";
import { invalid, quote } from "./names.js";

export function checkOwner(queues: QueueRecord[], { name, buildId }: BridgeQueue): void {
  const named = queues.flatMap(({ bridgeQueues = [] }) => bridgeQueues);
  const owner = named.find((other) => other.name === name && other.buildId !== buildId);
  if (!owner) return;
  throw invalid(
    `The AMQP queue ${quote(name)} belongs to build ${quote(owner.buildId)}, whose consumers would get the work of ` +
      `build ${quote(buildId)}. Give each build an AMQP queue of its own.`,
  );
}

export function reserve(queue: QueueRecord, wanted: BridgeQueue): QueueRecord {
  checkOwner([queue], wanted);
  const { bridgeQueues = [] } = queue;
  if (bridgeQueues.some(({ name }) => name === wanted.name)) return queue;
  return { ...queue, bridgeQueues: [...bridgeQueues, wanted].slice(-BUILDS_PER_QUEUE) };
}

/** Frees the names of those builds. */
export function unreserve(queue: QueueRecord, isGone: (buildId: string) => boolean): QueueRecord {
  return queue.bridgeQueues
    ? { ...queue, bridgeQueues: queue.bridgeQueues.filter(({ buildId }) => !isGone(buildId)) }
    : queue;
}

/** A build keeps its list while its workers are away, so that its activities wait for them. */
export function unbridgedTypes(queue: QueueRecord, workers: WorkerRecord[], now: number): QueueRecord["unbridged"] {
  if (!queue.bridgeQueues?.length) return undefined;
  const staying = workers.filter((worker) => worker.types && !worker.stopping && !isStale(worker, now));
  return queue.builds.flatMap(({ buildId }) => {
    const own = staying.filter((worker) => worker.buildId === buildId);
    if (own.length === 0) return queue.unbridged?.find((known) => known.buildId === buildId) ?? [];
    return { buildId, activities: [...new Set(own.flatMap(({ types }) => types?.activity ?? []))].sort() };
  });
}
