import { type Duration, parseDuration } from "../core/duration.js";
import { KINDS, type Kind, type Priority } from "../core/model.js";
import { checkChoice, checkFamily, checkId, checkName } from "../core/names.js";
import { checkOptions } from "../core/options.js";
import { encodePayload } from "../core/payload.js";
import { checkPriority, storedPriority } from "../core/priorities.js";
import { policyOfStart, type RetryOptions } from "../core/retry.js";
import { checkTags, type Tags } from "../core/tags.js";
import type { StartRequest } from "../router/runs.js";
import {
  type ActivityDefinition,
  checkDefinition,
  isDefinition,
  type WorkflowDefinition,
} from "../workflow/definitions.js";

export interface StartOptions {
  queue: string;
  /** Starting an id that exists gives that run. Default: a new id. */
  id?: string;
  /** Pins the run to this family, whatever the queue says. */
  family?: string;
  /** Starts anew if the id's run is closed. */
  reuse?: boolean;
  /** Strings to find the run by. Its children, retry runs and continuations inherit them. */
  tags?: Tags;
  /** Default `normal`. Its activities, children and later runs inherit it. */
  priority?: Priority;
  /** The run is pinned at once, and begins after this long. */
  delay?: Duration;
  /** The W3C header of the trace to join. Default: that of the active span. */
  traceparent?: string;
}

/** For a start by name, with no definition at hand. `retry` and the timeouts go before those of an activity's definition. */
export interface NamedStartOptions extends StartOptions {
  /** Default `workflow`. */
  kind?: Kind;
  retry?: RetryOptions;
  timeout?: Duration;
  stallTimeout?: Duration;
}

const OPTIONS = ["queue", "id", "family", "reuse", "tags", "priority", "delay", "traceparent"] as const;
const NAMED_OPTIONS = {
  workflow: [...OPTIONS, "kind"],
  activity: [...OPTIONS, "kind", "retry", "timeout", "stallTimeout"],
} as const;

/** Checks a start, from whichever face it comes. */
export function startRequest(
  what: WorkflowDefinition | ActivityDefinition | string,
  input: unknown,
  options: NamedStartOptions,
  starter: string | undefined,
): StartRequest {
  if (typeof what !== "string" && !isDefinition("activity", what)) checkDefinition("workflow", what);
  const named = typeof what === "string";
  const kind = named ? (checkChoice("kind", options?.kind, KINDS) ?? "workflow") : what.kind;
  const call = `A start of ${kind === "activity" ? "an" : "a"} ${kind}${named ? " by name" : "'s definition"}`;
  checkOptions(call, options, named ? NAMED_OPTIONS[kind] : OPTIONS);
  const queue = checkName("task queue", options?.queue);
  const { id, family, reuse, retry, timeout } = options;
  return {
    kind,
    type: checkName(`${kind} type`, named ? what : what.name),
    queue,
    workflowId: id === undefined ? undefined : checkId("workflow id", id),
    family: family === undefined ? undefined : checkFamily("family", family),
    input: encodePayload("input", input),
    policy:
      kind === "workflow"
        ? undefined
        : named
          ? policyOfStart(retry, timeout, options.stallTimeout)
          : (what as ActivityDefinition).policy,
    tags: checkTags(options.tags),
    delayMs: options.delay === undefined ? undefined : parseDuration("delay", options.delay),
    traceparent: options.traceparent?.toString(),
    priority: storedPriority(checkPriority(options.priority)),
    starter,
    reuse,
  };
}
