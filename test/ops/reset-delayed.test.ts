import { expect, test } from "vitest";
import { defineActivity, defineWorkflow } from "../../src/index.js";
import { inMemory, queue } from "../parking/support.js";

const remind = defineActivity({ name: "remind", run: () => "sent" });
const reminder = defineWorkflow({ name: "reminder", run: (ctx) => ctx.activity(remind) });

test.for([remind, reminder])("a reset does not begin the delayed $name early", async (definition) => {
  const { app, ops, diagnosis } = await inMemory([remind, reminder]);
  const run = await app.start(definition, undefined, { queue, delay: "1d" });
  await app.advance("1h");
  await ops.reset(run.id);
  await app.advance("22h");
  expect((await diagnosis(run.id)).code).toBe("delayed");
  await app.advance("1h");
  expect(await run.result()).toBe("sent");
});
