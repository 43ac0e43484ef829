import { type TestContext, test } from "vitest";
import { Ingest } from "../../src/amqp/ingest.js";
import { defineSignal, defineWorkflow } from "../../src/index.js";
import { expectRefusal, launch } from "../cli/support.js";
import { mongoUrl } from "../support/namespace.js";
import { startProxy } from "../support/proxy.js";
import { AMQP_URL, plainBed, queue, until } from "./support.js";

const START = { start: "render", queue, kind: "activity" };

async function setUp(t: TestContext) {
  const plain = await plainBed(t);
  const { bed, app, channel, named } = plain;
  const source = named("orders");
  await channel.assertQueue(source, { arguments: { "x-queue-type": "quorum", "x-delivery-limit": 3 } });
  return {
    ...plain,
    source,
    send(body: unknown, properties = {}) {
      channel.sendToQueue(source, Buffer.isBuffer(body) ? body : Buffer.from(JSON.stringify(body)), properties);
      return channel.waitForConfirms();
    },
    async ingest(target, options = {}) {
      const running = await Ingest.start(await bed.connect(options), source, target);
      bed.defer(() => running.stop());
      return running;
    },
    started: (id: string) => until(() => app.run(id).describe()),
    hasTasks: (count: number) =>
      until(async () => t.expect((await app.ops.tasks({ queue })).tasks).toHaveLength(count)),
    nextRejected: () =>
      until(
        async () =>
          (await channel.get(`${source}.rejected`, { noAck: true })) || Promise.reject(new Error("None is rejected.")),
      ),
  };
}

test.concurrent("the command starts one run for each id, however often its message comes", async (t) => {
  const { bed, app, source, send, started, hasTasks, waiting } = await setUp(t);
  const run = (name: string) =>
    launch(
      `ingest ${name} --start render --queue ${queue} --activity --id-from order.id --json`.split(" "),
      bed.env,
      bed.defer,
    );
  const running = run(source);
  t.expect(await running.ready()).toEqual({ amqp_queue: source, rejected_queue: `${source}.rejected` });
  await send({ order: { id: 7 }, first: true }, { messageId: "unused" });
  await send({ order: { id: "7" } });
  await send(Buffer.from('\ufeff{"order": {"id": "заказ $1"}}\r\n'));
  await send([1], { messageId: "m-1" });
  await started("m-1");
  await hasTasks(3);
  t.expect((await app.ops.history("7")).events[0]).toMatchObject({ input: { first: true } });
  await started("заказ $1");
  running.child.kill("SIGTERM");
  t.expect((await running.ended).code).toBe(0);
  t.expect([await waiting(source), await waiting(`${source}.rejected`)]).toEqual([0, 0]);
  expectRefusal(await run(`${source}-typo`).ended.then((end) => ({ ...end, stdout: "" })), 2, "has no queue");
});

test.concurrent("a message that cannot be used is rejected whole, with its reason", async (t) => {
  const { app, channel, source, send, ingest, nextRejected, started, named, waiting } = await setUp(t);
  await ingest({ ...START, idFrom: "id" });
  await app.start("other", null, { queue, id: "taken" });
  for (const [body, reason, properties] of [
    [Buffer.from("<order/>"), "not valid JSON"],
    [Buffer.alloc(0), "not valid JSON"],
    [Buffer.from('{"id": "caf\xe9"}', "latin1"), "not UTF-8"],
    [Buffer.from(JSON.stringify({ id: "big", text: "x".repeat(2 ** 20) })), "limit of 1 MiB"],
    [Buffer.alloc(9 * 2 ** 20, " "), "limit of 1 MiB"],
    [Buffer.from('{"id": 12345678901234567890}'), "would be rounded"],
    [Buffer.from('{"id": {"$ne": 1}}'), "string or a whole number"],
    [Buffer.from('{"id": " "}'), "is empty"],
    [Buffer.from('{"id": "taken"}'), "belongs to a run of the workflow"],
    [Buffer.from("{}"), "no message_id"],
    [Buffer.from("{}"), "control character", { messageId: "a\nb" }],
    [Buffer.from("{}"), "Only its body", { headers: { trace: "x".repeat(65_480) } }],
  ] as const) {
    await send(body, properties);
    const { content, properties: got } = await nextRejected();
    t.expect(content.equals(body)).toBe(true);
    t.expect(got.headers["x-kinroute-reason"]).toContain(reason);
  }

  const copies = named("copies");
  await channel.assertQueue(copies);
  await channel.deleteQueue(`${source}.rejected`);
  await send(Buffer.from("?"), { type: "order", expiration: "60000", CC: copies, headers: { tenant: "a" } });
  await until(async () => t.expect(await waiting(source)).toBe(0));
  await channel.assertQueue(`${source}.rejected`);
  t.expect((await nextRejected()).properties).toMatchObject({
    type: "order",
    deliveryMode: 2,
    expiration: undefined,
    headers: { tenant: "a", "x-kinroute-expiration": "60000" },
  });
  t.expect(await waiting(copies)).toBe(1);
  await send({ id: "after" });
  await started("after");
});

test.concurrent("with --no-id each message without one is a run", async (t) => {
  const { send, ingest, hasTasks } = await setUp(t);
  await ingest({ ...START, noId: true });
  await Promise.all([send(1), send(1), send(2, { messageId: "a" }), send(2, { messageId: "a" })]);
  await hasTasks(3);
});

test.concurrent("signals arrive once and in order, and one for no run is rejected", async (t) => {
  const { app, send, ingest, nextRejected } = await setUp(t);
  const note = defineSignal<{ n: number }>("note");
  const collect = defineWorkflow({
    name: "collect",
    async run(ctx) {
      const notes = [];
      while (notes.length < 20) notes.push((await ctx.waitForSignal(note)).n);
      return notes;
    },
  });
  await app.startWorker({ queue, workflows: [collect] });
  const run = await app.start(collect, undefined, { queue, id: "a" });
  const numbers = [...Array(20).keys()];
  await Promise.all(numbers.flatMap((n) => [n, n]).map((n) => send({ run: "a", n }, { messageId: `m${n}` })));
  await ingest({ signal: "note", idFrom: "run" });
  t.expect(await run.result()).toEqual(numbers);

  for (const [body, properties, reason] of [
    [{ run: "b" }, { messageId: "x" }, '"b"'],
    [{}, { messageId: "a" }, 'no field "run"'],
  ] as const) {
    await send(body, properties);
    t.expect((await nextRejected()).properties.headers["x-kinroute-reason"]).toContain(reason);
  }
});

test.concurrent("a signal needs no message_id, and equal messages are then two signals", async (t) => {
  const { app, send, ingest } = await setUp(t);
  await app.start("collect", null, { queue, id: "a" });
  await ingest({ signal: "scanned", idFrom: "run" });
  await Promise.all([send({ run: "a" }), send({ run: "a" })]);
  await until(async () => {
    const { events } = await app.ops.history("a");
    t.expect(events.filter(({ type }) => type === "signal_received")).toHaveLength(2);
  });
});

test.concurrent("an outage of either service loses and rejects nothing", { timeout: 120_000 }, async (t) => {
  const { bed, source, send, ingest, hasTasks, waiting, logs } = await setUp(t);
  const [mongo, rabbit] = await Promise.all([mongoUrl(), AMQP_URL].map(startProxy));
  for (const proxy of [mongo, rabbit]) bed.defer(proxy.close);
  const running = await ingest(START, { mongoUrl: mongo.url, amqpUrl: rabbit.url });
  mongo.down();
  await Promise.all([1, 2, 3].map((n) => send(n, { messageId: `m${n}` })));
  await logs("Messages wait");
  rabbit.cut();
  await send(4, { messageId: "m4" });
  mongo.up();
  await hasTasks(4);
  await running.stop();
  t.expect(await waiting(`${source}.rejected`)).toBe(0);
});
