// Where a gate's line meets priorities, backlogs and other processes.
import { expect, test, vi } from "vitest";
import { defineActivity } from "../../src/index.js";
import { inMemory, queue } from "../parking/support.js";
import { gate, times, until } from "./support.js";

function paced(count: number, per: string) {
  const begun: unknown[] = [];
  const call = defineActivity({ name: "call", limit: { rate: { count, per } }, run: (_, name) => begun.push(name) });
  return { call, begun };
}

test("a line is in the order of priority, and a task is called on its own priority's queue", async () => {
  const { call, begun } = paced(1, "1m");
  const { app, ops } = await inMemory([call]);
  const now = app.router.context.store.now();
  for (const priority of ["normal", "low", "normal", "high"]) {
    await app.start(call, priority, { queue, priority });
    await app.advance(0);
  }
  expect((await ops.tasks()).tasks.map(({ at }) => Math.floor((at - now) / 60_000))).toEqual([0, 0, 0]);
  const publish = vi.spyOn(app.router.context.broker, "publish");
  await app.advance("4m");
  expect(begun).toEqual(["normal", "high", "normal", "low"]);
  expect(publish.mock.calls.flat(2).map(({ priority }) => priority)).toEqual(["high", undefined, "low"]);
});

test("a task that has waited an hour is not passed by the next priority", async () => {
  const { call, begun } = paced(1, "2h");
  const { app } = await inMemory([call]);
  for (const name of ["first", "patient"]) await app.start(call, name, { queue });
  await app.advance("61m");
  await app.start(call, "urgent", { queue, priority: "high" });
  await app.advance("4h");
  expect(begun).toEqual(["first", "patient", "urgent"]);
});

test("a task that is called passes a backlog, in which its rate would lie unused", async () => {
  const { call, begun } = paced(1, "2s");
  const { open, opened } = gate();
  const other = defineActivity({ name: "other", run: () => opened.then(() => begun.push("other")) });
  const { app, worker } = await inMemory([call, other]);
  await worker.stop();
  await app.startWorker({ queue, buildId: "v1", activities: [call, other], concurrency: 1 });
  for (const name of ["first", "called"]) await app.start(call, name, { queue });
  await app.advance(0);
  await times(30, () => app.start(other, undefined, { queue }));
  await app.advance("4s");
  open();
  await app.advance("2s");
  expect(begun).toHaveLength(32);
  expect(begun.indexOf("called")).toBeLessThan(10);
});

test("claims that collide at their gate go again together", async () => {
  const { call, begun } = paced(100, "1m");
  const { app, ops } = await inMemory([call]);
  await ops.pause(queue);
  await times(8, (n) => app.start(call, n, { queue }));
  await app.advance(0);
  const { store } = app.router.context;
  const commit = store.commit.bind(store);
  const claims: number[] = [];
  vi.spyOn(store, "commit").mockImplementation(async (change) =>
    change.gates.length > 0 && claims.push(change.changedTasks.length) <= 4 ? false : commit(change),
  );
  await ops.unpause(queue);
  await until(() => expect(begun).toHaveLength(8));
  expect(claims).toEqual([8, 8, 8, 8, 8]);
});

test("a limit that only its callers know is listed while it holds tasks back", async () => {
  const { app, ops, states } = await inMemory(["a", "a b"].map((name) => defineActivity({ name, run() {} })));
  for (const name of ["a", "a b"]) {
    const remote = defineActivity({ name, limit: { rate: { count: 1, per: "1h" }, key: "shop" } });
    await times(4, (n) => app.start(remote, { shop: n % 2 }, { queue }));
  }
  expect(await states()).toEqual(Array(4).fill("limited"));
  expect((await ops.limits()).limits).toMatchObject(["a", "a b"].map((type) => ({ type, key: "shop" })));
  expect((await ops.limits({ queue: "elsewhere" })).limits).toEqual([]);
});
