// The promise about updates. Each answer of the workflow `tally` lists the values that had taken effect by then.
import { isDeepStrictEqual } from "node:util";

export function updatedOnce({ all, runs }, report) {
  const tallies = all("run").filter(({ run }) => run.type === "tally");
  // These begin again, from a state that may lack an update or have it already.
  const rescued = new Set(tallies.filter(({ run }) => /reset|operator/.test(run.start.origin)).map(idOf));
  const answers = new Map();
  for (const { run, events } of tallies.filter((record) => !rescued.has(idOf(record)))) {
    const lists = answers.get(run.workflowId) ?? [];
    answers.set(run.workflowId, lists);
    for (const { type, requestId, result } of events) {
      if (type === "update_answered" && result) lists.push({ requestId, values: JSON.parse(result) });
    }
    const taken = events.flatMap((event) => event.taken ?? []);
    const next = runs.get(run.nextRunId);
    // The first event is not among the stored ones.
    for (const { requestId } of events.filter((event, at) => next && event.update && !taken.includes(at + 1))) {
      const followed = next.events.some((event) => event.update && event.requestId === requestId);
      if (!followed) report("update_lost", `${requestId} did not follow ${run.runId}`);
    }
  }
  for (const [workflowId, lists] of answers) {
    const longest = lists.reduce((most, { values }) => (values.length > most.length ? values : most), []);
    if (new Set(longest).size < longest.length) report("update_twice", `${workflowId} applied ${longest}`);
    for (const { values } of lists) {
      const kept = isDeepStrictEqual(values, longest.slice(0, values.length));
      if (!kept) report("update_lost", `${workflowId} answered ${values}, and later ${longest}`);
    }
  }
  for (const { workflowId, requestId, values } of all("update").filter((told) => !rescued.has(told.workflowId))) {
    const stored = answers.get(workflowId)?.find((answer) => answer.requestId === requestId)?.values;
    if (!isDeepStrictEqual(values, stored)) {
      report("wrong_value", `${requestId} of ${workflowId} was told ${values ?? "run_closed"}, not ${stored}`);
    }
  }
}

const idOf = ({ run }) => run.workflowId;
