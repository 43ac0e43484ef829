// Telling a mistyped name from one that merely matches nothing.
import type { Fleet } from "../core/coverage.js";
import { KinrouteError } from "../core/errors.js";
import { namedFamilies } from "../core/families.js";
import type { Route } from "../core/model.js";
import { quote } from "../core/names.js";
import type { Router } from "../router/router.js";

export interface Names {
  queue?: string;
  family?: string;
  buildId?: string;
  type?: string;
}

const LISTED = 20;

export function listNames(names: Iterable<string>): string {
  const all = [...new Set(names)].sort();
  return all.slice(0, LISTED).map(quote).join(", ") + (all.length > LISTED ? ` and ${all.length - LISTED} more` : "");
}

function existing(fleet: Fleet, routes: Route[], queue?: string): Record<"queue" | "family" | "buildId", string[]> {
  const builds = fleet.queues.filter(({ name }) => (queue ?? name) === name).flatMap((record) => record.builds);
  return {
    queue: [...fleet.queues.map(({ name }) => name), ...routes.map((route) => route.queue)],
    family: [
      ...routes.filter((route) => (queue ?? route.queue) === route.queue).map((route) => route.family),
      ...builds.flatMap((build) => [build.current, ...namedFamilies(build)]),
    ],
    buildId: builds.map((build) => build.buildId),
  };
}

const WORDS = [
  ["queue", "unknown_queue", "task queue"],
  ["family", "unknown_family", "family"],
  ["buildId", "unknown_build", "build"],
] as const;

/** The error for the first of these names that nothing has ever had, if there is one. */
export async function findUnknown({ registry, context }: Router, names: Names): Promise<KinrouteError | undefined> {
  const [fleet, routes] = await Promise.all([registry.fleet(), context.store.routes()]);
  const known = existing(fleet, routes, names.queue);
  for (const [field, code, word] of WORDS) {
    const name = names[field];
    if (name === undefined || known[field].includes(name)) continue;
    const where = field !== "queue" && names.queue ? ` on queue ${quote(names.queue)}` : "";
    const others = known[field].length > 0 ? `Those that exist: ${listNames(known[field])}.` : "None exists yet.";
    return new KinrouteError(code, `There is no ${word} ${quote(name)}${where}. ${others}`);
  }
  return undefined;
}

/** What to say when a filter matched nothing. With `strict`, a name that does not exist is an error. */
export async function explainNothing(router: Router, what: string, names: Names, strict = false): Promise<string> {
  const unknown = await findUnknown(router, names);
  if (unknown && strict) throw unknown;
  const routes = await router.context.store.routes();
  const others = `Task queues: ${listNames(routes.map((route) => route.queue))}. Families: ${listNames(routes.map((route) => route.family))}.`;
  return unknown?.message ?? `No ${what} matches.${routes.length > 0 ? ` ${others}` : ""}`;
}

export async function noteIfEmpty(
  router: Router,
  items: unknown[],
  what: string,
  names: Names,
): Promise<string | undefined> {
  return items.length > 0 ? undefined : explainNothing(router, what, names);
}
