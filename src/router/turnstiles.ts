// Calls that may come by the thousand for one run wait at a turnstile of that run's, and so take only a part of each batch.
import { Turnstile } from "../runtime/turnstile.js";

const AT_ONCE = { calls: 100, bytes: 2 * 1024 * 1024 };

export class RunTurnstiles {
  private readonly turnstiles = new Map<string, Turnstile>();

  async run<T>(workflowId: string, call: () => Promise<T>, bytes = 0): Promise<T> {
    const turnstile = this.turnstiles.get(workflowId) ?? new Turnstile(AT_ONCE.calls, AT_ONCE.bytes);
    this.turnstiles.set(workflowId, turnstile);
    try {
      return await turnstile.run(call, bytes);
    } finally {
      if (turnstile.isEmpty && this.turnstiles.get(workflowId) === turnstile) this.turnstiles.delete(workflowId);
    }
  }
}
