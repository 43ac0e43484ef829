// The type of a payload after its trip through JSON. `payload.ts` is what happens to the value.

type Json = string | number | boolean | null | readonly Json[] | { readonly [key: string]: Json | undefined };
type Callable = (...args: never[]) => unknown;

/** These never arrive: sending one throws `payload_not_json`. */
type Refused =
  | bigint
  | symbol
  | Callable
  | ReadonlyMap<unknown, unknown>
  | ReadonlySet<unknown>
  | PromiseLike<unknown>
  | ArrayBufferView;

// biome-ignore lint/suspicious/noConfusingVoidType: it is the result of an activity that returns nothing
type Nothing = undefined | void;

type Converted<T> = unknown extends T
  ? T
  : T extends Json | Nothing | Refused
    ? T
    : T extends { toJSON(...args: never[]): infer Written }
      ? Converted<Written>
      : T extends readonly unknown[]
        ? { [At in keyof T]: Item<T[At]> }
        : { [Key in keyof T as T[Key] extends Callable ? never : Key]: Converted<T[Key]> };

type Item<T> = T extends Nothing ? null : Converted<T>;

/**
 * What arrives when a `T` is sent: a string for a `Date`, the fields of a class instance, and `null` for `undefined` in
 * an array. A type that the trip leaves as it is keeps its name.
 */
export type Received<T> = [Converted<T>] extends [T] ? T : Converted<T>;
