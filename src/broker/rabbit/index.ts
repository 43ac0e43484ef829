import { setTimeout as sleep } from "node:timers/promises";
import { KINDS, type Lane, type Route } from "../../core/model.js";
import { invalid } from "../../core/names.js";
import type { Logger } from "../../runtime/host.js";
import type { Broker } from "../broker.js";
import { queueName } from "../names.js";
import type { PlainBroker } from "../plain.js";
import { parseAddress } from "./address.js";
import { unavailable } from "./channel.js";
import type { Guard } from "./consumers.js";
import type { Listeners } from "./notices.js";
import type { ConnectionPair } from "./pair.js";
import { Reconnector } from "./reconnector.js";
import { declareRoute, readDepth, removeRoute } from "./topology.js";

/**
 * RabbitMQ 3 looks for a deleted queue again for a moment. If it finds one, it moves the old consumers there without
 * telling them, and then withholds their deliveries for good. So a missing queue is left missing for this long.
 */
const REDECLARE_PAUSE_MS = 250;

export interface RabbitOptions {
  /** Nodes of one cluster. */
  urls: string[];
  namespace: string;
  log: Logger;
  /** When no node can be reached, warn and keep trying instead of rejecting. */
  optional?: boolean;
}

export async function openRabbitBroker({
  urls,
  namespace,
  log,
  optional = false,
}: RabbitOptions): Promise<Broker & PlainBroker> {
  if (urls.length === 0) throw invalid("No RabbitMQ URL was given.");
  const listeners: Listeners = new Map();
  const guard: Guard = (run) => {
    try {
      if (!reconnector.closed) run();
    } catch (err) {
      log.error({ err }, "Handling a message from RabbitMQ failed.");
    }
  };
  const reconnector = new Reconnector(urls.map(parseAddress), { namespace, listeners, guard }, log);
  await reconnector.open(optional);

  function pair(): ConnectionPair {
    if (!reconnector.pair)
      throw unavailable(reconnector.closed ? "the connection was closed" : "there is no connection");
    return reconnector.pair;
  }

  async function depth(lane: Lane): Promise<number | undefined> {
    return pair().depths.run((channel) => readDepth(channel, queueName(namespace, lane)));
  }

  async function declare(route: Route): Promise<void> {
    // The route's other queue may go missing during the pause, and then needs its own.
    for (let known = 0; pair().version3; ) {
      const depths = await Promise.all(KINDS.map((kind) => depth({ ...route, kind })));
      const missing = depths.filter((each) => each === undefined).length;
      if (missing <= known) break;
      known = missing;
      await sleep(REDECLARE_PAUSE_MS);
    }
    await pair().topology.run((channel) => declareRoute(channel, namespace, route));
  }

  return {
    queueName: (lane) => queueName(namespace, lane),
    declare,
    remove: async (route) => pair().topology.run((channel) => removeRoute(channel, namespace, route)),
    publish: async (hints) => (hints.length === 0 ? [] : pair().publisher.publish(hints)),
    consume: async (lane, consumer) => pair().consumers.consume(queueName(namespace, lane), consumer),
    depth,
    announce(topic, items) {
      if (items.length > 0 && reconnector.pair?.publisher.alarm === undefined)
        reconnector.pair?.notices.announce(topic, items);
    },
    async listen(topic, onNotice, until) {
      listeners.set(topic, (listeners.get(topic) ?? new Set()).add(onNotice));
      until?.addEventListener("abort", () => listeners.get(topic)?.delete(onNotice));
      await reconnector.pair?.notices.bind();
    },
    plain: () => pair().plain,
    status() {
      const alarm = reconnector.pair?.publisher.alarm;
      return { connected: reconnector.pair !== undefined, ...(alarm !== undefined && { alarm }) };
    },
    close: () => reconnector.close(),
  };
}
