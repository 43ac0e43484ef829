import { z } from "zod";
import { hasCode } from "../../core/errors.js";
import { KINDS, type Kind, type Run } from "../../core/model.js";
import { quote } from "../../core/names.js";
import { runNotFound } from "../../core/runs.js";
import { sleep } from "../../runtime/host.js";
import { briefly } from "../../runtime/persist.js";
import { awaitArrival } from "../arrival.js";
import { type Call, command } from "../command.js";
import { family, id, name, optional, payload, tags, waiting } from "../fields.js";
import { listNames } from "../mistyped.js";
import { startRequest } from "../start-request.js";
import { diagnosisLines, RunView } from "../views.js";

const LOOK_EVERY_MS = 1000;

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
    activity: optional(z.boolean(), "the type is an activity, where no worker of the queue says so"),
    ...waiting("it closes; exits 1 unless it completed"),
  },
  output: RunView,
  progress: "seconds waited",
  no: ({ status }, { wait }) => wait === true && status !== "completed",
  async run({ type, queue, input, id, reuse, family, current, tags, activity, wait }, call) {
    const { router, inspector, tell } = call;
    const { host } = router.context;
    if (!family && !current) await awaitArrival(call, queue);
    const kind = activity ? "activity" : await kindOf(call, queue, type);
    const request = startRequest(type, input, { kind, queue, id, reuse, family, tags }, current);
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
async function kindOf({ router, tell }: Call, queue: string, type: string): Promise<Kind> {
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

/**
 * Gives the run once its chain has closed, or as it is when interrupted. Meanwhile it says, once each, what needs a
 * person. It polls, since a waiter cannot be taken back, and a server would keep one for each caller that has left.
 */
async function waitFor(call: Call, started: Run): Promise<Run> {
  const { host } = call.router.context;
  const began = host.elapsed();
  const told = new Set<string>();
  let run = started;
  for (let pauseMs = 20; run.status === "running" && !call.signal?.aborted; ) {
    await sleep(host, pauseMs);
    pauseMs = Math.min(1.5 * pauseMs, LOOK_EVERY_MS);
    const waitedMs = host.elapsed() - began;
    try {
      run = await latestOfChain(call, run);
      if (waitedMs < LOOK_EVERY_MS || run.status !== "running") continue;
      call.onProgress?.(Math.round(waitedMs / 1000));
      const shown = call.tell && (await call.inspector.describe(run));
      if (!shown?.diagnosis.remedy || told.has(shown.diagnosis.code)) continue;
      told.add(shown.diagnosis.code);
      call.tell?.(`Still waiting for ${quote(run.workflowId)} (${shown.diagnosis.code}).`, ...diagnosisLines(shown));
    } catch (error) {
      if (!hasCode(error, "unavailable")) throw error;
    }
  }
  if (run.status === "running") call.tell?.("Stopped waiting. The run itself goes on.");
  return run;
}

/** The id may have been used again since the last look. */
async function latestOfChain({ router, inspector }: Call, known: Run): Promise<Run> {
  const current = await inspector.currentRun(known.workflowId);
  if (current.start.chainId === known.start.chainId) return current;
  let run = await router.context.store.pastRun(known.runId);
  while (run?.nextRunId) run = await router.context.store.pastRun(run.nextRunId);
  if (!run) throw runNotFound(known.workflowId);
  return run;
}
