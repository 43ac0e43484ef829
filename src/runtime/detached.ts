import { AsyncLocalStorage, AsyncResource } from "node:async_hooks";

const atLoad = AsyncLocalStorage.snapshot();

/**
 * Runs work that is done for many callers outside the `AsyncLocalStorage` context of the one that set it off.
 * Each call has a resource of its own, or an `enterWith` would stay for the next.
 */
export function detached<T>(work: () => T): T {
  return atLoad(() => new AsyncResource("kinroute").runInAsyncScope(work));
}
