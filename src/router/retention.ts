import { spellDuration } from "../core/duration.js";
import { expiredBefore, proposeRetention, type Retention } from "../core/retention.js";
import type { Store } from "../store/store.js";
import type { Context } from "./context.js";

const PURGE_BATCH = 200;

/** Starts over if another process changed the record first. */
export async function changeRetention(
  store: Store,
  change: (stored: Retention | undefined) => Retention,
): Promise<{ before?: Retention; after: Retention }> {
  for (;;) {
    const before = await store.retention();
    const after = change(before);
    if (after === before || (await store.saveRetention(after))) return { before, after };
  }
}

/** Removes the runs that the namespace's retention has let go. */
export class Purger {
  private readonly context: Context;
  /** Its own setting counts once, or it would undo an operator's change at the next pass. */
  private proposed = false;

  constructor(context: Context) {
    this.context = context;
  }

  /** Gives true when there is more to remove. */
  async pass(): Promise<boolean> {
    const { store, host, format } = this.context;
    const ownMs = this.proposed ? undefined : this.context.retentionMs;
    const { after } = await changeRetention(store, (stored) => proposeRetention(stored, ownMs, store.now()));
    this.proposed = true;
    if (ownMs !== undefined && ownMs < after.ms) {
      const [kept, own] = [after.ms, ownMs].map(spellDuration);
      host.log.warn(
        {},
        `The namespace keeps closed runs for ${kept}, not ${own}. To shorten that: kinroute retention ${own}`,
      );
    }
    return (await store.purge(expiredBefore(after, store.now()), PURGE_BATCH, format)) >= PURGE_BATCH;
  }
}
