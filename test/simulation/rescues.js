// Resets at any instant of a run's life, which race its signals, results and children.
import { pickJob } from "../checker/workload.js";
import { FAMILIES, operate, start } from "./clients.js";

const TYPES = [
  "fan",
  "parent",
  "parent",
  "fickle",
  "collect",
  "listen",
  "mended",
  "fragile",
  "fragile",
  "fragile",
  undefined,
];

function reset(scene, workflowId, options) {
  return operate(scene, { action: "reset", workflowId, ...options }, (ops) => ops.reset(workflowId, options));
}

export async function rescue(scene, ms) {
  const { world, plan } = scene;
  const job = pickJob(world.random, plan.leaseMs / 2, world.pick(TYPES));
  const workflowId = `rescued${Math.floor(world.random() * 2 ** 32)}`;
  const input = { ...job.input, downUntil: scene.now() + plan.leaseMs / 2 + ms };
  const started = start(scene, ms / 4, { ...job, input, workflowId, rescued: true });

  for (let left = world.pick([1, 2, 3]); left > 0; left--) {
    if (job.name === "fragile" && world.chance(0.7)) await world.sleep(plan.leaseMs / 2);
    await world.sleep(world.random() ** 2 * (2 * input.ms + ms / 4 + 20 * plan.latencyMs));
    // A closed run refuses its notes, and nobody would send them again.
    const action = job.notes.length === 0 && world.pick([undefined, undefined, "cancel", "terminate"]);
    if (action) await operate(scene, { action, workflowId }, (ops) => ops[action](workflowId));
    const step = world.pick([undefined, undefined, undefined, 1, 2, 3]);
    await reset(scene, workflowId, { step, family: world.chance(0.2) ? world.pick(FAMILIES) : undefined });
  }
  await started;
  // Every note has arrived, and has to outlive a reset to before it.
  if (job.notes.length > 0) await reset(scene, workflowId, { step: 1 });
}

/** Only one of the two builds of f2 has the patch, so either may be first to come to it. A reset then hands it to that one. */
export async function patch(scene, ms) {
  const { world, plan } = scene;
  const job = pickJob(world.random, plan.leaseMs, "mended");
  const workflowId = await start(scene, ms, { ...job, family: "f2", rescued: true });
  await world.sleep(world.random() * (job.input.ms + 40 * plan.latencyMs));
  await reset(scene, workflowId, { step: world.pick([undefined, 2, 2]), family: "f3" });
}
