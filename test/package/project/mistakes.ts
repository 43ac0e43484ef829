// Never run. It compiles only while each of these is an error, which none would be if a type had become `any`.
import { connect, defineWorkflow } from "kinroute";
import { startServices } from "kinroute/dev";
import { createTestApp, substitute } from "kinroute/testing";
import { approval, charge, checkout } from "./orders.js";

const app = await connect();
const run = await app.start(checkout, { cents: 500 }, { queue: "orders" });

// @ts-expect-error: a workflow's input
await app.start(checkout, { cents: "500" }, { queue: "orders" });
// @ts-expect-error: a signal's input
await run.signal(approval, { by: 7 });
// @ts-expect-error: a workflow's result
(await run.result()).total;
// @ts-expect-error: an activity's input
defineWorkflow({ name: "wrong", run: (ctx) => ctx.activity(charge, "500") });
// @ts-expect-error: a view
(await app.ops.status()).queues;
// @ts-expect-error: an option of a command
await app.ops.runs({ customer: "a" });
// @ts-expect-error: the answer for one id, which has no count
(await app.ops.cancel("order-1")).cancelled;
(await app.ops.cancel({ from: "v1", onProgress: (count) => count.toFixed() })).cancelled.toFixed();
await app.ops.drain("orders", null, { wait: true, timeout: "1m", signal: AbortSignal.timeout(1) });
// @ts-expect-error: a substitute's result
substitute(charge, () => 7);
// @ts-expect-error: a duration
await createTestApp().advance(true);
// @ts-expect-error: the local services
(await startServices({ log: console.error })).redisUrl;
