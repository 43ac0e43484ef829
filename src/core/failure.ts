// Reading a thrown value. User code may throw anything, so nothing here trusts a property, and nothing throws.
import { inspect } from "node:util";

/** What is stored of a thrown value. */
export interface Failure extends Origin {
  name: string;
  message: string;
  stack?: string;
  cause?: Failure;
  /** Another attempt is pointless, also for whatever waited for this one. */
  nonRetryable?: true;
}

interface Origin {
  /** The activity that it came from, in this run or in a child. */
  activity?: string;
  /** The step of this run that it came from. */
  step?: number;
}

const NAME_CHARS = 255;
const TEXT_CHARS = 4096;
/** A stack begins with the message, which must leave room for the frames. */
const HEADING_CHARS = 512;
const LINKS_KEPT = 8;
/** A getter can make a chain without end. */
const LINKS_READ = 100;
const ORIGIN = Symbol.for("kinroute.origin");

export function attempt<T>(action: () => T): T | undefined {
  try {
    return action();
  } catch {
    return undefined;
  }
}

export function read(value: unknown, key: PropertyKey): unknown {
  return attempt(() => (value as Record<PropertyKey, unknown> | undefined)?.[key]);
}

/** Notes where an error came from, apart from any `activity` or `step` that users give their own errors. */
export function withOrigin<E extends Error>(error: E, origin: Origin): E {
  return Object.defineProperty(error, ORIGIN, { value: origin, configurable: true });
}

/** The errors of an `AggregateError`. */
export function membersOf(error: unknown): unknown[] {
  const members = attempt(() => error instanceof AggregateError && Array.from(error.errors.slice(0, LINKS_READ)));
  return members || [];
}

/** The value itself, then its cause, and so on. */
export function causesOf(thrown: unknown, next = (link: unknown) => read(link, "cause")): unknown[] {
  const chain = [thrown];
  for (let link = next(thrown); link != null && chain.length < LINKS_READ && !chain.includes(link); link = next(link)) {
    chain.push(link);
  }
  return chain;
}

export function failureOf(thrown: unknown): Failure {
  const chain = causesOf(thrown, (link) => read(link, "cause") ?? membersOf(link)[0]);
  const origin = chain.map(originOf).find((found) => Object.keys(found).length > 0);
  // A long chain loses its middle: the last cause is usually the one that explains the rest.
  chain.splice(LINKS_KEPT - 1, chain.length - LINKS_KEPT);
  return { ...chain.map(describe).reduceRight((cause, link) => ({ ...link, cause })), ...origin };
}

function originOf(link: unknown): Origin {
  const origin = read(link, ORIGIN);
  const [activity, step] = [read(origin, "activity"), read(origin, "step")];
  return {
    ...(typeof activity === "string" && { activity: clip(activity, 2 * NAME_CHARS) }),
    ...(Number.isSafeInteger(step) && { step: step as number }),
  };
}

function describe(link: unknown): Failure {
  const name = clip(read(link, "name") ?? "Error", NAME_CHARS);
  const stated = read(link, "message");
  const own = stated === undefined ? link : (stated ?? "");
  // Node's error for a refused connection to a name with two addresses has no message of its own.
  const message = own === "" ? (read(membersOf(link)[0], "message") ?? name) : own;
  const stack = read(link, "stack");
  const framed = (text: string) =>
    typeof own === "string" ? text.replace(own, () => own.slice(0, HEADING_CHARS)) : text;
  return {
    name,
    message: clip(message, TEXT_CHARS),
    ...(typeof stack === "string" && { stack: clip(framed(stack), TEXT_CHARS) }),
    ...originOf(link),
  };
}

function clip(value: unknown, chars: number): string {
  const text = typeof value === "string" ? value : (attempt(() => inspect(value)) ?? "A value that cannot be shown.");
  return text.slice(0, chars).toWellFormed();
}
