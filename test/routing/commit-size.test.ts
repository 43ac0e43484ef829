import { expect, onTestFinished, test, vi } from "vitest";
import { defineActivity, defineWorkflow } from "../../src/index.js";
import { createTestApp } from "../../src/testing/index.js";

const queue = "orders";

test("large decisions that come together are spread over several commits", async () => {
  const app = createTestApp();
  onTestFinished(() => app.close());
  const elsewhere = defineActivity<string>({ name: "elsewhere" });
  const large = "x".repeat(1_000_000);
  const sends = defineWorkflow({ name: "sends", run: (ctx) => ctx.activity(elsewhere, large) });
  const returns = defineWorkflow({ name: "returns", run: () => large });
  await app.startWorker({ queue, workflows: [sends, returns] });
  const commit = vi.spyOn(app.router.context.store, "commit");
  for (const { name } of [sends, returns]) {
    await Promise.all(Array.from({ length: 20 }, () => app.start(name, undefined, { queue })));
    await app.advance(0);
  }
  const sizes = commit.mock.calls.map(([{ segments }]) => JSON.stringify(segments).length);
  expect(sizes.reduce((sum, size) => sum + size)).toBeGreaterThan(40_000_000);
  expect(Math.max(...sizes)).toBeLessThan(10_000_000);
});
