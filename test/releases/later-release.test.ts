// The rules of formats, against a pretended later release on the same store in memory.
import { expect, onTestFinished, test, vi } from "vitest";
import { App } from "../../src/app/app.js";
import { readSettings } from "../../src/app/settings.js";
import { MemoryExchange } from "../../src/broker/memory/index.js";
import { send } from "../../src/core/effects.js";
import { FORMAT } from "../../src/core/format.js";
import { systemHost } from "../../src/runtime/host.js";
import { MemoryStore } from "../../src/store/memory/index.js";
import { storedIn } from "./stored.js";

const LATER = FORMAT + 1;
const DAY_MS = 86_400_000;
const UNSUPPORTED = { code: "unsupported_format" };
const REFUSED = { refused: "unsupported_format" };

function setUp() {
  let now = Date.now();
  const store = new MemoryStore(() => now);
  const exchange = new MemoryExchange();
  const settings = readSettings({ workerTtl: "1000d" }, {});
  const [today, later] = [FORMAT, LATER].map(
    (format) => new App({ store, broker: exchange.connect(), host: systemHost(console), format }, settings, "test"),
  );
  onTestFinished(async () => void (await Promise.all([today.close(), later.close()])));
  // The later release's head start on its own messages would leave the tests nothing to deliver.
  vi.spyOn(later.router.deliveries, "expect").mockImplementation(() => {});

  const stored = storedIn(store);
  return {
    store,
    today,
    later,
    stored,
    skip(ms: number) {
      now += ms;
    },
    /** Gives the id of its first task. */
    async start(workflowId: string, format?: number, kind = "workflow") {
      await later.router.runs.start({ workflowId, kind, type: "t", queue: "q", family: "f", format });
      return (await stored(workflowId)).tasks[0].id;
    },
    /** Applies a rule that only the later release has. */
    write: (workflowId: string, rule) =>
      later.router.committer.submit({ workflowId, run: () => "fresh", apply: (draft) => rule(draft, draft.state) }),
    register: ({ router }: App, id: string) =>
      router.registry.register({
        id,
        queue: "q",
        buildId: id,
        current: "f",
        supported: ["f"],
        kinds: ["workflow", "activity"],
      }),
    sweep: ({ router }: App) => Promise.all([router.sweeper.wakeDue("delayed"), router.sweeper.wakeDue("leased")]),
  };
}

const raise = (draft, state) => draft.append(state, { type: "steps_dropped", steps: [], format: LATER });
const invent = (draft, state) => draft.append(state, { type: "invented", step: 1 });

test.for([
  ["a higher format", raise],
  ["an unknown event", invent],
])("a run with %s refuses every change, and its neighbours in the batch go through", async ([, rule]) => {
  const { today, start, write, stored, register } = setUp();
  const [taskId] = [await start("new"), await start("plain")];
  await write("new", rule);
  await register(today, "w");
  const before = await stored("new");

  const { runs, tasks } = today.router;
  const answers = await Promise.allSettled([
    runs.signal("new", "go", "1"),
    runs.signal("plain", "go", "2"),
    runs.end("cancel", "new"),
    runs.end("terminate", "new"),
    runs.retry("new"),
    runs.start({ workflowId: "new", kind: "workflow", type: "t", queue: "q", reuse: true }),
    tasks.claim(taskId, "w"),
  ]);
  const refused = { reason: UNSUPPORTED };
  expect(answers).toMatchObject([
    refused,
    { status: "fulfilled" },
    refused,
    refused,
    refused,
    refused,
    { value: REFUSED },
  ]);
  expect(await stored("new")).toEqual(before);
  expect((await stored("plain")).events).toMatchObject([{ type: "signal_received", input: "2" }]);
});

test("a run of a higher format can be found by its id, explained and awaited", async () => {
  const { today, later, start, register } = setUp();
  await start("new", LATER);
  await register(later, "w");
  const run = await today.start("t", null, { queue: "q", id: "new" });
  expect(run.created).toBe(false);
  expect((await run.describe()).diagnosis.code).toBe("unsupported_format");
  await later.run("new").terminate();
  await expect(run.result()).rejects.toThrow("terminated");
});

test("a plain start and a plain signal stay format 1", async () => {
  const { today, stored } = setUp();
  await (await today.start("t", null, { queue: "q", id: "plain", family: "f" })).signal("go");
  expect(JSON.stringify(await stored("plain"))).not.toContain("format");
});

test("only workers that can read a task are admitted and give coverage, whichever process is asked", async () => {
  const { today, later, start, register } = setUp();
  const taskId = await start("new", LATER, "activity");
  await register(today, "old");
  for (const app of [today, later]) {
    expect(await app.router.tasks.claim(taskId, "old")).toMatchObject(REFUSED);
    expect((await app.ops.status()).routes).toMatchObject([{ cause: "outdated", blockedTasks: 1 }]);
  }
  await register(later, "new");
  await today.router.registry.heartbeat("new");
  expect((await later.ops.tasks()).tasks).toMatchObject([{ blocked: false, cause: null }]);
  expect(await later.router.tasks.claim(taskId, "new")).toMatchObject({ task: { state: "leased", attempt: 1 } });
});

test("a lease whose run is raised is refused to its owner, and only a later sweeper ends it", async () => {
  const { today, later, start, write, stored, register, skip, sweep } = setUp();
  const taskId = await start("new", undefined, "activity");
  await register(today, "w");
  const { tasks } = today.router;
  const owner = { taskId, ...(await tasks.claim(taskId, "w")).task.lease };
  await write("new", raise);
  const before = await stored("new");
  expect(before.tasks).toMatchObject([{ state: "leased", format: LATER }]);

  expect(await tasks.renew(owner)).toMatchObject(REFUSED);
  expect(await tasks.settle(owner, { type: "complete", result: "1" })).toMatchObject(REFUSED);
  expect(await tasks.deregister("w")).toBe(0);
  skip(DAY_MS);
  await sweep(today);
  expect(await stored("new")).toEqual(before);
  await sweep(later);
  expect((await stored("new")).tasks).toMatchObject([{ state: "ready", format: LATER }]);
});

test("a message for a run of a higher format is passed up, and the later release delivers it", async () => {
  const { today, later, start, write, stored, sweep } = setUp();
  await Promise.all([start("sender"), start("new", LATER), start("plain")]);
  await write("sender", (draft, state) => {
    for (const to of ["new", "plain"]) send(draft, state, to, to, { type: "terminate" });
  });
  const messages = async () => (await stored("sender")).tasks.filter(({ message }) => message);
  await sweep(today);
  expect(await messages()).toMatchObject([{ workflowId: "new", format: LATER }]);
  expect([(await stored("new")).run.status, (await stored("plain")).run.status]).toEqual(["running", "terminated"]);
  await sweep(later);
  expect([await messages(), (await stored("new")).run.status]).toEqual([[], "terminated"]);
});

test("an unknown message is kept for a later release, and its run is left as it is", async () => {
  const { today, start, write, stored, sweep } = setUp();
  await start("plain");
  await write("plain", (draft, state) => send(draft, state, "x", "plain", { type: "invented" }));
  await sweep(today);
  const after = await stored("plain");
  expect(after).toMatchObject({ run: { status: "running" }, events: [] });
  expect(after.tasks.filter(({ message }) => message)).toMatchObject([{ state: "delayed", format: LATER }]);
  await sweep(today);
  expect(await stored("plain")).toEqual(after);
});

test("retention leaves a closed run of a higher format to the later release", async () => {
  const { today, later, store, start, skip } = setUp();
  await Promise.all([start("new", LATER), start("plain")]);
  await Promise.all(["new", "plain"].map((id) => later.run(id).terminate()));
  await today.router.sweeper.applyRetention();
  skip(400 * DAY_MS);
  await today.router.sweeper.applyRetention();
  expect(await store.runs(["new", "plain"])).toMatchObject([{ workflowId: "new" }]);
  await later.router.sweeper.applyRetention();
  expect(await store.runs(["new"])).toEqual([]);
});

test("a swallowed hint is replaced only by a later sweeper, in more copies than outdated workers can take", async () => {
  const { today, later, start, register, skip } = setUp();
  await Promise.all([register(today, "a"), register(today, "b"), register(later, "c")]);
  const taskId = await start("new", LATER, "activity");
  const delivered: string[] = [];
  const lane = { kind: "activity", queue: "q", family: "f" } as const;
  for (const name of ["a", "b", "c"]) {
    const onDelivery = (hint) => {
      delivered.push(`${name} ${hint.taskId}`);
      hint.ack();
    };
    await today.router.context.broker.consume(lane, { prefetch: 10, onDelivery, onLost() {} });
  }
  await expect.poll(() => delivered).toEqual([`a ${taskId}`]);
  const replace = async ({ router }: App) => {
    for (const _ of [1, 2]) {
      skip(5000);
      await router.lostHints.replace();
    }
    await router.dispatcher.idle();
    return (await router.context.store.tasks([taskId]))[0].resends;
  };
  expect([await replace(today), await replace(later)]).toEqual([0, 1]);
  await expect.poll(() => delivered).toContain(`c ${taskId}`);
});
