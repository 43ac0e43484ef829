import type { Duration } from "../core/duration.js";
import { attempt, read } from "../core/failure.js";
import { type ActivityPolicy, KINDS, type RetryPolicy } from "../core/model.js";
import { checkName, invalid, quote } from "../core/names.js";
import { checkOptions } from "../core/options.js";
import { type LimitOptions, parseLimit } from "../core/permits.js";
import type { Received } from "../core/received.js";
import { activityPolicy, type RetryOptions, retryPolicy } from "../core/retry.js";
import type { WorkflowContext } from "./context.js";

const DEEPEST_EXPORT = 8;

export interface ActivityContext {
  /** The same across attempts and workers. Hand it to whatever must not happen twice. */
  idempotencyKey: string;
  attempt: number;
  /** Aborts at a cancellation, the timeout, a lost lease, or the end of a stopping worker's grace. */
  signal: AbortSignal;
  family: string;
  buildId: string;
  workflowId: string;
  /** This attempt's span, to pass on as the W3C header of that name. Absent where nothing is traced. */
  traceparent?: string;
  /** Once awaited, the value is durable: JSON of up to 64 KiB. It rejects when the lease has ended. */
  checkpoint(value: unknown): Promise<void>;
  /** The last value that an earlier execution of this task saved, if any did. */
  lastCheckpoint: unknown;
}

// `run` is a method so that definitions with different inputs fit in one list.
export interface ActivityDefinition<I = unknown, O = unknown> {
  readonly kind: "activity";
  readonly name: string;
  readonly policy: ActivityPolicy;
  run?(ctx: ActivityContext, input: I): O | Promise<O>;
}

export interface WorkflowDefinition<I = unknown, O = unknown> {
  readonly kind: "workflow";
  readonly name: string;
  readonly retry: RetryPolicy | undefined;
  run(ctx: WorkflowContext, input: I): O | Promise<O>;
}

export interface SignalDefinition<T = unknown> {
  readonly kind: "signal";
  readonly name: string;
  /** Never set. It carries the type. */
  readonly input?: T;
}

export interface QueryDefinition<I = unknown, O = unknown> {
  readonly kind: "query";
  readonly name: string;
  /** Never set. They carry the types. */
  readonly input?: I;
  readonly output?: O;
}

export interface UpdateDefinition<I = unknown, O = unknown> extends Omit<QueryDefinition<I, O>, "kind"> {
  readonly kind: "update";
}

/** What a worker runs. */
export interface Definitions {
  workflows?: readonly WorkflowDefinition[];
  activities?: readonly ActivityDefinition[];
}

export function defineActivity<I = void, O = unknown>(options: {
  name: string;
  retry?: RetryOptions;
  /** For each attempt. Default 1h. */
  timeout?: Duration;
  /** An attempt fails after this long without a checkpoint. */
  stallTimeout?: Duration;
  /** Holds for this type on its task queue, across all workers, builds and families. */
  limit?: LimitOptions;
  /** Left out for an activity that another language implements. */
  run?: (ctx: ActivityContext, input: Received<I>) => O | Promise<O>;
}): ActivityDefinition<I, O> {
  checkOptions("defineActivity", options, ["name", "retry", "timeout", "stallTimeout", "limit", "run"]);
  const name = checkName("activity name", options.name);
  if (options.run !== undefined && typeof options.run !== "function") {
    throw invalid(`The run of activity ${quote(name)} must be a function.`);
  }
  const limit = parseLimit(options.limit);
  return {
    kind: "activity",
    name,
    policy: { ...activityPolicy(options.retry, options.timeout, options.stallTimeout), ...(limit && { limit }) },
    run: options.run as ActivityDefinition<I, O>["run"],
  };
}

export function defineWorkflow<I = void, O = unknown>(options: {
  name: string;
  /** With it, a failed run is followed by a retry run. */
  retry?: RetryOptions;
  run: (ctx: WorkflowContext<NoInfer<I>>, input: Received<I>) => O | Promise<O>;
}): WorkflowDefinition<I, O> {
  checkOptions("defineWorkflow", options, ["name", "retry", "run"]);
  const name = checkName("workflow name", options.name);
  if (typeof options.run !== "function") throw invalid(`Workflow ${quote(name)} needs a run function.`);
  return {
    kind: "workflow",
    name,
    retry: options.retry && retryPolicy(options.retry),
    run: options.run as WorkflowDefinition<I, O>["run"],
  };
}

export function defineSignal<T = void>(name: string): SignalDefinition<T> {
  return { kind: "signal", name: checkName("signal name", name) };
}

export function defineQuery<I = void, O = unknown>(name: string): QueryDefinition<I, O> {
  return { kind: "query", name: checkName("query name", name) };
}

export function defineUpdate<I = void, O = unknown>(name: string): UpdateDefinition<I, O> {
  return { kind: "update", name: checkName("update name", name) };
}

export function isDefinition(kind: string, value: unknown): boolean {
  return read(value, "kind") === kind && typeof read(value, "name") === "string";
}

export function checkDefinition(kind: "workflow" | "activity" | "signal" | "query" | "update", value: unknown): void {
  const maker = `define${kind[0]?.toUpperCase()}${kind.slice(1)}`;
  if (!isDefinition(kind, value)) throw invalid(`Expected a definition made by ${maker}.`);
}

/**
 * The workflows and activities among a module's exports, also inside namespaces, plain objects and arrays. One that is
 * nearer to the top hides deeper ones of its name, so a module can export an older version beside its own.
 */
export function definitionsOf(module: object): Required<Definitions> {
  const seen = new Set<unknown>();
  const found = { workflow: [] as WorkflowDefinition[], activity: [] as ActivityDefinition[] };
  let level = valuesOf(module);
  for (let depth = 0; depth < DEEPEST_EXPORT; depth++) {
    const fresh = level.filter((value) => typeof value === "object" && !seen.has(value) && seen.add(value));
    for (const kind of KINDS) {
      const list: (WorkflowDefinition | ActivityDefinition)[] = found[kind];
      const nearer = new Set(list.filter(({ run }) => run).map(({ name }) => name));
      const here = fresh.filter((value) => isDefinition(kind, value)) as typeof list;
      list.push(...here.filter(({ name }) => !nearer.has(name)));
    }
    level = fresh.filter(isContainer).flatMap(valuesOf);
  }
  return { workflows: found.workflow, activities: found.activity };
}

/** Not an instance of a class, such as a database's client. */
function isContainer(value: unknown): value is object {
  return attempt(() => [null, Object.prototype, Array.prototype].includes(Object.getPrototypeOf(value))) ?? false;
}

/** Compilers re-export through getters, and a getter of anything else may throw. */
function valuesOf(container: object): unknown[] {
  return (attempt(() => Object.keys(container)) ?? []).map((key) => read(container, key));
}

/** By name. An activity without `run` is left out: it is another worker's. */
export function indexDefinitions<D extends WorkflowDefinition | ActivityDefinition>(
  kind: D["kind"],
  definitions: readonly D[] = [],
): Map<string, D> {
  if (!Array.isArray(definitions)) throw invalid(`The ${kind} definitions must be given as an array.`);
  const byName = new Map<string, D>();
  for (const definition of new Set<D>(definitions)) {
    checkDefinition(kind, definition);
    if (!definition.run) continue;
    if (byName.has(definition.name)) throw invalid(`Two ${kind} definitions are named ${quote(definition.name)}.`);
    byName.set(definition.name, definition);
  }
  return byName;
}
