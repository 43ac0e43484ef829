import { connect as connectAmqp } from "amqplib";
import { expect, test, vi } from "vitest";
import { checkHealth } from "../../src/ops/health.js";
import { serve as serveHttp, TOKENS } from "../http/support.js";
import { onQueue, times, until, where } from "../routing/support.js";
import { testBed } from "../support/app.js";
import { mongoUrl } from "../support/namespace.js";
import { startProxy } from "../support/proxy.js";

vi.setConfig({ testTimeout: 120_000 });

const AMQP_URL = process.env.KINROUTE_AMQP_URL as string;

async function setUp(atEnd: Parameters<typeof testBed>[1], serviceUrl = AMQP_URL) {
  const proxy = await startProxy(serviceUrl);
  atEnd?.(proxy.close);
  const bed = testBed({ ...TOKENS, lease: "5s", workerTtl: "6s" }, atEnd);
  const app = await bed.connect();
  const host = await bed.connect(serviceUrl === AMQP_URL ? { amqpUrl: proxy.url } : { mongoUrl: proxy.url });
  const route = async () => (await app.ops.status()).routes[0];
  return { bed, host, proxy, route, ...onQueue(bed, app, host, "q") };
}

test.concurrent("a worker whose way to RabbitMQ is a black hole gives no coverage until it is back", async (context) => {
  const { app, proxy, serve, start, route } = await setUp(context.onTestFinished);
  await serve("f1", [where]);
  proxy.freeze();
  const run = await start(where);
  await until(async () => expect(await route()).toMatchObject({ status: "no_compatible_worker", cause: "impaired" }));
  expect((await route()).message).toContain("RabbitMQ is unavailable");
  expect((await checkHealth(app.router, app.ops.status())).status).toBe("warning");
  proxy.thaw();
  expect(await run.result()).toBe("f1 on f1");
  await until(async () => expect((await route()).status).toBe("covered"));
});

test.concurrent("a worker that RabbitMQ refuses its queue gives no coverage, with the reason", async (context) => {
  const { app, serve, start, route } = await setUp(context.onTestFinished);
  // Another connection's exclusive queue of that name can be neither declared nor consumed.
  const squatter = await connectAmqp(AMQP_URL);
  const name = app.router.context.broker.queueName({ queue: "q", family: "f1", kind: "activity" });
  await (await squatter.createChannel()).assertQueue(name, { exclusive: true });
  try {
    await serve("f1", [where]);
    expect(await route()).toMatchObject({ cause: "impaired", message: expect.stringContaining("RESOURCE") });
  } finally {
    await squatter.close();
  }
  expect(await (await start(where)).result()).toBe("f1 on f1");
  await until(async () => expect((await route()).status).toBe("covered"));
});

test.concurrent("a worker that loses MongoDB hands its hints back, and consumes again when it returns", async (context) => {
  const { app, proxy, serve, start } = await setUp(context.onTestFinished, mongoUrl());
  await serve("cut-off", [where], { current: "f1" });
  const sound = await serve("sound", [where], { current: "f1" }, app);
  const observer = await connectAmqp(AMQP_URL);
  context.onTestFinished(() => observer.close());
  const channel = await observer.createChannel();
  const name = app.router.context.broker.queueName({ queue: "q", family: "f1", kind: "activity" });
  // Without the sweeper, nothing replaces a hint that is kept.
  await app.router.sweeper.stop();
  proxy.freeze();
  const runs = await times(20, () => start(where));
  expect(new Set(await Promise.all(runs.map((run) => run.result())))).toEqual(new Set(["f1 on sound"]));
  expect((await channel.checkQueue(name)).consumerCount).toBe(1);
  proxy.thaw();
  await sound.stop();
  expect(await (await start(where)).result()).toBe("f1 on cut-off");
});

test.concurrent("a worker in another language states its troubles and its types", async (context) => {
  const { bed, app, start, tasks, diagnosed } = await setUp(context.onTestFinished);
  const { ok, call } = await serveHttp(bed, app);
  const worker = { worker_id: "w" };
  const identity = { task_queue: "q", build_id: "f1", supported_compatibilities: ["f1", "f2"] };
  await ok("POST /api/worker/register", { ...worker, ...identity, activity_types: ["other"] });
  const causesAfter = async (troubles?: object[]) => {
    await ok("POST /api/worker/heartbeat", { ...worker, troubles });
    return (await app.ops.status()).routes.map((route) => route.cause);
  };
  expect(await causesAfter([{ message: "Refused.", compatibility: "f2" }])).toEqual([null, "impaired"]);
  expect(await causesAfter([{ message: "No broker." }])).toEqual(["impaired", "impaired"]);
  expect(await causesAfter()).toEqual([null, null]);

  const run = await start(where);
  const { body } = await call(`POST /api/worker/tasks/${(await tasks())[0].taskId}/claim`, worker);
  expect(body).toEqual({ reason: "task_not_claimable", message: 'This worker does not define the activity "where".' });
  await diagnosed(run.id, "unknown_type");
});
