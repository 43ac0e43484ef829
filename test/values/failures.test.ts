import fc from "fast-check";
import { expect, test, vi } from "vitest";
import { runLines } from "../../src/cli/views/runs.js";
import { isBug, isCancellation, isFinal, toFailure } from "../../src/core/errors.js";
import { unwrap } from "../../src/core/outcome.js";
import { eventBytes } from "../../src/core/run-state.js";
import {
  ActivityError,
  CancelledError,
  defineActivity,
  defineWorkflow,
  KinrouteError,
  NonRetryableError,
  RunError,
} from "../../src/index.js";
import { serve } from "../http/support.js";
import { testBed } from "../support/app.js";
import { appWith, caught, queue } from "./support.js";

const wrap = (cause: unknown) => new Error("step failed", { cause });
const retry = { attempts: 3, backoff: 0 };
const raise = (value: unknown) => {
  throw value;
};

test("a failure keeps its stack, its causes, and the activity and step that it came from", async () => {
  const charge = defineActivity({
    name: "charge",
    retry: { attempts: 1 },
    run: function chargeTheCard() {
      throw new Error("declined", { cause: new TypeError("no socket") });
    },
  });
  const pay = defineWorkflow({
    name: "pay",
    async run(ctx) {
      await ctx.sleep(0);
      await ctx.activity(charge).catch((error) => raise(wrap(error)));
    },
  });
  const order = defineWorkflow({ name: "order", run: (ctx) => ctx.child(pay) });
  const app = await appWith(charge, pay, order);

  const run = await app.start(pay, undefined, { queue });
  const error = await caught(run.result());
  const origin = { message: "declined", stack: expect.stringContaining("chargeTheCard"), cause: { name: "TypeError" } };
  const failure = {
    message: "step failed",
    activity: "charge",
    step: 2,
    cause: { name: "ActivityError", cause: origin },
  };
  expect(error.failure).toMatchObject(failure);
  expect(error.cause.cause).toBeInstanceOf(ActivityError);
  expect(error.cause.cause.cause.cause.message).toBe("no socket");
  const view = await run.describe();
  expect(view.error).toMatchObject(failure);
  expect(runLines(view).join("\n")).toMatch(/step 2\).*chargeTheCard.*Caused by TypeError: no socket/s);

  const parent = await caught((await app.start(order, undefined, { queue })).result());
  expect(parent.failure).toMatchObject({ name: "RunError", activity: "charge", step: 1, cause: failure });
});

test.for([
  ["a NonRetryableError", () => raise(new NonRetryableError("no"))],
  ["a wrapped one of a subclass", () => raise(wrap(new (class Declined extends NonRetryableError {})("no")))],
  ["a result that is not JSON", () => Buffer.from("no")],
])("%s ends the retries of its activity, of the workflow and of the parent", async ([, body]) => {
  const run = vi.fn(body);
  const step = defineActivity({ name: "step", retry, run });
  const child = defineWorkflow({ name: "child", retry, run: (ctx) => ctx.activity(step).catch((e) => raise(wrap(e))) });
  const parent = defineWorkflow({ name: "parent", retry, run: (ctx) => ctx.child(child) });
  const app = await appWith(step, child, parent);
  await expect((await app.start(parent, undefined, { queue })).result()).rejects.toThrow("step failed");
  expect(run).toHaveBeenCalledTimes(1);
});

test("a wrapped error keeps its meaning, but is no bug", () => {
  const [cancelled, final] = [new CancelledError(), new NonRetryableError("no")];
  const all = (...errors: unknown[]) => new AggregateError(errors);
  expect([wrap(wrap(cancelled)), all(cancelled, wrap(cancelled)), wrap(1)].map(isCancellation)).toEqual([
    true,
    true,
    false,
  ]);
  expect([all(final, final), all(final, new Error("later")), all()].map(isFinal)).toEqual([true, false, false]);
  const bug = new TypeError("x");
  const reported = new ActivityError("a", toFailure(bug));
  expect([bug, wrap(bug), reported, reported.cause].map(isBug)).toEqual([true, false, false, false]);
});

test("a cancelled run gives the failure that it was handling, and no error holds the stored one", () => {
  const error = toFailure(new CancelledError("Stopped.", { cause: new Error("declined") }));
  const stored = structuredClone(error);
  const thrown = ["cancelled", "failed"].map((status) => {
    try {
      return unwrap("id", { status, error });
    } catch (thrown) {
      return thrown;
    }
  });
  expect(thrown[0]).toMatchObject({ code: "cancelled", message: "Stopped.", cause: { message: "declined" } });
  for (const { failure } of [...thrown, new ActivityError("a", error)]) failure.cause.message = "edited";
  expect(error).toEqual(stored);
});

test("a long chain keeps its root, and counts in full toward the history's size", () => {
  let error = new Error("root");
  for (let links = 0; links < 50; links++) error = new Error("x".repeat(100_000), { cause: error });
  const failure = toFailure(error);
  const text = JSON.stringify(failure);
  expect(text).toContain('"message":"root"');
  expect(failure.stack).toContain("failures.test.ts");
  expect(text.length).toBeLessThan(70_000);
  expect(eventBytes({ error: failure })).toBeGreaterThan(text.length);
});

test("instanceof holds across two copies of the package, and tells the classes apart", async () => {
  const other = await import("../../dist/index.js");
  const theirs = new other.ActivityError("a", { name: "Error", message: "no" });
  class Mine extends NonRetryableError {}
  expect(other.ActivityError).not.toBe(ActivityError);
  expect([ActivityError, KinrouteError, RunError].map((type) => theirs instanceof type)).toEqual([true, true, false]);
  expect([new Mine("no"), new NonRetryableError("no"), null].map((e) => e instanceof Mine)).toEqual([
    true,
    false,
    false,
  ]);
  expect(new Mine("no")).toBeInstanceOf(other.NonRetryableError);
});

test.for([
  [
    { message: null, name: "IOException" },
    { name: "IOException", message: "IOException" },
  ],
  [{ message: { code: 7 } }, { name: "Error", message: "{ code: 7 }" }],
  ["text", { name: "Error", message: "text" }],
  [null, { name: "Error", message: "Error" }],
  [
    { message: "a", stack: "Traceback", cause: { name: "B", message: "b", cause: "c" } },
    { message: "a", stack: "Traceback", cause: { name: "B", message: "b", cause: { message: "c" } } },
  ],
])("the error %j over HTTP is a failure, and non_retryable spares the workflow's retries", async ([error, failure]) => {
  const bed = testBed();
  const { app, ok } = await serve(bed, await bed.connect());
  const foreign = defineActivity({ name: "foreign", retry: { attempts: 1 } });
  const final = typeof error === "object" && error !== null;
  const flow = defineWorkflow({ name: "flow", retry: final ? retry : undefined, run: (ctx) => ctx.activity(foreign) });
  await app.startWorker({ queue, workflows: [flow] });
  await ok("POST /api/worker/register", { worker_id: "w", task_queue: queue });
  const run = await app.start(flow, undefined, { queue });
  const open = async () => (await app.ops.tasks({ kind: "activity" })).tasks;
  await expect.poll(open).toHaveLength(1);
  const task = `POST /api/worker/tasks/${(await open())[0].taskId}`;
  const { fence } = await ok(`${task}/claim`, { worker_id: "w" });
  await ok(`${task}/fail`, { worker_id: "w", fence, error: final ? { ...error, non_retryable: true } : error });
  expect((await caught(run.result())).failure.cause).toMatchObject(failure);
  expect((await ok(`GET /api/workflows/${run.id}`)).attempt).toBe(1);
});

const trap = () => raise(new Error("trap"));
const endless = () => ({
  get cause() {
    return endless();
  },
});
/** Each makes its value anew, since fast-check would print and compare the value itself. */
const hostile = fc.constantFrom(
  () => new Proxy({}, new Proxy({}, { get: () => trap })),
  () => new Proxy(new Error("proxied"), { getPrototypeOf: trap }),
  () => {
    const { proxy, revoke } = Proxy.revocable({}, {});
    revoke();
    return proxy;
  },
  () => Object.create(new Proxy({}, { getPrototypeOf: trap })),
  () => Object.setPrototypeOf(new Error("odd"), new Proxy({}, { getPrototypeOf: trap })),
  ...["name", "message", "stack", "cause", "code"].map(
    (key) => () => Object.defineProperty(new Error(), key, { get: trap }),
  ),
  () => ({ [Symbol.for("nodejs.util.inspect.custom")]: trap, toString: trap }),
  () => Object.assign(new AggregateError([]), { errors: null }),
  () => {
    const error = new AggregateError([]);
    return Object.assign(error, { cause: error, errors: [error] });
  },
  () => Object.freeze(new Error("\0\ud800".repeat(50_000))),
  () => Symbol("thrown"),
  endless,
);
const plain = fc.anything({ withBigInt: true, withMap: true, withNullPrototype: true, withTypedArray: true });
const leaf = fc.oneof(
  hostile,
  plain.map((value) => () => value),
);
const thrownValue = fc.oneof(
  leaf,
  fc.tuple(leaf, fc.constantFrom("name", "message", "stack", "cause")).map(
    ([make, key]) =>
      () =>
        Object.assign(new Error("outer"), { [key]: make() }),
  ),
);

test("whatever an activity or a workflow throws, its run fails at once with a bounded failure", async () => {
  let make: () => unknown;
  const activity = defineActivity({ name: "activity", retry: { attempts: 1 }, run: () => raise(make()) });
  const workflow = defineWorkflow({ name: "workflow", run: () => raise(make()) });
  // No lease runs out in this app, so a task that was left to its lease would never end.
  const app = await appWith(activity, workflow);
  const property = fc.asyncProperty(thrownValue, fc.constantFrom(activity, workflow), async (maker, definition) => {
    make = maker;
    const { code, failure } = await caught((await app.start(definition, undefined, { queue })).result());
    expect([code, typeof failure.name, failure.message.isWellFormed()]).toEqual(["run_failed", "string", true]);
    expect(JSON.stringify(failure).length).toBeLessThan(100_000);
  });
  await fc.assert(property, { seed: 12, numRuns: 500 });
});
