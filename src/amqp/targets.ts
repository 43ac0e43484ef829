// What ingest makes of a message: a start, or a signal.
import type { App } from "../app/app.js";
import type { PlainMessage } from "../broker/plain.js";
import type { Kind } from "../core/model.js";
import { checkId, checkName, encodeName, invalid, quote } from "../core/names.js";
import { parseBody } from "./queues.js";

/** `idFrom` is a field of the body, or a path with dots. `noId` starts a run for a message that has no id. */
export type Target =
  { start: string; queue: string; kind: Kind; idFrom?: string; noId?: boolean } | { signal: string; idFrom: string };

/** `store` is safe to repeat. Those with the same `order` are stored one after another. */
export interface Job {
  order?: string;
  store(): Promise<unknown>;
}

/** Checks the target, and gives what reads a message. That throws if the message cannot be used. */
export function jobReader(app: App, target: Target): (message: PlainMessage) => Job {
  const field = target.idFrom === undefined ? undefined : checkName("id's field", target.idFrom);
  const { host } = app.router.context;
  const idIn = (input: unknown): string | undefined => (field === undefined ? undefined : readId(input, field));

  if ("start" in target) {
    const { kind } = target;
    const type = checkName(`${kind} type`, target.start);
    const queue = checkName("task queue", target.queue);
    const lack = field === undefined ? "no message_id" : `no field ${quote(field)} and no message_id`;
    return (message) => {
      const input = parseBody("message", message.body);
      const id = idIn(input) ?? messageIdOf(message) ?? (target.noId ? host.id() : undefined);
      if (id === undefined)
        throw invalid(`The message has ${lack}, so a redelivery would count twice. --no-id accepts that.`);
      const traceparent = String(message.properties.headers?.traceparent ?? "");
      return { store: () => app.start(type, input, { queue, kind, id, traceparent }) };
    };
  }
  const name = checkName("signal name", target.signal);
  return (message) => {
    const input = parseBody("message", message.body);
    const id = idIn(input);
    if (id === undefined) throw invalid(`The message has no field ${quote(target.idFrom)} to name its run.`);
    // With the name, since one event may reach a run as two signals. Never from the body: equal ones may be two events.
    const requestId = [name, messageIdOf(message) ?? host.id()].map(encodeName).join(".");
    return { order: id, store: () => app.run(id).signal(name, input, { requestId }) };
  };
}

function messageIdOf({ properties: { messageId } }: PlainMessage): string | undefined {
  // Decoding has replaced its bytes, so different ids could read alike.
  if (messageId?.includes("\ufffd")) throw invalid("The message_id is not UTF-8 text.");
  return messageId?.trim() ? messageId : undefined;
}

function readId(input: unknown, field: string): string | undefined {
  const own = (holder: unknown, key: string): unknown =>
    typeof holder === "object" && holder && Object.hasOwn(holder, key) ? Reflect.get(holder, key) : undefined;
  const id = own(input, field) ?? field.split(".").reduce(own, input);
  if (id === undefined || id === null) return undefined;
  if (typeof id !== "string" && !Number.isInteger(id)) {
    throw invalid(`The message's field ${quote(field)} must be a string or a whole number.`);
  }
  return checkId(`message's field ${quote(field)}`, String(id));
}
