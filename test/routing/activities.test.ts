import { expect, test } from "vitest";
import { ActivityError, defineActivity, defineWorkflow, NonRetryableError } from "../../src/index.js";
import { aborted, coded, gate, sharedBed, times, until, where } from "./support.js";

const on = sharedBed();

test.concurrent("an activity on another queue keeps its caller's family, and waits for a worker that lists it", async () => {
  const { serve, start, diagnosed } = on("caller");
  const caller = defineWorkflow({ name: "caller", run: (ctx) => ctx.activity(where, undefined, { queue: "mail" }) });
  await serve("f1", [caller, where]);
  await serve("mail-1", [where], { queue: "mail" });
  const run = await start(caller);
  expect((await diagnosed(run.id, "no_compatible_worker")).diagnosis.message).toContain('"f1" on queue "mail"');
  await serve("mail-2", [where], { queue: "mail", supported: "mail-2, f1" });
  expect(await run.result()).toBe("f1 on mail-2");
});

test.concurrent("attempts share an idempotency key, and the last error reaches the workflow", async () => {
  const { serve, start } = on("retries");
  const seen: [string, number][] = [];
  const flaky = defineActivity({
    name: "flaky",
    retry: { attempts: 3, backoff: "20ms" },
    run(ctx, final: boolean) {
      seen.push([ctx.idempotencyKey, ctx.attempt]);
      throw new (final ? NonRetryableError : Error)(`attempt ${ctx.attempt}`);
    },
  });
  const catcher = defineWorkflow({
    name: "catcher",
    async run(ctx) {
      const caught = (error: unknown) => error instanceof ActivityError && [error.activity, error.message];
      return [await ctx.activity(flaky, false).catch(caught), await ctx.activity(flaky, true).catch(caught)];
    },
  });
  await serve("f1", [catcher, flaky]);
  expect(await (await start(catcher)).result()).toEqual([
    ["flaky", "attempt 3"],
    ["flaky", "attempt 1"],
  ]);
  const keys = [...new Set(seen.map(([key]) => key))];
  expect(seen.map(([key, attempt]) => `${keys.indexOf(key)}:${attempt}`)).toEqual(["0:1", "0:2", "0:3", "1:1"]);
});

test.concurrent("a timeout aborts the handler and spends an attempt", async () => {
  const { serve, start } = on("timeouts");
  const reasons: string[] = [];
  const hangs = defineActivity({
    name: "hangs",
    retry: { attempts: 2, backoff: 0 },
    timeout: "100ms",
    run: (ctx) =>
      aborted(ctx.signal).then((reason) => new Promise(() => reasons.push(`${ctx.attempt} ${reason.name}`))),
  });
  await serve("f1", [hangs], { concurrency: 2 });
  await expect((await start(hangs)).result()).rejects.toMatchObject(coded("run_failed", "timed out after 100ms"));
  await until(() => expect(reasons).toEqual(["1 TimeoutError", "2 TimeoutError"]));
});

test.concurrent("a task that loses five leases is dead and its run says so, until it is requeued", async () => {
  const { app, queue, serve, start, byHand, tasks, diagnosed } = on("dead");
  const hasty = await on.connect({ lease: "100ms" });
  const crasher = await byHand("f1", {}, hasty);
  const run = await start(where);
  const [{ taskId }] = await tasks();
  hasty.router.sweeper.start();
  for (let lost = 0; lost < 5; lost++) await until(() => crasher.own(taskId));
  expect((await diagnosed(run.id, "dead_task")).status).toBe("running");
  await hasty.close();
  await serve("f1", [where]);
  expect(await tasks()).toMatchObject([{ state: "dead", lostLeases: 5, attempt: 1 }]);
  await app.ops.requeue({ state: "dead", queue });
  expect(await run.result()).toBe("f1 on f1");
});

test.concurrent("an unknown type is named, spends no attempt and stops no worker", async () => {
  const { app, queue, serve, start, diagnosed, events } = on("unknown");
  const idle = defineWorkflow({ name: "idle", run: () => "known" });
  const later = defineActivity({ name: "later", retry: { attempts: 1 }, run: (ctx) => ctx.attempt });
  const old = await serve("f1", [idle, where]);
  const [typo, early] = [await app.start("idel", null, { queue }), await start(later)];
  expect((await diagnosed(typo.id, "unknown_type")).diagnosis.message).toContain('workflow "idel". It has "idle"');
  await diagnosed(early.id, "unknown_type");
  expect(await (await start(idle)).result()).toBe("known");
  expect(await events(typo.id)).toHaveLength(1);
  await old.stop();
  await serve("f1", [later]);
  await app.ops.requeue({ state: "delayed", queue });
  expect(await early.result()).toBe(1);
});

test.concurrent("an id is started once, and anew only with reuse after it has closed", async () => {
  const { serve, start } = on("single");
  const { open, opened } = gate();
  const calls: string[] = [];
  const echo = defineActivity({
    name: "echo",
    run: (_, text: string) => calls.push(text) && opened.then(() => text),
  });
  await serve("f1", [echo]);
  const id = "$where. 注文/1";
  const rival = await on.connect();
  const runs = await times(10, (n) =>
    n % 2 ? start(echo, "$first", { id }) : rival.start(echo, "$first", { queue: "single", id }),
  );
  expect(runs.filter((run) => run.created)).toHaveLength(1);
  expect((await start(echo, "open", { id, reuse: true })).created).toBe(false);
  await expect(runs[0].signal("go")).rejects.toMatchObject(coded("invalid_argument", "takes no signals"));
  open();
  expect(await runs[0].result()).toBe("$first");
  expect(await (await start(echo, "closed", { id })).result()).toBe("$first");
  expect(await (await start(echo, "second", { id, reuse: true })).result()).toBe("second");
  expect(await runs[1].result()).toBe("$first");
  expect(calls).toEqual(["$first", "second"]);
});

test.concurrent("a result that is too large or not JSON fails at once, with the cause", async () => {
  const { serve, start, events } = on("results");
  const bad = defineActivity({ name: "bad", run: (_, large: boolean) => (large ? "x".repeat(2 ** 20) : { id: 1n }) });
  await serve("f1", [bad]);
  const [large, odd] = [await start(bad, true), await start(bad, false)];
  await expect(large.result()).rejects.toMatchObject(coded("run_failed", "over the limit of 1 MiB"));
  await expect(odd.result()).rejects.toMatchObject(coded("run_failed", '"id" is a bigint'));
  expect((await events(odd.id))[1]).toMatchObject({ type: "activity_failed", attempt: 1 });
});

test.concurrent("a bad call gets its cause and stores nothing", async () => {
  const { app, queue, serve, start } = on("bad-calls");
  const calls: [() => Promise<unknown>, string, string][] = [
    [() => start(where, null, { queue: "a\nb" }), "invalid_argument", "control character"],
    [() => start(where, null, { id: "x".repeat(256) }), "invalid_argument", "longer than 255"],
    [() => start(where, null, { family: "*" }), "invalid_argument", 'cannot be "*"'],
    [() => start({} as never), "invalid_argument", "defineWorkflow"],
    [() => start(where, new Map()), "payload_not_json", "it is a Map"],
    [() => start(where, "x".repeat(2 ** 20)), "payload_too_large", "1 MiB"],
    [() => app.run("nobody").signal("go"), "run_not_found", '"nobody"'],
    [() => app.run("nobody").cancel(), "run_not_found", '"nobody"'],
    [() => app.run("nobody").result(), "run_not_found", '"nobody"'],
    [() => serve("f1", []), "invalid_argument", "at least one workflow"],
    [() => serve("f1", [where], { concurrency: 0 }), "invalid_argument", "concurrency"],
    [() => on.connect({ lease: "30" }), "invalid_argument", 'lease "30" is not a duration'],
    [() => on.connect({ mongoUrl: "not a URL" }), "invalid_argument", "MongoDB"],
    [() => on.connect({ amqpUrl: "not a URL" }), "invalid_argument", "RabbitMQ"],
  ];
  for (const [call, code, cause] of calls) await expect(call()).rejects.toMatchObject(coded(code, cause));
  expect([(await app.ops.runs({ queue })).runs, (await app.ops.workers({ queue })).workers]).toEqual([[], []]);
});

test.concurrent("a wait for a result ends when its app closes, and is refused afterwards", async () => {
  const app = await on.connect();
  const run = await app.start(where, undefined, { queue: "closing", family: "none" });
  const waiting = run.result().catch((error) => error);
  await app.close();
  expect([await waiting, await run.result().catch((error) => error)]).toMatchObject([coded("closed"), coded("closed")]);
});
