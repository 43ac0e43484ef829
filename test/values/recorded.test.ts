import { expect, test } from "vitest";
import { defineActivity, defineWorkflow } from "../../src/index.js";
import { Replay } from "../../src/workflow/replay.js";

test("a step that 0.1.0 recorded replays, although its payload and its option would now be refused", async () => {
  const save = defineActivity({ name: "save" });
  const flow = defineWorkflow({ name: "flow", run: (ctx) => ctx.activity(save, Buffer.from("a"), { timeout: "1s" }) });
  const input = JSON.stringify(Buffer.from("a"));
  const events = [
    { type: "run_started", name: "flow", workflowId: "id", runId: "r", queue: "q", family: "f", attempt: 1 },
    { type: "workflow_decided", seen: 1 },
    { type: "activity_scheduled", step: 1, name: "save", queue: "q", input, policy: save.policy },
    { type: "activity_completed", step: 1, attempt: 1, result: '"saved"' },
  ].map((event, at) => ({ ...event, at }));
  expect(await new Replay(flow).decide(events, 4)).toMatchObject({ end: { type: "return", result: '"saved"' } });
  const fresh = await new Replay(flow).decide(events, 1);
  expect(fresh).toMatchObject({ message: expect.stringContaining('no option "timeout"') });
});
