import { splitAmqpUrls } from "../broker/rabbit/address.js";
import { KinrouteError } from "../core/errors.js";
import { checkBothOrNeither } from "../core/options.js";
import { cleanSetting, firstSet } from "../core/written.js";
import { type Binaries, condaBinaries, type Log, pathBinaries } from "./binaries.js";
import { loadTestcontainers, startContainers } from "./containers.js";
import { type Started, startLocal } from "./local.js";
import type { ServiceUrls } from "./state.js";

export interface Services extends Started {
  source: "settings" | "PATH" | "conda-forge" | "Testcontainers";
}

/** The URLs default to their variables. */
export interface ServicesOptions extends Partial<ServiceUrls> {
  /** Keeps the data between starts. Without it, `stop` removes the data. */
  dataDir?: string | undefined;
  log: Log;
}

const NO_SERVICES = `MongoDB and RabbitMQ are not available. Any one of these provides them:
  - set KINROUTE_MONGO_URL (a replica set) and KINROUTE_AMQP_URL
  - put mongod and rabbitmq-server on PATH
  - put micromamba, mamba or conda on PATH, to have them installed from conda-forge
  - start Docker and run: npm install --save-dev testcontainers`;

/** Gets a MongoDB replica set and a RabbitMQ from the first source that has both. */
export async function startServices({ dataDir, log, ...urls }: ServicesOptions): Promise<Services> {
  const mongoUrl = cleanSetting("MongoDB URL", firstSet(urls.mongoUrl, process.env.KINROUTE_MONGO_URL));
  const amqpUrl = firstSet(urls.amqpUrl, process.env.KINROUTE_AMQP_URL);
  checkBothOrNeither(mongoUrl, amqpUrl);
  if (mongoUrl && amqpUrl) {
    log("Using the MongoDB and RabbitMQ of KINROUTE_MONGO_URL and KINROUTE_AMQP_URL");
    return { mongoUrl, amqpUrl: splitAmqpUrls(amqpUrl).join(), source: "settings", stop: async () => {} };
  }

  async function start(source: Services["source"], starter: () => Promise<Started>): Promise<Services> {
    log(`Starting MongoDB and RabbitMQ from ${source}`);
    return { ...(await starter()), source };
  }
  const onPath = pathBinaries();
  if (onPath) return start("PATH", () => startLocal(onPath, dataDir, log));
  const fromConda = await condaBinaries(log);
  if (fromConda) return start("conda-forge", () => startLocal(fromConda, dataDir, log));
  // Last, because looking for an engine calls every socket where one may be.
  const testcontainers = await loadTestcontainers();
  if (testcontainers) return start("Testcontainers", () => startContainers(testcontainers, dataDir));
  throw new KinrouteError("no_services", NO_SERVICES);
}

/** The programs themselves, for whoever starts more than the usual pair. */
export async function findBinaries(log: Log): Promise<Binaries> {
  const binaries = pathBinaries() ?? (await condaBinaries(log));
  if (binaries) return binaries;
  const message = "This needs mongod and rabbitmq-server on PATH, or micromamba, mamba or conda to install them.";
  throw new KinrouteError("no_services", message);
}
