// The promises of pauses and limits. Each is a rule of check.js.
import { LIMITS } from "./workload.js";

/** Until anything that could have come after it may have ended it: an unpause, or its own or a later pause's time. */
export function sharpPause({ all, acts }, report, slackMs) {
  for (const pause of acts("pause").filter(({ ok }) => ok)) {
    const mayFollow = ({ queue, to = Infinity }) => queue === pause.queue && to >= pause.from;
    const unpauses = acts("unpause").filter(
      (act) => mayFollow(act) && [undefined, pause.activity].includes(act.activity),
    );
    const pauses = acts("pause").filter((act) => mayFollow(act) && act.activity === pause.activity);
    const until = Math.min(
      ...unpauses.map(({ from }) => from),
      ...pauses.map(({ from, forMs = Infinity }) => from + forMs - slackMs),
    );
    for (const { taskId, queue, activity, from, to } of all("grant")) {
      const held = activity && queue === pause.queue && (pause.activity ?? activity) === activity;
      if (held && pause.to < from && to < until) {
        report("lease_after_pause", `${taskId} was leased ${from - pause.to} ms after its pause`);
      }
    }
  }
}

/** It needs the record of every commit. */
export function withinLimits({ all }, report, slackMs) {
  const endOf = ({ taskId, fence }) =>
    Math.min(
      ...all("write").flatMap((write) => {
        const ends = write.version > fence && (write.state !== "leased" || write.fence !== fence);
        return write.taskId === taskId && ends ? write.to : [];
      }),
      ...all("removal").flatMap((removal) => (removal.taskId === taskId ? removal.to : [])),
    );
  for (const [name, { concurrency = Infinity, rate }] of Object.entries(LIMITS)) {
    const grants = all("grant").flatMap((grant) => (grant.activity === name ? { ...grant, end: endOf(grant) } : []));
    for (const { account, to, grantedAt } of grants) {
      const peers = grants.filter((other) => other.account === account);
      const held = peers.filter((other) => other.to <= to && to < other.end).length;
      if (held > concurrency) report("over_limit", `${held} leases of ${name} were held at once`);
      // A permit is taken at some time between the draft of its commit and the commit.
      const begun = peers.filter((other) => other.grantedAt >= grantedAt && other.to < grantedAt + rate?.per - slackMs);
      if (begun.length > rate?.count) report("over_rate", `${begun.length} leases of ${name} began in one period`);
    }
  }
}

/** A probe is started when nothing else runs, and is no wider than its limit. */
export function noPermitLeaks({ all }, report) {
  for (const { runId } of all("probe")) {
    const parked = all("write").find(({ taskId, state }) => state === "limited" && taskId.startsWith(`${runId}.`));
    if (parked) report("permit_leaked", `${parked.taskId} had to wait for a permit that nobody held`);
  }
}
