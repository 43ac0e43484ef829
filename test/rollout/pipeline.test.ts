import { setTimeout as sleep } from "node:timers/promises";
import { expect, onTestFinished, test } from "vitest";
import { launch } from "../cli/support.js";
import { queue } from "../ops/support.js";
import { testBed } from "../support/app.js";

test("five commits go out with one command each, through HTTP alone", { timeout: 400_000 }, async () => {
  const bed = testBed();
  const app = await bed.connect();
  const tokens = { KINROUTE_OPERATOR_TOKEN: "o".repeat(32), KINROUTE_WORKER_TOKEN: "w".repeat(32) };
  const { url } = await launch(["serve", "--port", "0", "--json"], { ...bed.env, ...tokens }, onTestFinished).ready();
  const remote = { KINROUTE_URL: url, KINROUTE_OPERATOR_TOKEN: tokens.KINROUTE_OPERATOR_TOKEN };
  const kinroute = (...args: string[]) => launch(args, remote, onTestFinished);
  const workers = new Map();
  async function deploy(commit: string) {
    const args = ["worker", "test/rollout/fixtures/shop.js", "--queue", queue, "--json"];
    workers.set(commit, launch(args, { ...bed.env, KINROUTE_BUILD_ID: commit }, onTestFinished));
    await workers.get(commit).ready();
  }
  const rollout = (commit: string, ...more: string[]) =>
    kinroute("rollout", queue, commit, "--steps", "50,100", "--bake", "3s", "--move", "--wait", ...more);
  async function ship(commit: string) {
    await deploy(commit);
    const { code, stdout, stderr } = await rollout(commit, "--json").ended;
    expect(stdout, stderr).not.toBe("");
    return { code, ...JSON.parse(stdout) };
  }

  await deploy("first");
  const sleeper = await app.start("order", true, { queue });
  const runs = [];
  let open = true;
  const traffic = (async () => {
    for (; open; await sleep(100))
      runs.push(...(await Promise.all([1, 2, 3].map(() => app.start("order", false, { queue })))));
  })();
  const closeShop = () => {
    open = false;
    return traffic;
  };
  bed.defer(closeShop);

  expect(await ship("compatible")).toMatchObject({ code: 0, status: "promoted", move: { skipped: 0, done: true } });
  expect(await app.ops.explain(sleeper.id)).toMatchObject({ compatibility: "compatible" });

  await deploy("incompatible");
  const killed = rollout("incompatible");
  await killed.printed("stderr", "At 50%");
  killed.child.kill("SIGKILL");
  await expect.poll(async () => (await app.ops.rollouts(queue)).status, { timeout: 90_000 }).toBe("promoted");
  const again = await rollout("incompatible").ended;
  expect(again).toMatchObject({ code: 0, stdout: expect.stringMatching(/promoted.*and 1 skipped/s) });

  const failing = await ship("failing");
  expect(failing).toMatchObject({ code: 1, status: "rolled_back", percent: 0 });
  expect(failing.evidence[0]).toMatchObject({ type: "charge", problem: "Error: The bank's new API said no" });
  const buggy = await ship("type-error");
  expect(buggy).toMatchObject({ code: 1, status: "rolled_back", stranded: { count: 0 } });
  expect(buggy.evidence[0]).toMatchObject({ measure: "workflow", type: "order" });
  expect(await ship("revert")).toMatchObject({ code: 0, status: "promoted" });

  await closeShop();
  await sleeper.signal("go");
  await Promise.all([sleeper, ...runs].map((run) => run.result()));
  const { switch_off } = JSON.parse((await kinroute("retire", "--unneeded", "--json").ended).stdout);
  expect(switch_off.map(({ build_id }) => build_id)).toEqual([
    "first",
    "compatible",
    "incompatible",
    "failing",
    "type-error",
  ]);
  expect((await app.ops.status()).routes.map((route) => route.compatibility)).toEqual(["revert"]);
  const back = await kinroute("rollback", queue).ended;
  expect(back).toMatchObject({ code: 0, stdout: expect.stringContaining('from family "revert" to "incompatible"') });
});
