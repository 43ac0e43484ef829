import { expect, test } from "vitest";
import { newRunsLine } from "../../src/cli/views/fleet.js";
import { auditLines } from "../../src/cli/views/runs.js";

test("a ramp to the family that has all new runs is not shown as a share", () => {
  const ramp = { buildId: "v1.1", compatibility: "v1", percent: 5 };
  expect(newRunsLine({ compatibility: "v1", pinnedBy: "promotion", ramp })).toBe(
    'New runs go to family "v1" (pinned by promotion).',
  );
});

test("an empty page of the audit trail does not call the whole trail empty", () => {
  expect(auditLines({ entries: [] })).toEqual([]);
});
