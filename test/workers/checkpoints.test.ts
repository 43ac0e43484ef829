import { describe, expect, test } from "vitest";
import { runLines } from "../../src/cli/views/runs.js";
import { defineActivity, defineWorkflow } from "../../src/index.js";
import { refusal, serve } from "../http/support.js";
import { inMemory, queue } from "../parking/support.js";
import { aborted, coded, gate, until } from "../routing/support.js";
import { testBed } from "../support/app.js";

describe("in memory", () => {
  test("each attempt goes on from the last checkpoint, awaited or not", async () => {
    const load = defineActivity({
      name: "load",
      async run(ctx) {
        const row = (ctx.lastCheckpoint as number | undefined) ?? 0;
        if (ctx.attempt === 3) return row;
        for (let more = 1; more < 100; more++) void ctx.checkpoint(row + more);
        await ctx.checkpoint(row + 100);
        throw new Error("The source hung up.");
      },
    });
    const { app } = await inMemory([load]);
    const run = await app.start(load, undefined, { queue });
    await app.advance("1m");
    expect(await run.result()).toBe(200);
  });

  test("a value that cannot be saved is refused with its cause, and the last one stays", async () => {
    const errors: unknown[] = [];
    const load = defineActivity({
      name: "load",
      async run(ctx) {
        if (ctx.attempt > 1) return ctx.lastCheckpoint;
        await ctx.checkpoint("kept");
        for (const bad of ["é".repeat(33_000), new Map()]) await ctx.checkpoint(bad).catch((e) => errors.push(e));
        throw new Error("Again.");
      },
    });
    const { app } = await inMemory([load]);
    const run = await app.start(load, undefined, { queue });
    await app.advance("1m");
    expect(await run.result()).toBe("kept");
    expect(errors).toMatchObject([
      coded("payload_too_large", "checkpoint is 66002 bytes of JSON, over the limit of 64 KiB"),
      coded("payload_not_json", "a Map"),
    ]);
    expect(() => defineActivity({ name: "a", stallTimeout: "soon" as "1s" })).toThrow("stallTimeout");
  });

  test("a checkpoint puts the stall off, and one after the stall is refused", async () => {
    const step = gate();
    let late: unknown;
    const load = defineActivity({
      name: "load",
      stallTimeout: "10m",
      retry: { attempts: 1 },
      async run(ctx) {
        await step.opened;
        await ctx.checkpoint(1);
        await aborted(ctx.signal);
        late = await ctx.checkpoint(2).catch((error) => error.name);
      },
    });
    const { app, ops } = await inMemory([load]);
    const { id } = await app.start(load, undefined, { queue });
    await app.advance("9m");
    step.open();
    await app.advance("9m");
    expect((await ops.explain(id)).status).toBe("running");
    await app.advance("2m");
    expect((await ops.explain(id)).error?.message).toBe('Activity "load" stalled: it made no checkpoint for 10m.');
    expect(late).toBe("TimeoutError");
  });

  test("explain counts a fan-out's steps, and shows the checkpoints", async () => {
    const part = defineActivity({
      name: "part",
      run: async (ctx, n: number) => n === 3 && ctx.checkpoint({ lastRow: 7 }).then(() => aborted(ctx.signal)),
    });
    const whole = defineWorkflow({
      name: "whole",
      async run(ctx) {
        await ctx.activity(part, 0);
        await Promise.all([1, 2, 3].map((n) => ctx.activity(part, n)));
      },
    });
    const { app, ops } = await inMemory([part, whole]);
    const { id } = await app.start(whole, undefined, { queue });
    await app.advance(0);
    const shown = await ops.explain(id);
    expect(shown.progress).toMatchObject({
      steps: { done: 2, total: 3 },
      checkpoints: [{ checkpoint: { lastRow: 7 } }],
    });
    expect(runLines(shown).join("\n")).toMatch(/2 of 3 done[\s\S]*Checkpoint of "part".*\{"lastRow":7\}/);
  });
});

describe("over HTTP", () => {
  async function setUp(fields: object = {}) {
    const bed = testBed({ lease: "1s" });
    const { app, ok, call } = await serve(bed, await bed.connect());
    app.router.sweeper.start();
    await ok("POST /api/worker/register", { worker_id: "w", task_queue: queue });
    await ok("POST /api/activities", { activity_type: "load", task_queue: queue, workflow_id: "a", ...fields });
    const task = async () => (await app.ops.tasks({})).tasks[0];
    const path = `POST /api/worker/tasks/${(await task())?.taskId}`;
    const claim = () => until(() => ok(`${path}/claim`, { worker_id: "w" }));
    const save = (fence: number, value: unknown) => call(`${path}/checkpoint`, { worker_id: "w", fence, value });
    return { app, ok, task, claim, save };
  }

  test("a checkpoint is fenced, outlives its lease, and forgives the lost ones", async () => {
    const { app, ok, task, claim, save } = await setUp();
    const value = { lastRow: 1, seen_at: "noon", $set: "x" };
    const first = await claim();
    expect(first).toMatchObject({ last_checkpoint: null, stall_timeout_seconds: null });
    expect((await save(first.fence, value)).body).toEqual({ cancel_requested: false });
    expect(await save(first.fence, "x".repeat(70_000))).toMatchObject(refusal(413, "payload_too_large", "64 KiB"));
    expect((await ok("GET /api/workflows/a")).progress.checkpoints[0].checkpoint).toEqual(value);

    const second = await claim();
    expect(second.last_checkpoint).toEqual(value);
    expect(await save(first.fence, 2)).toMatchObject(refusal(409, "stale_fence"));
    expect(await task()).toMatchObject({ lostLeases: 1 });
    await save(second.fence, 3);
    expect(await task()).toMatchObject({ lostLeases: 0 });
    expect(await app.router.context.store.tasks([second.task_id])).toMatchObject([{ format: 2 }]);
    await app.ops.terminate("a");
    expect(await save(second.fence, 4)).toMatchObject(refusal(409, "stale_fence"));
  });

  test("a worker that lives and makes no checkpoint spends the attempt", async () => {
    const { ok, claim } = await setUp({ stall_timeout: "900ms", retry: { attempts: 1 } });
    expect(await claim()).toMatchObject({ stall_timeout_seconds: 0.9 });
    await until(async () => {
      await ok("POST /api/worker/heartbeat", { worker_id: "w" });
      expect((await ok("GET /api/workflows/a")).error?.message).toContain("made no checkpoint for 900ms");
    });
  });
});
