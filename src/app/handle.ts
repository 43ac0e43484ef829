import type { Run } from "../core/model.js";
import { checkId, checkName } from "../core/names.js";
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

/** A workflow id, through its retry runs and continuations. */
export class RunHandle<O = unknown> {
  readonly id: string;
  /** Whether the `start` that gave this handle made the run, rather than found it. */
  readonly created: boolean;
  private readonly router: Router;
  private readonly ops: Ops;
  private readonly known: Run | undefined;
  private readonly openAtMark: number | undefined;

  constructor(router: Router, ops: Ops, id: string, started?: { run: Run; created: boolean }) {
    this.router = router;
    this.ops = ops;
    this.id = id;
    this.created = started?.created ?? false;
    this.known = started && { ...started.run, input: undefined };
    this.openAtMark = this.created && this.known?.status === "running" ? router.waiters.mark : undefined;
  }

  /** Waits for the end of the chain. Throws `RunError` or `CancelledError` unless it completed. */
  async result(): Promise<O> {
    return unwrap(this.id, await this.router.waiters.closed(this.id, this.known, this.openAtMark)) as O;
  }

  signal<T>(definition: SignalDefinition<T>, ...args: InputArgs<NoInfer<T>, SignalOptions>): Promise<void>;
  signal(name: string, input?: unknown, options?: SignalOptions): Promise<void>;
  async signal(signal: SignalDefinition | string, input?: unknown, options: SignalOptions = {}): Promise<void> {
    if (typeof signal !== "string") checkDefinition("signal", signal);
    const { host } = this.router.context;
    const name = checkName("signal name", typeof signal === "string" ? signal : signal.name);
    const payload = encodePayload("signal's input", input);
    const requestId = checkId("request id", options.requestId ?? host.id());
    await briefly(host, () => this.router.runs.signal(this.id, name, payload, requestId));
  }

  async cancel(): Promise<void> {
    await briefly(this.router.context.host, () => this.router.runs.end("cancel", this.id));
  }

  async terminate(): Promise<void> {
    await briefly(this.router.context.host, () => this.router.runs.end("terminate", this.id));
  }

  /** The run as it is now, with what it waits for. */
  describe(): Promise<RunView> {
    return this.ops.explain(this.id);
  }
}
