/**
 * For each task that a killed worker held, or had locked in its transaction, the time from the kill to its next
 * lease. A task that was never leased again is left to the checker: its run may have stopped wanting it.
 */
export function takeovers(records, boundMs) {
  const ofType = (type) => records.filter((record) => record.type === type);
  const [kills, outages] = [ofType("kill"), ofType("outage")];
  const grants = new Map(kills.flatMap(({ taskIds }) => taskIds.map((id) => [id, []])));
  for (const grant of ofType("grant")) grants.get(grant.taskId)?.push(grant);

  // A worker's record of its last grants can die with it. The next write of the task still names that lease, which is
  // counted at its latest: the kill of its owner.
  const killedAt = new Map(kills.map(({ workerId, at }) => [workerId, at]));
  for (const { taskId, fence, owner, grantedAt } of ofType("write")) {
    const known = grants.get(taskId);
    if (!known || !killedAt.has(owner) || known.some((grant) => grant.fence === fence)) continue;
    known.push({ workerId: owner, fence, grantedAt, to: killedAt.get(owner), isInferred: true });
  }

  return kills.flatMap(({ workerId, at, inTransaction, taskIds, backlog }) =>
    taskIds.flatMap((taskId) => {
      const later = grants
        .get(taskId)
        .filter((grant) => grant.workerId !== workerId && (grant.isInferred ? grant.grantedAt : grant.to) > at);
      if (later.length === 0) return [];
      const takenAt = Math.min(...later.map((grant) => grant.to));
      // An outage does not excuse a takeover that was late before it began.
      const inOutage = outages.some(({ from, to }) => from < Math.min(takenAt, at + boundMs) && at < to);
      return { taskId, workerId, ms: takenAt - at, inTransaction, inOutage, backlog };
    }),
  );
}

export function summarise(some) {
  const sorted = some.map(({ ms }) => ms).sort((a, b) => a - b);
  const kills = new Set(some.map(({ workerId }) => workerId)).size;
  const backlog = some.reduce((most, each) => Math.max(most, each.backlog), 0);
  return { kills, backlog, tasks: sorted.length, medianMs: sorted[sorted.length >> 1], longestMs: sorted.at(-1) };
}
