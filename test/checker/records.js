// What the checker reads: plain JSON objects, in any order. Times are milliseconds on one machine's clock.
//
// Written by whoever drives the test:
//   { type: "worker", workerId, buildId }              before it starts; a new id for each process; a key of BUILDS
//   { type: "start", workflowId, name, input, family? } a start that returned; `family` if it named one
//   { type: "message", workflowId }                    optional: a confirmed message to an ingest, whose run a bridge serves
//   { type: "signal", workflowId, note }               a signal that returned
//   { type: "update", workflowId, requestId, values? } an update's answer; without values, it gave `run_closed`
//   { type: "result", workflowId, result }             optional: what `result()` gave a client
//   { type: "report", taskId, workerId, fence }        optional: a `complete` that an HTTP worker was told is accepted
//   { type: "probe", runId }                           optional: a run that needs every permit, when all else is over
//   { type: "act", action, from, to?, ok, ... }        an operator's command, also one that failed: see `act`
//       drain, resume: buildId     move: fromFamily, toFamily     requeue: nothing more
//       pause: queue, activity?, forMs?     unpause: queue, activity?
//       cancel, terminate: workflowId     retry: workflowId, family?     reset: workflowId, step?, family?
// Written by the workload's handlers:  execution, end
// Written by `recordCommits`:          write, grant, removal, schedule   (a killed process may lose some; the checker allows for that)
// Written by `readStored`, at the end: run, task

/** Runs an operator's command and records it. Says whether it succeeded. */
export async function act(record, fields, command, now = Date.now) {
  const from = now();
  const ok = await command().then(
    () => true,
    () => false,
  );
  record({ type: "act", ...fields, from, to: now(), ok });
  return ok;
}

/** A reset run's history also holds what was done under the leases of earlier runs. */
export const isStampedIn = (runId) => (event) => event.taskId?.startsWith(`${runId}.`);

function aboutActivity({ type, queue, input = "null", lease }) {
  return { activity: type, queue, account: JSON.parse(input)?.account, grantedAt: lease.grantedAt };
}

/** The records of a commit that took effect at some time between `from` and `to`. */
export function commitRecords(commit, from, to) {
  const records = [];
  const grant = (taskId, { fence, workerId, family }, more) =>
    records.push({ type: "grant", taskId, fence, workerId, family, from, to, ...more });
  for (const { task, was = 0 } of [...commit.newTasks.map((task) => ({ task })), ...commit.changedTasks]) {
    if (task.kind === "message") continue;
    const { id: taskId, version, state, at, family, attempt, releases, lease } = task;
    records.push({
      type: "write",
      taskId,
      was,
      version,
      state,
      at,
      family,
      attempt,
      releases,
      fence: lease?.fence,
      owner: lease?.workerId,
      grantedAt: lease?.grantedAt,
      to,
    });
    if (lease?.fence > was) grant(taskId, { ...lease, family }, task.kind === "activity" && aboutActivity(task));
  }
  for (const taskId of [...commit.finishedTasks.map(({ id }) => id), ...commit.abortedTasks]) {
    records.push({ type: "removal", taskId, to });
  }
  for (const write of commit.schedules) records.push({ type: "schedule", ...write });
  const finished = new Map(commit.finishedTasks.map(({ id, was }) => [id, was]));
  // A lease that is granted and ended in one commit shows only in the history.
  for (const event of commit.segments.flatMap(({ runId, events }) => events.filter(isStampedIn(runId)))) {
    if (event.fence > (finished.get(event.taskId) ?? 0)) grant(event.taskId, event);
  }
  return records;
}

/** Records every commit that a process is told succeeded. Its store is `app.router.context.store`. */
export function recordCommits(store, record, now = Date.now) {
  const commit = store.commit.bind(store);
  store.commit = async (changes) => {
    const from = now();
    const committed = await commit(changes);
    if (committed) for (const each of commitRecords(changes, from, now())) record(each);
    return committed;
  };
}

async function* pages(read, idOf) {
  for (let page = await read({ limit: 500 }); page.length > 0; ) {
    yield page;
    page = await read({ limit: 500, after: idOf(page.at(-1)) });
  }
}

/** Records every run, current or past, with its history, and every task that is left. Call it once all is quiet. */
export async function readStored(store, record) {
  for await (const page of pages(
    (page) => store.findRuns({}, page),
    (run) => run.workflowId,
  )) {
    let runs = await store.runs(page.map((run) => run.workflowId));
    for (let current = true; runs.length > 0; current = false) {
      const histories = await store.events(runs.map(({ runId }) => ({ runId, from: 1 })));
      for (const run of runs) record({ type: "run", run, current, events: histories.get(run.runId) ?? [] });
      const earlier = runs.flatMap((run) => run.start.previousRunId ?? []);
      runs = (await Promise.all(earlier.map((runId) => store.pastRun(runId)))).filter(Boolean);
    }
  }
  for await (const page of pages(
    (page) => store.findTasks({}, page),
    (task) => task.id,
  )) {
    for (const task of page) record({ type: "task", task });
  }
}
