// On the real services, with the caller and the worker in apps of their own.
import { expect, test } from "vitest";
import { command } from "../cli/support.js";
import { refusal, serve } from "../http/support.js";
import { testBed } from "../support/app.js";
import { add, cart, definitions, items, queue } from "./support.js";

async function setUp(input = {}) {
  const bed = testBed();
  const [app, host] = await Promise.all([bed.connect(), bed.connect()]);
  const worker = await host.startWorker({ queue, buildId: "v1", ...definitions });
  return { bed, app, worker, run: await app.start(cart, input, { queue, id: "cart" }) };
}

test("updates that race over two workers and many runs each take effect once, where a query sees them", async () => {
  const { bed, run } = await setUp({ perRun: 4 });
  await (await bed.connect()).startWorker({ queue, buildId: "v1", ...definitions });
  const send = async (n: number) => {
    const place = await run.update(add, `item ${n % 15}`, { requestId: `r${n % 15}` });
    expect((await run.query(items))[place - 1]).toBe(`item ${n % 15}`);
  };
  await Promise.all(Array.from({ length: 30 }, (_, n) => send(n)));
  expect(await run.query(items)).toHaveLength(15);
});

test("over HTTP", async () => {
  const { bed, app, worker } = await setUp();
  const { ok, call } = await serve(bed, app);
  const [update, query] = ["POST /api/workflows/cart/update/add", "POST /api/workflows/cart/query/items"];
  expect(await ok(update, { input: { someKey: 1 }, request_id: "r" })).toEqual({ result: 1, request_id: "r" });
  expect(await ok(query)).toEqual({ result: [{ someKey: 1 }] });
  expect(await call(update, { input: "bad" })).toMatchObject(refusal(422, "update_failed", "No such item."));
  expect(await call(update, { input: "slow", timeout: "50ms" })).toMatchObject(refusal(409, "update_pending"));
  expect(await call(`${query}x`)).toMatchObject(refusal(404, "unknown_query", '"items"'));
  await worker.stop();
  for (const line of [update, query]) expect(await call(line)).toMatchObject(refusal(409, "no_compatible_worker"));
});

test("on the command line, which says why an update waits", async () => {
  const { bed } = await setUp();
  const kinroute = (line: string, options?) => command([...line.split(" "), "--namespace", bed.namespace], options);
  expect(await kinroute('update cart add --input "a"')).toMatchObject({ code: 0, stdout: "1\n" });
  expect(JSON.parse((await kinroute("query cart items --json")).stdout)).toEqual({ result: ["a"] });
  const mistyped = await kinroute("update cart ad --request-id r", { interruptAt: /no handler/ });
  expect(mistyped.code).not.toBe(0);
  expect(mistyped.stderr).toMatch(/no handler for "ad".*request id "r"/s);
});
