import { connect } from "amqplib";
import { type TestContext, vi } from "vitest";
import { startBridge } from "../../src/amqp/bridge.js";
import type { ConnectOptions } from "../../src/index.js";
import { testBed } from "../support/app.js";

export const AMQP_URL = process.env.KINROUTE_AMQP_URL as string;
export const queue = "documents";
export const until = <T>(check: () => T | Promise<T>) => vi.waitFor(check, { timeout: 40_000, interval: 50 });

/** A namespace, and a plain AMQP client that stands for the user's producers and consumers. */
export async function plainBed({ onTestFinished, expect }: TestContext, options: ConnectOptions = {}) {
  const bed = testBed({ lease: "4s", workerTtl: "4s", ...options }, onTestFinished);
  const app = await bed.connect();
  const client = await connect(AMQP_URL, { noDelay: true });
  const channel = await client.createConfirmChannel();
  const names = new Set<string>();
  bed.defer(async () => {
    for (const name of names) for (const ending of ["", ".rejected"]) await channel.deleteQueue(name + ending);
    await client.close();
  });
  const named = (word: string) => {
    const name = `${bed.namespace}.${word}`;
    names.add(name);
    return name;
  };
  return {
    bed,
    app,
    client,
    channel,
    named,
    waiting: async (name: string) => (await channel.checkQueue(name)).messageCount,
    logs: (text: string) => until(() => expect(bed.logged.join("\n")).toContain(text)),
    start: (input: unknown, more = {}) => app.start("render", input, { queue, kind: "activity", ...more }),
    diagnosed: (id: string, diagnosis: object) =>
      until(async () => expect((await app.ops.explain(id)).diagnosis).toMatchObject(diagnosis)),
    async bridge(buildId: string, more: ConnectOptions = {}) {
      const own = await bed.connect({ buildId, ...more });
      const worker = await startBridge(own, { queue, amqpQueue: named(buildId) });
      bed.defer(() => worker.stop({ grace: 0 }));
      return worker;
    },
    /** Keeps the requests, each with a way to answer it. */
    async consumer(buildId: string, prefetch = 100) {
      const own = await client.createChannel();
      const requests = [];
      await own.assertQueue(named(buildId), { durable: true });
      await own.prefetch(prefetch);
      await own.consume(named(buildId), (message) => {
        if (!message) return;
        const { replyTo, correlationId } = message.properties;
        const send = (body: string | Buffer) => own.sendToQueue(replyTo, Buffer.from(body), { correlationId });
        requests.push({ ...message.properties, body: String(message.content), send, ack: () => own.ack(message) });
      });
      const next = () => until(() => requests.shift() ?? Promise.reject(new Error("No request has come.")));
      return { requests, next, leave: () => own.close() };
    },
  };
}
