import type { Store } from "../../src/store/store.js";

/** Gives a function that reads all that is stored of a workflow id's current run. */
export function storedIn(store: Store) {
  return async (id: string) => {
    const [run] = await store.runs([id]);
    const events = (await store.events([{ runId: run.runId, from: 1 }])).get(run.runId) ?? [];
    return { run, events, tasks: await store.tasksOfRuns([run.runId]) };
  };
}
