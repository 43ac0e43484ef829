// Named checks. Those about work are made from the fleet view, so they cannot disagree with it.
import { z } from "zod";
import type { Broker } from "../broker/broker.js";
import { toFailure } from "../core/errors.js";
import { printable, quote } from "../core/names.js";
import type { Router } from "../router/router.js";
import { sleep } from "../runtime/host.js";
import type { FleetView, RouteView } from "./fleet.js";
import { text, view } from "./schema.js";

const severity = z.enum(["ok", "warning", "error"]);
const HealthCheck = z.object({
  name: z.enum([
    "mongodb",
    "broker",
    "sweeper",
    "dead_tasks",
    "diverged_replays",
    "workflow_bugs",
    "mixed_builds",
    "worker_compatibility",
  ]),
  status: severity,
  message: text,
});
type HealthCheck = z.infer<typeof HealthCheck>;

export const Health = view("Health", {
  /** That of the worst check. */
  status: severity,
  checks: z.array(HealthCheck),
});
export type Health = z.infer<typeof Health>;

type Verdict = Omit<HealthCheck, "name">;

/** Three rounds of the sweeper's slowest duty. */
const SWEEPER_LATE_MS = 30_000;
const ALARM_ANSWER_MS = 100;
const ROUTES_NAMED = 3;

const ok = (message: string): Verdict => ({ status: "ok", message });
const warning = (message: string): Verdict => ({ status: "warning", message });
const error = (message: string): Verdict => ({ status: "error", message });

/** RabbitMQ tells only those who publish about an alarm. No task queue has an empty name, so nobody acts on this. */
export function probeForAlarm(broker: Broker): void {
  broker.announce("fleet", [""]);
}

/** Never rejects: what cannot be read is a failed check. */
export async function checkHealth(router: Router, reading: Promise<FleetView>): Promise<Health> {
  const { broker, host } = router.context;
  probeForAlarm(broker);
  const [fleet] = await Promise.allSettled([reading, sleep(host, ALARM_ANSWER_MS)]);
  const ofFleet = (check: (view: FleetView) => Verdict): Verdict =>
    fleet.status === "fulfilled" ? check(fleet.value) : error("Unknown, since MongoDB cannot be read.");
  const ofRoutes = (check: (routes: RouteView[]) => Verdict): Verdict => ofFleet(({ routes }) => check(routes));
  const checks: HealthCheck[] = [
    {
      name: "mongodb",
      ...(fleet.status === "fulfilled" ? ok("MongoDB answers.") : error(toFailure(fleet.reason).message)),
    },
    { name: "broker", ...brokerVerdict(broker) },
    { name: "sweeper", ...sweeperVerdict(router.sweeper.behindMs) },
    { name: "dead_tasks", ...ofRoutes(deadVerdict) },
    { name: "diverged_replays", ...ofRoutes(divergedVerdict) },
    { name: "workflow_bugs", ...ofRoutes(bugVerdict) },
    { name: "mixed_builds", ...ofFleet(mixedVerdict) },
    { name: "worker_compatibility", ...ofRoutes(compatibilityVerdict) },
  ];
  const worst = (["error", "warning"] as const).find((status) => checks.some((check) => check.status === status));
  return { status: worst ?? "ok", checks };
}

function brokerVerdict(broker: Broker): Verdict {
  const { connected, alarm } = broker.status();
  const effect = "Changes are saved, and their tasks are offered once that is over.";
  if (!connected) return error(`There is no connection to RabbitMQ. ${effect}`);
  if (alarm !== undefined) return error(`RabbitMQ has raised an alarm (${printable(alarm)}). ${effect}`);
  return ok("RabbitMQ is connected, and reports no alarm.");
}

function sweeperVerdict(behindMs: number | undefined): Verdict {
  if (behindMs === undefined) return ok("This process runs no sweeper; every worker and server does.");
  if (behindMs <= SWEEPER_LATE_MS) return ok("The sweeper is up to date.");
  return warning(`A duty of the sweeper has not succeeded for ${Math.round(behindMs / 1000)} s. The log says why.`);
}

function deadVerdict(routes: RouteView[]): Verdict {
  const dead = listTasks(routes, "deadTasks", "dead", locate);
  return dead ? warning(`${dead} List them: kinroute tasks --state dead`) : ok("No task is dead.");
}

function divergedVerdict(routes: RouteView[]): Verdict {
  const diverged = listTasks(routes, "divergedTasks", "held up by a diverged replay", locate);
  return diverged ? warning(`${diverged} "kinroute explain <id>" names the step.`) : ok("No replay diverges.");
}

function bugVerdict(routes: RouteView[]): Verdict {
  const held = listTasks(routes, "workflowBugTasks", "held up by a bug in workflow code", locate);
  return held ? warning(`${held} "kinroute explain <id>" shows the stack.`) : ok("No bug holds a run.");
}

function mixedVerdict({ mixedBuilds }: FleetView): Verdict {
  return mixedBuilds.length > 0
    ? warning(mixedBuilds.map(({ message }) => message).join(" "))
    : ok("The workers of each build have the same code.");
}

function compatibilityVerdict(routes: RouteView[]): Verdict {
  const blocked = listTasks(routes, "blockedTasks", "blocked by no_compatible_worker", explainGap);
  if (blocked) return warning(blocked);
  const asleep = routes.filter((route) => route.status !== "covered" && route.openRuns > 0);
  if (asleep.length === 0) return ok("No work is blocked.");
  return ok(`No work is blocked yet, but open runs have no worker. ${listRoutes(asleep, explainGap)}`);
}

function locate({ taskQueue, compatibility }: RouteView): string {
  return `See family ${quote(compatibility)} on queue ${quote(taskQueue)}.`;
}

function explainGap({ cause, message, remedy }: RouteView): string {
  return `[${cause}] ${message} ${remedy}`;
}

function listTasks(
  routes: RouteView[],
  field: "deadTasks" | "divergedTasks" | "workflowBugTasks" | "blockedTasks",
  state: string,
  describe: (route: RouteView) => string,
): string | undefined {
  const affected = routes.filter((route) => route[field] > 0).sort((a, b) => b[field] - a[field]);
  const count = affected.reduce((sum, route) => sum + route[field], 0);
  if (count === 0) return undefined;
  return `${count} ${count === 1 ? "task is" : "tasks are"} ${state}. ${listRoutes(affected, describe)}`;
}

function listRoutes(routes: RouteView[], describe: (route: RouteView) => string): string {
  const more = routes.length - ROUTES_NAMED;
  const rest = more > 0 ? [`("kinroute status" shows ${more} more.)`] : [];
  return [...routes.slice(0, ROUTES_NAMED).map(describe), ...rest].join(" ");
}
