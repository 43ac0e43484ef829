import { describe, expect, test } from "vitest";
import type { Broker } from "../../src/broker/broker.js";
import { MemoryExchange } from "../../src/broker/memory/index.js";
import { collect, hints, lane, numbered, rabbitNamespace } from "./support.js";

const servers: Record<string, () => { open(): Promise<Broker> }> = {
  memory() {
    const exchange = new MemoryExchange();
    return { open: async () => exchange.connect() };
  },
  RabbitMQ: rabbitNamespace,
};

describe.each(Object.entries(servers))("the %s broker", (_name, server) => {
  async function declared() {
    const { open } = server();
    const broker = await open();
    await broker.declare(lane);
    return { broker, open };
  }

  test("delivers a hint only to its own kind, task queue and family", async () => {
    const { broker } = await declared();
    const lanes = [lane, { ...lane, kind: "workflow" as const }, { ...lane, queue: "mail" }, { ...lane, family: "v2" }];
    for (const each of lanes) await broker.declare(each);
    expect(await broker.publish(lanes.flatMap((each, index) => hints([`t${index}`], each)))).toEqual([]);
    for (const [index, each] of lanes.entries()) {
      await expect.poll(() => broker.depth(each)).toBe(1);
      expect(await (await collect(broker, each)).at(0)).toMatchObject({ taskId: `t${index}`, redelivered: false });
    }
  });

  test("gives odd and nearly equal names a queue each", async () => {
    const { broker } = await declared();
    const families = ["#", "v*", "v1.*", "v.1", "v_1", "v 1", "v/1", "版".repeat(255), `${"版".repeat(254)}本`];
    const lanes = [
      ...families.map((family) => ({ ...lane, family })),
      { ...lane, queue: "a.b", family: "c" },
      { ...lane, queue: "a", family: "b.c" },
      { ...lane, queue: "q".repeat(255), family: "f".repeat(255) },
    ];
    await Promise.all(lanes.map((each) => broker.declare(each)));
    expect(await broker.publish(lanes.flatMap((each, index) => hints([`t${index}`], each)))).toEqual([]);
    expect(new Set(lanes.map((each) => broker.queueName(each))).size).toBe(lanes.length);
    for (const [index, each] of lanes.entries()) {
      await expect.poll(() => broker.depth(each)).toBe(1);
      expect((await (await collect(broker, each)).at(0)).taskId).toBe(`t${index}`);
    }
  });

  test("returns to each caller the very hints that no queue took", async () => {
    const { broker } = await declared();
    const [first, second] = hints(["same", "same"], { ...lane, family: "undeclared" });
    const batches = [[...hints(["a"]), first, ...hints(["b"])], hints(["same"]), [second], []];
    const unrouted = await Promise.all(batches.map((batch) => broker.publish(batch)));
    expect(unrouted).toEqual([[first], [], [second], []]);
    expect(unrouted[2][0]).toBe(second);
    await expect.poll(() => broker.depth(lane)).toBe(3);
  });

  test("returns every hint when nothing was ever declared", async () => {
    const broker = await server().open();
    expect(await broker.publish(hints(["a", "b"]))).toEqual(hints(["a", "b"]));
    await broker.declare(lane);
    expect(await broker.publish(hints(["a", "b"]))).toEqual([]);
  });

  test("keeps the backlog when a route is declared again, and drops it with the route", async () => {
    const { broker } = await declared();
    await broker.publish(hints(["a"]));
    await broker.declare(lane);
    await expect.poll(() => broker.depth(lane)).toBe(1);
    await broker.remove(lane);
    await broker.remove(lane);
    expect(await broker.depth(lane)).toBeUndefined();
    expect(await broker.depth({ ...lane, kind: "workflow" })).toBeUndefined();
    await broker.declare(lane);
    expect(await broker.depth(lane)).toBe(0);
  });

  test("holds each consumer to its own prefetch, and leaves what it holds out of the depth", async () => {
    const { broker } = await declared();
    const other = { ...lane, kind: "workflow" as const };
    await broker.publish([...hints(numbered(10)), ...hints(numbered(10), other)]);
    const [two, five] = await Promise.all([collect(broker, lane, 2), collect(broker, other, 5)]);
    await expect.poll(() => Promise.all([broker.depth(lane), broker.depth(other)])).toEqual([8, 5]);
    await expect.poll(five.ids).toEqual(numbered(5));
    (await two.at(0)).ack();
    await expect.poll(two.ids).toEqual(numbered(3));
    await expect.poll(() => broker.depth(lane)).toBe(7);
  });

  test("deals hints to consumers in turn", async () => {
    const { broker, open } = await declared();
    const consumers = [await collect(broker), await collect(await open())];
    await broker.publish(hints(numbered(10)));
    await expect.poll(() => consumers.map(({ deliveries }) => deliveries.length)).toEqual([5, 5]);
  });

  test("keeps a hint that is given back 25 times", async () => {
    const { broker } = await declared();
    const redelivered: boolean[] = [];
    await broker.consume(lane, {
      prefetch: 1,
      onDelivery: (delivery) => (redelivered.push(delivery.redelivered) <= 25 ? delivery.giveBack() : delivery.ack()),
      onLost() {},
    });
    await broker.publish(hints(["a"]));
    await expect.poll(() => redelivered).toEqual([false, ...Array(25).fill(true)]);
  });

  test("tells when a hint was sent, also after it was given back", async () => {
    const { broker } = await declared();
    const consumer = await collect(broker);
    await broker.publish(hints(["a"]));
    const first = await consumer.at(0);
    first.giveBack();
    expect(first.sentAt).toBeGreaterThan(0);
    expect(await consumer.at(1)).toMatchObject({ taskId: "a", sentAt: first.sentAt });
  });

  test("counts only the first answer to a delivery", async () => {
    const { broker } = await declared();
    const consumer = await collect(broker, lane, 1);
    await broker.publish(hints(["a", "b"]));
    const first = await consumer.at(0);
    first.ack();
    first.ack();
    first.giveBack();
    (await consumer.at(1)).ack();
    await broker.publish(hints(["c"]));
    await expect.poll(consumer.ids).toEqual(["a", "b", "c"]);
    expect(consumer.losses()).toBe(0);
  });

  test("leaves deliveries with their owner after a cancel", async () => {
    const { broker } = await declared();
    const consumer = await collect(broker);
    await broker.publish(hints(["a", "b"]));
    await consumer.at(1);
    await consumer.cancel();
    await consumer.cancel();
    expect(await broker.depth(lane)).toBe(0);
    consumer.deliveries[0].ack();
    consumer.deliveries[1].giveBack();
    await expect.poll(() => broker.depth(lane)).toBe(1);
    expect(await (await collect(broker)).at(0)).toMatchObject({ taskId: "b", redelivered: true });
    expect([consumer.ids(), consumer.losses()]).toEqual([["a", "b"], 0]);
  });

  test("strands no hint that was on its way during a cancel", async () => {
    const { broker } = await declared();
    const bystander = await collect(broker, { ...lane, kind: "workflow" });
    await broker.publish(hints(numbered(500)));
    for (let round = 0; round < 10; round++) {
      const consumer = await collect(broker, lane, 500);
      const cancelled = consumer.cancel();
      for (const delivery of consumer.deliveries) delivery.giveBack();
      await cancelled;
    }
    await expect.poll(() => broker.depth(lane)).toBe(500);
    expect(bystander.losses()).toBe(0);
  });

  test("at close, keeps the last acknowledgements and gives back the rest", async () => {
    const { broker, open } = await declared();
    const leaving = await open();
    const consumer = await collect(leaving);
    await broker.publish(hints(["a", "b"]));
    await consumer.at(1);
    consumer.deliveries[0].ack();
    await leaving.close();
    consumer.deliveries[1].ack();
    await expect.poll(() => broker.depth(lane)).toBe(1);
    expect(await (await collect(broker)).at(0)).toMatchObject({ taskId: "b", redelivered: true });
    expect(consumer.losses()).toBe(0);
  });

  test("refuses to consume a missing queue, and leaves other consumers running", async () => {
    const { broker } = await declared();
    const [missing, present] = [collect(broker, { ...lane, family: "undeclared" }), collect(broker)];
    await expect(missing).rejects.toMatchObject({ code: "unavailable" });
    await broker.publish(hints(["a"]));
    expect((await (await present).at(0)).taskId).toBe("a");
    expect((await present).losses()).toBe(0);
  });

  test("tells a consumer once that its queue was deleted, and serves it again", async () => {
    const { broker, open } = await declared();
    const other = { ...lane, family: "v2" };
    await broker.declare(other);
    const [consumer, bystander] = [await collect(broker), await collect(broker, other)];
    await broker.publish(hints(["a"]));
    const old = await consumer.at(0);
    await (await open()).remove(lane);
    await expect.poll(consumer.losses).toBe(1);
    await consumer.cancel();

    await broker.declare(lane);
    const again = await collect(broker);
    old.ack();
    expect(await broker.publish([...hints(["b"]), ...hints(["c"], other)])).toEqual([]);
    await expect.poll(() => [again.ids(), bystander.ids()]).toEqual([["b"], ["c"]]);
    expect([consumer.losses(), again.losses(), bystander.losses()]).toEqual([1, 0, 0]);
  });

  test("tells a consumer that its queue was deleted, even if it is declared again at once", async () => {
    const { broker, open } = await declared();
    const [consumer, operator] = [await collect(broker, { ...lane, kind: "workflow" }), await open()];
    const last = await collect(broker);
    await operator.remove(lane);
    await operator.declare(lane);
    await expect.poll(() => [consumer.losses(), last.losses()]).toEqual([1, 1]);
  });

  test("takes a notice to every listener of its topic, even if the sender closes at once", async () => {
    const { open } = server();
    const [sender, one, two] = [await open(), await open(), await open()];
    const heard: string[] = [];
    await one.listen("closed", (items) => heard.push(`one: ${items}`));
    await one.listen("closed", (items) => heard.push(`one again: ${items}`));
    const gone = new AbortController();
    await one.listen("closed", (items) => heard.push(`gone: ${items}`), gone.signal);
    gone.abort();
    await two.listen("closed", (items) => heard.push(`two: ${items}`));
    await two.listen("fleet", (items) => heard.push(`fleet: ${items}`));
    sender.announce("aborted", ["t"]);
    sender.announce("closed", ["a", "注文"]);
    await sender.close();
    await expect.poll(() => heard.toSorted()).toEqual(["one again: a,注文", "one: a,注文", "two: a,注文"]);
  });

  test("takes a question only to its address, and the answer back", async () => {
    const { open } = server();
    const [asker, asked, bystander] = [await open(), await open(), await open()];
    const heard: string[] = [];
    await bystander.listen("to.c", (items) => heard.push(`bystander: ${items}`));
    await asked.listen("to.b", ([question]) => asked.announce("to.a", [`${question}!`]));
    await asker.listen("to.a", (items) => heard.push(...items));
    asker.announce("to.nobody", ["lost"]);
    asker.announce("to.b", ["注文".repeat(200_000)]);
    await expect.poll(() => heard.length).toBe(1);
    expect(heard).toEqual([`${"注文".repeat(200_000)}!`]);
  });

  test("is unavailable once closed", async () => {
    const { broker } = await declared();
    expect(broker.status()).toEqual({ connected: true });
    await Promise.all([broker.close(), broker.close()]);
    expect(broker.status()).toEqual({ connected: false });
    const calls = [
      broker.declare(lane),
      broker.remove(lane),
      broker.depth(lane),
      broker.publish(hints(["a"])),
      collect(broker),
    ];
    await Promise.all(calls.map((call) => expect(call).rejects.toMatchObject({ code: "unavailable" })));
    broker.announce("fleet", ["orders"]);
    await broker.listen("fleet", () => {});
  });
});
