// What clients, operators and bad luck do during a seed. Each gets the scene and a duration of up to two leases.
import { BUILDS, bump, definitions, LIMITS, pickJob, QUEUE } from "../checker/workload.js";
import { anyApp, FAMILIES, insist, operate, start } from "./clients.js";
import { patch, rescue } from "./rescues.js";

const ORDER_BUILDS = Object.keys(BUILDS).filter((buildId) => BUILDS[buildId].queue === QUEUE);

const anyProcess = (scene) => scene.world.pick(scene.alive());
const recentStart = (scene, fits = () => true) =>
  scene.world.pick(scene.records.filter((record) => record.type === "start" && fits(record)).slice(-3));

export function changeBuild(scene, action, buildId, options) {
  return operate(scene, { action, buildId }, (ops) => ops[action](BUILDS[buildId].queue, buildId, options));
}

export function requeue(scene, state) {
  return operate(scene, { action: "requeue" }, (ops) => ops.requeue({ state }));
}

async function end(scene, action, ms) {
  const { world } = scene;
  const { workflowId, input } = recentStart(scene, ({ rescued }) => !rescued) ?? {};
  if (!workflowId) return;
  await operate(scene, { action, workflowId }, (ops) => ops[action](workflowId));
  // Nobody would send the notes again that a retried run had already taken, and waits for.
  if ((input.count && !input.closes) || world.chance(0.3)) return;
  await world.sleep(ms / 4);
  const family = world.chance(0.5) ? world.pick(FAMILIES) : undefined;
  await operate(scene, { action: "retry", workflowId, family }, (ops) => ops.retry(workflowId, { family }));
}

/** Cancels a saga at any instant from its start to the end of its clean-up. */
async function regret(scene, ms) {
  const { world, plan } = scene;
  const job = pickJob(world.random, plan.leaseMs, "saga");
  const workflowId = await start(scene, ms, job);
  await world.sleep(world.random() * (2 * job.input.ms + 10 * plan.latencyMs));
  await operate(scene, { action: "cancel", workflowId }, (ops) => ops.cancel(workflowId));
}

/** Notes arrive at about the time when their run stops waiting for them. */
function lastCall(scene, ms) {
  const job = pickJob(scene.world.random, 0, "listen");
  return start(scene, ms, { ...job, input: { ...job.input, ms: Math.floor(ms / 8), closes: true } });
}

/** Updates, some of them repeated, to a run that continues as new under them and closes at about their time. */
async function update(scene, ms) {
  const { world, plan } = scene;
  const input = { n: 1, ms: Math.floor(ms / 2 + 200 + 20 * plan.latencyMs) };
  const workflowId = await start(scene, ms, { name: "tally", kind: "workflow", input, notes: [] });
  const send = async (value) => {
    await world.sleep(world.random() ** 3 * ms);
    const requestId = `bump${value}`;
    const told = await insist(scene, (app) =>
      app
        .run(workflowId)
        .update(bump, value, { requestId, timeout: plan.leaseMs })
        .catch((error) => (error.code === "run_closed" ? undefined : Promise.reject(error))),
    );
    if (!told) return;
    scene.count(told.value ? "update answered" : "update too late");
    scene.record({ type: "update", workflowId, requestId, values: told.value });
  };
  const values = [0, 1, 2, 3, 4, 5];
  await Promise.all([...values, ...values.filter(() => world.chance(0.3))].map(send));
}

/** At once, or somewhere on the way of the process's next commit, where it hurts most. */
function strike(scene, what, fault) {
  const process = anyProcess(scene);
  const hit = () => {
    scene.count(what);
    fault(process);
  };
  if (process?.app && scene.world.chance(0.6)) process.trap = hit;
  else if (process) hit();
}

async function drain(scene, ms, buildId = scene.world.pick(Object.keys(BUILDS))) {
  await changeBuild(scene, "drain", buildId);
  await scene.world.sleep(ms);
  await changeBuild(scene, "resume", buildId);
}

export function unpause(scene, queue, activity) {
  return operate(scene, { action: "unpause", queue, activity }, (ops) => ops.unpause(queue, { type: activity }));
}

async function pause(scene, ms) {
  const { world } = scene;
  const { queue } = world.pick(Object.values(BUILDS));
  const activity = world.pick([undefined, undefined, "add", "double", "metered"]);
  const forMs = world.chance(0.3) ? Math.ceil(ms) + 1 : undefined;
  await operate(scene, { action: "pause", queue, activity, forMs }, (ops) =>
    ops.pause(queue, { type: activity, for: forMs }),
  );
  await world.sleep(ms);
  if (!forMs) await unpause(scene, queue, activity);
}

const ACCOUNTS = ["a", "b"];

/** More work than the limits let through: a fan-out, or single activities that are started by name. */
function throttle(scene, ms) {
  const { world } = scene;
  const accounts = Array.from({ length: 6 }, () => world.pick(ACCOUNTS));
  const job = (name, kind, more) => ({ name, kind, input: { n: 3, ms: ms / 4, ...more }, notes: [] });
  scene.count("throttle");
  if (world.chance(0.7)) return start(scene, ms, job("throttled", "workflow", { accounts }));
  return Promise.all(accounts.map((account) => start(scene, ms, job("metered", "activity", { account }))));
}

/** Asks for every permit of each account at once. */
export async function probe(scene) {
  const accounts = ACCOUNTS.flatMap((account) => Array(LIMITS.metered.concurrency).fill(account));
  const workflowId = await start(scene, 0, {
    name: "probe",
    kind: "workflow",
    input: { ms: 200, accounts },
    notes: [],
  });
  const [{ runId }] = await scene.store.runs([workflowId]);
  scene.record({ type: "probe", runId });
}

/** Holds a worker between drafting a commit and sending it, while an operator changes what the draft rests on. */
function ambush(scene, ms) {
  const process = scene.world.pick(scene.alive(({ role }) => role.kind === "worker"));
  const name = scene.world.pick(["drain", "drain", "pause", "pause", "move", "requeue", "cancel", "terminate"]);
  if (process) {
    process.trap = () => {
      scene.count("ambush");
      process.freeze(30 * scene.plan.latencyMs);
      scene.begin(name, () => ACTIONS[name](scene, ms + scene.plan.leaseMs, process.role.buildId));
    };
  }
  return start(scene, ms);
}

/** Starts a slow activity. Gives a function that, a while later, finds its task and the process that holds it. */
async function watchActivity(scene) {
  const { world, plan, store } = scene;
  const job = { name: "double", kind: "activity", input: { n: 1, ms: plan.leaseMs / 2 }, notes: [] };
  const workflowId = await start(scene, 0, job);
  return async () => {
    await world.sleep(plan.leaseMs / 5);
    const task = (await store.findTasks({}, { limit: Infinity })).find((each) => each.workflowId === workflowId);
    const [owner] = scene.alive(({ name }) => task?.state === "leased" && name === task.lease.workerId);
    return { task, owner };
  };
}

/** Takes a lease from a handler that is still running, so that two owners report. */
async function usurp(scene) {
  const look = await watchActivity(scene);
  const { owner } = await look();
  if (scene.world.chance(0.5)) await requeue(scene, "leased");
  else owner?.freeze((0.7 + scene.world.random()) * scene.plan.leaseMs);
}

/** An activity that kills each of its workers, until it is set aside as dead. */
export async function poison(scene) {
  const look = await watchActivity(scene);
  for (let { task, owner } = await look(); task; { task, owner } = await look()) {
    if (task.state === "dead") return scene.count("task dead");
    if (owner) scene.replace(owner, 100);
  }
}

/** A time at every second, for a while. Several processes set it as they boot, and one sets it after its pause. */
async function schedule(scene, ms) {
  const { world } = scene;
  const id = `schedule${Math.floor(world.random() * 2 ** 32)}`;
  const overlap = world.pick(["skip", "buffer", "allow"]);
  const options = { queue: QUEUE, cron: "* * * * * *", overlap, catchUp: world.pick([0, "1h"]) };
  const boot = () => insist(scene, (app) => app.schedule(id, "fan", { n: 1, width: 1, ms: ms / 2 }, options));
  await Promise.all([boot(), boot()]);
  // An outage that is long enough to miss a time.
  if (options.catchUp === 0 && world.chance(0.5))
    for (const process of scene.alive()) process.cutOffUntil = scene.now() + 3500;
  await world.sleep(1000 + ms);
  await boot();
  await world.sleep(1000);
  const { value } = await insist(scene, (app) => app.ops.schedulePause(id));
  for (const fate of ["started", "skipped", "missed"]) scene.count(`time ${fate}`, value[fate]);
  await boot();
}

export const ACTIONS = {
  start,
  burst: (scene, ms) => Promise.all([start(scene, ms), start(scene, ms), start(scene, ms)]),
  /** Many results of one run at once and, now and then, a history too long to replay within a claim. */
  crowd(scene, ms) {
    const input = { n: 1, width: scene.world.chance(0.1) ? 52 : 10, ms: ms / 10 };
    return start(scene, ms, { name: "fan", kind: "workflow", input, notes: [] });
  },
  cancel: (scene, ms) => end(scene, "cancel", ms),
  terminate: (scene, ms) => end(scene, "terminate", ms),
  regret,
  rescue,
  patch,
  lastCall,
  update,
  drain,
  pause,
  throttle,
  schedule,
  ambush,
  usurp,
  promote: (scene) =>
    changeBuild(scene, "promote", scene.world.pick(ORDER_BUILDS), { percent: scene.world.pick([undefined, 0, 50]) }),
  requeue: (scene) =>
    requeue(scene, scene.world.pick(["leased", "leased", "ready", "delayed", "dead", "paused", "limited"])),
  move(scene) {
    const { buildId, current: to } = BUILDS[scene.world.pick(ORDER_BUILDS)];
    const from = scene.world.pick(FAMILIES.filter((family) => family !== to));
    const fields = { action: "move", fromFamily: from, toFamily: to };
    if (scene.world.chance(0.5)) return operate(scene, fields, (ops) => ops.move(definitions(buildId), { from, to }));
    return operate(scene, fields, async (ops) => {
      if ((await ops.move({ from, to })).moved > 0) scene.count("run moved on a worker's word");
    });
  },
  retire: (scene) => operate(scene, { action: "retire" }, (ops) => ops.retire(scene.world.pick(FAMILIES))),
  async restart(scene, ms) {
    const process = anyApp(scene);
    await process.serve((app) => app.close()).then(() => scene.count("restart"), scene.tolerate);
    scene.replace(process, ms / 4);
  },
  crash: (scene, ms) => strike(scene, "crash", (process) => scene.replace(process, ms / 2)),
  freeze: (scene, ms) => strike(scene, "freeze", (process) => process.freeze(2 * ms)),
  cutOff: (scene, ms) =>
    strike(scene, "cut off", (process) => {
      process.cutOffUntil = scene.now() + ms;
    }),
  disconnect: (scene, ms) => strike(scene, "disconnect", (process) => process.disconnect(ms)),
  wipe(scene) {
    scene.count("wipe");
    scene.exchange.wipe();
  },
};
