import { KinrouteError } from "../core/errors.js";
import { sleep } from "../runtime/host.js";
import type { Call } from "./command.js";

const LOOKS = 15;
const LOOK_EVERY_MS = 200;

/** A shell script starts a worker in the background and goes straight on. This gives it three seconds to register. */
export async function awaitArrival(
  { router, tell, signal, onProgress }: Call,
  queue: string,
  buildId?: string,
): Promise<void> {
  if (!tell) return;
  const { store, host } = router.context;
  for (let look = 0; look < LOOKS; look++) {
    const [record] = await store.queues(queue);
    if (record?.builds.some((build) => (buildId ?? build.buildId) === build.buildId)) return;
    onProgress?.(Math.floor((look * LOOK_EVERY_MS) / 1000));
    await sleep(host, LOOK_EVERY_MS);
    if (signal?.aborted) throw new KinrouteError("cancelled", "Stopped waiting for a worker. Nothing was changed.");
  }
}
