import { LRUCache } from "lru-cache";
import type { Commit } from "../core/commit.js";
import type { Task } from "../core/model.js";
import type { RunState } from "../core/run-state.js";
import { holds } from "../core/tasks.js";
import type { Store } from "../store/store.js";
import { HistoryCache, SHORT_HISTORY } from "./histories.js";
import { type Batch, type Call, firstTask, type Group, Reads } from "./operation.js";

/** Gets the tasks and runs that a batch needs, from this process's caches wherever an old copy can only collide. */
export class Reader {
  private readonly store: Store;
  private readonly histories: HistoryCache;
  /** The leases that this process last wrote, so that their results need no read. */
  private readonly leases = new LRUCache<string, Task>({
    maxSize: 32 * 1024 * 1024,
    sizeCalculation: (task) => 1000 + (task.input?.length ?? 0),
  });

  constructor(store: Store) {
    this.store = store;
    this.histories = new HistoryCache(store);
  }

  /** Reads the calls' tasks, which name their runs. */
  async batch(calls: Call[], fresh: boolean): Promise<Batch> {
    const tasks = new Map<string, Task>();
    const unread = new Set<string>();
    for (const { operation } of calls) {
      const { owner, taskIds = [] } = operation;
      const cached = owner && !fresh ? this.leases.get(owner.taskId) : undefined;
      if (owner && holds(cached, owner)) tasks.set(cached.id, cached);
      else for (const id of taskIds) unread.add(id);
    }
    for (const id of unread) tasks.delete(id);
    const found = await this.tasks([...unread]);
    // A message may be about another task of its run.
    const about = found.flatMap(({ message }) => (message && "taskId" in message ? message.taskId : []));
    for (const id of about) tasks.delete(id);
    for (const task of [...found, ...(await this.tasks(about))]) tasks.set(task.id, task);

    const groups = new Map<string, Group>();
    for (const call of calls) {
      // No workflow id is empty, so the calls on missing tasks make a group of their own.
      const workflowId = call.operation.workflowId ?? firstTask(call, tasks)?.workflowId ?? "";
      const group = groups.get(workflowId);
      if (group) group.calls.push(call);
      else groups.set(workflowId, { workflowId, calls: [call] });
    }
    return { groups: [...groups.values()], tasks, reads: new Reads(fresh) };
  }

  /** By workflow id. */
  async runs({ groups, tasks, reads: { fresh } }: Batch): Promise<Map<string, RunState>> {
    const states = new Map<string, RunState>();
    const behind: RunState[] = [];
    const unread: string[] = [];
    const guessed: string[] = [];
    const whole = new Set<string>();
    for (const { workflowId, calls } of groups) {
      const needs = calls.map((call) => call.operation.run(firstTask(call, tasks)));
      if (needs.every((need) => need === "none" || (need === "guess" && !fresh))) {
        if (needs.includes("guess")) guessed.push(workflowId);
        continue;
      }
      if (needs.includes("whole")) whole.add(workflowId);
      const task = firstTask(calls[0] as Call, tasks);
      const cached = task?.workflowId === workflowId && !fresh && !whole.has(workflowId) && this.histories.ofTask(task);
      if (!cached) {
        unread.push(workflowId);
        continue;
      }
      states.set(workflowId, cached);
      // With several steps open, other workers are likely to have written since.
      if (cached.open.size > 1 || needs.some((need) => need === "fresh" || need === "guess")) behind.push(cached);
    }
    // A wrong guess fails the whole batch, and a live workflow that decided in it has to be replayed from its start.
    if ([...states.values()].some(({ events }) => events.length > SHORT_HISTORY)) unread.push(...guessed);
    for (const state of await this.histories.load(unread, behind, whole)) states.set(state.run.workflowId, state);
    return states;
  }

  private async tasks(ids: string[]): Promise<Task[]> {
    return ids.length > 0 ? this.store.tasks(ids) : [];
  }

  /** For runs as they are stored, and the commit that made them so if there was one. */
  remember(states: Iterable<RunState>, commit?: Commit): void {
    for (const state of states) this.histories.keep(state);
    if (!commit) return;
    for (const task of [...commit.newTasks, ...commit.changedTasks.map((change) => change.task)]) {
      if (task.state === "leased") this.leases.set(task.id, task);
      else this.leases.delete(task.id);
    }
    for (const { id } of commit.finishedTasks) this.leases.delete(id);
    for (const id of [...commit.abortedTasks, ...commit.raisedTasks.flatMap(({ ids }) => ids)]) this.leases.delete(id);
  }
}
