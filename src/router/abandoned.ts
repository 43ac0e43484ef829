// A killed process leaves its transaction open, and that holds its documents until somebody ends it.
import { BRIEFLY_MS, persist } from "../runtime/persist.js";
import type { Context } from "./context.js";

/** No commit of ours pauses this long between its two round trips unless its process has died or frozen. */
const IDLE_MS = 4000;
/** For a write that keeps colliding: longer than such a transaction lasts where a sweeper may end it. */
export const GIVE_UP_MS = 15_000;
/** MongoDB ends a transaction after 60 s, and looks for such every 30 s. */
const ENDS_ITSELF_MS = 90_000;
const ASK_AGAIN_MS = 600_000;

/** A sweeper's duty. Where MongoDB forbids it, that is said once and is no failure. */
export function abandonedEnder({ store, host }: Context): () => Promise<void> {
  let refusedAt: number | undefined;
  return async () => {
    if (refusedAt !== undefined && host.elapsed() < refusedAt + ASK_AGAIN_MS) return;
    if ((await store.endIdleTransactions(IDLE_MS)) !== "forbidden") return;
    if (refusedAt === undefined) {
      const effect = `the runs that a killed process was writing wait up to ${ENDS_ITSELF_MS / 1000} s`;
      host.log.warn({}, `MongoDB forbids $currentOp or killSessions. Everything works, but ${effect}.`);
    }
    refusedAt = host.elapsed();
  };
}

/** For a write that may stand behind such a transaction while there is no sweeper left to end it. */
export function despiteAbandoned<T>({ store, host }: Context, write: () => Promise<T>): Promise<T> {
  const began = host.elapsed();
  let patienceMs = BRIEFLY_MS;
  return persist(
    host,
    () => host.elapsed() < began + patienceMs,
    () =>
      write().catch(async (error) => {
        if ((await store.endIdleTransactions(IDLE_MS)) === "forbidden") patienceMs = ENDS_ITSELF_MS + BRIEFLY_MS;
        throw error;
      }),
  );
}
