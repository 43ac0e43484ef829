// Runs the `console` blocks of the rollout guide and the runbooks through a shell. A command must exit 0 unless it is
// marked `# exits 1`, and must print the lines that are shown under it.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { resolve } from "node:path";
import { pathToFileURL } from "node:url";
import { isDeepStrictEqual } from "node:util";
import { expect, onTestFinished, test, vi } from "vitest";
import { type App, defineActivity, defineSignal, defineWorkflow, NonRetryableError } from "../../src/index.js";
import { definitionsOf } from "../../src/workflow/definitions.js";
import { readPage } from "../docs/pages.js";
import { testBed } from "../support/app.js";
import { deploy, ids, poison, queue, runsOf, startAll, where } from "./support.js";

type Bed = ReturnType<typeof testBed>;

const until = (check: () => unknown) => vi.waitFor(check, { timeout: 60_000, interval: 50 });

function transcript(text: string) {
  const blocks = [...text.matchAll(/^```console\n(.*?)^```/gms)].map(([, block]) => block);
  return blocks
    .flatMap((block) => block.split(/^\$ /m).slice(1))
    .map((entry) => entry.split("\n").filter(Boolean))
    .map(([command, ...shown]) => ({ command, shown }));
}

async function type(bed: Bed, command: string, env: object) {
  const background = command.endsWith(" &");
  // With `exec`, stopping the shell stops the worker.
  const script = `kinroute() { exec "$NODE" dist/cli/main.js "$@"; }\n${command.replace(/ &$/, "")}`;
  const child = spawn("bash", ["-c", script], { env: { ...bed.env, NODE: process.execPath, ...env } });
  const closed = once(child, "close");
  bed.defer(() => child.kill() && closed);
  let output = "";
  for (const stream of [child.stdout, child.stderr]) stream.on("data", (text) => (output += text));
  if (background) await until(() => expect(output).toContain("Worker ready"));
  else expect((await closed)[0], `${command}\n${output}`).toBe(command.endsWith("# exits 1") ? 1 : 0);
  return output;
}

/** As it would have by the time that a person has typed the next command. */
function settled({ ops }: App) {
  return until(async () => {
    const { routes } = await ops.status();
    expect(routes.filter((route) => route.readyTasks + route.leasedTasks > route.blockedTasks)).toEqual([]);
  });
}

/** `arrange` sets the scene and gives the shell's variables. `outcome` is each run's family and diagnosis at the end. */
function follow(name: string, text: string, arrange: (app: App) => Promise<unknown>, outcome: Record<string, string>) {
  test(name, { timeout: 240_000 }, async () => {
    const bed = testBed();
    const app = await bed.connect();
    const env = Object(await arrange(app));
    for (const { command, shown } of transcript(text)) {
      await settled(app);
      const output = await type(bed, command, env);
      for (const line of shown) expect(output, command).toContain(line);
    }
    await until(async () => {
      const found = (await runsOf(app)).map((run) => [run.workflowId, `${run.compatibility} ${run.diagnosis.code}`]);
      expect(Object.fromEntries(found)).toEqual(outcome);
    });
  });
}

async function deployExample(app: App, buildId: string, current = buildId) {
  const module = await import(pathToFileURL(resolve(`examples/rollout/${buildId}.js`)).href);
  await deploy(app, buildId, { ...definitionsOf(Object.values(module)), current });
}

async function order(app: App, ...names: string[]) {
  await startAll(app, "order", names);
  await settled(app);
}

const runbooks = readFileSync("docs/runbooks.md", "utf8").split(/^##+ /m);
const releasedRunbooks = readPage("0.1.0/docs/runbooks.md").split(/^##+ /m);
const unfollowed = new Set(runbooks.filter((section) => transcript(section).length > 0));

function runbook(heading: string, arrange: (app: App) => Promise<unknown>, outcome: Record<string, string>) {
  const text = runbooks.find((section) => section.startsWith(`${heading}\n`)) as string;
  unfollowed.delete(text);
  follow(`the runbook "${heading}" works as written`, text, arrange, outcome);
  const released = releasedRunbooks.find((section) => section.startsWith(`${heading}\n`));
  if (released && !isDeepStrictEqual(transcript(released), transcript(text))) {
    follow(`0.1.0's runbook "${heading}" still works`, released, arrange, outcome);
  }
}

const guided = { "order-1": "v1 completed", "order-2": "v2 completed", "order-3": "v2 waiting_for_signal" };
follow("the rollout guide works as written", readFileSync("docs/rollouts.md", "utf8"), async () => {}, guided);
follow(
  "0.1.0's rollout guide still works, but for the exit code that the changelog names",
  readPage("0.1.0/docs/rollouts.md").replace("drain orders v1 --dry-run", "$&  # exits 1"),
  async () => {},
  guided,
);

runbook(
  "Canary",
  async (app) => {
    await deployExample(app, "v1");
    await deployExample(app, "v2");
    await order(app, "order-1");
  },
  { "order-1": "v1 waiting_for_signal" },
);

runbook(
  "Rollout not promoted",
  async (app) => {
    await deployExample(app, "v1");
    await order(app, "order-1");
    await deployExample(app, "v2");
    await app.ops.rollout(queue, "v2", { timeout: "1s", wait: true });
  },
  { "order-1": "v1 waiting_for_signal" },
);

runbook(
  "Bad build",
  async (app) => {
    await deployExample(app, "v1");
    await deployExample(app, "v2");
    await app.ops.promote(queue, "v2");
    await order(app, "begun-1", "begun-2");
    await app.ops.drain(queue, "v2");
    for (const id of ["fresh", "ended"]) await app.start("order", undefined, { queue, id, family: "v2" });
    await app.ops.terminate("ended");
  },
  Object.fromEntries(["begun-1", "begun-2", "fresh", "ended"].map((id) => [id, "v1 waiting_for_signal"])),
);

runbook(
  "Diverged replay",
  async (app) => {
    await deployExample(app, "v1");
    await order(app, "order-1");
    await deployExample(app, "v2", "v1");
    await app.ops.drain(queue, "v1");
    await app.run("order-1").signal("paid");
    await until(async () => expect((await app.ops.explain("order-1")).diagnosis.code).toBe("replay_diverged"));
  },
  { "order-1": "v1 completed" },
);

const [hurt, declined, delivered] = [ids("hurt", 300), ids("declined", 150), ids("delivered", 200)];
const charged: string[] = [];
runbook(
  "Outage",
  async (app) => {
    let down = true;
    const charge = defineActivity({
      name: "charge",
      run({ workflowId }) {
        charged.push(workflowId);
        if (workflowId.startsWith("declined")) throw new NonRetryableError("The card was declined.");
      },
    });
    const ship = defineActivity({
      name: "ship",
      retry: { attempts: 1 },
      run: ({ workflowId }) =>
        down && workflowId.startsWith("hurt") ? Promise.reject(new Error("The carrier is down.")) : "sent",
    });
    const order = defineWorkflow({ name: "order", run: (ctx) => ctx.activity(charge).then(() => ctx.activity(ship)) });
    await deploy(app, "v1", { workflows: [order], activities: [charge, ship] });
    const runs = await startAll(app, "order", [...hurt, ...declined, ...delivered]);
    await Promise.allSettled(runs.map((run) => run.result()));
    down = false;
    onTestFinished(() => expect(charged.toSorted()).toEqual([...declined, ...delivered, ...hurt]));
  },
  Object.fromEntries([
    ...[...hurt, ...delivered].map((id) => [id, "v1 completed"]),
    ...declined.map((id) => [id, "v1 failed"]),
  ]),
);

runbook(
  "Outage under a pause",
  async (app) => {
    const isOver = async () => (await app.ops.audit({ action: "unpause" })).entries.length > 0;
    const ship = defineActivity({
      name: "ship",
      retry: { attempts: 1 },
      run: async () => (await isOver()) || Promise.reject(new Error("The carrier is down.")),
    });
    const order = defineWorkflow({
      name: "order",
      async run(ctx) {
        await ctx.waitForSignal(defineSignal("paid"));
        return ctx.activity(ship);
      },
    });
    await deploy(app, "v1", { workflows: [order], activities: [ship] });
    const [run] = await startAll(app, "order", ["order-1"]);
    void until(async () => expect((await app.ops.status()).pauses).toHaveLength(1)).then(() => run.signal("paid"));
  },
  { "order-1": "v1 completed" },
);

runbook(
  "Poison task",
  async (app) => {
    const dead: string[] = [];
    for (const id of ["order-1", "order-2", "order-3"]) {
      await app.start(where, undefined, { queue, id, family: "v1" });
      dead.push(await poison(app, id, "v1"));
    }
    await deploy(app, "v1");
    return { TASK: dead[0] };
  },
  { "order-1": "v1 failed", "order-2": "v1 completed", "order-3": "v1 completed" },
);

runbook(
  "Blocked work",
  async (app) => {
    await deployExample(app, "v1");
    await order(app, "order-1");
    await app.ops.drain(queue, "v1");
    await app.run("order-1").signal("paid");
  },
  { "order-1": "v1 completed" },
);

test("no runbook is left out", () => {
  expect([...unfollowed]).toEqual([]);
});
