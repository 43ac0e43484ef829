// Gives the example an app, and leaves nothing behind: no process, no collection, no queue.
import { randomBytes } from "node:crypto";
import { connect, KinrouteError } from "kinroute";
import { dropNamespace, startServices } from "kinroute/dev";
import { createTestApp } from "kinroute/testing";

/** The failures here are meant, and the example reports them itself. */
const logger = { info() {}, warn() {}, error() {} };

/** Runs `play`, and exits 0 only if it gives true. */
export async function withApp(play) {
  const undo = [];
  try {
    const services = await findServices();
    // Until here Ctrl-C just ends this process, and services that it started end with it.
    const interrupted = new Promise((resolve) => {
      process.on("SIGINT", () => resolve(130)).on("SIGTERM", () => resolve(143));
    });
    const app = services ? await connectAfresh(services, undo) : createTestApp({ logger });
    undo.push(() => app.close());
    process.exitCode = await Promise.race([play(app).then((passed) => (passed ? 0 : 1)), interrupted]);
  } catch (error) {
    report(error);
  }
  for (const step of undo.reverse()) await step().catch(report);
  process.exit();
}

async function findServices() {
  try {
    return await startServices({ log: console.log });
  } catch (error) {
    if (error.code !== "no_services" && error.code !== "unavailable") throw error;
    console.log(`${error.message}\n\nRunning in memory instead: the same rules, without MongoDB or RabbitMQ.`);
    return undefined;
  }
}

async function connectAfresh(services, undo) {
  undo.push(services.stop);
  const { mongoUrl, amqpUrl } = services;
  const namespace = `example-${randomBytes(4).toString("hex")}`;
  // `current` is given so that a DW_V2_CURRENT_COMPATIBILITY in the shell cannot pin the first orders elsewhere.
  const app = await connect({ mongoUrl, amqpUrl, namespace, current: "v1", logger });
  undo.push(() => dropNamespace(services, namespace));
  console.log(`Working in the namespace ${namespace}, which is removed at the end`);
  return app;
}

function report(error) {
  console.error(error instanceof KinrouteError ? error.message : error);
  process.exitCode = 1;
}
