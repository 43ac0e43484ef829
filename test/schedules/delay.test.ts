import { expect, test } from "vitest";
import { defineActivity } from "../../src/index.js";
import { createTestApp } from "../../src/testing/index.js";
import { appAt, finish, held, queue, report, workflows } from "./support.js";

const NOON = "2031-01-01T12:00Z";

test("the run is pinned at once, says when it begins, and its clock begins then", async () => {
  const { app } = await appAt(NOON);
  const run = await app.start(report, undefined, { queue, delay: "2d" });
  await app.startWorker({ queue, buildId: "b2", workflows });
  await app.ops.promote(queue, "b2");
  await app.advance("47h");
  const { diagnosis, beginsAt, compatibility } = await run.describe();
  expect(beginsAt.toISOString()).toMatch(/^2031-01-03T12:00/);
  expect(diagnosis).toEqual({ code: "delayed", message: `The run begins at ${beginsAt.toISOString()}.`, remedy: null });
  expect(compatibility).toBe("b1");
  await app.advance("1h");
  expect(await run.result()).toBe(beginsAt.toISOString());
});

test.for([undefined, "large".repeat(2000)])("neither a signal nor a requeue begins it early (%#)", async (input) => {
  const { app } = await appAt(NOON);
  const run = await app.start(held, input, { queue, delay: "1h" });
  await run.signal(finish, "early");
  expect(await app.ops.requeue({ state: "delayed" })).toMatchObject({ requeued: 0 });
  await app.advance("59m");
  expect((await run.describe()).diagnosis.code).toBe("delayed");
  await app.advance("1m");
  expect(await run.result()).toBe("early");
});

test("a cancel does not wait it out, and a single activity waits too", async () => {
  const { app } = await appAt(NOON);
  const calls: string[] = [];
  const mail = defineActivity({ name: "mail", run: (_, to: string) => void calls.push(to) });
  await app.startWorker({ queue: "mail", activities: [mail] });
  await app.start(mail, "kept", { queue: "mail", delay: "1h" });
  for (const run of [
    await app.start(mail, "cancelled", { queue: "mail", delay: "1h" }),
    await app.start(held, undefined, { queue, delay: "30d" }),
  ]) {
    await run.cancel();
    expect((await run.describe()).status).toBe("cancelled");
  }
  await app.advance("59m");
  expect(calls).toEqual([]);
  await app.advance("1m");
  expect(calls).toEqual(["kept"]);
});

test("a delay of nothing begins at once, and a wrong delay or first instant is refused", async () => {
  const { app } = await appAt(NOON);
  expect(await (await app.start(report, undefined, { queue, delay: 0 })).result()).toMatch(/^2031-01-01T12:00/);
  await expect(app.start(report, undefined, { queue, delay: -1 })).rejects.toThrow("The delay");
  expect(() => createTestApp({ now: "tomorrow" })).toThrow("is not a time");
  expect(() => createTestApp({ now: new Date(Number.NaN) })).toThrow("now must be a date");
});
