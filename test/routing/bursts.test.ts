// The order in which one process commits its calls when more wait than a batch holds.
import { expect, test, vi } from "vitest";
import { KinrouteError } from "../../src/core/errors.js";
import { Collisions } from "../../src/router/collisions.js";
import { Pace } from "../../src/runtime/pace.js";
import { registerByHand } from "../support/app.js";
import { testApp } from "../support/in-memory.js";
import { times } from "./support.js";

async function stage(tasks: number) {
  const app = testApp();
  const { context } = app.router;
  await registerByHand(app, "w", "q", "v1");
  const start = () => app.start("note", 0, { queue: "q", kind: "activity" });
  await times(tasks, start);
  const ids = (await context.store.findTasks({}, { limit: tasks })).map(({ id }) => id);
  return { ...app.router, start, ids };
}

test("a claim passes a burst of starts, and those keep their order", async () => {
  const { tasks, context, start, ids } = await stage(1);
  const started: number[] = [];
  const all = times(5000, (n) => start().then(() => started.push(n)));
  await new Promise((resolve) => context.host.soon(() => resolve(0)));
  expect(await tasks.claim(ids[0], "w")).toHaveProperty("task");
  expect(started.length).toBeLessThanOrEqual(1500);
  await all;
  expect(started).toEqual(await times(5000, (n) => n));
});

test("a report and a takeover pass a burst of claims, and a start is not kept out", async () => {
  const { tasks, start, ids } = await stage(3000);
  const [taskId, last, ...others] = ids;
  const { task } = await tasks.claim(taskId, "w");
  let claimed = 0;
  const claims = others.map((id) => tasks.claim(id, "w").then(() => claimed++));
  await Promise.all([
    start(),
    tasks.take(last, "w", undefined, undefined, true),
    tasks.settle({ taskId, ...task.lease }, { type: "complete", result: "1" }),
  ]);
  expect(claimed).toBeLessThanOrEqual(1000);
  await Promise.all(claims);
});

test("a renewal and a takeover do not wait behind claims that keep colliding", async () => {
  const { tasks, context, ids } = await stage(202);
  const [taskId, recovered, ...contested] = ids;
  const { task } = await tasks.claim(taskId, "w");
  const commit = context.store.commit.bind(context.store);
  const commits = vi.spyOn(context.store, "commit").mockImplementation(async (change) => {
    return !change.changedTasks.some(({ task }) => contested.includes(task.id)) && commit(change);
  });
  const claims = contested.map((id) => tasks.claim(id, "w"));
  const answers = [tasks.renew({ taskId, ...task.lease }), tasks.take(recovered, "w", undefined, undefined, true)];
  const triesUntil = await Promise.all(answers.map((answer) => answer.then(() => commits.mock.calls.length)));
  // Two tries of the whole batch, then one for each, and one that may have begun since.
  expect(Math.max(...triesUntil)).toBeLessThanOrEqual(5);
  commits.mockRestore();
  expect((await Promise.all(claims)).filter((answer) => "task" in answer)).toHaveLength(200);
});

test("colliding claims get their turn among renewals that keep colliding, also after a freeze", async () => {
  let now = 0;
  const collisions = new Collisions({ elapsed: () => now, random: () => 0.99 });
  const add = (line) => collisions.add([{ workflowId: line, calls: [{ operation: { line } }] }]);
  const served: string[] = [];
  add("claim");
  add("renewal");
  for (let flush = 0; flush < 12; flush++, now += 500) {
    await collisions.serve(500, async ([{ operation }]) => {
      served.push(operation.line);
      now += operation.line === "claim" ? 60_000 : 1000;
      add(operation.line);
      return false;
    });
  }
  expect(served.slice(0, 3)).toEqual(["renewal", "renewal", "renewal"]);
  expect(served).toContain("claim");
  now += 10_000;
  await collisions.serve(500, async () => true);
  await collisions.serve(500, async () => true);
  expect(collisions.size).toBe(0);
});

test("a server that has no time for a full batch gets smaller ones", async () => {
  const { context, start } = await stage(0);
  const commit = context.store.commit.bind(context.store);
  const tooLate = new KinrouteError("unavailable", "The operation exceeded its time limit.");
  vi.spyOn(context.store, "commit").mockImplementation((change) =>
    change.newRuns.length > 100 ? Promise.reject(tooLate) : commit(change),
  );
  expect(await times(600, start)).toHaveLength(600);
}, 30_000);

test("batches shrink while their size makes them slow, and not under a delay that every commit has", () => {
  const settled = (ms: (count: number) => number) => {
    const pace = new Pace();
    for (let commits = 0; commits < 100; commits++) pace.took(pace.most, ms(commits % 5 ? pace.most : 1));
    return pace.most;
  };
  expect(settled((count) => 20 * count)).toBeLessThan(80);
  expect([settled((count) => 1500 + count), settled((count) => count)]).toEqual([500, 500]);
});

test("an outage does not leave batches small", () => {
  const pace = new Pace();
  pace.failed(3);
  expect(pace.most).toBe(500);
  pace.failed(100);
  for (let commits = 0; commits < 4; commits++) pace.took(pace.most, 100);
  expect(pace.most).toBe(500);
});
