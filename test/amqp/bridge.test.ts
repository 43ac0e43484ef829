import { setTimeout as sleep } from "node:timers/promises";
import { test, vi } from "vitest";
import { startBridge } from "../../src/amqp/bridge.js";
import { defineActivity, defineWorkflow } from "../../src/index.js";
import { launch } from "../cli/support.js";
import { startProxy } from "../support/proxy.js";
import { AMQP_URL, plainBed, queue, until } from "./support.js";

const once = { retry: { attempts: 1 } };
const short = { lease: "2s" };

test.concurrent("a workflow's activity is a request, and only the answer to its present lease counts", async (t) => {
  const { app, bridge, consumer, logs } = await plainBed(t);
  const render = defineActivity({ name: "render", retry: { backoff: 0 } });
  const publish = defineWorkflow({ name: "publish", run: (ctx, input) => ctx.activity(render, input) });
  const { next } = await consumer("v1");
  await bridge("v1");
  await app.startWorker({ queue, buildId: "v1", workflows: [publish] });
  const run = await app.start(publish, { title: "Grüße" }, { queue, id: "é 1" });

  const first = await next();
  t.expect(first).toMatchObject({
    type: "render",
    body: '{"title":"Grüße"}',
    headers: { workflow_id: "é 1", attempt: 1, compatibility: "v1" },
  });
  first.send('{"error": {"message": "Not yet"}}');
  const second = await next();
  t.expect(second).toMatchObject({ messageId: first.messageId, headers: { attempt: 2 } });
  first.send('{"result": "late"}');
  await logs("unknown or old");
  second.send('\ufeff{"result": "in time", "error": null}\r\n');
  second.send('{"result": "again"}');
  t.expect(await run.result()).toBe("in time");
});

test.concurrent("a pause and a limit hold requests back", async (t) => {
  const { app, bridge, consumer, diagnosed } = await plainBed(t);
  const render = defineActivity({ name: "render", limit: { concurrency: 1 } });
  const { next, requests } = await consumer("v1");
  await bridge("v1");
  await app.ops.pause(queue);
  const runs = await Promise.all([1, 2].map((n) => app.start(render, n, { queue, id: `run-${n}` })));
  await diagnosed("run-1", { code: "paused" });
  t.expect(requests).toEqual([]);
  await app.ops.unpause(queue);
  const first = await next();
  await diagnosed(first.body === "1" ? "run-2" : "run-1", { code: "limited" });
  t.expect(requests).toEqual([]);
  first.send('{"result": 0}');
  (await next()).send('{"result": 0}');
  t.expect(await Promise.all(runs.map((run) => run.result()))).toEqual([0, 0]);
});

test.concurrent("an answer that cannot be read fails its attempt with the cause", async (t) => {
  const { start, bridge, consumer } = await plainBed(t);
  const { next } = await consumer("v1");
  await bridge("v1");
  for (const [body, cause, options] of [
    ["done", "not valid JSON", once],
    ["", "not valid JSON", once],
    [Buffer.from([0xff, 0xfe]), "not UTF-8", once],
    ['{"value": 1}', 'must be {"result"', once],
    ["null", 'must be {"result"', once],
    ['{"error": "no toner"}', "no toner", once],
    ['{"result": 12345678901234567890}', "would be rounded", once],
    [JSON.stringify({ result: "x".repeat(2 ** 20) }), "over the limit of 1 MiB", {}],
    ['{"error": {"message": "Refused", "name": null, "non_retryable": true}}', "Refused", {}],
  ] as const) {
    const run = await start(undefined, options);
    const request = await next();
    t.expect(request.body).toBe("null");
    request.send(body);
    await t.expect(run.result()).rejects.toThrow(cause);
  }
  await t.expect((await start(1, { ...once, timeout: 200 })).result()).rejects.toThrow("timed out");
});

test.concurrent("without consumers a build is uncovered, spends no attempt and leaves no request", async (t) => {
  const { app, start, bridge, consumer, diagnosed, waiting, named } = await plainBed(t);
  const uncovered = { code: "no_compatible_worker", message: t.expect.stringContaining("has no consumer") };
  await bridge("v1");
  const run = await start(1, once);
  await diagnosed(run.id, uncovered);
  const first = await consumer("v1");
  await first.next();
  await first.leave();
  await diagnosed(run.id, uncovered);
  t.expect(await waiting(named("v1"))).toBe(0);
  t.expect((await app.ops.tasks({ queue })).tasks).toMatchObject([{ attempt: 1, lostLeases: 0 }]);

  (await (await consumer("v1")).next()).send('{"result": 2}');
  t.expect(await run.result()).toBe(2);
});

test.concurrent("work that outlasts a lease runs once, and passes to another consumer when its own dies", async (t) => {
  const { start, bridge, consumer } = await plainBed(t);
  const first = await consumer("v1");
  await bridge("v1", short);
  const run = await start(1, once);
  const { correlationId } = await first.next();
  const second = await consumer("v1");
  await sleep(3000);
  t.expect([...first.requests, ...second.requests]).toEqual([]);
  await first.leave();
  const request = await second.next();
  t.expect(request.correlationId).toBe(correlationId);
  request.send('{"result": 2}');
  t.expect(await run.result()).toBe(2);
});

test.concurrent("a request that waits for a busy consumer goes back to the fleet, and ends with its run", async (t) => {
  const { app, start, bridge, consumer, waiting, named } = await plainBed(t);
  const { next } = await consumer("v1", 1);
  await bridge("v1", short);
  await start("busy");
  await next();
  const [kept, cancelled] = [await start("kept", once), await start("cancelled")];
  await until(async () => t.expect(await waiting(named("v1"))).toBe(2));
  await cancelled.cancel();
  await t.expect(cancelled.result()).rejects.toMatchObject({ code: "cancelled" });
  await app.ops.drain(queue, "v1");
  await until(async () => t.expect((await kept.describe()).diagnosis.code).toBe("no_compatible_worker"));
  t.expect(await waiting(named("v1"))).toBe(0);
});

test.concurrent("a bridge takes over from a killed one, and withdraws the requests that it left", async (t) => {
  const { bed, start, bridge, consumer, waiting, named } = await plainBed(t);
  const { next, requests } = await consumer("v1", 1);
  const flags = `bridge --queue ${queue} --amqp-queue ${named("v1")} --build-id v1 --lease 4s --json`;
  const doomed = launch(flags.split(" "), bed.env, bed.defer);
  t.expect(await doomed.ready()).toMatchObject({ build_id: "v1", task_queue: queue });
  const runs = await Promise.all([1, 2, 3].map((n) => start(n, once)));
  const orphan = await next();
  await until(async () => t.expect(await waiting(named("v1"))).toBe(2));
  doomed.child.kill("SIGKILL");
  await doomed.ended;
  await bridge("v1");

  orphan.send('{"result": "late"}');
  orphan.ack();
  for (const _ of runs) {
    const request = await next();
    t.expect(request.replyTo).not.toBe(orphan.replyTo);
    request.send(`{"result": ${request.body}}`);
    request.ack();
  }
  t.expect(await Promise.all(runs.map((run) => run.result()))).toEqual([1, 2, 3]);
  t.expect(requests).toEqual([]);
});

test.concurrent("with every bridge killed, a request expires with its lease", async (t) => {
  const { bed, start, consumer, waiting, named } = await plainBed(t);
  const busy = await consumer("v1", 1);
  const flags = `bridge --queue ${queue} --amqp-queue ${named("v1")} --build-id v1 --lease 4s --json`;
  const { child, ended, ready } = launch(flags.split(" "), bed.env, bed.defer);
  await ready();
  await Promise.all([1, 2].map((n) => start(n)));
  await busy.next();
  await until(async () => t.expect(await waiting(named("v1"))).toBe(1));
  child.kill("SIGKILL");
  await ended;
  await busy.leave();
  await until(async () => t.expect(await waiting(named("v1"))).toBe(0));
});

test.concurrent("long work keeps its lease when another consumer leaves", async (t) => {
  const { start, bridge, consumer } = await plainBed(t);
  const { next } = await consumer("v1", 1);
  await bridge("v1", short);
  const run = await start(1, once);
  const request = await next();
  const other = await consumer("v1");
  await sleep(1000);
  await other.leave();
  await sleep(4000);
  request.send('{"result": 2}');
  t.expect(await run.result()).toBe(2);
});

test.concurrent("a stopping bridge withdraws a request that was still on its way", async (t) => {
  const { bed, start, consumer, waiting, named } = await plainBed(t);
  const { next } = await consumer("v1", 1);
  const own = await bed.connect({ buildId: "v1", lease: "60s" });
  const worker = await startBridge(own, { queue, amqpQueue: named("v1") });
  await start("busy");
  await next();
  const queues = own.router.context.broker.plain();
  const send = queues.send.bind(queues);
  const slow = vi.spyOn(queues, "send").mockImplementationOnce((...args) => sleep(1000).then(() => send(...args)));
  await start("slow");
  await until(() => t.expect(slow).toHaveBeenCalled());
  await worker.stop({ grace: 0 });
  await slow.mock.results[0].value;
  t.expect(await waiting(named("v1"))).toBe(0);
});

test.concurrent("a bridge leaves a worker's own activities to it, also while it is away", async (t) => {
  const { app, start, bridge, consumer, diagnosed } = await plainBed(t);
  const render = defineActivity({ name: "render", ...once });
  const count = defineActivity({ name: "count", run: () => "here" });
  const publish = defineWorkflow({
    name: "publish",
    run: (ctx) => Promise.all([ctx.activity(render), ctx.activity(count)]),
  });
  const { next, requests } = await consumer("v1");
  await bridge("v1");
  const deploy = (buildId: string, activities) =>
    app.startWorker({ queue, buildId, current: "v1", workflows: [publish], activities });
  const first = await deploy("ts-1", [render, count]);
  const run = await app.start(publish, undefined, { queue });
  (await next()).send('{"result": "there"}');
  t.expect(await run.result()).toEqual(["there", "here"]);

  await first.stop();
  const waits = await app.start("count", null, { queue, kind: "activity" });
  await diagnosed(waits.id, { code: t.expect.stringMatching(/unknown_type|no_compatible_worker/) });
  await start(1);
  t.expect([await next(), ...requests].map(({ type }) => type)).toEqual(["render"]);

  await deploy("ts-2", []);
  await app.ops.drain(queue, "ts-1");
  (await next()).send('{"result": "moved"}');
  t.expect(await waits.result()).toBe("moved");
});

test.concurrent("a retired build that has gone frees its AMQP queue's name", async (t) => {
  const { bed, app, bridge, consumer, named } = await plainBed(t);
  await Promise.all(["v1", "v2"].map((buildId) => consumer(buildId)));
  await (await bridge("v1")).stop();
  await bridge("v2");
  await app.ops.promote(queue, "v2");
  t.expect(await app.ops.retire({ unneeded: true })).toMatchObject({ retired: ["v1"] });
  t.expect(JSON.stringify(await app.router.context.store.queues())).not.toContain(named("v1"));
  const heir = await startBridge(await bed.connect({ buildId: "v3" }), { queue, amqpQueue: named("v1") });
  await heir.stop();
});

test.concurrent("at SIGTERM a bridge releases its leases and leaves no request", async (t) => {
  const { bed, app, start, consumer, waiting, named } = await plainBed(t);
  const { next } = await consumer("v1", 1);
  const flags = `bridge --queue ${queue} --amqp-queue ${named("v1")} --grace 100ms --json`;
  const { child, ended } = launch(flags.split(" "), bed.env, bed.defer);
  await Promise.all([1, 2, 3].map((n) => start(n, { family: "unversioned" })));
  await next();
  await until(async () => t.expect(await waiting(named("v1"))).toBe(2));
  child.kill("SIGTERM");
  t.expect((await ended).code).toBe(0);
  t.expect(await waiting(named("v1"))).toBe(0);
  t.expect((await app.ops.tasks({ queue })).tasks).toMatchObject(Array(3).fill({ attempt: 1, lostLeases: 0 }));
});

test.concurrent("a request is made again after a cut connection and a deleted queue", async (t) => {
  const { bed, channel, start, bridge, consumer, named } = await plainBed(t);
  const proxy = await startProxy(AMQP_URL);
  bed.defer(proxy.close);
  const { next } = await consumer("v1");
  await bridge("v1", { amqpUrl: proxy.url });
  const run = await start(1, once);
  await next();
  proxy.cut();
  await next();
  await channel.deleteQueue(named("v1"));
  await until(() => t.expect(bed.logged.join()).toContain("has no consumer"));
  (await (await consumer("v1")).next()).send('{"result": 2}');
  t.expect(await run.result()).toBe(2);
});

test.concurrent("an AMQP queue belongs to one build, also after its bridges have stopped", async (t) => {
  const { bed, bridge, named } = await plainBed(t);
  const workers = await Promise.all([bridge("v1"), bridge("v1")]);
  await Promise.all(workers.map((worker) => worker.stop()));
  const rival = await bed.connect({ buildId: "v2" });
  for (const other of [queue, "another"]) {
    await t.expect(startBridge(rival, { queue: other, amqpQueue: named("v1") })).rejects.toThrow('to build "v1"');
  }
  const amqpQueue = named("raced");
  const racers = [rival, await bed.connect({ buildId: "v3" })];
  const outcomes = await Promise.allSettled(racers.map((app) => startBridge(app, { queue, amqpQueue })));
  for (const outcome of outcomes) if (outcome.status === "fulfilled") await outcome.value.stop();
  t.expect(outcomes.map(({ status }) => status).sort()).toEqual(["fulfilled", "rejected"]);
});

test.concurrent("a message that no bridge sent stays in the queue", async (t) => {
  const { channel, bridge, named, logs, waiting } = await plainBed(t);
  await channel.assertQueue(named("v1"), { arguments: { "x-queue-type": "quorum" } });
  channel.sendToQueue(named("v1"), Buffer.from("mine"));
  await channel.waitForConfirms();
  const worker = await bridge("v1");
  await logs("no bridge sent");
  await worker.stop();
  await until(async () => t.expect(await waiting(named("v1"))).toBe(1));
});
