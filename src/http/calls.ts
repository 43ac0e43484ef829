import { randomUUID } from "node:crypto";
import { PassThrough } from "node:stream";
import type { FastifyReply } from "fastify";
import type { Caller } from "../ops/command.js";
import { toWire } from "../ops/spelling.js";
import type { Logger } from "../runtime/host.js";
import { explainError } from "./refusals.js";
import { STREAM_TYPE, type StreamLine } from "./stream.js";

/** Far below the idle timeout of any proxy. */
const KEEP_ALIVE_MS = 1000;

/** JSON leaves Unicode's own line separators as they are, and some readers split on them. */
function toLine(line: StreamLine): string {
  return `${JSON.stringify(line).replaceAll("\u2028", "\\u2028").replaceAll("\u2029", "\\u2029")}\n`;
}

/** The commands under way on one server. Each is interrupted when its client asks, or leaves, or the server stops. */
export class Calls {
  private readonly running = new Map<string, AbortController>();
  private readonly log: Logger;
  private stopping = false;

  constructor(log: Logger) {
    this.log = log;
  }

  /** Gives the body of the reply: the answer or, for a client that follows the command, the stream of its lines. */
  async answer(reply: FastifyReply, perform: (caller: Caller) => Promise<unknown>): Promise<unknown> {
    const id = randomUUID();
    const controller = new AbortController();
    const { signal } = controller;
    if (this.stopping || reply.raw.destroyed) controller.abort();
    reply.raw.once("close", () => controller.abort());
    this.running.set(id, controller);
    const run = (caller: Caller): Promise<unknown> =>
      perform(caller)
        .then(toWire)
        .finally(() => this.running.delete(id));
    if (!reply.request.headers.accept?.includes(STREAM_TYPE)) return run({ signal });

    const stream = new PassThrough();
    const send = (line: StreamLine): void => void (stream.destroyed || stream.write(toLine(line)));
    // Lines that the next one replaces are not piled up for a client that does not read.
    const offer = (line: StreamLine): void => void (stream.writableNeedDrain || send(line));
    const keepAlive = setInterval(() => offer({}), KEEP_ALIVE_MS);
    send({ call: id });
    void run({ signal, onProgress: (progress) => offer({ progress }), tell: (...remarks) => send({ remarks }) })
      .then((answer) => send({ answer }))
      .catch((error) => {
        const [reason, message] = explainError(error, this.log);
        send({ error: { reason, message } });
      })
      .finally(() => {
        clearInterval(keepAlive);
        stream.end();
      });
    // nginx would otherwise hold the lines back until its buffer is full.
    reply.type(STREAM_TYPE).header("x-accel-buffering", "no");
    return stream;
  }

  interrupt(id: string): boolean {
    this.running.get(id)?.abort();
    return this.running.has(id);
  }

  stop(): void {
    this.stopping = true;
    for (const controller of this.running.values()) controller.abort();
  }
}
