// The commands that run until they are stopped.
import type { Command } from "commander";
import type { Target } from "../amqp/targets.js";
import type { App } from "../app/app.js";
import { readSettings } from "../app/settings.js";
import { parseDuration } from "../core/duration.js";
import { KinrouteError } from "../core/errors.js";
import { invalid, quote } from "../core/names.js";
import { accepts } from "../dev/ports.js";
import { devDataDir, recordDev, runningDev, type ServiceUrls } from "../dev/state.js";
import type { Server } from "../http/server.js";
import type { Logger } from "../runtime/host.js";
import type { Worker } from "../worker/worker.js";
import { number, port } from "./flags.js";
import { aborted, interruption } from "./interrupt.js";
import { processLog, survive } from "./log.js";
import { loadModule } from "./module.js";
import { show, withApp } from "./session.js";
import { type Globals, requireServices, type Setting, settingOption } from "./settings.js";
import { fields } from "./views/layout.js";

interface ServeFlags extends Globals {
  host?: string;
  port: number;
}

interface WorkerFlags {
  queue: string;
  concurrency?: number;
  grace: string;
  metricsPort?: number;
  metricsHost?: string;
}

interface IngestFlags extends Globals {
  start?: string;
  queue?: string;
  activity?: boolean;
  signal?: string;
  idFrom?: string;
  id: boolean;
}

const TIMING: Setting[] = ["lease", "workerTtl", "retention"];
const OF_SERVER: Setting[] = [...TIMING, "workerToken"];
const OF_WORKER: Setting[] = ["buildId", "current", "supported", ...TIMING];

/** `run` gets the command's own flags and the settings as one object, then its argument. */
function action<Flags extends Globals>(
  command: Command,
  settings: Setting[],
  run: (flags: Flags, argument: string) => Promise<void>,
): void {
  for (const key of settings) command.addOption(settingOption(key));
  command.action((argument) => {
    const flags = command.optsWithGlobals<Flags>();
    // `dev` brings its own services, so only the flag is a mistake there.
    if (flags.url || command.name() !== "dev") requireServices(flags, `"kinroute ${command.name()}"`);
    return run(flags, argument);
  });
}

export function addProcessCommands(program: Command): void {
  const server = (name: string, description: string): Command =>
    program
      .command(name)
      .description(description)
      .option("--host <host>", "the address to listen on; beyond loopback it needs tokens (default: 127.0.0.1)")
      .option("--port <port>", "0 picks a free one", port, 7420);
  action(server("dev", "Start a local MongoDB and RabbitMQ, which keep their data, and the server"), OF_SERVER, dev);
  action<ServeFlags>(
    server("serve", "Serve the HTTP API, the console and metrics, and run the sweeper"),
    OF_SERVER,
    (flags) => serve(flags, processLog(flags.json)),
  );
  const member = (name: string, description: string): Command =>
    program
      .command(name)
      .description(description)
      .requiredOption("--queue <queue>", "the task queue to serve")
      .option("--concurrency <n>", "activities at once (default: 64)", number)
      .option("--grace <duration>", "how long running tasks get to finish at SIGTERM", "30s")
      .option("--metrics-port <port>", "serve /metrics, /api/ready and /api/live there; 0 picks a free one", port)
      .option("--metrics-host <host>", "the address to serve them on (default: 127.0.0.1)");
  action(member("worker <module>", "Run the workflows and activities that a module exports"), OF_WORKER, worker);
  action(
    member("bridge", "Have the consumers of a plain AMQP queue run activities").requiredOption(
      "--amqp-queue <name>",
      "where the requests go; each build needs its own",
    ),
    OF_WORKER,
    bridge,
  );
  action(
    program
      .command("ingest <amqp-queue>")
      .description("Start a run, or send a signal, for each message of an AMQP queue")
      .option("--start <type>", "the workflow to start")
      .option("--queue <queue>", "the task queue to start it on")
      .option("--activity", "the type is a single activity")
      .option("--signal <name>", "the signal to send instead")
      .option("--id-from <field>", "the field of the body that holds the workflow id (default: the message_id)")
      .option("--no-id", "accept a message without an id, which a redelivery then repeats"),
    ["current"],
    ingest,
  );
}

function worker(flags: WorkerFlags & Globals, module: string): Promise<void> {
  const { queue, concurrency } = flags;
  return work(flags, async (logger) => {
    survive(logger);
    const definitions = await loadModule(module);
    return (app) => app.startWorker({ ...definitions, queue, concurrency });
  });
}

function bridge(flags: WorkerFlags & Globals & { amqpQueue: string }): Promise<void> {
  const { queue, amqpQueue, concurrency } = flags;
  return work(flags, async () => {
    const { startBridge } = await import("../amqp/bridge.js");
    return (app) => startBridge(app, { queue, amqpQueue, concurrency });
  });
}

/** `load` comes before the connection, and gives what starts the worker. */
async function work(
  flags: WorkerFlags & Globals,
  load: (logger: Logger) => Promise<(app: App) => Promise<Worker>>,
): Promise<void> {
  const grace = parseDuration("grace", flags.grace);
  const logger = processLog(flags.json);
  const start = await load(logger);
  await withApp(
    flags,
    async (app) => {
      const signal = interruption();
      let running: Worker | undefined;
      const metrics = await serveMetrics(app, flags, () => running);
      running = await start(app);
      const { buildId, current, supported } = running.identity;
      const ready = {
        workerId: running.id,
        taskQueue: running.queue,
        buildId,
        currentCompatibility: current,
        supportedCompatibilities: supported,
        status: running.status,
        metricsUrl: metrics?.url ?? null,
      };
      show(flags, ready, () => [
        `Worker ready: queue ${quote(ready.taskQueue)}, build ${quote(buildId)}, families ${supported.map(quote).join(", ")}${ready.status === "draining" ? "; drained, so it takes nothing until resumed" : ""}.`,
      ]);
      if (metrics) logger.info({ url: metrics.url }, "Serving /metrics, /api/ready and /api/live");
      await aborted(signal);
      logger.info({ grace: flags.grace }, "Stopping: running tasks get the grace to finish. A second signal forces");
      await running.stop({ grace });
      await metrics?.close();
    },
    { logger },
  );
}

async function ingest(flags: IngestFlags, amqpQueue: string): Promise<void> {
  const target = targetOf(flags);
  const { Ingest } = await import("../amqp/ingest.js");
  const logger = processLog(flags.json);
  await withApp(
    flags,
    async (app) => {
      const signal = interruption();
      const running = await Ingest.start(app, amqpQueue, target);
      const { queue, rejectedQueue } = running;
      show(flags, { amqpQueue: queue, rejectedQueue }, () => [
        `Ingest ready: reading ${quote(queue)}. What it cannot use goes to ${quote(rejectedQueue)}.`,
      ]);
      await aborted(signal);
      logger.info({}, "Stopping");
      await running.stop();
    },
    { logger },
  );
}

function targetOf({ start, queue, activity, signal, idFrom, id }: IngestFlags): Target {
  if (start !== undefined && queue !== undefined && signal === undefined) {
    return { start, queue, kind: activity ? "activity" : "workflow", idFrom, noId: !id };
  }
  if (signal !== undefined && idFrom !== undefined && (start ?? queue ?? activity) === undefined) {
    return { signal, idFrom };
  }
  throw invalid("Give either --start TYPE with --queue Q, or --signal NAME with --id-from FIELD.");
}

async function serveMetrics(
  app: App,
  { metricsHost, metricsPort }: WorkerFlags,
  worker: () => Worker | undefined,
): Promise<Server | undefined> {
  if (metricsPort === undefined) return undefined;
  const { startMetricsServer } = await import("../http/monitoring.js");
  return startMetricsServer(app, { host: metricsHost, port: metricsPort, worker });
}

async function serve(flags: ServeFlags, logger: Logger, local?: ServiceUrls): Promise<void> {
  const { checkAccess, startServer } = await import("../http/server.js");
  checkAccess(readSettings(flags), flags.host);
  return withApp(
    flags,
    async (app) => {
      const signal = interruption();
      const { url, close } = await startServer(app, { host: flags.host, port: flags.port });
      const { namespace } = app.settings;
      show(flags, { url, namespace, ...local }, () => [
        `Kinroute is ready on ${url}`,
        ...fields({ Namespace: namespace, MongoDB: local?.mongoUrl, RabbitMQ: local?.amqpUrl }),
      ]);
      await aborted(signal);
      logger.info({}, "Stopping");
      await close();
    },
    // It saves starts, signals and results without RabbitMQ, and is where operators look during an outage.
    { logger, brokerOptional: true },
  );
}

async function dev(flags: ServeFlags): Promise<void> {
  // The services take seconds to start, so a bad setting is refused first.
  readSettings(flags);
  if (runningDev()) {
    throw new KinrouteError("unavailable", '"kinroute dev" is already running. Use that one, or stop it first.');
  }
  if (flags.host === undefined && (await accepts(flags.port))) {
    throw new KinrouteError("unavailable", `Port ${flags.port} is in use. Choose another with --port.`);
  }
  const logger = processLog(flags.json);
  const log = (message: string): void => logger.info({}, message);
  const { startServices } = await import("../dev/services.js");
  const { mongoUrl, amqpUrl, source, stop } = await startServices({ ...flags, dataDir: devDataDir(), log });
  try {
    const urls = { mongoUrl, amqpUrl };
    const forget = recordDev(urls);
    // The user's own URLs may hold passwords.
    await serve({ ...flags, ...urls }, logger, source === "settings" ? undefined : urls).finally(forget);
  } finally {
    await stop();
  }
}
