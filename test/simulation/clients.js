// How clients and operators call the fleet during a seed.
import { act } from "../checker/records.js";
import { CODE_OF_FAMILY, note, pickJob, QUEUE } from "../checker/workload.js";
import { LATEST_MS } from "./process.js";

export const FAMILIES = Object.keys(CODE_OF_FAMILY);

export const anyApp = (scene) => scene.world.pick(scene.alive((process) => process.app)) ?? scene.anyServer();

/** A client repeats its call, through any process, until it has an answer. Gives nothing for a refusal. */
export async function insist(scene, call) {
  for (;;) {
    try {
      return { value: await anyApp(scene).serve(call) };
    } catch (error) {
      scene.tolerate(error);
      if (!["unavailable", "closed", "unsupported_format"].includes(error.code)) return undefined;
      await scene.world.sleep(100);
    }
  }
}

/** An operator tries once. A command that failed may still have a write on its way, so it counts until that is in. */
export async function operate(scene, fields, command) {
  const run = () =>
    anyApp(scene)
      .serve((app) => command(app.ops))
      .catch(async (error) => {
        scene.tolerate(error);
        if (error.code === "unavailable") await scene.world.sleep(LATEST_MS);
        throw error;
      });
  const ok = await act(scene.record, fields, run, scene.now);
  if (ok) scene.count(fields.action);
  return ok;
}

/** With the format of the process that it comes to. */
function startLater(scene, { router }, name, input, options) {
  const { format } = router.context;
  if (format > scene.product.FORMAT) scene.count("start of a later format");
  return router.runs.start({ ...scene.product.startRequest(name, input, options), format });
}

/** As a later release's feature would, with an event that means nothing else. Open tasks and leases go with the run. */
async function raise(scene, workflowId, ms) {
  await scene.world.sleep(scene.world.random() ** 3 * ms);
  const apply = (draft) => {
    if (!draft.state?.running) return false;
    draft.append(draft.state, { type: "steps_dropped", steps: [], format: scene.product.later.FORMAT });
    return true;
  };
  const raised = await scene.world
    .pick(scene.alive(({ role }) => role.later))
    ?.serve((app) => app.router.committer.submit({ workflowId, run: () => "fresh", apply }))
    .catch(scene.tolerate);
  if (raised) scene.count("run raised");
}

export async function start(scene, ms, job = pickJob(scene.world.random, 1.5 * scene.plan.leaseMs)) {
  const { world, record } = scene;
  const { name, kind, input, notes, rescued, workflowId = `run${Math.floor(world.random() * 2 ** 32)}` } = job;
  const family = job.family ?? (world.chance(0.5) ? world.pick(FAMILIES) : undefined);
  const priority = scene.plan.priorities ? world.pick(["high", "normal", "low"]) : undefined;
  const options = { queue: QUEUE, kind, id: workflowId, family, priority };
  const needsLater = scene.plan.twoFormats && world.pick([undefined, "at once", "on the way"]);
  const begin = () =>
    insist(scene, (app) =>
      needsLater === "at once" ? startLater(scene, app, name, input, options) : app.start(name, input, options),
    );
  await Promise.race(world.chance(0.2) ? [begin(), begin()] : [begin()]);
  record({ type: "start", workflowId, name, input, family, rescued });
  anyApp(scene)
    .serve((app) => app.run(workflowId).result())
    .then((result) => record({ type: "result", workflowId, result }), scene.tolerate);
  if (needsLater === "on the way") scene.begin("raise", () => raise(scene, workflowId, ms));
  const signal = async (value) => {
    await world.sleep(world.random() ** 3 * ms);
    const sent = await insist(scene, (app) => app.run(workflowId).signal(note, value, { requestId: `note${value}` }));
    if (sent) record({ type: "signal", workflowId, note: value });
  };
  await Promise.all([...notes, ...notes.filter(() => world.chance(0.3))].map(signal));
  return workflowId;
}
