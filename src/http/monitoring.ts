import Fastify, { type FastifyInstance } from "fastify";
import type { App } from "../app/app.js";
import { checkHealth, checkReadiness, type Role } from "../ops/health.js";
import { METRICS_CONTENT_TYPE, Metrics } from "../ops/metrics.js";
import { toWire } from "../ops/spelling.js";
import { listen, listenHost } from "./listen.js";

/** `/api/health` names hosts and remedies, so the server keeps it behind the operator's token. The others need none. */
export function addMonitoring(fastify: FastifyInstance, app: App): void {
  fastify.get("/api/health", async (_, reply) => {
    const health = await checkHealth(app.router, app.ops.status());
    return reply.code(health.status === "error" ? 503 : 200).send(toWire(health));
  });
  addProbes(fastify, app, "server");
}

/** `/api/ready` and `/metrics` of a worker. Start it before the worker, so that it counts the first tasks too. */
export async function startMetricsServer(
  app: App,
  { host, port }: { host?: string; port: number },
): Promise<{ url: string; close(): Promise<void> }> {
  const fastify = Fastify({ forceCloseConnections: true });
  const close = async (): Promise<void> => void (await fastify.close());
  addProbes(fastify, app, "worker");
  return { url: await listen(fastify, listenHost(host), port), close };
}

function addProbes(fastify: FastifyInstance, app: App, role: Role): void {
  const metrics = new Metrics(app.router, () => app.ops.status());
  fastify.addHook("onClose", async () => metrics.close());
  fastify.get("/metrics", async (_, reply) => reply.type(METRICS_CONTENT_TYPE).send(await metrics.scrape()));
  fastify.get("/api/ready", async (_, reply) => {
    const readiness = await checkReadiness(app.router, role);
    return reply.code(readiness.ready ? 200 : 503).send(toWire(readiness));
  });
}
