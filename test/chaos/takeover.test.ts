import { expect, test } from "vitest";
import { takeovers } from "./takeover.js";

const kill = (workerId, at, taskIds = []) => ({ type: "kill", workerId, at, taskIds, backlog: 0 });
const grant = (workerId, fence, to) => ({ type: "grant", taskId: "t", workerId, fence, to });
const expiry = (owner, fence, grantedAt) => ({ type: "write", taskId: "t", owner, fence, grantedAt });

test.each([
  ["its next grant", [], 40],
  ["the kill of an owner whose record of the grant was lost", [expiry("b", 4, 118), kill("b", 120)], 20],
  ["a grant that was recorded", [grant("b", 4, 119), expiry("b", 4, 118), kill("b", 120)], 19],
  ["no lease from before the kill", [expiry("b", 1, 80), kill("b", 120)], 40],
  ["no lease whose time is unknown", [expiry("b", 4, 118)], 40],
])("a takeover ends at %s", (_, more, ms) => {
  const records = [grant("a", 2, 99), kill("a", 100, ["t"]), expiry("a", 2, 98), grant("c", 7, 140), ...more];
  expect(takeovers(records, 30)).toMatchObject([{ taskId: "t", workerId: "a", ms }]);
});

test.each([
  ["ended before the kill", 80, 90, false],
  ["spans the kill", 90, 110, true],
  ["begins within the bound", 125, 135, true],
  ["begins when the takeover is late already", 135, 138, false],
])("an outage that %s", (_, from, to, inOutage) => {
  const records = [kill("a", 100, ["t"]), grant("c", 7, 140), { type: "outage", from, to }];
  expect(takeovers(records, 30)).toMatchObject([{ inOutage }]);
});
