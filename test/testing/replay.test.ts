import { afterAll, beforeAll, expect, test } from "vitest";
import { defineActivity, defineSignal, defineUpdate, defineWorkflow, NonRetryableError } from "../../src/index.js";
import { toWire } from "../../src/ops/spelling.js";
import { createTestApp, replay } from "../../src/testing/index.js";

const approval = defineSignal<{ signedBy: string }>("approval");
const discount = defineUpdate<{ byPercent: number }>("discount");
const echo = defineActivity({ name: "echo", run: (_, value: unknown) => value });
const refuse = defineActivity({ name: "refuse", run: () => Promise.reject(new NonRetryableError("no")) });
const child = defineWorkflow({ name: "child", run: () => ({ madeBy: null }) });

// Everything that a history supplies ends up in a step's name, so a replay that got any of it wrong diverges.
const order = defineWorkflow({
  name: "order",
  async run(ctx, input: { orderId: string }) {
    const seen = [
      input,
      await ctx.activity(echo, { snake_case: 1, camelCase: [null] }),
      typeof (await ctx.activity(echo)),
      await ctx.activity(refuse).catch((error) => error.message),
      await ctx.child(child),
      await ctx.waitForSignal(approval, { timeout: "1d" }),
      ctx.workflowId,
      ctx.now(),
      ctx.random(),
    ];
    await ctx.waitForSignal(defineSignal(JSON.stringify(seen)), { timeout: "1d" });
  },
});

const app = createTestApp();
let text: string;

beforeAll(async () => {
  await app.startWorker({ queue: "orders", workflows: [order, child], activities: [echo, refuse] });
  const run = await app.start(order, { orderId: "заказ" }, { queue: "orders", id: "order-1" });
  await run.signal(approval, { signedBy: "finance" });
  await app.advance("2d");
  await run.result();
  text = JSON.stringify(toWire(await app.ops.history("order-1")), null, 2);
});
afterAll(() => app.close());

test("a history replays in every form in which it is kept", async () => {
  const fromWindows = `\uFEFF${text.replaceAll("\n", "\r\n")}\r\n`;
  const forms = [text, JSON.parse(text), fromWindows, Buffer.from(fromWindows), await app.ops.history("order-1")];
  for (const form of forms) await expect(replay(order, form)).resolves.toBeUndefined();
});

test.each([
  [
    "an update",
    async (ctx) => {
      let got: unknown;
      ctx.handle(discount, (input) => (got = input));
      await ctx.until(() => got !== undefined);
      return got;
    },
  ],
  ["a failure that ended its retries", (ctx) => ctx.activity(refuse).catch((error) => error.failure.nonRetryable)],
])("a history with %s replays", async (name, look) => {
  const workflow = defineWorkflow({
    name,
    async run(ctx) {
      await ctx.waitForSignal(defineSignal(`seen ${JSON.stringify(await look(ctx))}`));
    },
  });
  await app.startWorker({ queue: name, workflows: [workflow], activities: [refuse] });
  const run = await app.start(workflow, undefined, { queue: name });
  if (name === "an update") await run.update(discount, { byPercent: 5 });
  await app.advance(0);
  expect((await run.describe()).diagnosis.message).toMatch(/seen (true|.*byPercent)/);
  const saved = JSON.stringify(toWire(await app.ops.history(run.id)));
  await expect(replay(workflow, saved)).resolves.toBeUndefined();
});

test("changed code is rejected at the first step that differs", async () => {
  const changed = defineWorkflow({ name: "order", run: (ctx) => ctx.activity(echo).then(() => ctx.sleep("1s")) });
  await expect(replay(changed, text)).rejects.toMatchObject({
    code: "replay_diverged",
    message: expect.stringMatching(/"order-1".*At step 2 the history has activity "echo".*the code has a sleep/),
  });
});

test("one page of a history is refused, be it the first or the last", async () => {
  const first = await app.ops.history("order-1", { limit: 3 });
  const last = await app.ops.history("order-1", { cursor: first.nextCursor as string });
  for (const page of [first, last]) await expect(replay(order, page)).rejects.toThrow(/Save its whole history/);
});

test("the history of another workflow is refused by name", async () => {
  await expect(replay(child, text)).rejects.toThrow('Run "order-1" is a run of "order", not of "child".');
});

test("what is no history is refused with what was expected", async () => {
  const run = await app.ops.explain("order-1");
  const others = [undefined, null, [], run, "history.json", text.slice(0, 200), Buffer.from(text, "utf16le")];
  for (const other of others) {
    await expect(replay(order, other)).rejects.toMatchObject({
      code: "invalid_argument",
      message: expect.stringContaining("kinroute history <id> --json"),
    });
  }
});
