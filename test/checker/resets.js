// Finished steps stay finished: each reset run is held against the run before it. And a run keeps a patch's first answer.

const isCall = ({ type }) => type === "activity_scheduled" || type === "child_started";
const hasSucceeded = ({ type, status }) =>
  type === "activity_completed" || (type === "child_closed" && status === "completed");

/** The activities and children of a run, by step. */
function callsOf({ run, events }) {
  const { runId, type: name, input } = run;
  const calls = run.kind === "activity" ? [{ step: 1, name, input }] : events.filter(isCall);
  const completed = new Set(events.filter(hasSucceeded).map(({ step }) => step));
  return calls.map((call) => ({ ...call, taskId: `${runId}.${call.step}`, completed: completed.has(call.step) }));
}

export function finishedStay({ all, acts, runs, keyOf }, report) {
  const granted = new Set(all("grant").map((grant) => grant.taskId));
  for (const record of all("run")) {
    const { workflowId, start } = record.run;
    if (start.origin !== "reset") continue;
    const named = acts("reset", workflowId).some(({ step }) => step === start.reset.step);
    const before = new Map(callsOf(runs.get(start.previousRunId)).map((call) => [call.step, call]));
    for (const call of callsOf(record)) {
      const was = before.get(call.carried ?? call.step);
      if (was?.name !== call.name) continue;
      const asked = named && was.step >= start.reset.step;
      const where = `step ${was.step} of ${workflowId}, as ${call.taskId},`;
      if (call.workflowId !== undefined) {
        if (!asked && call.workflowId !== was.workflowId) report("step_repeated", `${where} got a new child`);
      } else if (granted.has(call.taskId)) {
        const sameKey = keyOf(call.taskId) === keyOf(was.taskId);
        if (was.completed && !asked) report("step_repeated", `${where} ran again`);
        if (was.completed && sameKey) report("wrong_key", `${where} was redone with its old key`);
        if (!was.completed && !asked && !sameKey && was.input === call.input)
          report("wrong_key", `${where} lost its key`);
      }
    }
  }
}

/** Each activity of `mended` is told what `patched` gave, unless its build lacks the patch. */
export function patchesHold({ all }, report) {
  for (const { run, events } of all("run")) {
    if (run.type !== "mended") continue;
    const [first, ...later] = events.filter(isCall).map(({ input }) => JSON.parse(input).patched);
    const markers = events.flatMap((event) => event.patches ?? []).length;
    if (markers !== (first ? 1 : 0) || later.some((answer) => answer !== undefined && answer !== Boolean(first))) {
      report("patch_changed", `${run.runId} has ${markers} markers, and was told ${[first, ...later]}`);
    }
  }
}
