// An incompatible deploy with orders in flight, one mistake on the way, and no order harmed.
import { setTimeout as sleep } from "node:timers/promises";
import { command, heading, say, showFleet, table } from "./show.js";
import * as v1 from "./v1.js";
import * as v2 from "./v2.js";

const queue = "orders";
const builds = {
  v1: { workflows: [v1.order], activities: [v1.reserve, v1.ship] },
  v2: { workflows: [v2.order], activities: [v2.screen, v2.reserve, v2.ship] },
};

export async function incompatibleDeploy(app) {
  const { ops } = app;
  console.log("\nAn incompatible deploy, with orders in flight.");

  await heading("4. 300 orders start on v1, and wait to be paid");
  const oldWorker = await deploy(app, "v1");
  const oldOrders = await placeOrders(app, 1, 300);
  await showFleet(ops);

  await heading("5. May v2 take over these orders? Replay them on its code");
  command("kinroute check examples/rollout/v2.js --family v1");
  const { checked, diverged, divergences } = await ops.check(builds.v2, { family: "v1" });
  say(`No: ${diverged} of ${checked} diverge, so v2 gets a family of its own.`);
  for (const { message } of divergences) say(message);

  await heading("6. v2 is deployed beside v1, and takes the next 200 orders");
  await deploy(app, "v2");
  command("kinroute promote orders v2");
  const { newRuns } = await ops.promote(queue, "v2");
  say(`New orders go to family ${newRuns.compatibility}. Those in flight stay where they are.`);
  const newOrders = await placeOrders(app, 301, 500);
  await showFleet(ops);

  await heading("7. A mistake: v1 is drained too early, and then every order is paid");
  command("kinroute drain orders v1");
  const { uncovered } = await ops.drain(queue, "v1");
  for (const route of uncovered)
    say(`That leaves ${route.openRuns} orders of ${route.compatibility} without a worker.`);
  await Promise.all([...oldOrders, ...newOrders].map((order) => order.signal(v1.paid)));
  await until(ops, "v2 finished its orders", (route) => route.compatibility === "v1" || route.openRuns === 0);
  await showFleet(ops);
  command("kinroute explain order-1");
  const { diagnosis } = await ops.explain("order-1");
  say(diagnosis.message, diagnosis.remedy);
  command("kinroute retire v1");
  const { blockers } = await ops.retire("v1");
  for (const { code, count } of blockers) say(`Refused: v1 is still needed, by ${count} ${code.replace("_", " ")}.`);

  await heading("8. v1 is resumed, and finishes its orders");
  command("kinroute resume orders v1");
  await ops.resume(queue, "v1");
  await until(ops, "v1 finished its orders", (route) => route.openRuns === 0);
  say("The orders went on by themselves: nothing had to be requeued or retried.");
  await showFleet(ops);

  await heading("9. Nothing needs v1 now, so it is retired");
  command("kinroute drain orders v1 --wait");
  await ops.drain(queue, "v1", { wait: true });
  command("kinroute retire v1");
  const { retired } = await ops.retire("v1");
  say(retired ? "Family v1 is retired, and its worker can be switched off." : "Family v1 is still needed.");
  await oldWorker.stop();
  await showFleet(ops);

  await heading("10. Which build ran what, counted from the histories");
  const rows = [await tally(ops, oldOrders, "v1"), await tally(ops, newOrders, "v2")];
  table(rows);
  const total = (column) => rows.reduce((sum, row) => sum + row[column], 0);
  say(`${total("orders")} orders: ${total("misrouted")} misrouted, ${total("lost")} lost.`);
  return retired && total("misrouted") === 0 && total("lost") === 0;
}

/** In production each build is a `kinroute worker` process. Here they share this one. */
function deploy(app, name) {
  return app.startWorker({ queue, ...builds[name], buildId: name, current: name, supported: [name] });
}

/** The start names no family: the queue decides. Returns when every order waits for its payment. */
async function placeOrders(app, first, last) {
  const numbers = Array.from({ length: last - first + 1 }, (_, offset) => first + offset);
  const orders = await Promise.all(
    numbers.map((n) => app.start("order", { total: n * 2 }, { queue, id: `order-${n}` })),
  );
  await until(app.ops, "the stock was reserved", (route) => route.readyTasks + route.leasedTasks === 0);
  return orders;
}

/** Waits until every route of the fleet view passes the test. */
async function until(ops, what, test) {
  const deadline = Date.now() + 120_000;
  while (!(await ops.status()).routes.every(test)) {
    if (Date.now() > deadline) throw new Error(`Two minutes passed before ${what}.`);
    await sleep(100);
  }
}

/** Every decision and activity result in a history names the build that made it. */
async function tally(ops, orders, family) {
  const histories = await Promise.all(orders.map(async ({ id }) => (await ops.history(id)).events));
  const tasksOn = (build) => histories.flat().filter((event) => event.buildId === build).length;
  return {
    family,
    orders: orders.length,
    "tasks on v1": tasksOn("v1"),
    "tasks on v2": tasksOn("v2"),
    misrouted: histories.filter((events) => events.some(({ buildId }) => buildId && buildId !== family)).length,
    lost: histories.filter((events) => events.at(-1).status !== "completed").length,
  };
}
