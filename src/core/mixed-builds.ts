// One build id stands for one code. Workers of a build may each run a part of it, so only what both define is compared.
import { createHash } from "node:crypto";
import { isStale } from "./admission.js";
import { KINDS, type Kind, type WorkerRecord } from "./model.js";
import { quote, UNVERSIONED } from "./names.js";

/** Of a function's own text. Settings may come from the environment, and line ends from the checkout, so neither counts. */
export function digestOf(run: unknown): string {
  return createHash("sha256").update(String(run).replace(/\s+/g, "")).digest("base64url").slice(0, 8);
}

export interface MixedBuild {
  taskQueue: string;
  buildId: string;
  message: string;
}

/** The builds whose live workers differ. Those without a build id have promised nothing. */
export function mixedBuilds(workers: WorkerRecord[], now: number): MixedBuild[] {
  const first = new Map<string, { id: string; digest: string }>();
  const found = new Map<string, MixedBuild>();
  for (const worker of workers) {
    const { id, queue, buildId, stopping } = worker;
    if (buildId === UNVERSIONED || stopping || isStale(worker, now)) continue;
    for (const { kind, type, digest } of KINDS.flatMap((each) => digestsOf(worker, each))) {
      const build = `${queue}\n${buildId}`;
      const key = `${build}\n${kind}\n${type}`;
      const other = first.get(key) ?? { id, digest };
      first.set(key, other);
      if (other.digest === digest || found.has(build)) continue;
      const message = `Workers ${quote(other.id)} and ${quote(id)} of build ${quote(buildId)} on queue ${quote(queue)} have different code for the ${kind} ${quote(type)}. Give each version of the code its own build id.`;
      found.set(build, { taskQueue: queue, buildId, message });
    }
  }
  return [...found.values()];
}

function digestsOf({ types, digests }: WorkerRecord, kind: Kind): { kind: Kind; type: string; digest: string }[] {
  return (digests?.[kind] ?? []).map((digest, at) => ({ kind, type: types?.[kind][at] as string, digest }));
}
