import { expect, onTestFinished } from "vitest";
import { dropNamespace } from "../../src/dev/namespace.js";
import { type App, type ConnectOptions, connect } from "../../src/index.js";
import { mongoUrl, randomNamespace } from "./namespace.js";

/**
 * A fresh namespace on the real services. Its apps, queues and collections go when the running test ends or,
 * given `afterAll` or a concurrent test's own hook, then.
 */
export function testBed(defaults: ConnectOptions = {}, atEnd: (cleanup: () => Promise<void>) => void = onTestFinished) {
  const namespace = randomNamespace();
  const apps: App[] = [];
  const cleanups: (() => unknown)[] = [];
  const logged: string[] = [];
  const log = (fields: object, message: string) => void logged.push(`${message} ${JSON.stringify(fields)}`);
  const options = { namespace, logger: { info: log, warn: log, error: log } };

  atEnd(async () => {
    for (const cleanup of cleanups.reverse()) await cleanup();
    await Promise.all(apps.map((app) => app.close()));
    await dropNamespace({ mongoUrl: mongoUrl(), amqpUrl: process.env.KINROUTE_AMQP_URL as string }, namespace);
  });

  return {
    namespace,
    logged,
    /** The environment for a child process in this namespace. */
    env: { ...process.env, KINROUTE_NAMESPACE: namespace },
    /** Runs before the apps close, the latest first. */
    defer: (cleanup: () => unknown) => void cleanups.push(cleanup),
    /** Each app has its own router and caches, as a process would. */
    async connect(more: ConnectOptions = {}) {
      const app = await connect({ ...options, ...defaults, ...more });
      apps.push(app);
      return app;
    },
  };
}

export function untilDiagnosed(app: App, id: string, code: string) {
  return expect.poll(async () => (await app.ops.explain(id)).diagnosis.code).toBe(code);
}

/** A worker of activities that is only a record, so that the test makes its claims. Its build is its family. */
export function registerByHand(app: App, id: string, queue: string, buildId: string) {
  return app.router.registry.register({
    id,
    queue,
    kinds: ["activity"],
    buildId,
    current: buildId,
    supported: [buildId],
  });
}
