// An AMQP queue's consumers state no build, so the queue stands for one: that of the first bridge to name it.
// This outlasts the bridge, since the consumers may.
import { BUILDS_PER_QUEUE } from "./limits.js";
import type { BridgeQueue, QueueRecord } from "./model.js";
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
