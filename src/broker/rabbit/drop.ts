import { KINDS, type ListedRoute } from "../../core/model.js";
import { branchesOf } from "../../core/priorities.js";
import { exchangeName } from "../names.js";
import { parseAddress } from "./address.js";
import { dial } from "./connection.js";
import { removeRoute } from "./topology.js";

const DROP_MS = 60_000;

/** Deletes the routes' queues and the namespace's exchanges, through the first node. */
export async function dropTopology([url = ""]: string[], namespace: string, routes: ListedRoute[]): Promise<void> {
  const model = await dial(parseAddress(url), "drop", AbortSignal.timeout(DROP_MS));
  try {
    // The call that failed rejects with the same error.
    const channel = (await model.createChannel()).on("error", () => {});
    for (const route of routes.flatMap(branchesOf)) await removeRoute(channel, namespace, route);
    for (const carries of [...KINDS, "notices"] as const)
      await channel.deleteExchange(exchangeName(namespace, carries));
  } finally {
    await model.close();
  }
}
