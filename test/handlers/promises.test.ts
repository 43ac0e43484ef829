import { expect, test } from "vitest";
import { defineWorkflow } from "../../src/index.js";
import { add, items, price, put, started } from "./support.js";

/** It waits for its first item without `ctx.until`. */
const first = defineWorkflow({
  name: "cart",
  async run(ctx) {
    const item = await new Promise<string>((resolve) => {
      ctx.handle(put, resolve);
      ctx.handle(add, (item) => {
        resolve(item);
        return 1;
      });
    });
    return ctx.activity(price, item);
  },
});

test("a workflow may await a promise that a signal's handler resolves", async () => {
  const { run } = await started(first);
  expect((await run.describe()).diagnosis).toMatchObject({
    code: "waiting_for_condition",
    message: expect.stringContaining("a promise of its own"),
  });
  await run.signal(put, "tea");
  expect(await run.result()).toBe(3);
});

test("or one that an update's handler resolves", async () => {
  const { run } = await started(first);
  expect(await run.update(add, "milk")).toBe(1);
  expect(await run.result()).toBe(4);
});

test("a cancellation ends such a wait", async () => {
  const { run } = await started(first);
  await run.cancel();
  await expect(run.result()).rejects.toMatchObject({ code: "cancelled" });
});

test("a query's handler can end no wait, so the run is held", async () => {
  const idle = defineWorkflow({ name: "cart", run: (ctx) => new Promise(() => ctx.handle(items, () => [])) });
  const { run } = await started(idle);
  expect((await run.describe()).diagnosis.code).toBe("replay_diverged");
});
