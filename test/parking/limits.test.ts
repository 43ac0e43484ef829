import { setTimeout as sleep } from "node:timers/promises";
import { describe, expect, test } from "vitest";
import { room, takePermit } from "../../src/core/permits.js";
import { defineActivity, defineWorkflow, type LimitOptions } from "../../src/index.js";
import { aborted, coded, gate, sharedBed, times, until } from "../routing/support.js";
import { inMemory, queue } from "./support.js";

/** An activity that runs until `open` is called, or it is aborted. */
function held(limit?: LimitOptions) {
  const { open, opened } = gate();
  const begun: unknown[] = [];
  const call = defineActivity({
    name: "call",
    limit,
    async run({ signal }, input: unknown) {
      begun.push(input);
      await Promise.race([opened, aborted(signal).then((reason) => Promise.reject(reason))]);
    },
  });
  return { call, begun, open };
}

describe("in memory", () => {
  test("each key has its own permits, and what waits says why", async () => {
    const { call, begun, open } = held({ concurrency: 2, key: "shop" });
    const { app, ops, states, diagnosis } = await inMemory([call]);
    const runs = await times(5, (n) => app.start(call, { shop: n < 4 ? "a" : "b" }, { queue }));
    expect(await states()).toEqual(["leased", "leased", "leased", "limited", "limited"]);
    expect(begun).toContainEqual({ shop: "b" });
    expect(await diagnosis(runs[3].id)).toMatchObject(coded("limited", 'limit of 2 at once for each "shop"'));
    expect((await ops.status()).routes).toMatchObject([{ limitedTasks: 2, readyTasks: 0, blockedTasks: 0 }]);
    expect((await ops.limits()).limits).toMatchObject([{ type: "call", concurrency: 2, rate: null, key: "shop" }]);
    open();
    expect(await states()).toEqual([]);
    expect(begun).toHaveLength(5);
  });

  test("a rate holds in skipped time, in the order of arrival, and raises the run", async () => {
    const begun: number[] = [];
    const limit = { rate: { count: 2, per: "1h" } };
    const call = defineActivity({ name: "call", limit, run: (_, n: number) => begun.push(n) });
    const fan = defineWorkflow({
      name: "fan",
      run: (ctx) => Promise.all([0, 1, 2, 3, 4].map((n) => ctx.activity(call, n))),
    });
    const { app } = await inMemory([call, fan]);
    const run = await app.start(fan, undefined, { queue });
    await app.advance("59m");
    expect(begun).toEqual([0, 1]);
    expect(await app.router.context.store.findTasks({}, { limit: 9 })).toMatchObject(Array(3).fill({ format: 2 }));
    await app.advance("1m");
    expect(begun).toEqual([0, 1, 2, 3]);
    await app.advance("1h");
    expect(await run.result()).toHaveLength(5);
  });

  test.for(["cancel", "terminate"] as const)("a %s returns the permit", async (action) => {
    const { call, begun } = held({ concurrency: 1 });
    const outer = defineWorkflow({ name: "outer", run: (ctx, n) => ctx.activity(call, n) });
    const { app, ops, states } = await inMemory([call, outer]);
    const first = await app.start(outer, 1, { queue });
    await app.advance(0);
    await app.start(outer, 2, { queue });
    expect(await states()).toEqual(["leased", "limited"]);
    await ops[action](first.id);
    expect(await states()).toEqual(["leased"]);
    expect(begun).toEqual([1, 2]);
  });

  test("a task that waits for its retry holds no permit, and comes back under its key", async () => {
    const begun: string[] = [];
    const { opened, open } = gate();
    const call = defineActivity({
      name: "call",
      retry: { backoff: "1m" },
      limit: { concurrency: 1, key: "shop" },
      async run({ attempt }, { name }: { name: string; shop: number }) {
        begun.push(name);
        if (name === "flaky" && attempt === 1) throw new Error("Not yet.");
        await opened;
      },
    });
    const { app, states } = await inMemory([call]);
    for (const name of ["flaky", "steady"]) await app.start(call, { name, shop: 7 }, { queue });
    await app.advance("2m");
    expect(await states()).toEqual(["leased", "limited"]);
    open();
    expect(await states()).toEqual([]);
    expect(begun).toEqual(["flaky", "steady", "flaky"]);
  });

  test("a parent that waits for its child holds no permit", async () => {
    const call = defineActivity({ name: "call", limit: { concurrency: 1 }, run: () => 1 });
    const nested = defineWorkflow({
      name: "nested",
      run: async (ctx, depth: number) => (await ctx.activity(call)) + (depth && (await ctx.child(nested, depth - 1))),
    });
    const { app } = await inMemory([call, nested]);
    expect(await (await app.start(nested, 2, { queue })).result()).toBe(3);
  });

  test("the newest build's limit holds for every family, and for starts by name", async () => {
    const [old, next] = [held(), held({ concurrency: 1 })];
    const { app, ops, serve, states } = await inMemory([old.call]);
    const worker = await serve("v2", [next.call]);
    await app.start("call", 1, { queue, kind: "activity", family: "v2" });
    await app.start(old.call, 2, { queue, family: "v1" });
    expect(await states()).toEqual(["leased", "limited"]);

    await worker.stop({ grace: 0 });
    await app.router.sweeper.tidyFleet();
    expect((await ops.limits()).limits).toEqual([]);
    await app.advance(0);
    expect(old.begun).toEqual([2]);
  });

  test("a family without workers does not hold up the line", async () => {
    const { call, begun, open } = held({ concurrency: 1 });
    const { app, ops, serve, states } = await inMemory([call]);
    const worker = await serve("v2");
    for (const [n, family] of ["v1", "v2", "v2", "v1"].entries()) {
      await app.start(call, n, { queue, family });
      await app.advance(0);
    }
    await worker.stop();
    open();
    expect(await states()).toEqual(["ready", "ready"]);
    expect(begun).toEqual([0, 3]);
    expect((await ops.tasks()).tasks).toMatchObject([{ blocked: true }, { blocked: true }]);
  });

  test("a pause holds what a limit has parked", async () => {
    const { call, begun, open } = held({ concurrency: 1 });
    const { app, ops, states, diagnosis } = await inMemory([call]);
    const runs = await times(2, (n) => app.start(call, n, { queue }));
    await app.advance(0);
    await ops.pause(queue);
    open();
    await app.advance("1m");
    expect([begun, (await diagnosis(runs[1].id)).code]).toEqual([[0], "paused"]);
    await ops.unpause(queue);
    expect(await states()).toEqual([]);
  });

  test("an input without the key is told so, wherever it comes from", async () => {
    const { call } = held({ concurrency: 1, key: "shop" });
    const outer = defineWorkflow({
      name: "outer",
      run: (ctx) => ctx.activity(call, {}).catch(({ message }) => message),
    });
    const { app, ops } = await inMemory([call, outer]);
    const words = 'limited for each "shop", but its input has no such field';
    for (const input of [undefined, null, "shop", { Shop: 1 }, { shop: null }, { shop: {} }]) {
      await expect(app.start(call, input, { queue })).rejects.toMatchObject(coded("invalid_argument", words));
    }
    await expect(ops.start("call", { queue, input: {} })).rejects.toThrow(words);
    expect(await (await app.start(outer, undefined, { queue })).result()).toContain(words);
    const unaware = await app.start(defineActivity({ name: "call" }), undefined, { queue });
    await expect(unaware.result()).rejects.toThrow(words);
  });

  test.for([
    [{}, "needs a concurrency, a rate, or both"],
    [5, "must be an object"],
    [{ concurency: 1 }, 'no option "concurency"'],
    [{ concurrency: 0 }, "whole number from 1"],
    [{ rate: { count: 1.5, per: "1s" } }, "whole number from 1"],
    [{ rate: { count: 1 } }, "not a duration"],
    [{ concurrency: 1, key: () => "a" }, "name of a field"],
  ])("the limit %o is refused", ([limit, words]) => {
    expect(() => defineActivity({ name: "call", limit })).toThrow(words);
  });

  test("a gate stays small under a large rate, and uses nearly all of it", () => {
    const limit = { rate: { count: 5000, perMs: 10_000 } };
    const state = { id: "", version: 0, spent: [], leased: 0, called: 0, hasLine: false };
    const granted: number[] = [];
    for (let now = 0; now < 100_000; now++) {
      if (room(state, limit, now) <= 0) continue;
      takePermit(state, limit, now);
      granted.push(now);
    }
    expect(state.spent.length).toBeLessThanOrEqual(101);
    expect(granted.filter((at, n) => granted[n + 5000] < at + 10_000)).toEqual([]);
    expect(granted.length).toBeGreaterThan(0.98 * 50_000);
  });
});

describe.concurrent("on the services", () => {
  const on = sharedBed();

  test("processes of two families share a limit, whatever the keys look like", async () => {
    const { serve, start } = on("shared");
    const shops = ["$gt", "a\nb", "😀".repeat(5000), `${"😀".repeat(5000)}!`];
    const running = new Map<string, number>();
    const most = new Map<string, number>();
    const call = defineActivity({
      name: "call",
      limit: { concurrency: 2, rate: { count: 1000, per: "1s" }, key: "shop" },
      async run(_, { shop }: { shop: string }) {
        running.set(shop, (running.get(shop) ?? 0) + 1);
        most.set(shop, Math.max(most.get(shop) ?? 0, running.get(shop)));
        await sleep(200);
        running.set(shop, running.get(shop) - 1);
      },
    });
    for (const buildId of ["v1", "v2"]) await serve(buildId, [call], {}, await on.connect());
    const runs = await times(64, (n) => start(call, { shop: shops[n % 4] }, { family: n % 8 < 4 ? "v1" : "v2" }));
    await Promise.all(runs.map((run) => run.result()));
    expect([...most.values()]).toEqual([2, 2, 2, 2]);
  });

  test("a worker in another language is held to the caller's limit, and its lapsed lease returns the permit", async () => {
    const { byHand, start, tasks } = on("foreign");
    const server = await on.connect({ lease: "3s" });
    const worker = await byHand("v1", {}, server);
    await times(2, () => start(defineActivity({ name: "call", limit: { concurrency: 1 } })));
    const [first, second] = (await tasks()).map(({ taskId }) => taskId);
    await worker.own(first);
    expect(await worker.claim(second)).toMatchObject({ message: "The task waits for its limit of 1 at once." });
    server.router.sweeper.start();
    await until(async () => expect(await tasks()).toMatchObject([{ state: "ready" }, { state: "ready" }]));
    await worker.own(second);
  });
});
