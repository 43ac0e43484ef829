// What keeps a killed worker's task from waiting behind a backlog, when something else goes wrong too.
import { expect, onTestFinished, test, vi } from "vitest";
import { defineActivity, defineWorkflow } from "../../src/index.js";
import { readOutline } from "../../src/router/pieces.js";
import { sleep } from "../../src/runtime/host.js";
import { testBed } from "../support/app.js";
import { gate, onQueue, swallowHint, times, until } from "./support.js";

vi.setConfig({ testTimeout: 180_000 });
const lane = { kind: "activity", queue: "orders", family: "v1" } as const;
const BACKLOG = 400;

/** A task whose hint is gone. Nothing sweeps or consumes until the test says so. */
async function stage() {
  const bed = testBed({ lease: "1s", workerTtl: "5m" });
  const [app, host] = [await bed.connect(), await bed.connect({ lease: "30s" })];
  const on = onQueue(bed, app, host, lane.queue);
  const order: string[] = [];
  const note = defineActivity({
    name: "note",
    run: (_, word: string) => sleep(app.router.context.host, 5).then(() => void order.push(word)),
  });
  const worker = await on.byHand("v1");
  await on.start(note, "first");
  await swallowHint(app, lane);
  const [{ taskId }] = await on.tasks();
  const serve = (concurrency = 1) => on.serve("v1", [note], { concurrency });
  return {
    app,
    host,
    worker,
    taskId,
    fill: () => times(BACKLOG, () => on.start(note, "waiting")),
    ahead: (ahead = "lost") => app.router.context.broker.depth({ ...lane, ahead } as typeof lane),
    order,
    serve,
    async expectEarly() {
      await serve();
      await until(() => expect(order.length).toBeGreaterThanOrEqual(20));
      expect(order.slice(0, 20)).toContain("first");
    },
  };
}

test("a lost second hint is replaced by any sweeper, and one that waits is not", async () => {
  const { app, worker, taskId, fill, ahead, expectEarly } = await stage();
  const { sweeper, recovered, context } = app.router;
  await worker.own(taskId);
  await fill();
  const { publish } = context.broker;
  const dropping = vi.spyOn(context.broker, "publish");
  dropping.mockImplementation((hints) => publish(hints.filter((hint) => !("ahead" in hint))));
  await until(async () => {
    await sweeper.wakeDue("leased");
    expect(dropping).toHaveBeenCalledWith([expect.objectContaining({ taskId, ahead: "lost" })]);
  });
  dropping.mockRestore();

  const sent = vi.spyOn(context.broker, "publish");
  await until(async () => {
    await recovered.hurry();
    expect(await ahead()).toBeGreaterThan(0);
  });
  await app.router.dispatcher.idle();
  sent.mockClear();
  for (let pass = 0; pass < 4; pass++) await recovered.hurry();
  expect(sent).not.toHaveBeenCalled();
  await expectEarly();
});

test("a worker takes a task that lost its lease, although no hint for it gets through", async () => {
  const { app, host, worker, taskId, order, serve } = await stage();
  await worker.own(taskId);
  for (const { router } of [app, host]) vi.spyOn(router.context.broker, "publish").mockResolvedValue([]);
  await serve();
  await until(() => expect(order).toEqual(["first"]));
});

test("a task keeps its place before the backlog when its run is moved", async () => {
  const { app, worker, taskId } = await stage();
  const { sweeper, runs, context } = app.router;
  await worker.own(taskId);
  await until(async () => {
    await sweeper.wakeDue("leased");
    expect(await context.store.recovered(lane, Infinity, 1)).toHaveLength(1);
  });
  const [{ workflowId }] = await context.store.tasks([taskId]);
  const [run] = await context.store.runs([workflowId]);
  expect(await runs.move(await readOutline(context.store, run), "v2")).toBe("moved");
  expect(await context.store.recovered({ ...lane, family: "v2" }, Infinity, 1)).toMatchObject([{ id: taskId }]);
});

test("an offered task takes one slot, however long its claim takes", async () => {
  const { app, host, worker, taskId, serve } = await stage();
  await worker.own(taskId);
  for (const { router } of [app, host]) vi.spyOn(router.context.broker, "publish").mockResolvedValue([]);
  const { opened, open } = gate();
  const claims = vi.spyOn(host.router.tasks, "take").mockImplementation(() => opened.then(() => []));
  await serve(4);
  await until(() => expect(claims).toHaveBeenCalled());
  for (let pass = 0; pass < 3; pass++) await host.router.recovered.hurry();
  expect(claims).toHaveBeenCalledTimes(1);
  open();
});

test("a task whose turn went by with its hint does not queue a second time, nor before lost leases", async () => {
  const { app, taskId, fill, ahead, expectEarly } = await stage();
  const { dispatcher, lostHints, context } = app.router;
  await fill();
  const [task] = await context.store.tasks([taskId]);
  await until(async () => {
    // As if a hint that was sent four seconds after its own had been claimed.
    dispatcher.noteClaim({ ...task, at: task.at + 4000 });
    await lostHints.replace();
    expect(await ahead("next")).toBeGreaterThan(0);
  });
  expect((await ahead()) ?? 0).toBe(0);
  await expectEarly();
});

test("hints that busy workers hold for long are not sent again while the head of the lane moves", async () => {
  const { app, worker, fill } = await stage();
  const { dispatcher, lostHints, context } = app.router;
  await fill();
  const waiting = () => context.store.oldest(lane, "ready", Infinity, BACKLOG);
  const last = (await waiting()).at(-1);
  dispatcher.noteClaim({ ...last, at: last.at + 4000 });
  while (context.store.now() < last.at + 9000) {
    await worker.own((await waiting())[0].id);
    await lostHints.replace();
    await sleep(context.host, 200);
  }
  expect((await waiting()).filter(({ resends }) => resends > 0)).toEqual([]);
});

test.for(["goes stale", "is started again"])("the claims of a slow worker that %s get second hints", async (end) => {
  const { app, host, fill, serve } = await stage();
  const { sweeper, cutClaims, registry, context } = app.router;
  await fill();
  sweeper.start();
  const heard = new Set<string>();
  await context.broker.listen("claiming", ([, ...taskIds]) => taskIds.map((taskId) => heard.add(taskId)));
  const sent = vi.spyOn(context.broker, "publish");
  const hinted = () => sent.mock.calls.flat(2).flatMap(({ taskId, ahead }) => (ahead === "lost" ? taskId : []));
  const { opened, open } = gate();
  onTestFinished(open);
  const claims = vi.spyOn(host.router.tasks, "take").mockImplementation(() => opened.then(() => []));
  const { id } = await serve(100);
  await until(() => expect(heard.size).toBeGreaterThanOrEqual(32));
  const [done, ...cut] = claims.mock.calls.slice(0, 32).map(([taskId]) => taskId);
  for (let pass = 0; pass < 5; pass++) await cutClaims.hurry();
  expect(hinted()).toEqual([]);

  await app.ops.terminate((await context.store.tasks([done]))[0].workflowId);
  const fleet = await registry.fleet();
  const change = end === "goes stale" ? { heartbeatAt: 0 } : { registeredAt: fleet.now + 100 };
  await until(() => expect(context.store.now()).toBeGreaterThan(fleet.now + 100));
  host.router.cutClaims.announce(id, ["later.1"]);
  await until(() => expect(heard).toContain("later.1"));
  const workers = fleet.workers.map((worker) => (worker.id === id ? { ...worker, ...change } : worker));
  vi.spyOn(registry, "fleet").mockResolvedValue({ ...fleet, workers });
  await until(() => expect(hinted()).toEqual(expect.arrayContaining(cut)));
  expect(hinted()).not.toContain(done);
  expect(hinted().filter((taskId) => !heard.has(taskId))).toEqual([]);
});

test("a workflow task whose hint comes as recovered is decided under a lease", async () => {
  const bed = testBed();
  const app = await bed.connect();
  const { tasks, dispatcher, context } = app.router;
  const on = onQueue(bed, app, app, lane.queue);
  const plain = defineWorkflow({ name: "plain", run: async () => "done" });
  await on.serve("v1", [plain]);
  await dispatcher.open({ ...lane, ahead: "lost" });
  const { publish } = context.broker;
  vi.spyOn(context.broker, "publish").mockImplementation((hints) =>
    publish(hints.map((hint) => ({ ...hint, ahead: "lost" }))),
  );
  const reports = vi.spyOn(tasks, "report");
  expect(await (await on.start(plain)).result()).toBe("done");
  expect(reports).toHaveBeenCalledTimes(1);
});
