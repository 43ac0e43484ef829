// Follows the promises that workflow code makes, for two things that JavaScript does not tell: whether anything still
// awaits one, and which rejections are a workflow's. V8 reports them only while such code runs.
import { promiseHooks } from "node:v8";

/** A property, since a `WeakMap` of every promise slows the garbage collector. */
const TRACE = Symbol("kinroute");
type AnyPromise = Promise<unknown> & { [TRACE]?: Trace };

interface Trace {
  owner: Promises;
  settled?: boolean;
  /** An `await` or a `then` has been put on it. */
  followed?: boolean;
  /** It was made by one of those, whose callback has not run yet. */
  callsBack?: boolean;
  /** It runs no code on its parent's value, like a race or a `catch`, so it wants that only while it is awaited itself. */
  relays?: boolean;
  /** It is the promise of a `Promise.race` or `Promise.any`. */
  isRace?: boolean;
  /** These two only on a watched promise, and on those made from it. */
  followers?: Trace[];
  onFollow?: ((follower: Trace) => void)[];
}

/** Whose code runs at this instant. */
let current: Promises | undefined;
/** The promise of the `Promise.race` or the like that is taking its members now. */
let combining: { isRace: boolean; result?: Trace } | undefined;

const HOOKS = {
  init(promise: AnyPromise, parent: AnyPromise | undefined): void {
    if (!current) return;
    const trace: Trace = { owner: current, callsBack: parent !== undefined };
    promise[TRACE] = trace;
    current.made.push(promise);
    if (combining) combining.result ??= Object.assign(trace, { relays: true, isRace: combining.isRace });
    const followed = parent?.[TRACE];
    if (followed) follow(followed, combining?.result ?? trace);
  },
  settled(promise: AnyPromise): void {
    const trace = promise[TRACE];
    if (trace) trace.settled = true;
  },
  before(promise: AnyPromise): void {
    const trace = promise[TRACE];
    current = trace?.owner;
    if (!trace?.callsBack) return;
    trace.callsBack = false;
    trace.owner.callbacks++;
  },
  after(): void {
    current = undefined;
  },
};

function follow(trace: Trace, follower: Trace): void {
  trace.followed = true;
  if (!trace.onFollow || trace.settled) return;
  trace.followers?.push(follower);
  follower.followers ??= [];
  follower.onFollow ??= [];
  for (const notify of trace.onFollow) {
    follower.onFollow.push(notify);
    notify(follower);
  }
}

function wantsValue(follower: Trace): boolean {
  if (follower.settled) return false;
  return follower.followed ? isAwaited(follower) : !follower.relays;
}

function isAwaited(trace: Trace): boolean {
  trace.followers = trace.followers?.filter((follower) => !follower.settled);
  return trace.followers?.some(wantsValue) ?? false;
}

/** A member of a race cannot tell which promise it feeds, so these say it while they take their members. */
const COMBINATORS = (["race", "any", "all", "allSettled"] as const).map((name) => {
  const native: (members: Iterable<unknown>) => AnyPromise = Promise[name];
  function traced(this: unknown, members: Iterable<unknown>): AnyPromise {
    if (!current) return native.call(this, members);
    try {
      // A generator makes promises of its own, so it runs first.
      const list = [...members];
      combining = { isRace: name === "race" || name === "any" };
      return native.call(this, list);
    } catch (error) {
      return Promise.reject(error);
    } finally {
      combining = undefined;
    }
  }
  return { name, native, traced };
});

let running = 0;
let stopHooks: () => void;

function enter(): void {
  if (running++ > 0) return;
  stopHooks = promiseHooks.createHook(HOOKS) as () => void;
  for (const { name, traced } of COMBINATORS) Reflect.set(Promise, name, traced);
}

function leave(): void {
  if (--running > 0) return;
  stopHooks();
  current = undefined;
  for (const { name, native } of COMBINATORS) Reflect.set(Promise, name, native);
}

/** The promises of one execution. */
export class Promises {
  /** Since `run` began. */
  made: AnyPromise[] = [];
  /** How often its code has gone on after an `await`, or in a `then`. */
  callbacks = 0;
  private readonly onUnhandled: (error: unknown) => void;

  constructor(onUnhandled: (error: unknown) => void) {
    this.onUnhandled = onUnhandled;
  }

  /** Runs workflow code, and resolves once all that it set off can only wait. */
  async run(code: () => void): Promise<void> {
    enter();
    current = this;
    try {
      code();
      current = undefined;
      // Node empties its queue of promise callbacks before the next tick.
      await undefined;
      await new Promise(process.nextTick);
    } finally {
      leave();
    }
    // A branch may be awaited late or never. Node would end the process for its rejection, and again at each replay.
    for (const promise of this.made.splice(0)) {
      const trace = promise[TRACE] as Trace;
      if (!trace.followed) promise.catch((error) => trace.followed || this.onUnhandled(error));
    }
  }

  /** Gives a function that says whether anything awaits the promise. `onFollow` is told when that may have begun. */
  watch(promise: AnyPromise, onFollow: (by: { isRace?: boolean }) => void): () => boolean {
    const trace = promise[TRACE];
    if (!trace) return () => true;
    Object.assign(trace, { followers: [], onFollow: [onFollow] });
    promise.catch = (onRejected) => {
      const caught: AnyPromise = promise.then(undefined, onRejected);
      Object.assign(caught[TRACE] ?? {}, { relays: true });
      return caught;
    };
    return () => isAwaited(trace);
  }
}
