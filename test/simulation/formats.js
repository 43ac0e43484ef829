/** The format of every run and task, as the commits so far have left it. It shares no code with the product. */
export class Formats {
  /** By run id or task id. */
  #stored = new Map();

  /** Takes in an applied commit, and gives the runs and tasks that it changed although they were above `format`. */
  above(format, commit) {
    const runs = [...commit.newRuns.map(({ run }) => run), ...commit.changedRuns, ...commit.pastRuns];
    const tasks = [...commit.newTasks, ...commit.changedTasks.map(({ task }) => task)];
    const raised = commit.raisedTasks.flatMap(({ ids, format }) => ids.map((id) => ({ id, format })));
    const touched = new Set([
      ...[...runs, ...commit.segments].map(({ runId }) => runId),
      ...[...tasks, ...raised, ...commit.finishedTasks].map(({ id }) => id),
      ...commit.abortedTasks,
    ]);
    const above = [...touched].filter((id) => this.#stored.get(id) > format);
    for (const record of [...runs, ...tasks, ...raised])
      this.#stored.set(record.runId ?? record.id, record.format ?? 1);
    return above;
  }
}
