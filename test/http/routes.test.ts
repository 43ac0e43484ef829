import { expect, test } from "vitest";
import { defineActivity, defineSignal, defineWorkflow } from "../../src/index.js";
import { testBed } from "../support/app.js";
import { startProxy } from "../support/proxy.js";
import { at, refusal, type Served, serve, TOKENS } from "./support.js";

const go = defineSignal("go");
const waits = defineWorkflow({ name: "waits", run: (ctx) => ctx.waitForSignal(go) });
const remote = defineActivity({ name: "remote" });
const calls = defineWorkflow({ name: "calls", run: (ctx, input) => ctx.activity(remote, input) });

async function setUp(options = {}) {
  const bed = testBed({ ...TOKENS, ...options });
  return { bed, ...(await serve(bed, await bed.connect())) };
}

function register({ ok }: Pick<Served, "ok">, worker_id: string, build_id: string | null, more = {}) {
  return ok("POST /api/worker/register", { worker_id, task_queue: "q", build_id, ...more });
}

/** Starts an activity and gives the path of its task. */
async function startTask({ ok }: Pick<Served, "ok">, workflow_id: string, more = {}) {
  await ok("POST /api/activities", { activity_type: "a", task_queue: "q", workflow_id, ...more });
  const { tasks } = await ok("GET /api/tasks");
  return `POST /api/worker/tasks/${tasks.find((task) => task.workflow_id === workflow_id).task_id}`;
}

test("a run is started once, signalled once, listed in pages, and its history read", async () => {
  const { app, call, ok } = await setUp();
  await app.startWorker({ queue: "q", buildId: "v1", workflows: [waits] });
  const start = { workflow_type: "waits", task_queue: "q", workflow_id: "one", compatibility: null };
  const first = await call("POST /api/workflows", start);
  expect(first).toMatchObject({ status: 201, body: { status: "running", compatibility: "v1", pinned_by: "fleet" } });
  expect(await call("POST /api/workflows", start)).toMatchObject({ status: 200, body: { run_id: first.body.run_id } });

  await ok("POST /api/workflows/one/signal/go", { input: { someKey: 1 }, request_id: "r" });
  await app.run("one").result();
  await ok("POST /api/workflows/one/signal/go", { input: { someKey: 1 }, request_id: "r" });
  expect(await call("POST /api/workflows/one/signal/go")).toMatchObject(refusal(409, "run_closed"));
  expect(await ok("GET /api/workflows/one")).toMatchObject({ status: "completed", result: { someKey: 1 } });
  const { events } = await ok("GET /api/workflows/one/history");
  expect(events.filter(({ type }) => type === "signal_received")).toHaveLength(1);
  expect((await ok("GET /api/workflows/one/history?limit=2")).events).toEqual(events.slice(0, 2));

  await ok("POST /api/workflows", { ...start, workflow_id: "two", compatibility: "v9" });
  const page = await ok("GET /api/workflows?limit=1");
  const rest = await ok(`GET /api/workflows?cursor=${page.next_cursor}`);
  expect([...page.runs, ...rest.runs].map((run) => run.workflow_id).sort()).toEqual(["one", "two"]);
  expect((await ok("GET /api/workflows?compatibility=v9&status=running")).runs).toMatchObject([
    { workflow_id: "two", compatibility_status: "no_compatible_worker" },
  ]);
  expect(await call("GET /api/workflows/three")).toMatchObject(refusal(404, "run_not_found"));
});

test("the server's own build and family are lent to neither a start nor a worker", async () => {
  const served = await setUp({ buildId: "server", current: "server", supported: "*" });
  const run = await served.ok("POST /api/workflows", { workflow_type: "w", task_queue: "q" });
  expect(run).toMatchObject({ compatibility: "unversioned", pinned_by: "default" });
  await register(served, "w", null, { current_compatibility: null, supported_compatibilities: null });
  expect((await served.ok("GET /api/workers")).workers).toMatchObject([
    { build_id: "unversioned", supported_compatibilities: ["unversioned"], kinds: ["activity"] },
  ]);
  const drained = await served.ok("POST /api/task-queues/q/build-ids/drain", { build_id: null });
  expect(drained).toMatchObject({ build_id: "unversioned", drain_intent: "draining" });
});

test("a rollout is promoted, drained, resumed and retired, and the audit trail names the client", async () => {
  const served = await setUp();
  const { call, ok } = served;
  const builds = "/api/task-queues/q/build-ids";
  const { queues } = await register(served, "old", "v1");
  await register(served, "new", "v2");
  await startTask(served, "open");

  const ramped = await ok(`POST ${builds}/promote`, { build_id: "v2", percent: 10 });
  expect(ramped.new_runs).toMatchObject({ compatibility: "v1", ramp: { percent: 10 } });
  await ok(`POST ${builds}/promote`, { build_id: "v2", percent: null });
  expect((await ok(`GET ${builds}`)).new_runs).toEqual({ compatibility: "v2", pinned_by: "promotion", ramp: null });

  const heartbeat = () => ok("POST /api/worker/heartbeat", { worker_id: "old" });
  const preview = await ok(`POST ${builds}/drain`, { build_id: "v1", dry_run: true });
  expect(preview.uncovered).toMatchObject([{ examples: ["open"] }]);
  expect(await heartbeat()).toEqual({ status: "active", queues, heartbeat_interval_seconds: 5 });
  await ok(`POST ${builds}/drain`, { build_id: "v1" });
  expect(await heartbeat()).toMatchObject({ status: "draining", queues: [] });
  expect((await ok("GET /api/fleet")).routes[0]).toMatchObject({ status: "no_compatible_worker", cause: "draining" });
  expect(await call(`POST ${builds}/promote`, { build_id: "v1" })).toMatchObject(refusal(409, "no_active_worker"));
  expect(await call(`POST ${builds}/drain`, { build_id: "v3" })).toMatchObject(refusal(404, "unknown_build", '"v2"'));
  await ok(`POST ${builds}/resume`, { build_id: "v1" });
  expect(await heartbeat()).toMatchObject({ status: "active", queues });

  expect(await ok("POST /api/families/v1/retire")).toMatchObject({ retired: false, blockers: [{ code: "open_runs" }] });
  const [{ task_id }] = (await ok("GET /api/tasks?compatibility=v1")).tasks;
  const failed = await ok(`POST /api/tasks/${task_id}/fail`, { message: "given up" });
  expect(failed).toMatchObject({ status: "failed", error: { message: "given up" } });
  expect(await ok("POST /api/workflows/open/retry", { compatibility: "v2" })).toMatchObject({ compatibility: "v2" });
  expect(await ok("POST /api/workflows/open/terminate")).toMatchObject({ status: "terminated" });
  expect(await ok("GET /api/families/v1/retirement")).toMatchObject({ retirable: true, blockers: [] });
  expect(await ok("POST /api/families/v1/retire", { dry_run: true })).toMatchObject({ retired: false });
  expect(await ok("POST /api/families/v1/retire")).toMatchObject({ retired: true });
  expect((await ok("GET /api/audit?action=resume")).entries).toMatchObject([{ source: "http 127.0.0.1", count: 1 }]);
});

test("a lease claimed through one server is renewed and completed through another, and repeats succeed", async () => {
  const one = await setUp();
  const two = await serve(one.bed, await one.bed.connect());
  await register(one, "w", "v1");
  const task = await startTask(two, "run", { input: [1], timeout: "2m" });
  const claim = await one.ok(`${task}/claim`, { worker_id: "w", request_id: "r" });
  expect(claim).toMatchObject({ workflow_id: "run", type: "a", input: [1], compatibility: "v1", attempt: 1 });
  expect(claim).toMatchObject({ lease_seconds: 30, timeout_seconds: 120 });
  expect(await two.ok(`${task}/claim`, { worker_id: "w", request_id: "r" })).toEqual(claim);
  expect(await two.call(`${task}/claim`, { worker_id: "w" })).toMatchObject(refusal(409, "task_not_claimable"));

  const owner = { worker_id: "w", fence: claim.fence };
  expect(await two.ok(`${task}/heartbeat`, owner)).toEqual({ cancel_requested: false });
  const large = await two.call(`${task}/complete`, { ...owner, result: "x".repeat(2 ** 20) });
  expect(large).toMatchObject(refusal(413, "payload_too_large", "result"));
  for (const server of [two, one]) await server.ok(`${task}/complete`, { ...owner, result: 7 });
  expect(await one.ok("GET /api/workflows/run")).toMatchObject({ status: "completed", result: 7 });
  expect(await one.call(`${task}/claim`, { worker_id: "w" })).toMatchObject(refusal(404, "task_not_found"));
});

test("only a failure spends an attempt, and an ended lease can change nothing", async () => {
  const served = await setUp();
  const { call, ok } = served;
  await register(served, "w", "v1");
  const task = await startTask(served, "run", { retry: { attempts: 5, backoff: "1h" } });
  const claim = async (attempt: number) => {
    const claimed = await ok(`${task}/claim`, { worker_id: "w", request_id: null });
    expect(claimed.attempt).toBe(attempt);
    return { worker_id: "w", fence: claimed.fence };
  };
  await ok(`${task}/release`, await claim(1));
  const revoked = await claim(1);
  expect(await ok("POST /api/tasks/requeue", { state: "leased", kind: "workflow" })).toMatchObject({ requeued: 0 });
  expect(await ok("POST /api/tasks/requeue", { state: "leased", dry_run: true })).toMatchObject({ requeued: 1 });
  expect(await ok("POST /api/tasks/requeue", { state: "leased", build_id: "v1" })).toMatchObject({ requeued: 1 });
  const owner = await claim(1);
  for (const verb of ["heartbeat", "complete", "release"]) {
    expect(await call(`${task}/${verb}`, revoked)).toMatchObject(refusal(409, "stale_fence"));
  }
  await ok(`${task}/fail`, { ...owner, error: { message: "busy", non_retryable: null } });
  await ok("POST /api/tasks/requeue", { state: "delayed" });
  await claim(2);
  expect(await ok("DELETE /api/worker/registrations/w")).toEqual({ released: 1 });
  expect(await call("POST /api/worker/heartbeat", { worker_id: "w" })).toMatchObject({ status: 412 });
  await register(served, "w", "v1");
  await ok(`${task}/fail`, { ...(await claim(2)), error: { name: "Declined", message: "no", non_retryable: true } });
  expect((await ok("GET /api/workflows/run")).error).toEqual({ name: "Declined", message: "no" });
});

test("each refused claim gives its reason, and a heartbeat tells of a cancellation", async () => {
  const served = await setUp();
  const { call, ok } = served;
  await register(served, "right", "v1");
  await register(served, "other-family", "v2");
  await register(served, "other-queue", "v1", { task_queue: "elsewhere" });
  await register(served, "drained", "v3", { supported_compatibilities: ["*"] });
  await ok("POST /api/task-queues/q/build-ids/drain", { build_id: "v3" });
  const task = await startTask(served, "run");
  const claim = (worker_id: string) => call(`${task}/claim`, { worker_id });
  expect(await claim("other-family")).toMatchObject(refusal(409, "compatibility_blocked"));
  expect(await claim("other-queue")).toMatchObject(refusal(409, "task_queue_mismatch"));
  expect(await claim("drained")).toMatchObject(refusal(409, "worker_draining"));
  expect(await claim("nobody")).toMatchObject(refusal(412, "worker_not_registered"));
  const { fence } = (await claim("right")).body;
  await ok("POST /api/workflows/run/cancel");
  expect(await ok(`${task}/heartbeat`, { worker_id: "right", fence })).toEqual({ cancel_requested: true });
});

test("a pause parks the task of a claim, which is granted afterwards with no attempt spent", async () => {
  const served = await setUp();
  const { call, ok } = served;
  await register(served, "w", "v1");
  await ok("POST /api/task-queues/q/pause", { type: "a" });
  const task = await startTask(served, "run");
  const claim = () => call(`${task}/claim`, { worker_id: "w" });
  expect(await claim()).toMatchObject(refusal(409, "task_not_claimable", "paused"));
  expect((await ok("GET /api/tasks")).tasks).toMatchObject([{ state: "paused" }]);
  await ok("POST /api/task-queues/q/unpause", {});
  await expect.poll(claim, { timeout: 20_000 }).toMatchObject({ status: 200, body: { attempt: 1 } });
});

test("the worker token takes no workflow task, even under the id of a TypeScript worker", async () => {
  const served = await setUp();
  const identity = { buildId: "v1", current: "v1", supported: ["v1"] };
  await served.app.router.registry.register({ id: "typescript", queue: "q", kinds: ["workflow"], ...identity });
  await register(served, "python", "v1");
  await served.ok("POST /api/workflows", { workflow_type: "w", task_queue: "q" });
  const [{ task_id }] = (await served.ok("GET /api/tasks")).tasks;
  const task = `POST /api/worker/tasks/${task_id}`;
  for (const worker_id of ["python", "typescript"]) {
    expect(await served.call(`${task}/claim`, { worker_id })).toMatchObject(refusal(409, "task_not_claimable"));
  }
  const { fence } = (await served.app.router.tasks.claim(task_id, "typescript")).task.lease;
  for (const verb of ["heartbeat", "release"]) {
    expect(await served.call(`${task}/${verb}`, { worker_id: "typescript", fence })).toMatchObject({ status: 409 });
  }
});

test("odd names and payload keys come back unchanged, through paths, queries and a workflow", async () => {
  const { app, ok } = await setUp();
  const text = '{"__proto__":{"a":1},"constructor":{"prototype":2},"$x":"$y","a.b":null,"camelCase":"\\ud800","":[]}';
  for (const name of ["a/b.c #?%2F%25+;&=\\:*", "𝒳ж語".repeat(85)]) {
    const worker = { worker_id: name };
    await app.startWorker({ queue: name, buildId: name, workflows: [calls] });
    await ok("POST /api/worker/register", { ...worker, task_queue: name, build_id: name });
    const ids = JSON.stringify({ workflow_type: "calls", task_queue: name, workflow_id: name });
    await ok("POST /api/workflows", `{"input":${text},${ids.slice(1)}`);
    await ok(at`POST /api/workflows/${name}/signal/${name}`);
    const tasks = async () => (await ok(at`GET /api/tasks?kind=activity&task_queue=${name}`)).tasks;
    await expect.poll(tasks).toHaveLength(1);
    const task = `POST /api/worker/tasks/${(await tasks())[0].task_id}`;
    const { fence, input, workflow_id } = await ok(`${task}/claim`, worker);
    expect([workflow_id, JSON.stringify(input)]).toEqual([name, text]);
    await ok(`${task}/complete`, { ...worker, fence, result: input });
    await app.run(name).result();
    expect(JSON.stringify((await ok(at`GET /api/workflows/${name}`)).result)).toBe(text);
    const { events } = await ok(at`GET /api/workflows/${name}/history`);
    expect(events.find(({ type }) => type === "signal_received").name).toBe(name);
    expect((await ok(at`GET /api/families/${name}/retirement`)).compatibility).toBe(name);
    await ok(at`DELETE /api/worker/registrations/${name}`);
    const builds = await ok(at`GET /api/task-queues/${name}/build-ids`);
    expect(builds).toMatchObject({ task_queue: name, build_ids: [{ build_id: name, total_worker_count: 1 }] });
  }
});

test("with MongoDB away a call is answered 503 without waiting for it, and works again afterwards", async () => {
  const bed = testBed(TOKENS);
  const proxy = await startProxy(process.env.KINROUTE_MONGO_URL as string);
  const app = await bed.connect({ mongoUrl: proxy.url });
  bed.defer(() => app.close().then(proxy.close));
  const { call } = await serve(bed, app);
  const start = () => call("POST /api/workflows", { workflow_type: "w", task_queue: "q", workflow_id: "run" });
  proxy.down();
  const answers = await Promise.all([
    start(),
    call("GET /api/fleet"),
    call("POST /api/workflows/run/signal/go"),
    call("POST /api/task-queues/q/build-ids/drain", { build_id: "v1" }),
    call("POST /api/worker/register", { worker_id: "w", task_queue: "q" }),
    call("POST /api/worker/heartbeat", { worker_id: "w" }),
    call("POST /api/worker/tasks/t.1/claim", { worker_id: "w" }),
  ]);
  for (const answer of answers) {
    expect(answer).toMatchObject({ ...refusal(503, "unavailable", "MongoDB"), headers: { "retry-after": "1" } });
  }
  proxy.up();
  await expect.poll(async () => (await start()).status).toBe(201);
  expect(bed.logged.join()).not.toContain("5ecret");
});
