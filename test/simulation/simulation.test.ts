import { describe, expect, test } from "vitest";
import { simulate } from "./run.js";

const FAULTS = [
  ...["dropped", "doubled", "overtaken", "misrouted"].map((fault) => `hint ${fault}`),
  ...["refused", "reply lost", "late"].map((fault) => `call ${fault}`),
  ...["crash", "freeze", "cut off", "disconnect", "wipe", "restart", "eviction", "ambush"],
];
const COMMANDS = [
  "drain",
  "resume",
  "pause",
  "unpause",
  "promote",
  "requeue",
  "move",
  "retire",
  "cancel",
  "terminate",
  "retry",
  "reset",
];
const OUTCOMES = [
  ...["child", "retry", "continue_as_new", "upgrade", "operator_retry", "reset"].map((origin) => `run from ${origin}`),
  ...["compatibility_blocked", "worker_draining", "stale_fence"].map((reason) => `refused ${reason}`),
  ...["task dead", "task paused", "task limited", "run moved", "run moved on a worker's word", "run named as blocked"],
  ...["start of a later format", "run raised", "refused unsupported_format"],
  ...["child adopted", "step carried", "patch taken", "patch passed"],
  ...["time started", "time skipped", "time missed"],
  ...["saga completed", "saga cancelled", "work stopped", "signal left unread", "update answered", "update too late"],
];

describe("the simulation", { timeout: 300_000 }, () => {
  test("finds no broken promise in 200 seeds that between them meet every fault", async ({ signal }) => {
    const { seeds, failures, counts, exitCode } = await simulate("--seeds 200", signal);
    expect({ seeds, failures, exitCode }).toEqual({ seeds: 200, failures: [], exitCode: 0 });
    expect([...FAULTS, ...COMMANDS, ...OUTCOMES].filter((what) => !counts[what])).toEqual([]);
  });

  test("replays a seed exactly, in another process and whatever ran before it", async ({ signal }) => {
    const first = await simulate("--from 1 --seeds 8", signal);
    const again = await simulate("--from 4 --seeds 5", signal);
    expect(again.digests).toEqual(first.digests.slice(3));
    expect(new Set(first.digests).size).toBe(8);
  });

  test.for([
    ["the family check", "family", "unsupported_family"],
    ["the fence check", "fence", "replaced_owner"],
    ["the drain check", "drain", "lease_after_drain"],
    ["the pause check", "pause", "lease_after_pause"],
    ["the wait that makes a pause sharp", "sharp", "lease_after_pause"],
    ["the sweep of parked tasks", "gates", "unfinished"],
    ["the order of a limit's grants", "permit", "over_limit"],
    ["the record of a rate", "permit", "over_rate"],
    ["the return of every permit", "leak", "permit_leaked"],
    ["taking a time in the commit of its run", "taken", "time_not_once"],
    ["the check of a schedule's revision", "revision", "time_not_once"],
    ["the wait for a schedule's last run", "overlap", "time_overlaps"],
    ["the format check", "format", "above_format"],
    ["the replacement of lost hints", "hints", "unfinished"],
    ["the wait for cancelled work", "patience", "undo_early"],
    ["the sparing of clean-up", "cleanup", "cleanup_cut"],
    ["the check that a wait is awaited", "awaited", "signal_vanished"],
    ["the count of unread signals", "unread", "signal_vanished"],
    ["the results that a reset keeps", "kept", "step_repeated"],
    ["the replay of branches that went on", "branches", "step_repeated"],
    ["the keys that a reset hands down", "key", "wrong_key"],
    ["the signals that a reset delivers again", "resent", "signal_lost"],
    ["the adoption of a child", "adopted", "unfinished"],
    ["the recorded answer of a patch", "patch", "patch_changed"],
    ["the receipt of an update", "update", "update_twice"],
    ["the carrying of updates", "carry", "update_lost"],
  ])("fails without %s", async ([, guard, rule], { signal }) => {
    const { failures, exitCode } = await simulate(`--without ${guard} --until ${rule}`, signal);
    expect(failures.at(-1)?.violations).toContainEqual(expect.objectContaining({ rule }));
    expect(exitCode).toBe(1);
  });
});
