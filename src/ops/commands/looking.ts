// The commands that only look.
import { z } from "zod";
import { WORKER_STATUSES } from "../../core/admission.js";
import { supports } from "../../core/families.js";
import { findChoice } from "../../core/names.js";
import { UNSUCCESSFUL } from "../../core/selection.js";
import { AuditView, auditView } from "../audit.js";
import { command } from "../command.js";
import { FailuresView, groupFailures } from "../failures.js";
import { choice, name, only, optional, page, runId, workflowId } from "../fields.js";
import { listRuns } from "../find.js";
import { BuildsView, buildsView, FleetView, fleetView, workerViews } from "../fleet.js";
import { HistoryView, listRunsOfId, pickRun, readHistory } from "../history.js";
import { noteIfEmpty } from "../mistyped.js";
import { readPage } from "../paging.js";
import { findNext } from "../relatives.js";
import { nextCursor, note, view } from "../schema.js";
import { listed, select } from "../selection.js";
import { RunView, WorkerView } from "../views.js";

export const status = command({
  summary: "Show every route with its coverage, and every worker; exits 1 while work is blocked",
  endpoint: ["GET /api/fleet", "readFleet"],
  input: {},
  output: FleetView,
  watch: true,
  no: ({ routes }) => routes.some((route) => route.blockedTasks > 0),
  run: async (_, { router, inspector }) => fleetView(router.context.namespace, await inspector.snapshot()),
});

const RunsView = view("Runs", { runs: z.array(RunView), nextCursor, note });

export const runs = [
  command({
    summary: "List the runs of one id: the current one, then the earlier ones",
    endpoint: ["GET /api/workflows/{id}/runs", "listRunsOfId"],
    args: ["workflowId"],
    input: { workflowId, ...page },
    output: RunsView,
    refusals: ["run_not_found"],
    async run(input, { router, inspector }) {
      const [found, nextCursor] = await listRunsOfId(router, await inspector.currentRun(input.workflowId), input);
      return { runs: await inspector.describeAll(found), nextCursor };
    },
  }),
  command({
    summary: "List the selected runs, one for each workflow id",
    endpoint: ["GET /api/workflows", "listRuns"],
    search: ["POST /api/workflows/search", "searchRuns"],
    input: { ...listed, newest: optional(z.boolean(), "the latest to close or start first, not by id"), ...page },
    output: RunsView,
    async run(input, call) {
      const selector = select(call, { ...input, from: input.family });
      const [found, nextCursor] = await listRuns(call, selector, input);
      return {
        runs: await call.inspector.describeAll(found),
        nextCursor,
        note: await noteIfEmpty(call.router, found, "run", selector),
      };
    },
  }),
] as const;

export const failures = command({
  summary: "Group the selected failed runs by type, activity and error",
  endpoint: ["GET /api/failures", "listFailures"],
  search: ["POST /api/failures/search", "searchFailures"],
  input: { ...listed, status: optional(choice(UNSUCCESSFUL), "instead of failed runs") },
  output: FailuresView,
  progress: "runs looked at",
  run: (input, call) => groupFailures(call, select(call, { ...input, from: input.family }, ["failed"])),
});

export const workers = command({
  summary: "List workers",
  endpoint: ["GET /api/workers", "listWorkers"],
  input: {
    queue: only.queue,
    family: optional(name, "only those that support this family"),
    buildId: optional(name, "only this build"),
    status: optional(choice(WORKER_STATUSES), "only this status"),
  },
  output: view("Workers", { workers: z.array(WorkerView), note }),
  async run({ queue, family, buildId, status }, { router }) {
    const workers = workerViews(await router.registry.fleet()).filter(
      (worker) =>
        (queue ?? worker.taskQueue) === worker.taskQueue &&
        (family === undefined || supports({ supported: worker.supportedCompatibilities }, family)) &&
        (buildId ?? worker.buildId) === worker.buildId &&
        (status ?? worker.status) === worker.status,
    );
    return { workers, note: await noteIfEmpty(router, workers, "worker", { queue, family, buildId }) };
  },
});

export const builds = command({
  summary: "Show a task queue's builds, and where its new runs go",
  endpoint: ["GET /api/task-queues/{queue}/build-ids", "listBuilds"],
  args: ["queue"],
  input: { queue: name },
  output: BuildsView,
  async run({ queue }, { router, inspector }) {
    const { store, workerTtlMs } = router.context;
    const [snapshot, leases] = await Promise.all([inspector.snapshot(), store.leases(queue)]);
    const answer = buildsView(snapshot, queue, leases, workerTtlMs);
    return { ...answer, note: await noteIfEmpty(router, answer.buildIds, "build", { queue }) };
  },
});

export const explain = command({
  summary: "Say what a run waits for, and what would help",
  endpoint: ["GET /api/workflows/{id}", "explainRun"],
  args: ["workflowId"],
  input: { workflowId, runId },
  output: RunView,
  refusals: ["run_not_found"],
  async run({ workflowId, runId }, { router, inspector }) {
    const current = await inspector.currentRun(workflowId);
    const run = await pickRun(router, current, runId);
    return inspector.explainRun(
      run === current ? run : { ...run, nextRunId: await findNext(router.context.store, run) },
    );
  },
});

export const history = command({
  summary: "Show a run's events, and the build behind each: all of them, unless a page is asked for",
  endpoint: ["GET /api/workflows/{id}/history", "readHistory"],
  args: ["workflowId"],
  input: { workflowId, runId, ...page },
  output: HistoryView,
  refusals: ["run_not_found"],
  run: async (input, call) => readHistory(call, await call.inspector.currentRun(input.workflowId), input),
});

export const audit = command({
  summary: "List what operators have done",
  endpoint: ["GET /api/audit", "readAudit"],
  input: { action: optional(name, "only this command"), ...page },
  output: view("Audit", { entries: z.array(AuditView), nextCursor, note }),
  async run(input, { router, actions }) {
    // A later release may have recorded an action that this one lacks.
    const action = findChoice(input.action, actions) ?? input.action;
    const [found, nextCursor] = await readPage(
      input,
      (page) => router.context.store.audit({ action }, page),
      ({ id }) => id,
    );
    const note = found.length > 0 ? undefined : `No entry matches. The actions are ${actions.join(", ")}.`;
    return { entries: found.map(auditView), nextCursor, note };
  },
});
