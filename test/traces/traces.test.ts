import { context, SpanStatusCode, trace } from "@opentelemetry/api";
import { AsyncLocalStorageContextManager } from "@opentelemetry/context-async-hooks";
import { BasicTracerProvider, InMemorySpanExporter, SimpleSpanProcessor } from "@opentelemetry/sdk-trace-base";
import { expect, onTestFinished, test } from "vitest";
import { Ingest } from "../../src/amqp/ingest.js";
import { defineActivity, defineSignal, defineWorkflow } from "../../src/index.js";
import { createTestApp } from "../../src/testing/index.js";
import { queue as documents, plainBed, until } from "../amqp/support.js";
import { serve } from "../http/support.js";
import { testBed, untilDiagnosed } from "../support/app.js";

const queue = "orders";
const TRACE = "0af7651916cd43dd8448eb211c80319c";
const PARENT = `00-${TRACE}-b7ad6b7169203331-01`;

function withSdk() {
  const exporter = new InMemorySpanExporter();
  trace.setGlobalTracerProvider(new BasicTracerProvider({ spanProcessors: [new SimpleSpanProcessor(exporter)] }));
  context.setGlobalContextManager(new AsyncLocalStorageContextManager());
  onTestFinished(() => {
    trace.disable();
    context.disable();
  });
  return () => exporter.getFinishedSpans();
}

const go = defineSignal("go");
const look = defineActivity({
  name: "look",
  retry: { attempts: 2, backoff: 1 },
  async run({ attempt, traceparent }, failsOnce?: boolean) {
    await new Promise(setImmediate);
    if (failsOnce && attempt === 1) throw new Error("Down");
    return { active: trace.getActiveSpan()?.spanContext().spanId, traceparent };
  },
});
const child = defineWorkflow({ name: "child", run: (ctx) => ctx.activity(look, true) });
const order = defineWorkflow({
  name: "order",
  retry: { attempts: 2, backoff: 1 },
  async run(ctx, last: boolean) {
    if (!last) return ctx.continueAsNew(true);
    await ctx.activity(look, false);
    if ((await ctx.waitForSignal(go)) === "fail") throw new Error("Again");
    return ctx.child(child, undefined);
  },
});
const worker = { queue, current: "v1", workflows: [order, child], activities: [look] };

test("one trace goes through a continuation, a retry run, a child and a replay elsewhere, each span once", async () => {
  const spans = withSdk();
  const bed = testBed();
  const [client, first, second] = await Promise.all([
    bed.connect({ buildId: "web", current: "v1" }),
    bed.connect(),
    bed.connect(),
  ]);
  await first.startWorker({ ...worker, buildId: "b1" });
  const request = trace.getTracer("test").startSpan("request");
  const run = await context.with(trace.setSpan(context.active(), request), () => client.start(order, false, { queue }));
  await client.start(order, false, { queue, id: run.id });
  await untilDiagnosed(client, run.id, "waiting_for_signal");
  await first.close();
  await second.startWorker({ ...worker, buildId: "b2" });
  await run.signal(go, "fail");
  await run.signal(go, "pass");
  const { active, traceparent } = await run.result();
  await second.close();

  const told = spans().map(({ name, attributes, status }) =>
    [name, attributes["kinroute.compatibility"], attributes["kinroute.build_id"], SpanStatusCode[status.code]].join(
      " ",
    ),
  );
  expect(told.toSorted()).toEqual([
    "activity look v1 b1 UNSET",
    "activity look v1 b2 ERROR",
    "activity look v1 b2 UNSET",
    "activity look v1 b2 UNSET",
    "start order v1 web UNSET",
    "workflow child v1 b2 UNSET",
    "workflow order v1 b1 UNSET",
    "workflow order v1 b2 ERROR",
    "workflow order v1 b2 UNSET",
  ]);
  const { traceId, spanId } = request.spanContext();
  const start = spans().find(({ name }) => name === "start order");
  expect(start.parentSpanContext).toMatchObject({ traceId, spanId });
  for (const span of spans().filter((span) => span !== start)) {
    expect(span.parentSpanContext).toMatchObject({ traceId, spanId: start.spanContext().spanId });
  }
  expect(active).toBe(
    spans()
      .findLast(({ name }) => name === "activity look")
      .spanContext().spanId,
  );
  expect(traceparent).toBe(`00-${traceId}-${active}-01`);
  expect((await client.router.context.store.runs([run.id]))[0].format).toBeUndefined();
});

test("runs that are started together keep their own traces, and each scheduled run has one", async () => {
  const spans = withSdk();
  const app = createTestApp();
  onTestFinished(() => app.close());
  await app.startWorker(worker);
  await Promise.all([1, 2, 3].map(() => app.start(look, false, { queue })));
  await app.schedule("s", look, false, { queue, cron: "@hourly" });
  await trace.getTracer("test").startActiveSpan("outer", () => app.advance("2h"));
  const traces = new Map();
  for (const span of spans()) {
    const { traceId } = span.spanContext();
    traces.set(traceId, [...(traces.get(traceId) ?? []), span.name].sort());
  }
  expect([...traces.values()]).toEqual(Array(5).fill(["activity look", "start look"]));
});

test("with no SDK, nothing is stored", async () => {
  const app = createTestApp();
  onTestFinished(() => app.close());
  const run = await app.start(look, false, { queue });
  const { store } = app.router.context;
  expect(JSON.stringify([await store.runs([run.id]), await store.findTasks({}, { limit: 9 })])).not.toContain("trace");
  await app.startWorker(worker);
  expect(await run.result()).toEqual({});
});

test.for([
  ["/api/activities", { activity_type: "ping" }, PARENT, PARENT],
  ["/api/runs", { type: "ping", activity: true }, PARENT.replace(/1$/, "0"), PARENT.replace(/1$/, "0")],
  ["/api/activities", { activity_type: "ping" }, "00-nonsense", null],
  ["/api/activities", { activity_type: "ping" }, PARENT.replace(TRACE, "0".repeat(32)), null],
] as const)("a server with no SDK hands the header of %s on to a claim (%#)", async ([path, body, sent, given]) => {
  const bed = testBed();
  const { ok, call } = await serve(bed, await bed.connect());
  await ok("POST /api/worker/register", { worker_id: "w", task_queue: queue });
  const run = await call(`POST ${path}`, { ...body, task_queue: queue }, { traceparent: sent });
  const claim = await ok(`POST /api/worker/tasks/${run.body.run_id}.1/claim`, { worker_id: "w" });
  expect(claim.traceparent).toBe(given);
});

test("a trace comes in with an ingested message, and goes out with the bridge's request", async (t) => {
  const spans = withSdk();
  const { bed, app, channel, named, consumer, bridge } = await plainBed(t);
  const { next } = await consumer("b1");
  await bridge("b1");
  await channel.assertQueue(named("in"), { durable: true });
  const ingest = await Ingest.start(app, named("in"), { start: "render", queue: documents, kind: "activity" });
  bed.defer(() => ingest.stop());
  channel.sendToQueue(named("in"), Buffer.from("1"), { messageId: "m", headers: { traceparent: PARENT } });
  const request = await next();
  request.send('{"result": 2}');
  await until(() =>
    expect(
      spans()
        .map(({ name }) => name)
        .sort(),
    ).toEqual(["activity render", "start render"]),
  );
  const attempt = spans().find(({ name }) => name === "activity render");
  expect(request.headers.traceparent).toBe(`00-${TRACE}-${attempt.spanContext().spanId}-01`);
  expect(attempt.attributes).toMatchObject({ "kinroute.build_id": "b1", "kinroute.compatibility": "b1" });
});
