// Spoils the records of a sound run in one way at a time. The simulation's tests spoil the product instead.
import { beforeAll, expect, test } from "vitest";
import { simulate } from "../simulation/run.js";
import { check } from "./check.js";

const SLACK = { slackMs: 50 };
let sound = [];

const find = (records, type, fits = (_) => true) => records.find((record) => record.type === type && fits(record));
const isEvent = (type) => (event) => event.type === type;
const runWith = (records, type) => find(records, "run", ({ events }) => events.some(isEvent(type)));
const repeat = (type) => (records) => {
  const { events } = runWith(records, type);
  events.push(events.find(isEvent(type)));
};
const completed = (records) => find(records, "run", ({ run, current }) => current && run.status === "completed").run;

// What a seed does shifts with the product, so this takes the first that has what the cases need.
beforeAll(async () => {
  const isRich = () =>
    runWith(sound, "signal_received") && find(sound, "result") && runWith(sound, "activity_completed");
  for (let seed = 2; !isRich(); seed++) {
    sound = (await simulate(`--from ${seed} --seeds 1 --records`, AbortSignal.timeout(100_000))).records;
  }
});

test("sound records pass in any order", () => {
  expect(check(sound, SLACK)).toEqual([]);
  expect(check(sound.toReversed(), SLACK)).toEqual([]);
});

test.for([
  [
    "a handler that ran on a build without its family",
    "unsupported_family",
    (records) => Object.assign(find(records, "execution"), { workerId: "b1worker1", family: "f2" }),
  ],
  ["a run stored in another family", "family_changed", (records) => (completed(records).family = "f4")],
  [
    "a move that no operator made",
    "family_changed",
    (records) => {
      const { run, events } = runWith(records, "run_closed");
      events.push({ type: "run_moved", from: run.family, to: "f4" });
      run.family = "f4";
    },
  ],
  ["two writes of one version of a task", "two_leases", (records) => records.push(find(records, "write"))],
  [
    "a lease granted before the last one ended",
    "two_leases",
    (records) => {
      const held = { ...find(records, "write"), state: "leased", was: 100, version: 101, fence: 101, at: 2000, to: 0 };
      records.push(held, { ...held, was: 101, version: 102, fence: 102, to: 1000 });
    },
  ],
  ["a message without a run", "not_ingested_once", (records) => records.push({ type: "message", workflowId: "none" })],
  ["a second result", "two_results", repeat("activity_completed")],
  [
    "a worker told that a discarded result counts",
    "replaced_owner",
    (records) => records.push({ ...find(records, "grant"), type: "report", fence: 100 }),
  ],
  [
    "a lease after a drain",
    "lease_after_drain",
    (records) => {
      const drain = { type: "act", action: "drain", buildId: "b1", from: 2e12, to: 2e12 + 1, ok: true };
      records.push(drain, { ...find(records, "grant"), workerId: "b1worker1", from: 2e12 + 2, to: 2e12 + 3 });
    },
  ],
  ["a signal applied twice", "signal_twice", repeat("signal_received")],
  [
    "a signal that never arrived",
    "signal_lost",
    (records) => {
      const { run } = find(records, "run", ({ run, current }) => current && run.start.origin !== "operator_retry");
      records.push({ type: "signal", workflowId: run.workflowId, note: 100 });
    },
  ],
  ["a start without a run", "lost", (records) => records.push({ ...find(records, "start"), workflowId: "other" })],
  ["a run left open", "unfinished", (records) => (completed(records).status = "running")],
  ["a run that failed", "wrong_value", (records) => (completed(records).status = "failed")],
  ["a wrong result", "wrong_value", (records) => (completed(records).result = '{"value":-1}')],
  [
    "a task that outlives its run",
    "stray_task",
    (records) => records.push({ type: "task", task: { id: `${completed(records).runId}.1`, state: "ready" } }),
  ],
])("the checker finds %s", ([, rule, spoil]) => {
  const records = structuredClone(sound);
  spoil(records);
  expect(check(records, SLACK)).toContainEqual(expect.objectContaining({ rule }));
});
