// Each scheduled time takes effect once: it has one run, or is counted as skipped or missed.
// The workload's schedules have a time at every second, until they are paused.

export function firedOnce({ all }, report, slackMs) {
  const replaced = new Set(all("schedule").map(({ was }) => was));
  for (const { schedule } of all("schedule").filter((write) => !replaced.has(write.schedule.revision))) {
    const { id, started, skipped, missed, overlap, pausedAt } = schedule;
    const firstAt = all("schedule").find((write) => write.schedule.id === id && !write.was).schedule.nextAt;
    const timesUntil = (end) => Math.floor((end - firstAt) / 1000) + 1;
    const runs = all("run")
      .map(({ run }) => run)
      .filter((run) => run.tags?.schedule === id && run.start.origin === "start")
      .sort((a, b) => a.workflowId.localeCompare(b.workflowId));
    const taken = runs.length + skipped.count + missed.count;
    if (taken < timesUntil(pausedAt) || taken > timesUntil(pausedAt + slackMs) || started.count !== runs.length) {
      const counts = `${started.count} started, ${skipped.count} skipped and ${missed.count} missed`;
      report("time_not_once", `${id} had ${timesUntil(pausedAt)} times, has ${runs.length} runs and counts ${counts}`);
    }
    for (const [index, { workflowId, start }] of runs.entries()) {
      const time = Date.parse(workflowId.slice(id.length + 1));
      if (start.at + slackMs < time) report("time_early", `${workflowId} began before its time`);
      const overlaps = overlap !== "allow" && runs[index - 1]?.closedAt > start.at + slackMs;
      if (overlaps) report("time_overlaps", `${workflowId} began while the run before it was open`);
    }
  }
}
