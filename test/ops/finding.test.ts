import { expect, test, vi } from "vitest";
import { fleetLines } from "../../src/cli/views/fleet.js";
import { parseTime } from "../../src/core/time.js";
import { defineActivity, defineWorkflow, NonRetryableError } from "../../src/index.js";
import { checkHealth } from "../../src/ops/health.js";
import { Metrics } from "../../src/ops/metrics.js";
import { change } from "../store/records.js";
import { testApp } from "../support/in-memory.js";
import { deploy, go, ids, parked, queue, runsOf, startAll, stored } from "./support.js";

const ship = defineActivity({
  name: "ship",
  run(ctx, how: string) {
    if (how === "carrier") throw new NonRetryableError(`Carrier is down: HTTP 503 for ${ctx.workflowId}`);
  },
});
const order = defineWorkflow({
  name: "order",
  async run(ctx, how: string) {
    await ctx.activity(ship, how);
    if (how === "fraud") throw new Error("Refused", { cause: new Error("Stolen card") });
    if (how === "bug") throw new TypeError("x is undefined");
    if (how === "wait") await ctx.waitForSignal(go);
  },
});

/** Build v1 ran the first orders two hours ago, and v2 the others just now. */
async function shop() {
  const app = testApp();
  const start = (id: string, family: string, tags?) => app.start(order, id.split("-")[0], { queue, id, family, tags });
  for (const build of ["v1", "v2"]) await deploy(app, build, { workflows: [order], activities: [ship] });
  for (const id of ["carrier-1", "fine-1", "wait-1"]) {
    await start(id, "v1", { shop: "a" });
    await app.advance("1s");
  }
  await app.advance("2h");
  for (const id of ["carrier-2", "carrier-3", "fraud-2", "wait-2"]) await start(id, "v2");
  await app.advance("1s");
  const find = async (selection) => (await runsOf(app, selection)).map((run) => run.workflowId).join(" ");
  return { app, ops: app.ops, store: app.router.context.store, start, find };
}

const SELECTIONS = [
  [{ build: "v1" }, "carrier-1 fine-1 wait-1"],
  [{ build: "v2", status: "running" }, "wait-2"],
  [{ since: "1h" }, "carrier-2 carrier-3 fraud-2 wait-2"],
  [{ until: "1h", status: "failed" }, "carrier-1"],
  [{ error: " carrier IS down" }, "carrier-1 carrier-2 carrier-3"],
  [{ error: "stolen" }, "fraud-2"],
  [{ error: ".*" }, ""],
  [{ failedActivity: "ship", since: "1h" }, "carrier-2 carrier-3"],
  [{ tags: { shop: "a" }, status: "completed" }, "fine-1"],
  [{ ids: ["wait-2", "nobody", "fine-1", "fine-1"] }, "fine-1 wait-2"],
  [{ ids: [] }, ""],
] as const;

test("each part of a selection finds its runs", async () => {
  const { find, store } = await shop();
  for (const [selection, found] of SELECTIONS) expect(await find(selection), JSON.stringify(selection)).toBe(found);
  expect(await find({ until: new Date(store.now() - 60_000), newest: true })).toBe("wait-1 fine-1 carrier-1");
});

test("a closed run whose record names no build and no activity is judged by its history", async () => {
  const { find, store, ops } = await shop();
  const closed = (await store.findRuns({}, { limit: 100 })).filter((run) => run.closedAt);
  const changedRuns = closed.map(({ builds: _, error, ...run }) => ({
    ...run,
    error: error && { name: error.name, message: error.message },
  }));
  await store.commit(change({ changedRuns }));
  expect(await find({ build: "v1" })).toBe("carrier-1 fine-1 wait-1");
  expect(await find({ failedActivity: "ship", build: "v2" })).toBe("carrier-2 carrier-3");
  expect((await ops.failures()).groups[0]).toMatchObject({ activity: "ship", buildIds: ["v1", "v2"] });
});

test("a page is full however many candidates come before its runs", async () => {
  const app = testApp();
  await startAll(app, "parked", ids("a", 450), undefined, "nobody");
  await deploy(app, "v1");
  await startAll(app, "parked", ids("b", 3), undefined, "v1");
  await app.advance(0);
  for (const more of [{}, { ids: [...ids("a", 450), ...ids("b", 3)] }]) {
    const first = await app.ops.runs({ build: "v1", limit: 2, ...more });
    const rest = await app.ops.runs({ build: "v1", limit: 2, cursor: first.nextCursor, ...more });
    expect([first.runs.length, rest.runs.length, rest.nextCursor]).toEqual([2, 1, null]);
    await expect(app.ops.runs({ newest: true, cursor: first.nextCursor })).rejects.toThrow("Keep the order");
  }
});

test("failures are grouped whatever ids their errors name, and a group's error selects it", async () => {
  const { ops, find } = await shop();
  const { groups } = await ops.failures();
  expect(groups).toMatchObject([
    { type: "order", activity: "ship", count: 3, buildIds: ["v1", "v2"], examples: { length: 3 } },
    { activity: null, error: "Error: Refused", count: 1, examples: ["fraud-2"] },
  ]);
  expect(groups[0].error).toBe("ActivityError: Carrier is down: HTTP 503 for …");
  expect(+groups[0].lastAt - +groups[0].firstAt).toBeGreaterThan(7_200_000);
  expect(await find({ error: groups[0].error })).toBe("carrier-1 carrier-2 carrier-3");
});

test("an id of any shape does not split a group, but a status code does", async () => {
  const app = testApp();
  const call = defineActivity({
    name: "call",
    run(ctx, code: number) {
      throw new NonRetryableError(`No mail for ${ctx.workflowId} (status ${code})`);
    },
  });
  await deploy(app, "v1", { activities: [call] });
  for (const id of ["ann@example.com", "bo", "o", "注文"]) await app.start(call, 503, { queue, id });
  await app.start(call, 404, { queue, id: "gone" });
  await app.advance(0);
  expect((await app.ops.failures({ failedActivity: "call" })).groups).toMatchObject([
    { count: 4, activity: "call", error: "NonRetryableError: No mail for … (status 503)" },
    { count: 1, error: "NonRetryableError: No mail for gone (status 404)" },
  ]);
});

test("a group's id selects its runs, and none whose error only holds the same words", async () => {
  const app = testApp();
  const call = defineActivity({
    name: "call",
    run(_, why: string) {
      throw new NonRetryableError(why);
    },
  });
  await deploy(app, "v1", { activities: [call] });
  const errors = { a: "Declined", b: "Declined", c: "Declined: stolen", d: "declined" };
  for (const [id, why] of Object.entries(errors)) await app.start(call, why, { queue, id });
  await app.advance(0);
  const [{ id: group, error }] = (await app.ops.failures()).groups;
  expect((await app.ops.runs({ error })).runs).toHaveLength(4);
  expect((await app.ops.runs({ group })).runs.map((run) => run.workflowId)).toEqual(["a", "b"]);
  expect(await app.ops.retry({ group })).toMatchObject({ retried: 2 });
  expect((await app.ops.runs({ group: "other" })).note).toContain('no such run is in the group "other"');
});

test("bulk commands take the same selection, and none acts without one", async () => {
  const { app, ops, find } = await shop();
  const before = await stored(app);
  const module = { workflows: [order] };
  for (const refused of [
    ops.cancel({ tags: {} }),
    ops.retry({}),
    ops.check(module, {}),
    ops.move(module, { to: "v2" }),
  ]) {
    await expect(refused).rejects.toThrow("Nothing is selected");
  }
  await expect(ops.retry({ since: "yesterday" })).rejects.toThrow("is not a time");
  await expect(ops.retry({ since: Date.now() })).rejects.toThrow('"since" is refused');
  await expect(ops.runs({ since: "1h", until: "2h" })).rejects.toThrow("No time is both");
  expect(await stored(app)).toEqual(before);

  expect(await ops.terminate({ ids: [] })).toMatchObject({ terminated: 0, note: expect.stringContaining("empty") });
  expect(await ops.check(module, { build: "v1" })).toMatchObject({ checked: 1 });
  expect(await ops.move(module, { queue, to: "v2" })).toMatchObject({
    moved: 1,
    warnings: [expect.stringContaining("already: 1")],
  });
  expect(await ops.terminate({ tags: { shop: "a" } })).toMatchObject({ terminated: 1 });
  expect(await find({ status: "running" })).toBe("wait-2");
  expect(await ops.retry({ failedActivity: "ship", since: "1h" })).toMatchObject({ retried: 2 });
  expect((await ops.retry({ ids: ["fraud-2", "fine-1"], dryRun: true })).warnings).toEqual([
    expect.stringMatching(/^Ids .*: 1\.$/),
  ]);
});

test("a selection that matches nothing names the part that left no run", async () => {
  const { ops } = await shop();
  expect((await ops.runs({ build: "v9" })).note).toContain('no build "v9". Those that exist: "v1", "v2"');
  expect((await ops.failures({ failedActivity: "shop" })).note).toContain('no such run failed in the activity "shop"');
  expect((await ops.cancel({ tags: { shop: "z" }, type: "order" })).note).toContain(
    'no such run has the tags "shop=z"',
  );
});

test.for([{ tags: { shop: "a" } }, { build: "v1" }, { until: "1h" }])(
  "a run that takes the id of a listed one is not touched by %o",
  async (selection) => {
    const { app, ops, store, find } = await shop();
    const findRuns = store.findRuns.bind(store);
    vi.spyOn(store, "findRuns").mockImplementationOnce(async (...args) => {
      const listed = await findRuns(...args);
      await ops.terminate("wait-1");
      await app.start(parked, undefined, { queue, id: "wait-1", family: "nobody", reuse: true });
      return listed;
    });
    expect(await ops.terminate(selection)).toMatchObject({ terminated: 0 });
    expect(await find({ status: "running" })).toBe("wait-1 wait-2");
  },
);

test("an id's earlier runs are listed and opened", async () => {
  const { app, ops } = await shop();
  await ops.retry("carrier-1");
  await app.advance("1s");
  await app.start(order, "wait", { queue, id: "carrier-1", reuse: true });
  const { runs } = await ops.runs("carrier-1");
  expect(runs.map(({ origin, status }) => `${origin} ${status}`)).toEqual([
    "start running",
    "operator_retry failed",
    "start failed",
  ]);
  for (let at = 0, cursor: string | undefined; at < runs.length; at++) {
    const page = await ops.runs("carrier-1", { limit: 1, cursor });
    expect([page.runs[0].runId, page.nextCursor === null]).toEqual([runs[at].runId, at === 2]);
    cursor = page.nextCursor;
  }
  expect(await ops.explain("carrier-1", { runId: runs[2].runId })).toEqual({
    ...runs[2],
    tags: { shop: "a" },
    nextRunId: runs[1].runId,
  });
  await expect(ops.explain("fine-1", { runId: runs[2].runId })).rejects.toMatchObject({ code: "run_not_found" });
});

test("failed runs and held bugs show in status, health and metrics, whose types are bounded", async () => {
  const { app, ops, start } = await shop();
  const metrics = new Metrics(app.router, () => ops.status());
  for (const id of ["bug-2", "carrier-4"]) await start(id, "v2");
  for (const type of ids("type", 300)) await app.start(type, null, { queue, family: "none" });
  await app.advance(0);
  await ops.terminate({ from: "none" });
  const lines = fleetLines(await ops.status()).filter((line) => /^(FAILED|HELD)/.test(line));
  expect(lines).toEqual([
    'FAILED in the last hour: 4 runs of family "v2" on queue "orders". See: kinroute failures --queue orders --family v2 --since 1h',
    'HELD by a workflow bug: 1 run of family "v2" on queue "orders". See: kinroute tasks --problem workflow_bug',
  ]);
  const reading = Promise.all([checkHealth(app.router, ops.status()), metrics.scrape()]);
  await app.advance("200ms");
  const [{ checks }, text] = await reading;
  expect(checks).toContainEqual(expect.objectContaining({ name: "workflow_bugs", status: "warning" }));
  const route = 'task_queue="orders",compatibility="v2"';
  expect(text).toContain(`kinroute_workflow_bug_tasks{${route}} 1`);
  expect(text).toContain(`kinroute_runs_closed_total{${route},build_id="v2",type="order",status="failed"} 1`);
  expect(text).toContain(`{${route},build_id="v2",kind="activity",type="ship",result="failed"} 1`);
  expect(text).toContain('build_id="",type="(other)",status="terminated"} 100');
});

test.for([
  [" 90m ", "1969-12-31T22:30Z"],
  ["2026-03-01", "2026-03-01T00:00Z"],
  ["2026-03-01 09:30:15.250123z", "2026-03-01T09:30:15.250Z"],
  ["2026-03-01T00:30+0200", "2026-02-28T22:30Z"],
  ["2026-03-01T09:30-05", "2026-03-01T14:30Z"],
])("the time %j is read", ([text, time]) => expect(parseTime(text, 0)).toBe(Date.parse(time)));

test.for([
  ["2026-02-30", "not a time"],
  ["2026-13-01", "not a time"],
  ["2026-03-01T25:00Z", "not a time"],
  ["1", "not a time"],
  ["2026-03-01T09:30", "has no zone"],
])("the time %j is refused", ([text, cause]) => expect(() => parseTime(text, 0)).toThrow(cause));
