import type { Commit } from "../core/commit.js";
import type { HistoryEvent } from "../core/events.js";
import type {
  Answer,
  AuditEntry,
  Gate,
  Kind,
  Lane,
  ListedRoute,
  Problem,
  QueueRecord,
  Route,
  Run,
  Task,
  TaskKind,
  TaskState,
  WorkerRecord,
} from "../core/model.js";
import type { RunHead } from "../core/pages.js";
import type { Branch } from "../core/priorities.js";
import type { Retention } from "../core/retention.js";
import type { BriefRollout, Rollout } from "../core/rollout/record.js";
import type { Tally } from "../core/rollout/tally.js";
import type { Schedule } from "../core/schedules.js";
import type { RunFilter } from "../core/selection.js";
import type { StoredStanding } from "../core/standing.js";

/** Up to `limit` records in a fixed order of their ids, starting after the id `after`. */
export interface Page {
  after?: string;
  limit: number;
}

/** By workflow id or, with `newest`, in falling order of `placeInTime`. `after` is a `placeOf`. */
export interface RunPage extends Page {
  newest?: boolean;
}

export interface TaskFilter extends Partial<Route> {
  id?: string;
  kind?: Kind;
  state?: TaskState;
  type?: string;
  problem?: Problem["code"];
  /** Only those in one of these, each in its own format. */
  lanes?: Lane[];
  /** These two match the task's current or last lease. */
  buildId?: string;
  workerId?: string;
}

export interface ScheduleFilter {
  id?: string;
  dueBy?: number;
  /** Only those that have missed a time. */
  missed?: true;
  brief?: boolean;
}

export type Completed = Pick<Run, "workflowId" | "runId" | "result">;
/** By run id. */
export type Outcomes = Map<string, Pick<Run, "result" | "error">>;

/** The last segment of a history. */
export interface Tail {
  from: number;
  standing?: StoredStanding;
}

/** A read that is given one ends after about `PORTION_BYTES`, and adds the ids that it may not have come to. */
export type Skipped = Set<string>;

export const PORTION_BYTES = 16 * 1024 * 1024;

/** A part of a run's history. */
export interface Stretch {
  runId: string;
  /** 1, or a length that the history once had. */
  from: number;
  /** Segments that begin at this index or later are left out. */
  to?: number;
}

export type Heartbeat = Pick<WorkerRecord, "heartbeatAt" | "stopping" | "troubles" | "format" | "release">;

/** A lane has a row for each format that it holds. */
export interface Counts {
  openRuns: (Lane & { count: number })[];
  /** Without messages. `oldestAt` is the least `at`. */
  tasks: (Lane & { state: TaskState; count: number; oldestAt: number })[];
  /** Tasks whose problem is `replay_diverged`. */
  diverged: RouteCount[];
  /** Tasks whose problem is `workflow_bug`. */
  bugs: RouteCount[];
  /** Current runs that failed within `RECENT_MS`. */
  failed: RouteCount[];
}

export type RouteCount = Route & { count: number };

export const RECENT_MS = 3_600_000;

/**
 * The truth. It holds no rules. Writes are durable when they return, and reads see only durable writes.
 * Results are the caller's own copies. A method that cannot reach the data rejects within seconds with the
 * code `unavailable`; a write may then have been applied or not.
 */
export interface Store {
  /** The store's clock. Leases, timers and liveness use no other. */
  now(): number;
  /** False when a condition failed or another writer held a document; nothing was written then. */
  commit(commit: Commit): Promise<boolean>;

  /** The current runs of these workflow ids. */
  runs(workflowIds: string[], skipped?: Skipped): Promise<Run[]>;
  heads(workflowIds: string[]): Promise<RunHead[]>;
  /** Those of these runs that are current and have completed, as far as one bounded read reaches. */
  completed(runs: Pick<Run, "workflowId" | "runId">[]): Promise<Completed[]>;
  /** Of current or past runs. */
  outcomes(runs: Pick<Run, "workflowId" | "runId">[]): Promise<Outcomes>;
  pastRun(runId: string): Promise<Run | undefined>;
  /** The last run of a chain whose workflow id has been used again. */
  endOfPastChain(chainId: string): Promise<RunHead | undefined>;
  /** A workflow id's earlier runs, in falling order of `placeInTime` with their run id. */
  pastRuns(workflowId: string, page: Page): Promise<RunHead[]>;
  /** Current runs. Only the last page is short. */
  findRuns(filter: RunFilter, page: RunPage): Promise<RunHead[]>;
  /** From one snapshot, so that a parent that starts a child and closes is never missed along with it. */
  openRuns(family: string, examples: number): Promise<{ count: number; examples: string[] }>;
  /** By run id, the events from index `from` on, without gaps. Those of a run that is `skipped` may end early. */
  events(wanted: Stretch[], skipped?: Skipped): Promise<Map<string, HistoryEvent[]>>;
  /** Up to `limit` events from any index above 0, and no more segments than make a page. None only at the end. */
  eventPage(runId: string, from: number, limit: number): Promise<HistoryEvent[]>;
  /** By run id, the size of each history that has a segment. */
  historyBytes(runIds: string[]): Promise<Map<string, number>>;
  /** By run id. Costs by the number of runs, not by their histories. */
  tails(runIds: string[]): Promise<Map<string, Tail>>;
  /** Those of these receipts that are known. They are kept for seven days. */
  receipts(ids: string[]): Promise<Set<string>>;
  /** Those of updates, by receipt. */
  answers(receipts: string[]): Promise<Map<string, Answer>>;

  tasks(ids: string[], skipped?: Skipped): Promise<Task[]>;
  /** Every task whose id begins with one of these run ids, without its input. It may lack its `message` and its problem's failure. */
  tasksOfRuns(runIds: string[]): Promise<Task[]>;
  /**
   * By id, one task of each run for each `sortOf`: of messages the first that is due, and of the rest the first by id.
   * They come without their input, and only a timer has its `message`.
   */
  sampleTasks(runIds: string[]): Promise<Task[]>;
  /** The run's tasks with the latest checkpoints, the latest first, without their input. */
  checkpoints(runId: string, limit: number): Promise<Task[]>;
  /** Tasks by id, without messages, and without their input and the failure of their problem. */
  findTasks(filter: TaskFilter, page: Page): Promise<Task[]>;
  /** The lanes that hold a task in this state with `at <= by`, once for each format. Costs by the number of lanes, not of tasks. */
  lanes(state: TaskState, by: number): Promise<Lane<TaskKind>[]>;
  /** The lane's tasks of its format in this state with `at <= by`, least `at` first, without their input. A message may lack its `message`. */
  oldest(lane: Lane<TaskKind>, state: TaskState, by: number, limit: number): Promise<Task[]>;
  /** The same of its ready tasks whose last lease expired. Costs by their number, not by the lane's. */
  recovered(lane: Lane, by: number, limit: number): Promise<Task[]>;
  counts(): Promise<Counts>;
  /** The number of leased tasks on a queue, by build id. */
  leases(queue: string): Promise<Map<string, number>>;

  /** One for each id. Its record is read before its tasks. Those that were called before `calledSince` do not count. */
  gates(ids: string[], calledSince: number): Promise<Gate[]>;
  /** The gates at which tasks are parked. Costs by the number of gates, not of tasks. */
  parkedGates(page: Page): Promise<string[]>;
  /** The head of the gate's line, without the tasks above `format` and without inputs. */
  parked(gate: string, format: number, limit: number): Promise<Task[]>;

  /** By id. With `dueBy`, those whose `dueAt` is no later; that costs by their number. With `brief`, they lack their input. */
  schedules(filter: ScheduleFilter, page: Page): Promise<Schedule[]>;
  removeSchedule(id: string): Promise<void>;

  queues(name?: string): Promise<QueueRecord[]>;
  /** Writes it if the stored version is one less (none for version 1), and says whether it did. */
  saveQueue(queue: QueueRecord): Promise<boolean>;

  /** The latest of each queue. */
  rollouts(filter: Partial<Pick<Rollout, "queue" | "active">>): Promise<Rollout[]>;
  briefRollouts(): Promise<BriefRollout[]>;
  /** Writes it if the stored version is one less (none for version 1), and says whether it did. */
  saveRollout(rollout: Rollout): Promise<boolean>;
  tallies(rolloutId: string): Promise<Tally[]>;
  /** Inserts or replaces. One that is never removed may go a day after `neededUntil`. */
  saveTally(tally: Tally, neededUntil: number): Promise<void>;
  removeTallies(rolloutId: string): Promise<void>;

  workers(filter?: { id?: string; queue?: string }): Promise<WorkerRecord[]>;
  /** Inserts or replaces. */
  saveWorker(worker: WorkerRecord): Promise<void>;
  /** Gives the changed record, or nothing if there is none. */
  touchWorker(id: string, change: Heartbeat): Promise<WorkerRecord | undefined>;
  /** Gives every worker of the build, or else of the queue, this epoch. Returns only after any commit that named an older one has ended. */
  replaceEpochs(queue: string, buildId: string | undefined, epoch: string): Promise<void>;
  /** With `heartbeatAt`, only if that is still its last heartbeat. */
  removeWorker(id: string, heartbeatAt?: number): Promise<void>;

  routes(queue?: string, family?: string): Promise<ListedRoute[]>;
  /** Lists the route, and the branch on it. Says whether either is new. */
  addRoute(route: Branch): Promise<boolean>;
  removeRoute(route: Route): Promise<void>;

  /** Inserts or replaces. Entries are kept for 400 days. */
  saveAudit(entry: AuditEntry): Promise<void>;
  /** Highest id, so newest, first. */
  audit(filter: { action?: string }, page: Page): Promise<AuditEntry[]>;

  retention(): Promise<Retention | undefined>;
  /** Writes it if the stored version is one less (none for version 1), and says whether it did. */
  saveRetention(retention: Retention): Promise<boolean>;
  /** The number of runs, current or past, that closed before this time. */
  countClosed(before: number): Promise<number>;
  /**
   * Removes up to `limit` runs, current or past, that closed before this time, with their histories. It leaves those
   * above `format`. Gives the count.
   */
  purge(closedBefore: number, limit: number, format: number): Promise<number>;
  /** Adds the indexes and collections that the namespace lacks. It returns soon, and a long build goes on. */
  migrate(): Promise<void>;
  /** Ends this namespace's transactions that have sat idle this long, which their owners retry. Gives the count. */
  endIdleTransactions(idleMs: number): Promise<number | "forbidden">;
  ping(): Promise<void>;
  close(): Promise<void>;
}
