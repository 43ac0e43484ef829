import type { Run } from "../core/model.js";
import { checkId, checkName } from "../core/names.js";
import { checkOptions } from "../core/options.js";
import { unwrap } from "../core/outcome.js";
import { encodePayload } from "../core/payload.js";
import type { Ops } from "../ops/ops.js";
import type { RunView } from "../ops/views.js";
import type { Router } from "../router/router.js";
import { briefly } from "../runtime/persist.js";
import type { InputArgs } from "../workflow/context.js";
import { checkDefinition, type SignalDefinition } from "../workflow/definitions.js";

export interface SignalOptions {
  /** A signal with a request id that this run has had in the last seven days is not applied again. */
  requestId?: string;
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
    if (typeof signal !== "string") checkDefinition("signal", signal);
    checkOptions("signal", options, ["requestId"]);
    const { host } = this.router.context;
    const name = checkName("signal name", typeof signal === "string" ? signal : signal.name);
    const payload = encodePayload("signal's input", input);
    const requestId = checkId("request id", options.requestId ?? host.id());
    await briefly(host, () => this.router.runs.signal(this.id, name, payload, requestId, this.chainId));
  }

  cancel(): Promise<void> {
    return this.end("cancel");
  }

  terminate(): Promise<void> {
    return this.end("terminate");
  }

  /** The run as it is now, with what it waits for. */
  async describe(): Promise<RunView> {
    return this.ops.describe(await this.router.waiters.latest(this.id, this.chainId));
  }

  private async end(how: "cancel" | "terminate"): Promise<void> {
    const { router, id, chainId } = this;
    await briefly(router.context.host, () => router.runs.end(how, id, { chainId }));
  }
}
