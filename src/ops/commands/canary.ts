import { z } from "zod";
import { parseDuration } from "../../core/duration.js";
import { parseSteps, planOf } from "../../core/rollout/record.js";
import { awaitArrival } from "../arrival.js";
import { abortRollout, beginOrFind, describeRollout, follow, readRollout } from "../canary.js";
import { RolloutBrief, RolloutView, rolloutBrief } from "../canary-view.js";
import { command } from "../command.js";
import { dryRun, duration, name, obeying, optional } from "../fields.js";
import { RolledBack, rollBackQueue } from "../rollback.js";
import { note, view } from "../schema.js";

const steps = z.union([z.string(), z.array(z.number())]).transform(obeying(parseSteps));

export const rollout = command({
  summary: "Give a build a rising share of new runs, and promote it or roll it back by how they go",
  endpoint: ["POST /api/task-queues/{queue}/rollout", "beginRollout"],
  args: ["queue", "buildId"],
  input: {
    queue: name,
    buildId: name.describe("a build with a family of its own"),
    steps: optional(steps, "its shares of new runs, in percent; default 5,25,100"),
    bake: optional(duration, "how long each step lasts at least; default 10m"),
    timeout: optional(
      duration,
      "end as inconclusive after this long; default 2h, or twice the time that the steps bake",
    ),
    move: optional(z.boolean(), "have the open runs that replay follow the verdict"),
    wait: optional(z.boolean(), "wait for the verdict, and exit 0 only if the build is promoted"),
  },
  ownTimeout: true,
  output: RolloutView,
  refusals: [
    "unknown_queue",
    "unknown_build",
    "same_family",
    "rollout_running",
    "no_active_worker",
    "incomplete_build",
    "uncounted",
  ],
  audit: ["queue", "buildId", "steps", "bake", "timeout", "move", "wait"],
  progress: "runs on the build",
  check: ({ timeout }) => void (timeout === undefined || parseDuration("timeout", timeout, 1)),
  no: ({ status }, { wait }) => status !== "promoted" && (wait === true || status !== "running"),
  async run({ queue, buildId, steps, bake, timeout, move, wait }, call) {
    await awaitArrival({ ...call, onProgress: undefined }, queue, buildId);
    const found = await beginOrFind(call, queue, buildId, planOf({ steps, bakeMs: bake, timeoutMs: timeout, move }));
    return describeRollout(call.router, wait ? await follow(call, found) : found);
  },
});

export const rollouts = [
  command({
    summary: "Show a queue's latest rollout, with its evidence",
    endpoint: ["GET /api/task-queues/{queue}/rollout", "readRollout"],
    args: ["queue"],
    input: { queue: name.describe("a task queue") },
    output: RolloutView,
    refusals: ["unknown_queue", "no_rollout"],
    watch: true,
    run: async ({ queue }, { router }) => describeRollout(router, await readRollout(router, queue)),
  }),
  command({
    summary: "List the latest rollout of every queue",
    endpoint: ["GET /api/rollouts", "listRollouts"],
    input: {},
    output: view("Rollouts", { rollouts: z.array(RolloutBrief), note }),
    watch: true,
    async run(_, { router }) {
      const found = (await router.context.store.briefRollouts()).sort((a, b) => b.startedAt - a.startedAt);
      return { rollouts: found.map(rolloutBrief), ...(found.length === 0 && { note: "No queue has had a rollout." }) };
    },
  }),
] as const;

export const abort = command({
  summary: "Stop a queue's rollout: the build gets no more new runs, and finishes those that it has",
  endpoint: ["POST /api/task-queues/{queue}/rollout/abort", "abortRollout"],
  args: ["queue"],
  input: { queue: name },
  output: RolloutView,
  refusals: ["unknown_queue", "no_rollout"],
  audit: ["queue"],
  run: async ({ queue }, call) => describeRollout(call.router, await abortRollout(call, queue)),
});

export const rollback = command({
  summary: "Send new runs back to the family that had them before, resume its builds and drain the newer ones",
  endpoint: ["POST /api/task-queues/{queue}/rollback", "rollBack"],
  args: ["queue"],
  input: { queue: name, dryRun },
  output: RolledBack,
  refusals: ["unknown_queue", "no_earlier_family"],
  audit: ["queue"],
  run: ({ queue }, call) => rollBackQueue(call, queue),
});
