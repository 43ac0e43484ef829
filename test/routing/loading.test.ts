// Calls that leave their batch, since their run is long, heavy or contested, and reads of a long history that break off.
import { expect, onTestFinished, test, vi } from "vitest";
import { KinrouteError } from "../../src/core/errors.js";
import { defineQuery, defineSignal, defineWorkflow } from "../../src/index.js";
import { Router } from "../../src/router/router.js";
import { createTestApp } from "../../src/testing/index.js";
import { times } from "./support.js";

const on = { queue: "q", family: "v1" };
const item = defineSignal<string>("item");
const count = defineQuery<void, number>("count");
const collector = defineWorkflow({
  name: "collector",
  async run(ctx, _?: string) {
    let seen = 0;
    ctx.handle(item, () => void seen++);
    ctx.handle(count, () => seen);
    await ctx.waitForSignal(defineSignal("never"));
  },
});

function stage() {
  const app = createTestApp();
  onTestFinished(() => app.close());
  const { context } = app.router;
  const { store } = context;
  /** A run whose signals are stored 100 to a segment. */
  async function filled(signals: number, text = "old") {
    const run = await app.start(collector, undefined, on);
    await times(signals, () => run.signal(item, text));
    return run;
  }
  async function signalsOf(id: string) {
    const [{ runId }] = await store.runs([id]);
    const events = (await store.events([{ runId, from: 1 }])).get(runId);
    return events.flatMap((event) => (event.type === "signal_received" ? event.input : []));
  }
  /** The first piece that is read is small, and the next fails. */
  function breakOff(error: Error) {
    const eventPage = store.eventPage.bind(store);
    vi.spyOn(store, "eventPage").mockImplementationOnce(eventPage).mockRejectedValueOnce(error);
  }
  // Another process, which has cached nothing.
  return { app, store, cold: new Router(context), filled, signalsOf, breakOff };
}

const outage = new KinrouteError("unavailable", "MongoDB is away.");
const numbers = (length: number) => Array.from({ length }, (_, n) => `${n}`);

test("a signal is stored at the end of a history whose last read broke off inside a segment", async () => {
  const { cold, filled, signalsOf, breakOff } = stage();
  const { id } = await filled(1000);
  breakOff(outage);
  await expect(cold.runs.signal(id, "item", "1")).rejects.toBe(outage);
  await cold.runs.signal(id, "item", "2");
  expect((await signalsOf(id)).slice(1000)).toEqual(["2"]);
});

test("a query sees the whole of a history whose last read broke off inside a segment", async () => {
  const { app, filled, breakOff } = stage();
  await app.startWorker({ queue: "q", buildId: "v1", workflows: [collector] });
  const run = await filled(600, "x".repeat(4000));
  await app.advance(0);
  breakOff(new Error("The read broke off."));
  await run.query(count).catch(() => {});
  expect(await run.query(count)).toBe(600);
});

test("a history that cannot be read fails no call on another run", async () => {
  const { store, cold, filled } = stage();
  const runs = await times(5, () => filled(600));
  vi.spyOn(store, "eventPage").mockRejectedValueOnce(new SyntaxError("Not JSON."));
  const sent = await Promise.allSettled(runs.map(({ id }) => cold.runs.signal(id, "item", "1")));
  expect(sent.filter(({ status }) => status === "rejected")).toHaveLength(1);
});

test("signals that collide keep their order", async () => {
  const { app, store, filled, signalsOf } = stage();
  const { id } = await filled(0);
  const commit = vi.spyOn(store, "commit").mockResolvedValueOnce(false).mockResolvedValueOnce(false);
  const sent = times(5, (n) => app.router.runs.signal(id, "item", `${n}`));
  await vi.waitUntil(() => commit.mock.calls.length >= 2);
  await app.advance("1s");
  await sent;
  expect(await signalsOf(id)).toEqual(numbers(5));
});

test("signals that wait for their run's history stay before those that wait in line", async () => {
  const { store, cold, filled, signalsOf } = stage();
  const { id } = await filled(600);
  const eventPage = store.eventPage.bind(store);
  let second: Promise<unknown>;
  vi.spyOn(store, "eventPage").mockImplementationOnce((...args) => {
    second = cold.runs.signal(id, "item", "1");
    return eventPage(...args);
  });
  await cold.runs.signal(id, "item", "0").then(() => second);
  expect((await signalsOf(id)).slice(600)).toEqual(numbers(2));
});

test("signals that a heavy batch leaves out stay before those that wait in line", async () => {
  const { app, store, cold, signalsOf } = stage();
  const runs = await times(12, () => app.start(collector, "x".repeat(1_000_000), on));
  const signalAll = (input: string) => Promise.all(runs.map(({ id }) => cold.runs.signal(id, "item", input)));
  const read = store.runs.bind(store);
  let seconds: Promise<unknown>;
  vi.spyOn(store, "runs").mockImplementationOnce((...args) => {
    seconds = signalAll("1");
    return read(...args);
  });
  await signalAll("0").then(() => seconds);
  for (const { id } of runs) expect(await signalsOf(id)).toEqual(numbers(2));
});
