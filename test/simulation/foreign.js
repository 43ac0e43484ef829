// A worker in another language: it consumes hints itself and makes each call through whichever server it reaches.
import { BUILDS, CODE_OF_FAMILY } from "../checker/workload.js";

/** A `careless` one consumes every family's queue, ignores a drain, and never renews a lease. */
export async function runForeignWorker(scene, process, buildId, careless) {
  const { world } = scene;
  const { queue } = BUILDS[buildId];
  const workerId = process.name;
  const { activities } = scene.definitions(process, buildId);
  const consuming = new Map();

  /** Repeats a call until it is answered. Now and then a proxy sends it to a second server too. */
  const ask = async (call) => {
    const send = () => process.call(() => scene.anyServer().serve((app) => call(app.router)));
    for (;;) {
      if (world.chance(scene.faults.calls)) send().catch(scene.tolerate);
      try {
        return await send();
      } catch (error) {
        scene.tolerate(error);
        await process.sleep(100);
      }
    }
  };

  const execute = async ({ id, key = id, type, input, family, attempt }) => {
    try {
      const { run } = activities.find(({ name }) => name === type);
      const result = await run({ idempotencyKey: key, family, attempt }, JSON.parse(input));
      return { type: "complete", result: JSON.stringify(result) };
    } catch ({ name, message, code }) {
      return { type: "fail", error: { name, message }, final: code === "non_retryable" };
    }
  };

  const take = async (hint) => {
    const { taskId } = hint;
    const requestId = process.host.id();
    const { task, refused } = await ask((router) => router.tasks.claim(taskId, workerId, requestId));
    hint.ack();
    if (refused) return scene.count(`refused ${refused}`);
    const owner = { taskId, workerId, fence: task.lease.fence };
    let working = true;
    const renew = async () => {
      if (!working) return;
      const answer = await ask((router) => router.tasks.renew(owner));
      if (!answer.refused) process.host.after(scene.plan.leaseMs / 3, renew);
    };
    if (!careless) process.host.after(scene.plan.leaseMs / 3, renew);
    const report = world.chance(scene.faults.calls) ? { type: "release" } : await execute(task);
    working = false;
    const refusal = await ask((router) => router.tasks.settle(owner, report));
    if (refusal) scene.count(`refused ${refusal.refused}`);
    else if (report.type === "complete") scene.record({ type: "report", ...owner });
  };

  const follow = async (routes) => {
    const wanted = new Map(routes.map((route) => [`${route.family} ${route.priority} ${route.ahead}`, route]));
    for (const [name, cancel] of consuming) {
      if (!wanted.has(name) && consuming.delete(name)) await cancel();
    }
    for (const [name, route] of [...wanted].filter(([each]) => !consuming.has(each))) {
      const consumer = { prefetch: 4, onDelivery: take, onLost: () => consuming.delete(name) };
      await process.broker
        .consume({ kind: "activity", ...route }, consumer)
        .then((cancel) => consuming.set(name, cancel), scene.tolerate);
    }
  };

  const registration = { ...BUILDS[buildId], id: workerId, kinds: ["activity"] };
  for (;;) {
    let answer = await ask((router) => router.registry.heartbeat(workerId));
    if (answer.refused) answer = await ask((router) => router.registry.register(registration));
    const unasked = careless ? Object.keys(CODE_OF_FAMILY).map((family) => ({ queue, family })) : [];
    await follow([...unasked, ...answer.routes]);
    await process.sleep(answer.heartbeatMs);
  }
}
