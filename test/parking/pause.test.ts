import { describe, expect, test } from "vitest";
import { defineActivity, defineWorkflow } from "../../src/index.js";
import { coded, sharedBed, times, until, where } from "../routing/support.js";
import { inMemory, queue } from "./support.js";

const other = defineActivity({ name: "other", run: () => "other" });
const order = defineWorkflow({ name: "order", run: (ctx) => ctx.activity(where) });
const all = [where, other, order];

describe("in memory", () => {
  test("an outage under a pause spends no attempt, and delays no other type", async () => {
    let down = true;
    const ship = defineActivity({
      name: "ship",
      retry: { attempts: 2 },
      run: ({ attempt }) => (down ? Promise.reject(new Error("The carrier is down.")) : attempt),
    });
    const parcel = defineWorkflow({ name: "parcel", run: (ctx) => ctx.activity(ship) });
    const { app, ops, states, diagnosis } = await inMemory([ship, parcel, other]);
    const early = await app.start(parcel, undefined, { queue });
    await app.advance(0);
    expect(await ops.pause(queue, { type: "ship" })).toMatchObject({ pauses: [{ type: "ship" }], warnings: [] });
    const late = await app.start(parcel, undefined, { queue });
    await app.advance("2h");

    expect(await states()).toEqual(["paused", "paused"]);
    expect(await (await app.start(other, undefined, { queue })).result()).toBe("other");
    expect(await diagnosis(late.id)).toMatchObject({
      code: "paused",
      remedy: "End the pause: kinroute unpause orders --type ship",
    });
    expect(await ops.status()).toMatchObject({
      routes: [{ pausedTasks: 2, readyTasks: 0, blockedTasks: 0 }],
      pauses: [{ taskQueue: queue, type: "ship", endsAt: null }],
    });
    down = false;
    await ops.unpause(queue, { type: "ship" });
    expect([await early.result(), await late.result()]).toEqual([2, 1]);
  });

  test("it holds later builds too, and ends at its time", async () => {
    const { app, ops, serve, states } = await inMemory(all);
    await ops.pause(queue, { for: "1h" });
    await serve("v2");
    const run = await app.start(order, undefined, { queue, family: "v2" });
    await app.advance("59m");
    expect(await states()).toEqual(["paused"]);
    await app.advance("1m");
    expect(await states()).toEqual([]);
    expect(await run.result()).toBe("v2 on v2");
    expect((await ops.status()).pauses).toEqual([]);
  });

  test("with no worker, paused work is not blocked, and is once the pause ends", async () => {
    const { app, ops, worker, diagnosis } = await inMemory(all);
    await worker.stop();
    const run = await app.start(where, undefined, { queue });
    await ops.pause(queue);
    expect((await ops.status()).routes).toMatchObject([{ pausedTasks: 1, blockedTasks: 0 }]);
    expect((await diagnosis(run.id)).code).toBe("paused");
    await ops.unpause(queue);
    expect((await diagnosis(run.id)).code).toBe("no_compatible_worker");
  });

  test("cancel, terminate, fail, requeue, move and retire work on parked tasks", async () => {
    const { app, ops, serve, states } = await inMemory(all);
    await serve("v2");
    await ops.pause(queue);
    for (const id of ["cancelled", "terminated", "failed", "moved"]) await app.start(order, undefined, { queue, id });
    await app.advance(0);
    await ops.promote(queue, "v2");
    expect((await ops.retire("v1")).blockers).toMatchObject([{ code: "open_runs", count: 4 }]);
    expect(await ops.requeue({ state: "paused" })).toMatchObject({ requeued: 4 });
    expect(await states()).toEqual(Array(4).fill("paused"));

    await ops.cancel("cancelled");
    await ops.terminate("terminated");
    const { tasks } = await ops.tasks({ state: "paused" });
    await ops.fail(tasks.find(({ workflowId }) => workflowId === "failed").taskId, { message: "No." });
    expect(await states()).toEqual(["paused"]);
    for (const id of ["cancelled", "terminated", "failed"]) expect((await ops.explain(id)).status).toBe(id);
    expect(await ops.move({ workflows: [order] }, { from: "v1", to: "v2" })).toMatchObject({ moved: 1 });
    expect(await ops.retire("v1")).toMatchObject({ retired: true });
    expect(await states()).toEqual(["paused"]);
    await ops.unpause(queue);
    expect(await app.run("moved").result()).toBe("v2 on v2");
  });

  test("a mistake is named, and a dry run changes nothing", async () => {
    const { ops } = await inMemory(all);
    await expect(ops.pause("order")).rejects.toMatchObject(coded("unknown_queue", '"orders"'));
    await expect(ops.pause(queue, { for: "soon" })).rejects.toThrow("not a duration");
    await expect(ops.pause(queue, { for: 0 })).rejects.toThrow("no length");
    const tried = await ops.pause(queue, { type: "wher", dryRun: true });
    expect(tried.warnings).toEqual([expect.stringContaining('They have "other", "where"')]);
    expect((await ops.unpause(queue)).warnings).toEqual([expect.stringContaining("had no pause")]);
  });

  test("the pauses of a queue and of a type end apart, or all at once", async () => {
    const { ops } = await inMemory(all);
    for (const type of [undefined, "where", "other"]) await ops.pause(queue, { type });
    expect((await ops.unpause(queue, { type: "where" })).pauses).toMatchObject([{ type: null }, { type: "other" }]);
    expect((await ops.unpause(queue)).pauses).toEqual([]);
  });
});

describe.concurrent("on the services", () => {
  const on = sharedBed();

  test("a claim that rests on what was read before the pause is refused", async () => {
    const { app, queue, byHand, start, tasks } = on("sharp");
    const server = await on.connect();
    const worker = await byHand("v1", {}, server);
    await app.ops.pause(queue);
    await start(where);
    const [{ taskId }] = await tasks();
    expect(await worker.claim(taskId)).toMatchObject({
      refused: "task_not_claimable",
      message: expect.stringContaining("paused"),
    });
    expect(await tasks()).toMatchObject([{ state: "paused", attempt: 1 }]);
  });

  test("sweepers bring back a backlog whose pause was ended by a process that did nothing more", async () => {
    const { app, queue, serve, start } = on("backlog");
    await serve("v1", all);
    await app.ops.pause(queue);
    const runs = await times(600, (n) => start(n % 10 ? where : order));
    await until(async () =>
      expect((await app.ops.tasks({ queue, state: "paused", limit: 1000 })).tasks).toHaveLength(600),
    );
    await app.router.registry.changeQueue(queue, (record) => ({ ...record, pauses: undefined }));
    expect(new Set(await Promise.all(runs.map((run) => run.result())))).toEqual(new Set(["v1 on v1"]));
  });
});
