import { splitAmqpUrls } from "../broker/rabbit/address.js";
import { dropTopology } from "../broker/rabbit/drop.js";
import { checkName } from "../core/names.js";
import { dropCollections } from "../store/mongo/drop.js";
import type { ServiceUrls } from "./state.js";

/** Deletes all that a namespace has in both services, for good. Close its apps first. */
export async function dropNamespace({ mongoUrl, amqpUrl }: ServiceUrls, name: string): Promise<void> {
  const namespace = checkName("namespace", name);
  await dropCollections(mongoUrl, namespace, (routes) => dropTopology(splitAmqpUrls(amqpUrl), namespace, routes));
}
