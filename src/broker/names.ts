import type { Kind, Lane } from "../core/model.js";
import { encodeName } from "../core/names.js";
import { type Branch, branchName } from "../core/priorities.js";

/** No encoded part holds a dot, so different lanes never share a name. The longest is 222 of the 255 bytes allowed. */
export function exchangeName(namespace: string, carries: Kind | "notices"): string {
  return `kinroute.${encodeName(namespace)}.${carries}`;
}

export function routingKey(route: Branch): string {
  const branch = branchName(route);
  return `${encodeName(route.queue)}.${encodeName(route.family)}${branch && `.${branch}`}`;
}

export function queueName(namespace: string, lane: Lane): string {
  return `${exchangeName(namespace, lane.kind)}.${routingKey(lane)}`;
}
