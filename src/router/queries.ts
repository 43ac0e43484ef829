// The caller's side of a query.
import { HandlerError, KinrouteError } from "../core/errors.js";
import type { Payload } from "../core/model.js";
import { quote } from "../core/names.js";
import { nobodyDefines, respondents } from "../core/respondents.js";
import { requireWorkflow } from "../core/signals.js";
import { briefly } from "../runtime/persist.js";
import type { Router } from "./router.js";

export interface QueryRequest {
  workflowId: string;
  /** With it, a later use of the workflow id is not reached. */
  chainId?: string;
  name: string;
  input: Payload;
}

const MOST_NAMED = 20;

export function query(router: Router, { workflowId, chainId, name, input }: QueryRequest): Promise<Payload> {
  const { waiters, registry, questions, context } = router;
  return briefly(context.host, async () => {
    const [run, fleet] = await Promise.all([waiters.latest(workflowId, chainId), registry.fleet()]);
    requireWorkflow(run, "queries");
    const { queue, family, runId } = run;
    const workers = respondents(fleet, { queue, family }, "query", run).flat();
    if (workers.length === 0) throw nobodyDefines(run);
    const answer = await questions.ask({ queue, family }, workers, "query", { workflowId, runId, name, input });
    if ("refused" in answer) throw new KinrouteError(answer.refused, answer.message);
    if ("error" in answer) throw new HandlerError("query_failed", answer.error);
    if (!("known" in answer)) return answer.result;
    const known = answer.known.slice(0, MOST_NAMED).map(quote).join(", ") || "none so far";
    const message = `Run ${quote(workflowId)} has no handler for the query ${quote(name)}. It handles ${known}.`;
    throw new KinrouteError("unknown_query", message);
  });
}
