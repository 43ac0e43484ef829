import { spawnSync } from "node:child_process";
import { expect, test } from "vitest";

const SCRIPT = `
import { defineWorkflow } from "kinroute";
import { createTestApp } from "kinroute/testing";

const branches = defineWorkflow({
  name: "branches",
  async run(ctx) {
    const branch = async () => void (await ctx.sleep("1d"));
    const [first, second] = [branch(), branch()];
    void ctx.sleep("1m").then(() => Promise.reject("a string"));
    void (async () => null.field)();
    await first;
    await second;
  },
});
const app = await createTestApp();
await app.startWorker({ queue: "q", workflows: [branches] });
const run = await app.start(branches, undefined, { queue: "q" });
await app.advance("1h");
await run.cancel();
console.log(await run.result().catch((error) => error.code));
await app.close();
Promise.reject(new Error("the program's own"));
`;

test("a rejected branch that nothing awaits leaves the process alive, and any other rejection still ends it", () => {
  const ran = spawnSync(process.execPath, ["--input-type=module", "--eval", SCRIPT], { encoding: "utf8" });
  expect(ran).toMatchObject({ stdout: "cancelled\n", stderr: expect.stringContaining("the program's own"), status: 1 });
});
