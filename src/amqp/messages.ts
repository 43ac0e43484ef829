// The bridge's messages: a request for each lease, and the answer that becomes its report.
import { z } from "zod";
import type { PlainMessage } from "../broker/plain.js";
import { isFinal, toFailure } from "../core/errors.js";
import { idempotencyKey } from "../core/model.js";
import { invalid } from "../core/names.js";
import { encodePayload } from "../core/payload.js";
import type { Leased, Report } from "../core/tasks.js";
import { parseBody } from "./queues.js";

const APP_ID = "kinroute";
const WITHDRAWN = "kinroute.withdrawn";
/** The most that every RabbitMQ accepts. */
const LONGEST_EXPIRY_MS = 2 ** 32 - 1;

// Many languages write a field that has no value as null.
const ERROR = z.object({ message: z.string(), name: z.string().nullish(), non_retryable: z.boolean().nullish() });

/** It holds the fence, so the answer to an earlier lease of the task matches no later one. */
export function correlationId(task: Leased): string {
  return `${task.id}:${task.lease.fence}`;
}

function headersOf(task: Leased): Record<string, unknown> {
  const { workflowId, attempt, family, traceparent } = task;
  return { workflow_id: workflowId, attempt, compatibility: family, ...(traceparent && { traceparent }) };
}

/** It expires as its lease does when nobody renews it, so it does not wait for a consumer after its bridge has died. */
export function requestOf(task: Leased, replyTo: string): PlainMessage {
  const expiryMs = Math.min(task.lease.durationMs, task.policy?.timeoutMs ?? Infinity, LONGEST_EXPIRY_MS);
  return {
    body: Buffer.from(task.input ?? "null"),
    properties: {
      type: task.type,
      messageId: idempotencyKey(task),
      replyTo,
      correlationId: correlationId(task),
      appId: APP_ID,
      contentType: "application/json",
      expiration: String(Math.ceil(expiryMs)),
      headers: headersOf(task),
    },
  };
}

export function isRequest({ properties }: PlainMessage): boolean {
  return properties.appId === APP_ID && properties.replyTo !== undefined;
}

/** Tells a bridge that its request was taken off the queue before a consumer had it. */
export function withdrawalOf({ properties: { correlationId } }: PlainMessage): PlainMessage {
  return { body: Buffer.alloc(0), properties: { type: WITHDRAWN, correlationId } };
}

export function isWithdrawal({ properties }: PlainMessage): boolean {
  return properties.type === WITHDRAWN;
}

/** An answer that cannot be read fails the attempt. */
export function reportOf(task: Leased, body: Buffer): Report {
  try {
    const answer = Object(parseBody("consumer's answer", body));
    if (answer.error == null && "result" in answer) {
      return { type: "complete", result: encodePayload(`result of ${task.type}`, answer.result) };
    }
    const { data } = ERROR.safeParse(answer.error);
    if (!data) {
      const shape = '{"result": …} or {"error": {"message": text, "name"?: text, "non_retryable"?: true}}';
      throw invalid(`The consumer's answer must be ${shape}. It begins: ${body.toString("utf8", 0, 200)}`);
    }
    const error = toFailure({ name: data.name, message: data.message });
    return { type: "fail", error, final: data.non_retryable === true };
  } catch (error) {
    const { name, message } = toFailure(error);
    return { type: "fail", error: { name, message }, final: isFinal(error) };
  }
}
