// Races that few seeds reach, each played directly.
import { expect, onTestFinished, test, vi } from "vitest";
import { MemoryExchange } from "../../src/broker/memory/index.js";
import { KinrouteError } from "../../src/core/errors.js";
import { Router } from "../../src/router/router.js";
import { systemHost } from "../../src/runtime/host.js";
import { MemoryStore } from "../../src/store/memory/index.js";

/** Two processes, a registered worker, and a run "a" whose first task is ready. */
async function setUp() {
  const store = new MemoryStore();
  const exchange = new MemoryExchange();
  const timing = { leaseMs: 600_000, workerTtlMs: 600_000, retentionMs: 600_000 };
  const [here, there] = [1, 2].map(
    () => new Router({ store, broker: exchange.connect(), host: systemHost(console), ...timing }),
  );
  onTestFinished(() => Promise.all([here.close(), there.close()]));
  await here.registry.register({
    id: "w",
    queue: "q",
    buildId: "b",
    current: "f",
    supported: ["f"],
    kinds: ["workflow"],
  });
  const { run } = await there.runs.start({ workflowId: "a", kind: "workflow", type: "t", queue: "q" });
  const signals = async () => {
    const [{ runId }] = await store.runs(["a"]);
    const events = (await store.events([{ runId, from: 1 }])).get(runId);
    return events.filter((event) => event.type === "signal_received").map((event) => event.input);
  };
  return { store, here, there, taskId: `${run.runId}.w0`, signals };
}

test("a read that outlives its failed batch does not extend a cached history", async () => {
  const { store, here, there, taskId, signals } = await setUp();
  await here.runs.signal("a", "note", "1");
  await there.runs.signal("a", "note", "2");

  let answer = () => {};
  const late = new Promise((resolve) => (answer = resolve));
  const events = store.events.bind(store);
  const slow = vi.spyOn(store, "events").mockImplementation((wanted) => events(wanted).finally(() => late));
  vi.spyOn(store, "runs").mockRejectedValueOnce(new KinrouteError("unavailable", "Away."));
  const batch = await Promise.allSettled([here.tasks.claim(taskId, "w"), here.runs.signal("other", "note", "0")]);
  expect(batch.map(({ reason }) => reason?.code)).toEqual(["unavailable", "unavailable"]);
  slow.mockRestore();

  await here.tasks.claim(taskId, "w");
  answer();
  await here.runs.signal("a", "note", "3");
  expect(await signals()).toEqual(["1", "2", "3"]);
});

test("unread signals follow a continue-as-new that a process without the history records", async () => {
  const { here, there, taskId, signals } = await setUp();
  const notes = ["1", "2", "3", "4", "5", "6"];
  for (const note of notes) await here.runs.signal("a", "note", note);
  const { task, history } = await here.tasks.claim(taskId, "w");

  const decision = {
    seen: history.length,
    commands: [],
    dropped: [],
    end: { type: "continue" },
    stopped: [],
    taken: [],
    patches: [],
  };
  expect(await there.tasks.settle({ taskId, ...task.lease }, { type: "decide", decision })).toBeUndefined();
  expect((await there.waiters.read("a")).start.origin).toBe("continue_as_new");
  expect(await signals()).toEqual(notes);
});
