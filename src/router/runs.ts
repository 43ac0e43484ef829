import { cancelActivityRun } from "../core/activity-run.js";
import { checkChain, checkSameType } from "../core/chains.js";
import type { Draft } from "../core/draft.js";
import { beginRun, type RunSpec } from "../core/effects.js";
import type { Formatted } from "../core/format.js";
import type { ActivityPolicy, Payload, Run } from "../core/model.js";
import { limitOf, requireKey } from "../core/permits.js";
import { type Destination, reset } from "../core/reset.js";
import { planReset, type ResetPlan, type ResetPoint } from "../core/reset-plan.js";
import type { RunState } from "../core/run-state.js";
import * as rules from "../core/runs.js";
import { carry, receiptOf, signal } from "../core/signals.js";
import type { Tags } from "../core/tags.js";
import { traceStart } from "../runtime/traces.js";
import type { Committer } from "./committer.js";
import type { Context } from "./context.js";
import type { Deliveries } from "./deliveries.js";
import { type Operation, ownerOf, type Reads } from "./operation.js";
import type { Post } from "./post.js";
import type { Registry } from "./registry.js";

export interface StartRequest extends Omit<RunSpec, "runId" | "workflowId">, Formatted {
  workflowId?: string;
  policy?: ActivityPolicy;
  tags?: Tags;
  /** The family that the start names, and that of the starting process. */
  family?: string;
  starter?: string;
  reuse?: boolean;
  delayMs?: number;
  /** For its span: the parent, where that is not the active span, and the build of the starting process. */
  traceparent?: string;
  buildId?: string;
}

interface Changed {
  run: Run;
  changed: boolean;
}

/** Calls on a run. Their arguments are already checked. */
export class RunCalls {
  private readonly context: Context;
  private readonly committer: Committer;
  private readonly post: Post;
  private readonly registry: Registry;
  private readonly deliveries: Deliveries;

  constructor(context: Context, committer: Committer, post: Post, registry: Registry, deliveries: Deliveries) {
    this.context = context;
    this.committer = committer;
    this.post = post;
    this.registry = registry;
    this.deliveries = deliveries;
  }

  /** Repeating it with the same `runId` finds its own run, even a closed one with `reuse`. */
  async start(request: StartRequest, runId = this.context.host.id()): Promise<{ run: Run; created: boolean }> {
    const { workflowId = runId, reuse } = request;
    const trace = traceStart(request.type, request.traceparent);
    const started = await this.committer.submit({
      workflowId,
      bytes: request.input?.length,
      anyFormat: !reuse,
      run: () => (reuse ? "fresh" : "guess"),
      apply: async (draft, reads) => {
        const existing = draft.state?.run;
        const own = existing?.start.chainId === runId;
        if (existing && (own || !reuse || existing.status === "running")) {
          checkSameType(existing, request);
          return { run: existing, created: own };
        }
        return {
          run: await this.begin(draft, reads, request, { workflowId, runId }, trace.traceparent),
          created: true,
        };
      },
    });
    if (started.created) trace.end(started.run, request.buildId);
    return started;
  }

  /** Pins a new run, and begins it. */
  async begin(
    draft: Draft,
    reads: Reads,
    request: StartRequest,
    { workflowId, runId }: Pick<Run, "workflowId" | "runId">,
    traceparent: string | undefined,
  ): Promise<Run> {
    const { kind, type, queue, input, family, starter, format, tags, delayMs } = request;
    const spec = { workflowId, runId, kind, type, queue, input, priority: request.priority };
    // A start by name has no definition to take a limit from.
    const declared = request.policy?.stated && (await this.registry.queue(draft, reads, queue));
    const limit = limitOf(declared, request);
    requireKey(type, limit, input);
    const policy = limit ? ({ ...request.policy, limit } as ActivityPolicy) : request.policy;
    const pinned = await this.registry.pin(draft, reads, spec, { request: family, starter });
    return beginRun(draft, spec, { origin: "start", policy, format, tags, traceparent, ...pinned }, delayMs).run;
  }

  /** With `chainId`, a later use of the workflow id is not reached. */
  signal(workflowId: string, name: string, input: Payload, requestId?: string, chainId?: string): Promise<Run> {
    const receiptIn = requestId ? (chain: string): string => receiptOf(chain, requestId) : undefined;
    return this.post.send({ workflowId, chainId, input, receiptIn }, (draft, state) => {
      checkChain(state.run, chainId);
      signal(draft, state, { name, input, requestId });
    });
  }

  /**
   * A terminate returns once the run's children, and theirs, have been reached too. With `only`, a run that does not
   * pass it at the instant of the change is not touched.
   */
  async end(
    how: "cancel" | "terminate",
    workflowId: string,
    { only, chainId, taskId }: { only?: (run: Run) => boolean; chainId?: string; taskId?: string } = {},
  ): Promise<Changed> {
    const answer = await this.onRun(
      workflowId,
      { taskIds: taskId ? [taskId] : undefined },
      async (draft, state, reads) => {
        checkChain(state.run, chainId);
        if (only && !only(state.run)) return { run: state.run, changed: false, messages: [] };
        // The cancel of a single activity depends on its task, whose id only the run tells.
        const [needed] = how === "cancel" && state.run.kind === "activity" ? state.openTaskIds() : [];
        if (needed && needed !== taskId) return { needed };
        const task = needed ? draft.task(needed) : undefined;
        const changed = task
          ? cancelActivityRun(draft, state, task, await ownerOf(this.context.store, task, reads))
          : (how === "cancel" ? rules.cancel : rules.terminate)(draft, state);
        return { run: state.run, changed, messages: draft.created() };
      },
    );
    if (answer.needed !== undefined) return this.end(how, workflowId, { only, chainId, taskId: answer.needed });
    await this.deliveries.delivered(answer.messages);
    return { run: answer.run, changed: answer.changed };
  }

  /** With `only`, just that run is retried, and not one that has taken its id since. */
  async retry(workflowId: string, family?: string, only?: string): Promise<Changed> {
    const runId = this.context.host.id();
    const attempt = (need: "fresh" | "whole"): Promise<Changed | undefined> =>
      this.onRun(workflowId, { run: () => need }, (draft, state) => {
        if ((only ?? state.run.runId) !== state.run.runId) return { run: state.run, changed: false };
        // Only its history has the signals that it left.
        if (state.run.unreadSignals && need !== "whole") return undefined;
        const next = rules.retry(draft, state, runId, family);
        carry(draft, state, next, state.run.unreadSignals ? state.unreadSignals : []);
        return { run: next.run, changed: true };
      });
    return (await attempt("fresh")) ?? ((await attempt("whole")) as Changed);
  }

  /**
   * Gives nothing if the run has been followed, if it has closed since its children were looked at, or if more of it would be
   * kept than the `verified` events.
   */
  reset(
    { workflowId, runId, status }: Run,
    point: ResetPoint,
    { verified, bytes, ...destination }: Destination & { verified: number; bytes: number },
  ): Promise<{ run: Run; plan: ResetPlan } | undefined> {
    return this.committer.submit({
      workflowId,
      bytes,
      run: () => "whole",
      apply(draft) {
        const { state } = draft;
        const plan = state?.run.runId === runId && state.run.status === status && planReset(state, point);
        if (!state || !plan || "reason" in plan || plan.cut > verified) return undefined;
        return { run: reset(draft, state, plan, destination).run, plan };
      },
    });
  }

  async move(verified: RunState, to: string, replayed = verified.events.length): Promise<rules.MoveVerdict> {
    const { workflowId, runId, kind } = verified.run;
    const { length } = verified.events;
    // A worker reads the history for itself, and may have replayed another length of it.
    if (kind === "workflow" && replayed !== length) return "history_changed";
    const taskIds = verified.openTaskIds();
    return this.onRun(workflowId, { taskIds }, (draft, state) => rules.move(draft, state, { runId, length }, to));
  }

  private onRun<T>(
    workflowId: string,
    more: Partial<Pick<Operation<T>, "taskIds" | "run">>,
    apply: (draft: Draft, state: RunState, reads: Reads) => T | Promise<T>,
  ): Promise<T> {
    return this.committer.submit({
      workflowId,
      run: () => "fresh",
      ...more,
      apply: (draft, reads) => {
        if (!draft.state) throw rules.runNotFound(workflowId);
        return apply(draft, draft.state, reads);
      },
    });
  }
}
