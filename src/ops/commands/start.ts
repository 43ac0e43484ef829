import { z } from "zod";
import { KINDS, type Kind, type Run } from "../../core/model.js";
import { quote } from "../../core/names.js";
import { Loop } from "../../runtime/loop.js";
import { briefly } from "../../runtime/persist.js";
import { awaitArrival } from "../arrival.js";
import { type Call, command } from "../command.js";
import { duration, family, id, name, optional, payload, priority, tags, waiting } from "../fields.js";
import { listNames } from "../mistyped.js";
import { startRequest } from "../start-request.js";
import { diagnosisLines, RunView } from "../views.js";

const REPORT_EVERY_MS = 1250;

export const start = command({
  summary: "Start a workflow, or a single activity, by its name",
  endpoint: ["POST /api/runs", "startRun"],
  args: ["type"],
  input: {
    type: name,
    queue: name.describe("its task queue"),
    input: payload,
    id: optional(id, "its id; starting one that exists gives that run"),
    reuse: optional(z.boolean(), "start anew if the run of that id is closed"),
    family: optional(family, "pin it to this family, whatever the queue says"),
    current: optional(family, "the starter's own family, which counts where no operator manages the queue"),
    tags: optional(tags, "strings to find the run by"),
    delay: optional(duration, "pin it now, and begin it after this long, such as 30m"),
    priority: optional(priority, "whether its tasks go before or after others; default normal"),
    activity: optional(z.boolean(), "the type is an activity, where no worker of the queue says so"),
    ...waiting("it closes; exits 1 unless it completed"),
  },
  output: RunView,
  refusals: ["id_in_use"],
  progress: "seconds waited",
  no: ({ status }, { wait }) => wait === true && status !== "completed",
  async run({ type, queue, input, id, reuse, family, current, tags, priority, delay, activity, wait }, call) {
    const { router, inspector, tell, traceparent } = call;
    const { host } = router.context;
    if (!family && !current) await awaitArrival(call, queue);
    const kind = activity ? "activity" : await askKind(call, queue, type);
    const request = startRequest(
      type,
      input,
      { kind, queue, id, reuse, family, tags, priority, delay, traceparent },
      current,
    );
    const runId = host.id();
    const { run, created } = await briefly(host, () => router.runs.start(request, runId));
    if (!created) tell?.(`A run with the id ${quote(run.workflowId)} exists, so none was started.`);
    if (created && run.pinnedBy === "default") {
      tell?.(`warning: No worker has ever served queue ${quote(queue)}, so the run waits for the first one.`);
    }
    return inspector.describe(wait ? await waitFor(call, run) : run);
  },
});

/** Asks the queue's workers. A type that none of them has is started all the same: its build may be on its way. */
export async function askKind({ router, tell }: Call, queue: string, type: string): Promise<Kind> {
  const fleet = await router.registry.fleet();
  const queues = fleet.queues.map(({ name }) => name);
  if (queues.length > 0 && !queues.includes(queue)) {
    tell?.(`warning: Is the queue ${quote(queue)} mistyped? Workers have served ${listNames(queues)}.`);
  }
  const workers = fleet.workers.filter((worker) => worker.queue === queue);
  const typesOf = (kind: Kind): string[] => workers.flatMap((worker) => worker.types?.[kind] ?? []);
  const known = KINDS.find((kind) => typesOf(kind).includes(type));
  if (known || workers.length === 0) return known ?? "workflow";
  const advice = workers.every((worker) => worker.types)
    ? `They have ${listNames(KINDS.flatMap(typesOf))}.`
    : "It is taken for a workflow. For an activity in another language, add --activity.";
  tell?.(`warning: No worker of queue ${quote(queue)} lists the type ${quote(type)}. ${advice}`);
  return "workflow";
}

/** Gives the run once its chain has closed, or as it is when interrupted. */
async function waitFor(call: Call, { workflowId, start: { chainId } }: Run): Promise<Run> {
  const { router, signal, tell, onProgress } = call;
  const { host } = router.context;
  const latest = (): Promise<Run> => router.waiters.latest(workflowId, chainId);
  const began = host.elapsed();
  const told = new Set<string>();
  // Says, once each, what needs a person.
  const report = async (): Promise<void> => {
    onProgress?.(Math.round((host.elapsed() - began) / 1000));
    const shown = tell && (await call.inspector.describe(await latest()));
    if (shown?.status !== "running" || !shown.diagnosis.remedy || told.has(shown.diagnosis.code)) return;
    told.add(shown.diagnosis.code);
    tell?.(`Still waiting for ${quote(workflowId)} (${shown.diagnosis.code}).`, ...diagnosisLines(shown));
  };
  const reports = new Loop(host, "Looking at the run", () => REPORT_EVERY_MS, report);
  try {
    await router.waiters.closed(workflowId, { chainId, signal });
    return await briefly(host, latest);
  } catch (error) {
    if (!signal?.aborted) throw error;
    const run = await latest();
    if (run.status === "running") tell?.("Stopped waiting. The run itself goes on.");
    return run;
  } finally {
    await reports.stop();
  }
}
