export type { App, WorkerOptions } from "./app/app.js";
export { connect } from "./app/connect.js";
export type { RunHandle, SignalOptions, UpdateOptions } from "./app/handle.js";
export type { ConnectOptions } from "./app/settings.js";
export type { Diagnosis } from "./core/diagnosis.js";
export type { Duration } from "./core/duration.js";
export {
  ActivityError,
  CancelledError,
  type ErrorCode,
  type Failure,
  HandlerError,
  KinrouteError,
  NonRetryableError,
  RunError,
} from "./core/errors.js";
export type { Priority } from "./core/model.js";
export type { LimitOptions } from "./core/permits.js";
export type { Received } from "./core/received.js";
export type { RetryOptions } from "./core/retry.js";
export type { Tags } from "./core/tags.js";
export type { AuditView } from "./ops/audit.js";
export type { BulkResult } from "./ops/bulk.js";
export type { CheckResult } from "./ops/check.js";
export type { PauseChange } from "./ops/commands/parking.js";
export type { FailuresView } from "./ops/failures.js";
export type { BuildsView, BuildView, FleetView, NewRunsView, RouteView } from "./ops/fleet.js";
export type { HistoryView } from "./ops/history.js";
export type { MoveResult } from "./ops/move.js";
export type { Ops, RequeueOptions, Selection } from "./ops/ops.js";
export type { LimitView, PauseView } from "./ops/parking.js";
export type { Retirement } from "./ops/retire.js";
export type { BuildChange } from "./ops/rollout.js";
export type { NamedScheduleOptions, ScheduleOptions, ScheduleView } from "./ops/schedules.js";
export type { NamedStartOptions, StartOptions } from "./ops/start-request.js";
export type { EventView, RunView, TaskView, WorkerView } from "./ops/views.js";
export type { Logger } from "./runtime/host.js";
export type { Worker } from "./worker/worker.js";
export type { WorkflowContext } from "./workflow/context.js";
export {
  type ActivityContext,
  type ActivityDefinition,
  type Definitions,
  defineActivity,
  defineQuery,
  defineSignal,
  defineUpdate,
  defineWorkflow,
  type QueryDefinition,
  type SignalDefinition,
  type UpdateDefinition,
  type WorkflowDefinition,
} from "./workflow/definitions.js";
