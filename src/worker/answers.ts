// What a worker says when it is asked. It reads for itself, shares no history or execution with its tasks, and writes nothing.
import type { Identity } from "../core/model.js";
import type { Context } from "../router/context.js";
import { readRuns } from "../router/histories.js";
import { wholeHistories } from "../router/pieces.js";
import type { Answerers } from "../router/questions.js";
import { type Definitions, indexDefinitions, type WorkflowDefinition } from "../workflow/definitions.js";
import { GONE, judge, lacksType, type Verdict } from "../workflow/verdict.js";
import { Queries } from "./queries.js";

export function answerers(context: Context, worker: Definitions & Identity): Answerers {
  const { store } = context;
  const workflows = indexDefinitions("workflow", worker.workflows);
  const queries = new Queries(context, worker, workflows);
  return {
    query: (query) => queries.answer(query),
    async replay({ runs }) {
      const heads = await readRuns(store, runs, "heads");
      const verdicts = heads.map(
        (run): Verdict => (!run || workflows.has(run.type) ? GONE : lacksType("The worker does not define", run)),
      );
      const known = heads.flatMap((run) => (run && workflows.has(run.type) ? run : []));
      for await (const states of wholeHistories(store, known)) {
        for (const state of states) {
          const workflow = workflows.get(state.run.type) as WorkflowDefinition;
          for (const [at, { runId, length }] of runs.entries()) {
            if (runId === state.run.runId) verdicts[at] = await judge(workflow, state, length);
          }
        }
      }
      return verdicts;
    },
  };
}
