import { type Duration, parseDuration } from "../core/duration.js";
import type { Run } from "../core/model.js";
import { checkId, checkName } from "../core/names.js";
import { checkOptions } from "../core/options.js";
import { unwrap } from "../core/outcome.js";
import { decodePayload, encodePayload } from "../core/payload.js";
import type { Received } from "../core/received.js";
import type { Ops } from "../ops/ops.js";
import type { RunView } from "../ops/views.js";
import { type QueryRequest, query } from "../router/queries.js";
import type { Router } from "../router/router.js";
import { briefly } from "../runtime/persist.js";
import type { InputArgs } from "../workflow/context.js";
import {
  checkDefinition,
  type QueryDefinition,
  type SignalDefinition,
  type UpdateDefinition,
} from "../workflow/definitions.js";

export interface SignalOptions {
  /** A signal with a request id that this run has had in the last seven days is not applied again. */
  requestId?: string;
}

export interface UpdateOptions {
  /** An update with a request id that this run has had in the last seven days is not applied again, and gets the same answer. */
  requestId?: string;
  /** Stops waiting with `update_pending`. The update itself goes on. Default: none. */
  timeout?: Duration;
}

/** A run, through its retry runs and continuations. One from a `start` stays with those; one from `app.run` follows the id. */
export class RunHandle<O = unknown> {
  readonly id: string;
  /** Whether the `start` that gave this handle made the run, rather than found it. */
  readonly created: boolean;
  private readonly router: Router;
  private readonly ops: Ops;
  private readonly chainId: string | undefined;
  private readonly openAtMark: number | undefined;

  constructor(router: Router, ops: Ops, id: string, started?: { run: Run; created: boolean }) {
    this.router = router;
    this.ops = ops;
    this.id = id;
    this.created = started?.created ?? false;
    this.chainId = started?.run.start.chainId;
    this.openAtMark = this.created && started?.run.status === "running" ? router.waiters.mark : undefined;
  }

  /** Waits for the end of the chain. Throws `RunError` or `CancelledError` unless it completed. */
  async result(): Promise<O> {
    const { id, chainId, openAtMark } = this;
    return unwrap(id, await this.router.waiters.closed(id, { chainId, openAtMark })) as O;
  }

  signal<T>(definition: SignalDefinition<T>, ...args: InputArgs<NoInfer<T>, SignalOptions>): Promise<void>;
  signal(name: string, input?: unknown, options?: SignalOptions): Promise<void>;
  async signal(signal: SignalDefinition | string, input?: unknown, options: SignalOptions = {}): Promise<void> {
    const { name, input: payload } = this.address("signal", signal, input);
    checkOptions("signal", options, ["requestId"]);
    const { host } = this.router.context;
    const requestId = checkId("request id", options.requestId ?? host.id());
    await briefly(host, () => this.router.runs.signal(this.id, name, payload, requestId, this.chainId));
  }

  /** Asks a worker of the run's family. It writes nothing, and sees every signal and update that has returned. */
  query<I, R>(definition: QueryDefinition<I, R>, ...args: InputArgs<NoInfer<I>>): Promise<Received<R>>;
  query(name: string, input?: unknown): Promise<unknown>;
  async query(what: QueryDefinition | string, input?: unknown): Promise<unknown> {
    return decodePayload(await query(this.router, this.address("query", what, input)));
  }

  /** Gives what the workflow's handler returns. Throws `HandlerError` for what it throws. */
  update<I, R>(definition: UpdateDefinition<I, R>, ...args: InputArgs<NoInfer<I>, UpdateOptions>): Promise<Received<R>>;
  update(name: string, input?: unknown, options?: UpdateOptions): Promise<unknown>;
  async update(what: UpdateDefinition | string, input?: unknown, options: UpdateOptions = {}): Promise<unknown> {
    const request = this.address("update", what, input);
    checkOptions("update", options, ["requestId", "timeout"]);
    const requestId = checkId("request id", options.requestId ?? this.router.context.host.id());
    const timeoutMs = options.timeout === undefined ? undefined : parseDuration("timeout", options.timeout);
    return decodePayload(await this.router.updates.send({ ...request, requestId, timeoutMs }));
  }

  cancel(): Promise<void> {
    return this.end("cancel");
  }

  terminate(): Promise<void> {
    return this.end("terminate");
  }

  /** The run as it is now, with what it waits for. */
  async describe(): Promise<RunView> {
    return this.ops.explainRun(await this.router.waiters.latest(this.id, this.chainId));
  }

  private address(kind: "signal" | "query" | "update", what: { name: string } | string, input: unknown): QueryRequest {
    if (typeof what !== "string") checkDefinition(kind, what);
    const name = checkName(`${kind} name`, typeof what === "string" ? what : what.name);
    return { workflowId: this.id, chainId: this.chainId, name, input: encodePayload(`${kind}'s input`, input) };
  }

  private async end(how: "cancel" | "terminate"): Promise<void> {
    const { router, id, chainId } = this;
    await briefly(router.context.host, () => router.runs.end(how, id, { chainId }));
  }
}
