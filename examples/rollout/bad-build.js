// A bad build goes out, is rolled back with nobody watching, and the orders that it failed go on from where they were.
import { setTimeout as sleep } from "node:timers/promises";
import * as r41 from "./r41.js";
import * as r42 from "./r42.js";
import { command, heading, say, table } from "./show.js";

const queue = "checkout";

export async function badBuild(app) {
  const { ops } = app;
  const deploy = (name, { checkout, charge, label }) =>
    app.startWorker({
      queue,
      workflows: [checkout],
      activities: [charge, label],
      buildId: name,
      current: name,
      supported: [name],
    });
  console.log("\nA bad build. Each $ line is the command for a call of the API.");

  await heading("1. r41 serves the checkout. r42 has a bug, and is rolled out while orders come in");
  await deploy("r41", r41);
  const badWorker = await deploy("r42", r42);
  command("kinroute rollout checkout r42 --steps 25,100 --bake 1m --move --wait");
  const plan = { steps: [25, 100], bake: "1m", move: true };
  await ops.rollout(queue, "r42", plan);
  const shop = openShop(app);
  const { status, reason, evidence, startedAt, endedAt } = await ops.rollout(queue, "r42", { ...plan, wait: true });
  const ids = await shop.close();
  say(`After ${Math.round((endedAt - startedAt) / 1000)} s: ${status.replace("_", " ")}.`, reason);
  const share = ({ failed, tried }) => `${failed} of ${tried}`;
  const rows = evidence.filter(({ measure }) => measure !== "workflow");
  table(
    rows.map(({ type, canary, baseline }) => ({
      type,
      "failed on r42": share(canary),
      "failed on r41": share(baseline),
    })),
  );
  say(`${evidence[0].examples[0]}: ${evidence[0].problem}`);

  await heading("2. The orders that r42 failed were charged already. They go on at the failed step, on r41");
  await outcomes(app, ids);
  command("kinroute reset --build r42 --failed-activity label --family r41");
  const { reset } = await ops.reset({ build: "r42", failedActivity: "label", family: "r41" });
  const completed = (await outcomes(app, ids)).filter((outcome) => outcome.status === "fulfilled").length;
  const twice = r41.charges.length - new Set(r41.charges).size;
  say(`${reset} orders rescued. ${completed} of ${ids.length} are complete, and ${twice} were charged twice.`);

  await heading("3. Nothing needs r42 now");
  command("kinroute retire --unneeded");
  const { switchOff } = await ops.retire({ unneeded: true });
  say(`Switch off: ${switchOff.map(({ buildId }) => buildId).join(", ")}.`);
  await badWorker.stop();
  return status === "rolled_back" && reset > 0 && completed === ids.length && twice === 0;
}

/** Places orders until it is closed. One address in three has no postcode. */
function openShop(app) {
  const ids = [];
  let open = true;
  const selling = (async () => {
    while (open) {
      const id = `checkout-${ids.length + 1}`;
      const address = ids.length % 3 === 0 ? { city: "Hong Kong" } : { city: "Leeds", postcode: "ls1 4ap" };
      ids.push(id);
      await Promise.all([app.start("checkout", address, { queue, id }), sleep(25)]);
    }
  })();
  // An interrupted example closes the app under it.
  selling.catch(() => {});
  return {
    async close() {
      open = false;
      await selling;
      return ids;
    },
  };
}

function outcomes(app, ids) {
  return Promise.allSettled(ids.map((id) => app.run(id).result()));
}
