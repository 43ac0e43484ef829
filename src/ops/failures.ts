// Failed runs, in groups that probably share a cause.
import { z } from "zod";
import type { Run } from "../core/model.js";
import { errorText, failedActivityOf, GAP, type Selector, timeOf } from "../core/selection.js";
import type { Call } from "./command.js";
import { runPages } from "./find.js";
import { explainNothing } from "./mistyped.js";
import { EXAMPLES } from "./paging.js";
import { count, note, text, texts, time, view } from "./schema.js";

const FailureGroup = z.object({
  type: text,
  activity: text.nullable(),
  error: text.describe(`Where the runs' errors differ in their ids or numbers, it has ${GAP} for those.`),
  buildIds: texts,
  count,
  firstAt: time,
  lastAt: time,
  examples: texts,
});
type FailureGroup = z.infer<typeof FailureGroup>;

export const FailuresView = view("Failures", {
  /** The largest first. */
  groups: z.array(FailureGroup),
  interrupted: z.boolean(),
  warnings: texts,
  note,
});
export type FailuresView = z.infer<typeof FailuresView>;

const MOST_GROUPS = 1000;
const WORD = /(\b(?:HTTP|status|code)\W{1,3}\d{3}\b)|[\p{L}\p{N}_-]+/giu;

/** The error without what differs from run to run: its id, and each word with a digit, unless that is a status code. */
function patternOf(error: string, workflowId: string): string {
  // An id of one word is left to the rule for words, so that it is not cut out of a longer one.
  const text = /^[\p{L}\p{N}_-]+$/u.test(workflowId) ? error : error.replaceAll(workflowId, GAP);
  return text.replace(WORD, (word, code) => (!code && (word === workflowId || /\d/.test(word)) ? GAP : word));
}

/** Says whether there was room for it. */
function addTo(groups: Map<string, FailureGroup>, run: Run): boolean {
  const { type, workflowId, builds = [] } = run;
  const activity = failedActivityOf(run) ?? null;
  const error = run.error ? errorText(run.error) : run.status;
  const pattern = patternOf(error, workflowId);
  const key = JSON.stringify([type, activity, pattern]);
  if (!groups.has(key) && groups.size === MOST_GROUPS) return false;
  const at = new Date(timeOf(run));
  const empty = { type, activity, error, buildIds: [], count: 0, firstAt: at, lastAt: at, examples: [] };
  const group: FailureGroup = groups.get(key) ?? empty;
  groups.set(key, group);
  if (group.error !== error) group.error = pattern;
  if (at < group.firstAt) group.firstAt = at;
  if (at > group.lastAt) group.lastAt = at;
  group.buildIds = [...new Set([...group.buildIds, ...builds])].sort();
  if (group.count++ < EXAMPLES) group.examples.push(workflowId);
  return true;
}

export async function groupFailures(call: Call, selector: Selector): Promise<FailuresView> {
  const groups = new Map<string, FailureGroup>();
  let ungrouped = 0;
  // By time, which is the order of their index, unless the ids are known.
  for await (const runs of runPages(call, selector, { newest: !selector.ids, detailed: true })) {
    for (const run of runs) if (!addTo(groups, run)) ungrouped++;
  }
  const interrupted = call.signal?.aborted ?? false;
  const full = `Runs left out, since they fit none of the first ${MOST_GROUPS} groups: ${ungrouped}. Narrow the selection.`;
  return {
    groups: [...groups.values()].sort((a, b) => b.count - a.count),
    interrupted,
    warnings: ungrouped > 0 ? [full] : [],
    note: groups.size > 0 || interrupted ? undefined : await explainNothing(call.router, "run", selector),
  };
}
