// What an orchestrator asks. Neither probe needs a token, so neither names a host or a route.
import type { Vitals } from "../core/admission.js";
import type { Router } from "../router/router.js";

export interface Readiness {
  ready: boolean;
  waitingFor: ("mongodb" | "broker" | NonNullable<Vitals["awaits"]>)[];
}

/**
 * A server without RabbitMQ still saves starts, signals and results, so it stays in service. A worker without it
 * hears of no task, and a drained one takes none, so a deploy must not go on to stop the workers that do. An alarm
 * stops no consumer.
 */
export async function checkReadiness({ context }: Router, worker?: Vitals): Promise<Readiness> {
  const waitingFor: Readiness["waitingFor"] = [];
  await context.store.ping().catch(() => waitingFor.push("mongodb"));
  if (worker && !context.broker.status().connected) waitingFor.push("broker");
  if (worker?.awaits) waitingFor.push(worker.awaits);
  return { ready: waitingFor.length === 0, waitingFor };
}

/** A restart mends no outage and no drain, and would cut a stopping worker's grace short. */
export function checkLiveness(worker?: Vitals): { live: boolean } {
  return { live: !worker?.stuck || worker.awaits === "exit" };
}
