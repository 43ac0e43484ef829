import { test, vi } from "vitest";
import { startMetricsServer } from "../../src/http/monitoring.js";
import { defineActivity, defineWorkflow } from "../../src/index.js";
import { testBed, untilDiagnosed } from "../support/app.js";
import { mongoUrl } from "../support/namespace.js";
import { startProxy } from "../support/proxy.js";
import { get, health, order, paid, scrape, serve, ship, startBuild } from "./support.js";

/** A server's and a worker's probes on one app, which reaches the service through a proxy. */
async function behindProxy(bed: ReturnType<typeof testBed>, setting: "mongoUrl" | "amqpUrl") {
  const proxy = await startProxy(setting === "mongoUrl" ? mongoUrl() : (process.env.KINROUTE_AMQP_URL as string));
  const app = await bed.connect({ [setting]: proxy.url });
  const probes = await startMetricsServer(app, { port: 0, worker: () => ({ vitals: { stuck: false } }) });
  bed.defer(async () => {
    proxy.up();
    await Promise.all([probes.close(), app.close()]);
    await proxy.close();
  });
  return { proxy, app, server: await serve(bed, app), worker: probes.url };
}

const READY = { code: 200, body: { ready: true, waiting_for: [] } };
const LIVE = { code: 200, body: { live: true } };
const waitingFor = (service: string) => ({ code: 503, body: { ready: false, waiting_for: [service] } });

test.concurrent("without MongoDB a scrape has no gauge of the fleet, health errs and nothing is ready", async ({
  expect,
  onTestFinished,
}) => {
  const { proxy, app, server, worker } = await behindProxy(testBed({}, onTestFinished), "mongoUrl");
  await app.start(order, undefined, { queue: "orders", family: "v1" });
  const blocked = {
    'kinroute_compatibility_blocked_tasks{task_queue="orders",compatibility="v1"}': 1,
    kinroute_mongodb_up: 1,
  };
  expect(await scrape(server)).toMatchObject(blocked);

  proxy.down();
  const [metrics, checks, ...readiness] = await Promise.all([
    scrape(server),
    health(server),
    get(`${server}/api/ready`),
    get(`${worker}/api/ready`),
  ]);
  const gauges = Object.entries(metrics).filter(([series]) => !series.includes("_total{"));
  expect(Object.fromEntries(gauges)).toEqual({ kinroute_mongodb_up: 0, kinroute_broker_up: 1 });
  const failed = { status: "error" };
  expect(checks).toMatchObject({
    code: 503,
    ...failed,
    mongodb: failed,
    worker_compatibility: failed,
    broker: { status: "ok" },
  });
  expect(readiness).toEqual([waitingFor("mongodb"), waitingFor("mongodb")]);
  for (const url of [server, worker]) expect(await get(`${url}/api/live`)).toEqual(LIVE);

  proxy.up();
  await expect.poll(() => get(`${server}/api/ready`)).toEqual(READY);
  await expect.poll(() => scrape(server)).toMatchObject(blocked);
});

test.concurrent("without RabbitMQ health errs and a worker is unready, but a server stays ready", async ({
  expect,
  onTestFinished,
}) => {
  const { proxy, server, worker } = await behindProxy(testBed({}, onTestFinished), "amqpUrl");
  expect(await get(`${worker}/api/ready`)).toEqual(READY);

  proxy.down();
  await expect.poll(() => get(`${worker}/api/ready`)).toEqual(waitingFor("broker"));
  expect(await get(`${server}/api/ready`)).toEqual(READY);
  expect(await health(server)).toMatchObject({ code: 503, broker: { status: "error" }, mongodb: { status: "ok" } });
  expect(await scrape(worker)).toMatchObject({ kinroute_broker_up: 0, kinroute_mongodb_up: 1 });

  proxy.up();
  await expect.poll(() => get(`${worker}/api/ready`)).toEqual(READY);
  expect(await health(server)).toMatchObject({ code: 200, status: "ok" });
});

test.concurrent("work is counted without ids, and a family retired by another process leaves no series", async ({
  expect,
  onTestFinished,
}) => {
  const bed = testBed({}, onTestFinished);
  const [app, operator] = await Promise.all([bed.connect(), bed.connect()]);
  const probes = await startMetricsServer(app, { port: 0, worker: () => undefined });
  bed.defer(probes.close);
  const old = await startBuild(app, "v1");
  await startBuild(app, "v2");
  const run = await app.start(ship, undefined, { queue: "orders", id: "order-1" });
  await run.result();

  const route = 'task_queue="orders",compatibility="v1"';
  await expect
    .poll(() => scrape(probes.url))
    .toMatchObject({
      [`kinroute_claims_total{${route},result="granted"}`]: 1,
      [`kinroute_task_results_total{${route},build_id="v1",kind="activity",type="ship",result="completed"}`]: 1,
      [`kinroute_runs_closed_total{${route},build_id="v1",type="ship",status="completed"}`]: 1,
      [`kinroute_runs_closed_total{${route},build_id="v1",type="order",status="failed"}`]: 0,
      [`kinroute_task_results_total{${route},build_id="v1",kind="activity",type="ship",result="failed"}`]: 0,
      [`kinroute_task_wait_seconds_count{${route}}`]: 1,
      [`kinroute_task_run_seconds_count{${route}}`]: 1,
      [`kinroute_lease_expiries_total{${route}}`]: 0,
      [`kinroute_tasks{${route},kind="activity",state="ready"}`]: 0,
      'kinroute_workers{task_queue="orders",build_id="v1",status="active"}': 1,
    });
  const series = async () => Object.keys(await scrape(probes.url)).join("\n");
  const labels = new Set((await series()).match(/\w+(?==")/g));
  expect([...labels].sort()).toEqual([
    "build_id",
    "compatibility",
    "kind",
    "le",
    "result",
    "state",
    "status",
    "task_queue",
    "type",
  ]);

  await operator.ops.promote("orders", "v2");
  await old.stop();
  expect(await operator.ops.retire("v1")).toMatchObject({ retired: true });
  const left = await series();
  expect(left).not.toContain('"v1"');
  expect(left).toContain('kinroute_open_runs{task_queue="orders",compatibility="v2"}');
});

test.concurrent("a dead task and a diverged replay each show in their check and their gauge", async ({
  expect,
  onTestFinished,
}) => {
  const bed = testBed({}, onTestFinished);
  const app = await bed.connect({ lease: "100ms" });
  const url = await serve(bed, app);
  const post = (path: string, body: object) =>
    fetch(`${url}/api/worker/${path}`, {
      method: "POST",
      headers: { "content-type": "application/json" },
      body: JSON.stringify(body),
    });

  const workers = await bed.connect();
  const before = await startBuild(workers, "v1");
  const run = await app.start(order, undefined, { queue: "orders", id: "order-1" });
  await expect.poll(async () => (await app.ops.explain("order-1")).diagnosis.code).toBe("waiting_for_signal");
  await before.stop();
  const changed = defineWorkflow({ name: "order", run: (ctx) => ctx.sleep("1h") });
  await (await bed.connect()).startWorker({ queue: "orders", buildId: "v1", workflows: [changed] });
  await run.signal(paid, undefined);

  // A worker that claims and is never heard of again.
  await post("register", { worker_id: "w", task_queue: "parcels", build_id: "v1" });
  await app.start(ship, undefined, { queue: "parcels" });
  await expect
    .poll(async () => {
      const [task] = (await app.ops.tasks({ queue: "parcels" })).tasks;
      await post("heartbeat", { worker_id: "w" });
      await post(`tasks/${encodeURIComponent(task.taskId)}/claim`, { worker_id: "w" });
      return task.state;
    })
    .toBe("dead");

  await expect
    .poll(() => health(url))
    .toMatchObject({
      code: 200,
      sweeper: { status: "ok" },
      dead_tasks: { status: "warning", message: expect.stringContaining('"parcels"') },
      diverged_replays: { status: "warning", message: expect.stringContaining('"orders"') },
    });
  await expect
    .poll(() => scrape(url))
    .toMatchObject({
      'kinroute_tasks{task_queue="parcels",compatibility="v1",kind="activity",state="dead"}': 1,
      'kinroute_diverged_tasks{task_queue="orders",compatibility="v1"}': 1,
    });
});

test.concurrent("a worker is ready only while it takes tasks, and live unless its slots are lost for good", async ({
  expect,
  onTestFinished,
}) => {
  const bed = testBed({}, onTestFinished);
  const app = await bed.connect();
  let worker: Awaited<ReturnType<typeof startBuild>> | undefined;
  const { url, close } = await startMetricsServer(app, { port: 0, worker: () => worker });
  bed.defer(close);
  const probe = () => Promise.all([get(`${url}/api/ready`), get(`${url}/api/live`)]);
  expect(await probe()).toEqual([waitingFor("registration"), LIVE]);
  const deaf = defineActivity({
    name: "deaf",
    timeout: "200ms",
    retry: { attempts: 1 },
    run: () => new Promise(() => {}),
  });
  const start = () => app.startWorker({ queue: "orders", buildId: "v1", activities: [deaf], concurrency: 1 });
  worker = await start();
  expect(await probe()).toEqual([READY, LIVE]);
  await app.ops.drain("orders", "v1");
  await expect.poll(probe).toEqual([waitingFor("resume"), LIVE]);
  await worker.stop();
  worker = await start();
  expect(await probe()).toEqual([waitingFor("resume"), LIVE]);
  await app.ops.resume("orders", "v1");
  await expect.poll(probe).toEqual([READY, LIVE]);

  await expect((await app.start(deaf, undefined, { queue: "orders" })).result()).rejects.toThrow();
  await untilDiagnosed(app, (await app.start(deaf, undefined, { queue: "orders" })).id, "no_compatible_worker");
  expect(await get(`${url}/api/live`)).toEqual(LIVE);
  const { host } = app.router.context;
  const elapsed = host.elapsed;
  vi.spyOn(host, "elapsed").mockImplementation(() => elapsed() + 300_000);
  expect(await get(`${url}/api/live`)).toEqual({ code: 503, body: { live: false } });
  await worker.stop({ grace: 0 });
  expect(await probe()).toEqual([waitingFor("exit"), LIVE]);
});

test.concurrent("workers of one build are named when their code differs, and only then", async ({
  expect,
  onTestFinished,
}) => {
  const bed = testBed({}, onTestFinished);
  const app = await bed.connect();
  const server = await serve(bed, app);
  const start = (id: string, more: object) => app.startWorker({ id, queue: "orders", buildId: "v1", ...more });
  const other = defineActivity({ name: "ship", run: () => "lost" });
  await start("whole", { workflows: [order], activities: [ship] });
  await start("part", {
    activities: [
      defineActivity({ name: "extra", run() {} }),
      defineActivity({ name: "ship", run: ship.run, timeout: "1m" }),
    ],
  });
  await start("next", { buildId: "v2", activities: [other] });
  expect(await health(server)).toMatchObject({ mixed_builds: { status: "ok" } });

  const odd = await start("odd", { activities: [other] });
  const named = expect.stringMatching(/(?=.*"odd").* of build "v1" .* the activity "ship"/);
  expect(await app.ops.status()).toMatchObject({ mixedBuilds: [{ buildId: "v1" }], warnings: [named] });
  expect(await health(server)).toMatchObject({ mixed_builds: { status: "warning", message: named } });
  expect(bed.logged.filter((line) => line.includes("different code"))).toEqual([named]);
  await odd.stop();
  expect((await app.ops.status()).mixedBuilds).toEqual([]);
});
