// What a worker says when it is asked. It reads for itself, shares no history or execution with its tasks, and writes nothing.
import { readHistories, readRuns } from "../router/histories.js";
import type { Answerers } from "../router/questions.js";
import type { Store } from "../store/store.js";
import { type Definitions, indexDefinitions } from "../workflow/definitions.js";
import { GONE, judge, lacksType, type Verdict } from "../workflow/verdict.js";

export function answerers(store: Store, definitions: Definitions): Answerers {
  const workflows = indexDefinitions("workflow", definitions.workflows);
  return {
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
