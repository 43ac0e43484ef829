import { expect, onTestFinished, test, vi } from "vitest";
import { startServer } from "../../src/http/server.js";
import { defineActivity, defineWorkflow } from "../../src/index.js";
import { replayOnWorkers } from "../../src/router/ask.js";
import { createTestApp } from "../../src/testing/index.js";
import { fixture, launch } from "../cli/support.js";
import { testBed, untilDiagnosed } from "../support/app.js";
import { deploy, go, ids, parked, queue, registerCrashing, startAll, stored, untilAll, where } from "./support.js";

const version = (run) => ({ workflows: [defineWorkflow({ name: "parked", run })] });
const sleepsFirst = version((ctx) => ctx.sleep("1d"));

/** Open runs of v1, and an operator in a process of its own. */
async function scene(names = ["a"]) {
  const bed = testBed();
  const [app, operator] = await Promise.all([bed.connect(), bed.connect()]);
  await deploy(app, "v1");
  await startAll(app, "parked", names);
  await untilAll(app, "waiting_for_signal");
  return { bed, app, operator, ops: operator.ops };
}

test("a drained build answers check, from its own code, and nothing is written", async () => {
  const { app, ops } = await scene(ids("run", 30));
  await deploy(app, "same");
  await deploy(app, "other", sleepsFirst);
  await ops.drain(queue, "same");
  const before = await stored(app);
  expect(await ops.check({ family: "v1", on: "same" })).toMatchObject({ checked: 30, diverged: 0, addedTypes: [] });
  expect(await ops.check({ family: "v1", on: "other" })).toMatchObject({
    diverged: 30,
    divergences: [{ workflowType: "parked", reason: "replay_diverged", step: 1, examples: ids("run", 5) }],
  });
  expect(await stored(app)).toEqual(before);
});

test("a worker verifies a prefix, of an earlier run too, without deciding anything new", async () => {
  const { app, operator } = await scene();
  const earlier = { workflowId: "a", runId: (await app.ops.explain("a")).runId };
  await app.run("a").signal(go);
  await app.run("a").result();
  await app.start(parked, undefined, { queue, id: "a" });
  await deploy(
    app,
    "v2",
    version(async (ctx) => (await ctx.waitForSignal(go)).missing.field),
  );
  const events = (await app.router.context.store.events([{ runId: earlier.runId, from: 1 }])).get(earlier.runId);
  const length = 2 + events.findIndex(({ type }) => type === "signal_received");
  const runs = [{ ...earlier, length }, earlier, { workflowId: "a", runId: "purged" }];
  expect(await replayOnWorkers(operator.router, { queue, family: "v2" }, runs)).toMatchObject([
    { length },
    { reason: "replay_diverged", step: 2 },
    { reason: "run_not_found" },
  ]);
  expect(await replayOnWorkers(operator.router, { queue, buildId: "v1" }, [earlier])).toMatchObject([
    { length: events.length + 1 },
  ]);
});

test("without a worker to ask, the cause is named and nothing moves", async () => {
  const { app, ops } = await scene();
  const refusal = (cause: string) => ({ code: "no_compatible_worker", cause, message: expect.stringContaining(cause) });
  await expect(ops.check({ family: "v1", on: "v2" })).rejects.toMatchObject(refusal("never_seen"));
  await expect(ops.move({ from: "v1", to: "v2" })).rejects.toMatchObject(refusal("never_seen"));
  await (await deploy(app, "v2")).stop();
  await expect(ops.check({ family: "v1", on: "v2" })).rejects.toMatchObject(refusal("gone"));
  await expect(ops.move({ from: "v1", to: "v2" })).rejects.toMatchObject(refusal("gone"));
  expect(await ops.explain("a")).toMatchObject({ compatibility: "v1" });
});

test("a worker that has died, or cannot read, is passed over for another, and the last one is named", async () => {
  const { bed, app, ops } = await scene();
  const { store } = app.router.context;
  const live = await deploy(await bed.connect(), "v2");
  const [record] = await store.workers({ id: live.id });
  // Its heartbeat is the freshest, so it is asked first.
  const ghost = { ...record, id: "ghost", heartbeatAt: store.now() + 60_000 };
  await store.saveWorker({ ...ghost, answers: { address: "nowhere", questions: ["replay"] } });
  expect(await ops.check({ family: "v1", on: "v2" })).toMatchObject({ checked: 1, diverged: 0 });
  await live.stop();
  await expect(ops.check({ family: "v1", on: "v2" })).rejects.toMatchObject({
    code: "no_compatible_worker",
    cause: "impaired",
    message: expect.stringContaining('"ghost"'),
  });

  const cutOff = await bed.connect();
  const unable = await deploy(cutOff, "v3");
  vi.spyOn(cutOff.router.context.store, "events").mockRejectedValue(new Error("No primary."));
  await expect(ops.check({ family: "v1", on: "v3" })).rejects.toMatchObject({ code: "unavailable" });
  await deploy(app, "v3");
  await cutOff.router.registry.heartbeat(unable.id);
  expect(await ops.check({ family: "v1", on: "v3" })).toMatchObject({ checked: 1, diverged: 0 });
}, 60_000);

test("a process that is frozen while it is asked costs a wait, and not the answer", async () => {
  const bed = testBed();
  const { ops, router } = await bed.connect();
  const args = ["worker", fixture("orders.js"), "--queue", queue, "--build-id", "v1", "--json"];
  const processes = [launch(args, bed.env, onTestFinished), launch(args, bed.env, onTestFinished)];
  const workers = await Promise.all(processes.map((each) => each.ready()));
  await ops.start("checkout", { queue, id: "a" });
  await untilAll({ ops }, "waiting_for_signal");
  const { broker } = router.context;
  const announce = broker.announce;
  const asked = new Set<string>();
  vi.spyOn(broker, "announce").mockImplementation((topic, items) => {
    const { workerId } = JSON.parse(items[0]);
    if (asked.size === 0) processes[workers.findIndex((each) => each.worker_id === workerId)].child.kill("SIGSTOP");
    asked.add(workerId);
    announce(topic, items);
  });
  expect(await ops.check({ family: "v1", on: "v1" })).toMatchObject({ checked: 1, diverged: 0 });
  expect(asked.size).toBe(2);
}, 60_000);

test("workers in memory answer as well", async () => {
  const app = await createTestApp();
  onTestFinished(() => app.close());
  await deploy(app, "v1");
  await app.start(parked, undefined, { queue, id: "a" });
  await untilAll(app, "waiting_for_signal");
  await deploy(app, "v2");
  expect(await app.ops.move({ from: "v1", to: "v2" })).toMatchObject({ moved: 1 });
});

test("a worker answers four questions at a time, and each once however long it takes", async () => {
  const { bed, operator } = await scene();
  const slow = await bed.connect();
  await deploy(slow, "v2");
  const { store, broker } = slow.router.context;
  const read = store.events.bind(store);
  let open = () => {};
  const gate = new Promise<void>((resolve) => {
    open = resolve;
  });
  const reads = vi.spyOn(store, "events").mockImplementation((wanted) => gate.then(() => read(wanted)));
  const sent = vi.spyOn(broker, "announce");
  const checks = Promise.all(ids("", 6).map(() => operator.ops.check({ family: "v1", on: "v2" })));
  await expect.poll(() => sent.mock.calls.filter(([, [text]]) => text.includes("working")).length).toBeGreaterThan(12);
  expect(reads).toHaveBeenCalledTimes(4);
  open();
  expect((await checks).map(({ checked }) => checked)).toEqual([1, 1, 1, 1, 1, 1]);
});

test("move needs every active build of the new family to replay a run, over HTTP too", async () => {
  const { bed, app, operator, ops } = await scene();
  const server = await startServer(operator, { port: 0 });
  bed.defer(server.close);
  const post = async (path: string, body: object) => {
    const request = { method: "POST", headers: { "content-type": "application/json" }, body: JSON.stringify(body) };
    const response = await fetch(`${server.url}/api/workflows/${path}`, request);
    return { status: response.status, ...(await response.json()) };
  };
  const move = () => post("move", { from: "v1", to: "v2" });
  expect(await move()).toMatchObject({ status: 409, reason: "no_compatible_worker" });
  await deploy(app, "good", { current: "v2" });
  await deploy(app, "bad", { current: "v2", ...sleepsFirst });
  expect(await post("check", { compatibility: "v1", on: "good" })).toMatchObject({
    status: 200,
    checked: 1,
    diverged: 0,
  });
  expect(await move()).toMatchObject({ moved: 0, skipped: [{ workflow_id: "a", reason: "replay_diverged" }] });
  await ops.drain(queue, "bad");
  expect(await move()).toMatchObject({ moved: 1, skipped: [] });
  await app.run("a").signal(go);
  expect(await app.run("a").result()).toBe("good");
});

test("the run of a single activity moves if the new family has its type, in whatever language", async () => {
  const { app, ops } = await scene();
  await ops.drain(queue, "v1");
  await app.start(where, undefined, { queue, id: "single", family: "v1" });
  await deploy(app, "v2", { activities: [defineActivity({ name: "another", run() {} })] });
  const move = (to: string) => ops.move({ from: "v1", to, id: "single" });
  expect(await move("v2")).toMatchObject({ moved: 0, skipped: [{ reason: "unknown_type" }] });
  await registerCrashing(app, "foreign");
  expect(await ops.move({ from: "v1", to: "foreign" })).toMatchObject({
    moved: 1,
    skipped: [{ workflowId: "a", reason: "unknown_type" }],
  });
});

test("check reports a bug, and a run that it holds moves to code that gets past it", async () => {
  const app = await testBed().connect();
  await deploy(
    app,
    "v1",
    version(async (ctx) => (await ctx.waitForSignal(go)).missing.field),
  );
  await deploy(app, "v2");
  const run = await app.start(parked, undefined, { queue, family: "v1" });
  await untilDiagnosed(app, run.id, "waiting_for_signal");
  await run.signal(go);
  await untilDiagnosed(app, run.id, "workflow_bug");
  expect(await app.ops.check({ family: "v1", on: "v1" })).toMatchObject({
    diverged: 1,
    divergences: [{ reason: "workflow_bug", step: 2, message: expect.stringContaining("TypeError") }],
  });
  expect(await app.ops.move({ from: "v1", to: "v2" })).toMatchObject({ moved: 1, skipped: [] });
  expect(await run.result()).toBe("v2");
});

test("check lists changed inputs, the branches of a patch that open runs need, and added types", async () => {
  const app = await testBed().connect();
  const code = (input: number, patch?: string) =>
    version(async (ctx) => {
      if (patch && ctx.patched(patch)) await ctx.sleep(1);
      await ctx.activity(where, input);
      await ctx.waitForSignal(go);
    });
  const first = await deploy(app, "b1", { current: "v1", ...code(1) });
  await startAll(app, "parked", ids("before", 2));
  await untilAll(app, "waiting_for_signal");
  await first.stop();
  await deploy(app, "b2", { current: "v1", ...code(1, "pause") });
  await startAll(app, "parked", ["after"]);
  await untilAll(app, "waiting_for_signal");

  const next = { ...code(2, "pause"), activities: [where, defineActivity({ name: "refund", run() {} })] };
  await deploy(app, "b3", next);
  for (const result of [await app.ops.check(next, { family: "v1" }), await app.ops.check({ family: "v1", on: "b3" })]) {
    expect(result).toMatchObject({
      checked: 3,
      diverged: 0,
      changedInputs: [
        { workflowType: "parked", step: 1, count: 2, examples: ids("before", 2) },
        { step: 2, count: 1 },
      ],
      patches: [{ workflowType: "parked", name: "pause", oldBranch: 2, newBranch: 1 }],
      addedTypes: [{ kind: "activity", type: "refund" }],
      warnings: [expect.stringContaining('"refund"')],
    });
  }
});

test("check replays the closed runs of live builds, up to the decision that closed them", async () => {
  const { app, operator, ops } = await scene();
  await app.run("a").signal(go);
  await app.run("a").result();
  const after = (last) => version((ctx) => ctx.waitForSignal(go).then(() => last(ctx)));
  const differs = after((ctx) => ctx.sleep(1));
  const goesOn = after((ctx) => ctx.activity(where).then(() => ctx.sleep(1)));
  await deploy(app, "differs", differs);
  expect(await ops.check(goesOn, { family: "v1" })).toMatchObject({ checked: 0, checkedClosed: 1, diverged: 0 });
  expect(await ops.check({ family: "v1", on: "differs" })).toMatchObject({
    checkedClosed: 1,
    divergences: [{ step: 2 }],
  });
  expect(await ops.check(differs, { family: "v1", status: "running" })).toMatchObject({ checkedClosed: 0 });

  await deploy(operator, "successor", { current: "v1" });
  await app.close();
  expect(await ops.check(differs, { family: "v1" })).toMatchObject({ checkedClosed: 0, diverged: 0 });
});
