import type { Task } from "../core/model.js";

/** What finds a task again from a line of the log. */
export function idsOf({ workflowId, id, type, queue, family, attempt, lease }: Task): object {
  return { workflowId, taskId: id, type, queue, family, attempt, worker: lease?.workerId, buildId: lease?.buildId };
}
