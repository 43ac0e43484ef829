// What a worker says when it is asked. It reads for itself, shares no history or execution with its tasks, and writes nothing.
import type { Identity } from "../core/model.js";
import type { Context } from "../router/context.js";
import { readHistories, readRuns } from "../router/histories.js";
import type { Answerers } from "../router/questions.js";
import { type Definitions, indexDefinitions } from "../workflow/definitions.js";
import { GONE, judge, lacksType, type Verdict } from "../workflow/verdict.js";
import { Queries } from "./queries.js";

export function answerers(context: Context, worker: Definitions & Identity): Answerers {
  const { store } = context;
  const workflows = indexDefinitions("workflow", worker.workflows);
  const queries = new Queries(context, worker, workflows);
  return {
    query: (query) => queries.answer(query),
    async replay({ runs }) {
      const verdicts: Verdict[] = [];
      for (const [at, run] of (await readRuns(store, runs)).entries()) {
        const workflow = run && workflows.get(run.type);
        // One at a time, so that a slot holds no more than one history.
        const [state] = workflow ? await readHistories(store, [run]) : [];
        if (workflow && state) verdicts.push(await judge(workflow, state, runs[at]?.length));
        else verdicts.push(run ? lacksType("The worker does not define", run) : GONE);
      }
      return verdicts;
    },
  };
}
