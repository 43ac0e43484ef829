import type { Duration } from "../core/duration.js";
import type { ActivityPolicy, RetryPolicy } from "../core/model.js";
import { checkName, invalid, quote } from "../core/names.js";
import { activityPolicy, type RetryOptions, retryPolicy } from "../core/retry.js";
import type { WorkflowContext } from "./context.js";

export interface ActivityContext {
  /** The same across attempts and workers. Hand it to whatever must not happen twice. */
  idempotencyKey: string;
  attempt: number;
  /** Aborts at a cancellation, the timeout, a lost lease, or the end of a stopping worker's grace. */
  signal: AbortSignal;
  family: string;
  buildId: string;
  workflowId: string;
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
  /** Left out for an activity that another language implements. */
  run?: (ctx: ActivityContext, input: I) => O | Promise<O>;
}): ActivityDefinition<I, O> {
  const name = checkName("activity name", options.name);
  if (options.run !== undefined && typeof options.run !== "function") {
    throw invalid(`The run of activity ${quote(name)} must be a function.`);
  }
  return { kind: "activity", name, policy: activityPolicy(options.retry, options.timeout), run: options.run };
}

export function defineWorkflow<I = void, O = unknown>(options: {
  name: string;
  /** With it, a failed run is followed by a retry run. */
  retry?: RetryOptions;
  run: (ctx: WorkflowContext, input: I) => O | Promise<O>;
}): WorkflowDefinition<I, O> {
  const name = checkName("workflow name", options.name);
  if (typeof options.run !== "function") throw invalid(`Workflow ${quote(name)} needs a run function.`);
  return { kind: "workflow", name, retry: options.retry && retryPolicy(options.retry), run: options.run };
}

export function defineSignal<T = void>(name: string): SignalDefinition<T> {
  return { kind: "signal", name: checkName("signal name", name) };
}

export function isDefinition(kind: string, value: unknown): boolean {
  return (
    (value as { kind?: unknown } | undefined)?.kind === kind && typeof (value as { name?: unknown }).name === "string"
  );
}

export function checkDefinition(kind: "workflow" | "activity" | "signal", value: unknown): void {
  const maker = `define${kind[0]?.toUpperCase()}${kind.slice(1)}`;
  if (!isDefinition(kind, value)) throw invalid(`Expected a definition made by ${maker}.`);
}

/** The workflows and activities among a module's exports. */
export function definitionsOf(module: object): Required<Definitions> {
  const values = [...new Set(Object.values(module))];
  return {
    workflows: values.filter((value) => isDefinition("workflow", value)),
    activities: values.filter((value) => isDefinition("activity", value)),
  };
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
