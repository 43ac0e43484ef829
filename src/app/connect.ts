import { hostname } from "node:os";
import { destination, pino } from "pino";
import { openRabbitBroker } from "../broker/rabbit/index.js";
import { KinrouteError } from "../core/errors.js";
import { checkBothOrNeither, checkOptions } from "../core/options.js";
import { runningDev } from "../dev/state.js";
import { systemHost } from "../runtime/host.js";
import { openMongoStore } from "../store/mongo/index.js";
import { App } from "./app.js";
import { type ConnectOptions, readSettings, SETTING_KEYS, type Settings } from "./settings.js";
import { VARIABLES, warnOfUnknownVariables } from "./variables.js";

export async function connect(options: ConnectOptions = {}): Promise<App> {
  checkOptions("connect", options, [...SETTING_KEYS, "logger", "source", "brokerOptional"]);
  const log = options.logger ?? pino({ name: "kinroute", level: "warn" }, destination(2));
  warnOfUnknownVariables(log);
  const settings = readSettings(options);
  const { namespace } = settings;
  const { url, urls } = serviceUrls(settings);
  const store = openMongoStore({ url, namespace });
  const broker = openRabbitBroker({ urls, namespace, log, optional: options.brokerOptional });
  const opened = await Promise.allSettled([store, broker]);
  if (opened.some(({ status }) => status === "rejected")) {
    await Promise.all(opened.map((service) => service.status === "fulfilled" && service.value.close()));
  }
  const source = options.source ?? `${hostname()} pid ${process.pid}`;
  return new App({ store: await store, broker: await broker, host: systemHost(log) }, settings, source);
}

function serviceUrls({ mongoUrl, amqpUrls }: Settings): { url: string; urls: string[] } {
  checkBothOrNeither(mongoUrl, amqpUrls[0]);
  if (mongoUrl) return { url: mongoUrl, urls: amqpUrls };
  const dev = runningDev();
  if (dev) return { url: dev.mongoUrl, urls: [dev.amqpUrl] };
  const message = `No MongoDB and RabbitMQ to connect to. Run "kinroute dev" in another terminal, or set ${VARIABLES.mongoUrl} and ${VARIABLES.amqpUrl}.`;
  throw new KinrouteError("no_services", message);
}
