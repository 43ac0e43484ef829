// Spans, through whichever OpenTelemetry SDK the process has registered. A run stores the W3C `traceparent` of its
// start, and every later span hangs from that. Workflow code makes none, so a replay cannot repeat one.
import {
  type Attributes,
  type Context,
  context,
  isSpanContextValid,
  ROOT_CONTEXT,
  type Span,
  SpanKind,
  SpanStatusCode,
  trace,
} from "@opentelemetry/api";
import type { Failure } from "../core/errors.js";
import { type Run, runIdOf, type Task } from "../core/model.js";
import { RELEASE } from "./release.js";

const TRACEPARENT = /^(?!ff)[\da-f]{2}-([\da-f]{32})-([\da-f]{16})-([\da-f]{2})(-|$)/;

/** Asked for each time, since an SDK may be registered, or replaced, after this module has loaded. */
const tracer = (): ReturnType<typeof trace.getTracer> => trace.getTracer("kinroute", RELEASE);

/** One that is malformed counts as none, as its standard asks. */
function contextOf(traceparent: string | undefined): Context | undefined {
  const [, traceId, spanId, flags] = TRACEPARENT.exec(traceparent?.trim().toLowerCase() ?? "") ?? [];
  if (!traceId || !spanId) return undefined;
  const parent = { traceId, spanId, traceFlags: Number(`0x${flags}`), isRemote: true };
  return isSpanContextValid(parent) ? trace.setSpanContext(ROOT_CONTEXT, parent) : undefined;
}

/** With no SDK, a span stands for its parent, or for nothing. */
function traceparentOf(span: Span): string | undefined {
  const own = span.spanContext();
  if (!isSpanContextValid(own)) return undefined;
  return `00-${own.traceId}-${own.spanId}-${own.traceFlags.toString(16).padStart(2, "0")}`;
}

function describe(
  { workflowId, type, queue, family }: Run | Task,
  runId: string,
  buildId: string | undefined,
): Attributes {
  return {
    "kinroute.workflow_id": workflowId,
    "kinroute.run_id": runId,
    "kinroute.type": type,
    "kinroute.task_queue": queue,
    "kinroute.compatibility": family,
    "kinroute.build_id": buildId,
  };
}

function fail(span: Span, { name, message }: Failure): void {
  span.setAttribute("error.type", name).setStatus({ code: SpanStatusCode.ERROR, message });
}

/** Below `parent`, or else the active span. A start that makes no run does not end it, and so leaves no span. */
export function traceStart(
  type: string,
  parent?: string,
): { traceparent?: string; end(run: Run, buildId?: string): void } {
  const span = tracer().startSpan(`start ${type}`, { kind: SpanKind.PRODUCER }, contextOf(parent) ?? context.active());
  return {
    traceparent: traceparentOf(span),
    end(run, buildId) {
      if (span.isRecording()) span.setAttributes(describe(run, run.runId, buildId)).end();
    },
  };
}

export interface AttemptTrace {
  traceparent?: string;
  within<T>(work: () => T): T;
  /** Only the first call counts. */
  end(error?: Failure): void;
}

/** One execution of an activity. */
export function traceAttempt(task: Task, buildId: string): AttemptTrace {
  const parent = contextOf(task.traceparent) ?? ROOT_CONTEXT;
  const span = tracer().startSpan(`activity ${task.type}`, { kind: SpanKind.CONSUMER }, parent);
  if (span.isRecording()) {
    span.setAttributes({ ...describe(task, runIdOf(task.id), buildId), "kinroute.attempt": task.attempt });
  }
  const traceparent = traceparentOf(span);
  return {
    traceparent,
    within: (work) => (traceparent ? context.with(trace.setSpan(parent, span), work) : work()),
    end(error) {
      if (!span.isRecording()) return;
      if (error) fail(span, error);
      span.end();
    },
  };
}

/** A workflow's run from start to close. It is made by the one process that committed the close. */
export function traceRun(run: Run, buildId: string | undefined): void {
  if (run.kind !== "workflow" || !run.start.traceparent) return;
  const { at, beginsAt = at, origin, parent, traceparent } = run.start;
  const closedAt = run.closedAt as number;
  const attributes = {
    ...describe(run, run.runId, buildId),
    "kinroute.status": run.status,
    "kinroute.origin": origin,
    "kinroute.parent_workflow_id": parent?.workflowId,
  };
  const options = { attributes, startTime: new Date(Math.min(beginsAt, closedAt)) };
  const span = tracer().startSpan(`workflow ${run.type}`, options, contextOf(traceparent));
  if (run.status === "failed" && run.error) fail(span, run.error);
  span.end(new Date(closedAt));
}
