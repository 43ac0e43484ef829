// One seed: a healthy fleet, then the plan's actions under faults, then calm, and then the verdict.
import { check } from "../checker/check.js";
import { readStored } from "../checker/records.js";
import { BUILDS, QUEUE } from "../checker/workload.js";
import { ACTIONS, changeBuild, poison, probe, requeue, unpause } from "./actions.js";
import { LATEST_MS } from "./process.js";
import { NO_FAULTS, Scene } from "./scene.js";

/** Several times the longest back-off. */
const PATIENCE_MS = 180_000;
const MOST_SWALLOWED = 6;
const EVERYTHING = { limit: Infinity };

export async function simulate(product, plan) {
  const scene = new Scene(product, plan);
  const crashed = (error) => scene.violate("unexpected_error", error.stack);
  process.on("unhandledRejection", crashed).on("uncaughtException", crashed);
  await scene.world.run(play(scene)).catch(crashed);
  process.off("unhandledRejection", crashed).off("uncaughtException", crashed);

  await readStored(scene.store, scene.record);
  const { records, counts, world } = scene;
  for (const { type, run, events, state } of records) {
    if (state === "paused" || state === "limited") scene.count(`task ${state}`);
    if (type !== "run") continue;
    scene.count(`run from ${run.start.origin}`);
    if (events.some((event) => event.type === "run_moved")) scene.count("run moved");
    if (events.some((event) => event.type === "steps_stopped")) scene.count("work stopped");
    if (events.some((event) => event.type === "run_adopted")) scene.count("child adopted");
    if (events.some((event) => event.carried)) scene.count("step carried");
    if (run.type === "mended") scene.count(`patch ${events.some((event) => event.patches) ? "taken" : "passed"}`);
    if (run.type === "saga") scene.count(`saga ${run.status}`);
    if (run.type === "listen" && run.status === "completed" && run.unreadSignals) scene.count("signal left unread");
  }
  scene.count("step", world.steps);
  return { violations: [...check(records, { slackMs: 2 * plan.skewMs + 1 }), ...scene.violations], records, counts };
}

async function play(scene) {
  const { world, plan, store, pending } = scene;
  const fleet = [{ kind: "server" }, ...Object.keys(BUILDS).map((buildId) => ({ kind: "worker", buildId }))];
  const roles = [
    ...fleet,
    ...(plan.twoFormats ? fleet.map((role) => ({ ...role, later: true })) : []),
    ...plan.extras.map(({ kind, buildId }) => (kind === "server" ? { kind } : { kind, buildId })),
  ];
  await Promise.all(roles.map((role) => scene.spawn(role)));

  scene.faults = plan.faults;
  if (plan.poisoned) scene.begin("poison", () => poison(scene));
  const themed = (action, index) =>
    plan.theme && index % 3 === 2 ? [action, { ...action, name: plan.theme }] : action;
  for (const action of plan.actions.flatMap(themed)) {
    await world.sleep(action.afterMs * plan.pace);
    scene.begin(action.name, () => ACTIONS[action.name](scene, action.leases * plan.leaseMs));
  }
  await world.sleep(plan.leaseMs);

  scene.faults = NO_FAULTS;
  for (const process of scene.alive()) process.trap = undefined;
  dismiss(scene, roles, (role) => role.kind === "careless");
  const allReturned = async () => {
    // It watches a task until that is dead, which a task of a drained build never is.
    if ([...pending].some(({ name }) => name === "poison")) await resumeAll(scene);
    return pending.size === 0;
  };
  if (!(await until(scene, allReturned))) {
    scene.violate("call_hangs", `${[...pending].map((action) => action.name)} never returned`);
  }
  if (plan.absence) await withoutFirstBuild(scene, roles);
  const allEnded = async () => {
    await tend(scene);
    return (await store.findRuns({ statuses: ["running"] }, { limit: 1 })).length === 0;
  };
  if ((await until(scene, allEnded)) && scene.counts.throttle) {
    await probe(scene);
    await until(scene, allEnded);
  }
}

function dismiss(scene, roles, fits) {
  for (const role of roles.filter(fits)) role.retired = true;
  for (const process of scene.alive(({ role }) => role.retired)) process.crash();
}

async function until(scene, holds) {
  for (const deadline = scene.now() + PATIENCE_MS; scene.now() < deadline; await scene.world.sleep(250)) {
    if (await holds()) return true;
  }
  return false;
}

async function resumeAll(scene, except) {
  for (const { name, pauses = [] } of await scene.store.queues()) {
    if (pauses.some(({ until }) => until === undefined)) await unpause(scene, name);
  }
  for (const { buildId, drainedAt } of (await scene.store.queues()).flatMap((queue) => queue.builds)) {
    if (drainedAt !== undefined && buildId !== except) await changeBuild(scene, "resume", buildId);
  }
}

/** What waits for an operator by design: a drained build, a pause without an end, and a dead task. */
async function tend(scene, except) {
  await resumeAll(scene, except);
  if ((await scene.store.findTasks({ state: "dead" }, { limit: 1 })).length > 0) await requeue(scene, "dead");
  if (scene.plan.twoFormats) await finishUpgrade(scene);
}

/** Older workers swallow the hints of a later format's tasks, so no patience is sure to be enough until they are gone. */
async function finishUpgrade(scene) {
  const isSwallowed = ({ format, resends }) => format > scene.product.FORMAT && resends >= MOST_SWALLOWED;
  if (!(await scene.store.findTasks({ state: "ready" }, EVERYTHING)).some(isSwallowed)) return;
  const roles = scene.alive().map(({ role }) => role);
  dismiss(scene, roles, (role) => role.buildId && !role.later);
}

/** While f1 has no worker, all other work has to finish, and f1's has to be named as blocked. */
async function withoutFirstBuild(scene, roles) {
  const { plan, store, world } = scene;
  if (plan.absence === "killed") dismiss(scene, roles, (role) => role.buildId === "b1");
  else await until(scene, () => changeBuild(scene, "drain", "b1"));
  await world.sleep(LATEST_MS + (plan.absence === "killed" ? plan.ttlMs + 100 : 0));

  const isBlocked = (task) => task.queue === QUEUE && task.family === "f1" && task.state === "ready";
  const settled = await until(scene, async () => {
    await tend(scene, plan.absence === "drained" ? "b1" : undefined);
    const messages = await store.lanes("delayed", Infinity);
    return messages.length === 0 && (await store.findTasks({}, EVERYTHING)).every(isBlocked);
  });
  if (!settled) scene.violate("held_up", "work outside f1 did not finish while f1 had no worker");

  const open = await store.findRuns({ family: "f1", statuses: ["running"] }, EVERYTHING);
  const blocked = (await store.findTasks({}, EVERYTHING)).filter(isBlocked);
  const ask = async (question) => {
    let answer;
    const answered = async () => (answer = await scene.anyServer().serve(question).catch(scene.tolerate));
    await until(scene, answered);
    return answer;
  };
  for (const { workflowId } of settled ? open : []) {
    const { code } = (await ask((app) => app.ops.explain(workflowId))).diagnosis;
    if (code !== "no_compatible_worker") scene.violate("blocked_unnamed", `${workflowId} shows as ${code}`);
    scene.count("run named as blocked");
  }
  const isNamed = async () => {
    const { routes } = await ask((app) => app.ops.status());
    const route = routes.find(({ taskQueue, compatibility }) => taskQueue === QUEUE && compatibility === "f1");
    return route?.status === "no_compatible_worker" && route.blockedTasks === blocked.length;
  };
  if (settled && open.length > 0 && !(await until(scene, isNamed))) {
    scene.violate("blocked_unnamed", `the fleet view does not show ${blocked.length} blocked tasks in f1`);
  }
  if (plan.absence === "killed") {
    await scene.spawn({ kind: "worker", buildId: "b1" });
    if (plan.twoFormats) await scene.spawn({ kind: "worker", buildId: "b1", later: true });
  }
}
