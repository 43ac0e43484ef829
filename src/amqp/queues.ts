// What the bridge and ingest share: the user's queues, and the JSON in their messages.
import { isUtf8 } from "node:buffer";
import { exchangeName } from "../broker/names.js";
import type { PlainBroker, PlainQueues, QueueCounts } from "../broker/plain.js";
import { hasCode, KinrouteError } from "../core/errors.js";
import { KINDS } from "../core/model.js";
import { checkName, invalid, quote } from "../core/names.js";
import { JSON_TEXT_BYTES, parseJson } from "../http/json.js";
import type { Context } from "../router/context.js";
import { within } from "../runtime/host.js";

/** Of a queue's name, and of a message's `type`. */
export const SHORT_STRING_BYTES = 255;
const PROBE_MS = 2000;

export function plainQueues({ broker }: Context): PlainQueues {
  if (!("plain" in broker)) throw invalid("Plain AMQP needs RabbitMQ.");
  return (broker as PlainBroker).plain();
}

/** `suffix` is what must still fit after the name. */
export function checkQueueName(namespace: string, value: string, suffix = ""): string {
  const name = checkName("AMQP queue", value);
  const room = SHORT_STRING_BYTES - suffix.length;
  if (Buffer.byteLength(name) > room) throw invalid(`The AMQP queue's name is longer than ${room} bytes.`);
  if (KINDS.some((kind) => name.startsWith(`${exchangeName(namespace, kind)}.`))) {
    throw invalid(`The AMQP queue ${quote(name)} is one of Kinroute's own, which carry hints. Name one of yours.`);
  }
  return name;
}

/** A queue that exists is left as it is. Gives its counts if it did. */
export async function ensureQueue(context: Context, queue: string): Promise<QueueCounts | undefined> {
  const counts = await plainQueues(context).inspect(queue);
  if (!counts) await plainQueues(context).declare(queue);
  return counts;
}

/** Sends to no queue, so that a missing permission shows at the start. An alarm leaves the question open. */
export async function checkMaySend(context: Context): Promise<void> {
  await within(context.host, PROBE_MS, plainQueues(context).send("", { body: Buffer.alloc(0), properties: {} }));
}

/** Adds to a refusal what the command needs. */
export function withNeeds(error: unknown, needs: string): unknown {
  if (!hasCode(error, "unauthorized")) return error;
  return new KinrouteError("unauthorized", `${(error as Error).message} ${needs}`);
}

export function parseBody(what: string, body: Buffer): unknown {
  if (body.length > JSON_TEXT_BYTES) {
    const message = `The ${what} is ${body.length} bytes, over the limit of 1 MiB. Store it elsewhere and pass its key.`;
    throw new KinrouteError("payload_too_large", message);
  }
  if (!isUtf8(body)) throw invalid(`The ${what} is not JSON, since it is not UTF-8 text.`);
  return parseJson(what, body.toString());
}
