import { LRUCache } from "lru-cache";
import { type Commit, savedTasks } from "../core/commit.js";
import type { Task } from "../core/model.js";
import { holds } from "../core/tasks.js";
import type { Store } from "../store/store.js";
import { type Batch, type Call, firstTask, type Group, type Lines, Reads } from "./operation.js";

/** A remembered lease keeps an input up to this size. */
const SMALL_INPUT_CHARS = 4096;

/** Makes calls a batch, by reading the tasks that name their runs. That read is bounded, and the calls beyond it wait again. */
export class TaskReader {
  private readonly store: Store;
  private readonly lines: Lines;
  /** The leases that this process last wrote, so that their results need no read. An old copy can only collide. */
  private readonly leases = new LRUCache<string, Task>({
    maxSize: 32 * 1024 * 1024,
    sizeCalculation: (task) => 1000 + (task.input?.length ?? 0) + (task.checkpoint?.value?.length ?? 0),
  });

  constructor(store: Store, lines: Lines) {
    this.store = store;
    this.lines = lines;
  }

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
    const skipped = new Set<string>();
    const found = await this.read([...unread], skipped);
    const isCut = ({ operation }: Call): boolean => operation.taskIds?.some((id) => skipped.has(id)) ?? false;
    // So that each call has its turn, also one whose tasks are too many for a batch.
    const first = skipped.size > 0 && calls.find(isCut)?.operation.taskIds?.filter((id) => skipped.delete(id));
    if (first) found.push(...(await this.read(first)));
    for (const task of found) tasks.set(task.id, task);

    // A message may be about another task of its run.
    const about = found.flatMap(({ message }) => (message && "taskId" in message ? message.taskId : []));
    for (const id of about) tasks.delete(id);
    for (const task of await this.read(about, skipped)) tasks.set(task.id, task);
    if (skipped.size === 0) return toBatch(calls, tasks, fresh);

    for (const { id, message } of found) {
      if (message && "taskId" in message && skipped.has(message.taskId)) skipped.add(id);
    }
    this.lines.defer(calls.filter(isCut));
    const served = calls.filter((call) => !isCut(call));
    return toBatch(served, tasks, fresh);
  }

  remember(commit: Commit): void {
    for (const task of savedTasks(commit)) {
      if (task.state === "leased") this.leases.set(task.id, lightened(task));
      else this.leases.delete(task.id);
    }
    for (const { id } of commit.finishedTasks) this.leases.delete(id);
    for (const id of [...commit.abortedTasks, ...commit.raisedTasks.flatMap(({ ids }) => ids)]) this.leases.delete(id);
  }

  private async read(ids: string[], skipped?: Set<string>): Promise<Task[]> {
    return ids.length > 0 ? this.store.tasks(ids, skipped) : [];
  }
}

function toBatch(calls: Call[], tasks: Batch["tasks"], fresh: boolean): Batch {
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

/** Its owner has the input. Only a run's first task needs it again, to tell the run. */
function lightened(task: Task): Task {
  return !task.start && (task.input?.length ?? 0) > SMALL_INPUT_CHARS ? { ...task, input: undefined } : task;
}
