import { expect, test, vi } from "vitest";
import { connect, defineActivity, defineSignal, defineWorkflow } from "../../src/index.js";
import { createTestApp } from "../../src/testing/index.js";
import { refusal, serve } from "../http/support.js";
import { testBed } from "../support/app.js";
import { appWith, queue } from "./support.js";

const go = defineSignal<string>("go");
const waiter = defineWorkflow({ name: "waiter", run: (ctx) => ctx.waitForSignal(go) });
const chain = defineWorkflow({
  name: "chain",
  run: (ctx, links: number) => (links > 0 ? ctx.continueAsNew(links - 1) : ctx.waitForSignal(go)),
});
const id = "order-1";

test("an id that another type has is refused, on every face, until it is reused", async () => {
  const bed = testBed();
  const { app, call } = await serve(bed, await bed.connect());
  const first = await app.start(waiter, undefined, { queue, id });
  const inUse = { code: "id_in_use", message: expect.stringContaining('workflow "waiter"') };
  await expect(app.start(chain, 0, { queue, id, reuse: true })).rejects.toMatchObject(inUse);
  await expect(app.start("waiter", 0, { queue, id, kind: "activity" })).rejects.toMatchObject(inUse);
  await first.terminate();
  const body = { task_queue: queue, workflow_id: id };
  expect(await call("POST /api/workflows", { ...body, workflow_type: "b" })).toMatchObject(refusal(409, "id_in_use"));
  expect(await call("POST /api/runs", { ...body, type: "b" })).toMatchObject(refusal(409, "id_in_use"));
  expect((await app.start(waiter, undefined, { queue, id })).created).toBe(false);
  expect((await app.start(chain, 0, { queue, id, reuse: true })).created).toBe(true);
});

test("a handle from a start stays with its chain, also once its first run has expired", async () => {
  const bed = testBed();
  const app = await bed.connect();
  await app.startWorker({ queue, workflows: [chain] });
  const old = await app.start(chain, 1, { queue, id });
  const { store } = app.router.context;
  await expect.poll(async () => (await old.describe()).origin).toBe("continue_as_new");
  await expect.poll(() => store.purge(store.now(), 10, 2)).toBe(1);
  await old.signal(go, "old", { requestId: "once" });
  await old.result();
  const fresh = await app.start(chain, 0, { queue, id, reuse: true });

  for (const call of [() => old.cancel(), () => old.terminate(), () => old.signal(go, "stray")]) {
    await expect(call()).rejects.toMatchObject({ code: "run_closed" });
  }
  await old.signal(go, "old", { requestId: "once" });
  expect([await old.result(), (await old.describe()).result]).toEqual(["old", "old"]);
  await app.run(id).signal(go, "new");
  expect(await fresh.result()).toBe("new");
});

test("a caller that stops waiting leaves no waiter behind", async () => {
  const app = await appWith(waiter);
  expect(await app.ops.start("waiter", { queue, id, wait: true, timeout: "20ms" })).toMatchObject({
    status: "running",
  });
  expect(app.router.waiters.waiting.size).toBe(0);
  const waited = app.ops.start("waiter", { queue, id, wait: true });
  await app.run(id).signal(go, "done");
  expect(await waited).toMatchObject({ status: "completed", result: "done" });
});

test("an activity that is started by name has its definition's policy, unless the start gives one", async () => {
  const bed = testBed();
  const { app, ok } = await serve(bed, await bed.connect());
  const attempts: Record<string, number> = {};
  const once = defineActivity({
    name: "once",
    retry: { attempts: 1, backoff: 0 },
    timeout: "50ms",
    run({ workflowId, attempt, signal }) {
      attempts[workflowId] = attempt;
      return new Promise((resolve) => signal.addEventListener("abort", resolve));
    },
  });
  // No worker has registered yet.
  const named = { queue, kind: "activity" } as const;
  await app.start("once", null, { ...named, id: "library" });
  await app.start("once", null, { ...named, id: "twice", retry: { attempts: 2 }, timeout: "60ms" });
  await app.ops.start("once", { queue, id: "command", activity: true });
  await ok("POST /api/activities", { activity_type: "once", task_queue: queue, workflow_id: "http" });
  await (await bed.connect()).startWorker({ queue, activities: [once] });

  for (const name of ["library", "command", "http"]) await expect(app.run(name).result()).rejects.toThrow("after 50ms");
  await expect(app.run("twice").result()).rejects.toThrow("after 60ms");
  expect(attempts).toEqual({ library: 1, command: 1, http: 1, twice: 2 });
});

test("every call refuses by name an option that it would ignore", async () => {
  const app = await appWith();
  const worker = await app.startWorker({ queue, workflows: [waiter] });
  const run = await app.start(waiter, undefined, { queue, id, timeout: undefined });
  const step = defineActivity({ name: "step", run: vi.fn() });
  const calls = {
    workflowId: () => app.start(waiter, undefined, { queue, workflowId: id }),
    timeout: () => app.start("waiter", undefined, { queue, timeout: "1s" }),
    retry: () => app.start(step, undefined, { queue, retry: { attempts: 1 } }),
    family: () => app.startWorker({ queue, workflows: [waiter], family: "v1" }),
    mongoUri: () => connect({ mongoUri: "" }),
    lease: () => createTestApp({ lease: "1s" }),
    id: () => run.signal(go, "a", { id: "once" }),
    force: () => worker.stop({ force: true }),
    retries: () => defineActivity({ name: "a", retries: 1 }),
    deadline: () => defineWorkflow({ name: "a", run() {}, deadline: "1h" }),
  };
  for (const [option, call] of Object.entries(calls)) {
    await expect(async () => call()).rejects.toThrow(`has no option "${option}"`);
  }
  await expect(worker.stop("10s")).rejects.toThrow("must be an object");
  expect([worker.status, (await app.ops.runs()).runs.length]).toEqual(["active", 1]);
});

test.for([
  (ctx) => ctx.activity(defineActivity({ name: "step" }), 1, { timeout: "1s" }),
  (ctx) => ctx.child(waiter, undefined, { id }),
  (ctx) => ctx.waitForSignal(go, { timeoutMs: 5 }),
  (ctx) => ctx.continueAsNew(1, { upgraded: true }),
])("an unknown option of a workflow's call holds the run as a bug (%#)", async (run) => {
  const flow = defineWorkflow({ name: "flow", run });
  const handle = await (await appWith(flow)).start(flow, undefined, { queue });
  await expect
    .poll(async () => (await handle.describe()).diagnosis)
    .toMatchObject({ code: "workflow_bug", message: expect.stringContaining("has no option") });
});
