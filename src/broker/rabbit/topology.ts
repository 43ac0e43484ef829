import type { Channel } from "amqplib";
import { KINDS, type Route } from "../../core/model.js";
import { exchangeName, queueName, routingKey } from "../names.js";
import { isNotFound } from "./channel.js";

// The default limit of 20 drops a hint that is handed back often, and -1 drops it at the first return on 3.x.
const QUORUM = { "x-queue-type": "quorum", "x-delivery-limit": 1_000_000_000 };

export async function declareRoute(channel: Channel, namespace: string, route: Route): Promise<void> {
  for (const kind of KINDS) {
    const exchange = exchangeName(namespace, kind);
    const queue = queueName(namespace, { ...route, kind });
    await channel.assertExchange(exchange, "direct", { durable: true });
    await channel.assertQueue(queue, { durable: true, arguments: QUORUM });
    await channel.bindQueue(queue, exchange, routingKey(route));
  }
}

export async function removeRoute(channel: Channel, namespace: string, route: Route): Promise<void> {
  for (const kind of KINDS) await channel.deleteQueue(queueName(namespace, { ...route, kind }));
}

export async function readDepth(channel: Channel, queue: string): Promise<number | undefined> {
  try {
    return (await channel.checkQueue(queue)).messageCount;
  } catch (error) {
    if (isNotFound(error)) return undefined;
    throw error;
  }
}
