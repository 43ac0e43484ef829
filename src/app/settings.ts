import { splitAmqpUrls } from "../broker/rabbit/address.js";
import { type Duration, parseDuration } from "../core/duration.js";
import type { IdentityOptions } from "../core/families.js";
import { checkFamily, checkName } from "../core/names.js";
import { LEAST_RETENTION_MS } from "../core/retention.js";
import type { Timing } from "../router/context.js";
import type { Logger } from "../runtime/host.js";

/** Each falls back to its variable in `VARIABLES`, then to its default. */
export interface ConnectOptions extends IdentityOptions {
  /** Default: that of a running `kinroute dev`. */
  mongoUrl?: string;
  /** The nodes of a cluster go in a list, or in one string with commas between. */
  amqpUrl?: string | string[];
  /** Namespaces share nothing. Default `default`. */
  namespace?: string;
  /** Default 30s. */
  lease?: Duration;
  /** How long without a heartbeat makes a worker stale. Default 30s. */
  workerTtl?: Duration;
  /** The least time for which the namespace keeps closed runs. Default: as it is stored, at first 30d. */
  retention?: Duration;
  operatorToken?: string;
  workerToken?: string;
  /** Default: warnings and errors as JSON on stderr. */
  logger?: Logger;
  /** Names this process in the audit trail. Default: its host and process id. */
  source?: string;
  /** Connects even while RabbitMQ is away. Changes are saved, and their tasks offered once it is back. */
  brokerOptional?: boolean;
}

export const VARIABLES = {
  mongoUrl: "KINROUTE_MONGO_URL",
  amqpUrl: "KINROUTE_AMQP_URL",
  namespace: "KINROUTE_NAMESPACE",
  buildId: "KINROUTE_BUILD_ID",
  current: "DW_V2_CURRENT_COMPATIBILITY",
  supported: "DW_V2_SUPPORTED_COMPATIBILITIES",
  lease: "KINROUTE_LEASE",
  workerTtl: "KINROUTE_WORKER_TTL",
  retention: "KINROUTE_RETENTION",
  operatorToken: "KINROUTE_OPERATOR_TOKEN",
  workerToken: "KINROUTE_WORKER_TOKEN",
} as const;

export const SETTING_KEYS = Object.keys(VARIABLES) as (keyof typeof VARIABLES)[];

export interface Settings extends Timing, IdentityOptions {
  mongoUrl?: string;
  amqpUrls: string[];
  namespace: string;
  operatorToken?: string;
  workerToken?: string;
}

/** Below this, a heartbeat or a renewal could not keep up. */
const LEAST_MS = 100;

export function readSettings(options: ConnectOptions, env: NodeJS.ProcessEnv = process.env): Settings {
  // A value from a .env file or a secret often ends in a line break, and an empty one means unset.
  const get = <K extends keyof typeof VARIABLES>(key: K): ConnectOptions[K] | string | undefined =>
    [options[key], env[VARIABLES[key]]]
      .map((value) => (typeof value === "string" ? value.trim() : value))
      .find((value) => value !== undefined && value !== "") as ConnectOptions[K];
  const current = get("current");
  const retention = get("retention");
  return {
    mongoUrl: get("mongoUrl"),
    amqpUrls: [get("amqpUrl") ?? []].flat().flatMap(splitAmqpUrls),
    namespace: checkName("namespace", get("namespace") ?? "default"),
    buildId: get("buildId"),
    current: current && checkFamily("current family", current),
    supported: get("supported"),
    leaseMs: parseDuration("lease", get("lease") ?? "30s", LEAST_MS),
    workerTtlMs: parseDuration("worker TTL", get("workerTtl") ?? "30s", LEAST_MS),
    retentionMs: retention === undefined ? undefined : parseDuration("retention", retention, LEAST_RETENTION_MS),
    operatorToken: get("operatorToken"),
    workerToken: get("workerToken"),
  };
}
