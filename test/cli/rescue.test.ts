// Remedies as an operator uses them: pasted into a shell.
import { execFile } from "node:child_process";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import { expect, test } from "vitest";
import { defineActivity, defineWorkflow } from "../../src/index.js";
import { testBed } from "../support/app.js";

const MAIN = fileURLToPath(new URL("../../dist/cli/main.js", import.meta.url));

test.for(["a  b", "-it's"])(
  "the remedies for a run, queue and build named %s work",
  { timeout: 120_000 },
  async (name) => {
    const bed = testBed();
    const app = await bed.connect();
    const shell = (line: string) =>
      promisify(execFile)("sh", ["-c", `kinroute() { "$NODE" "$MAIN" "$@"; }; ${line}`], {
        env: { ...bed.env, NODE: process.execPath, MAIN },
      });
    const paste = async (verb: string) => {
      const { stdout } = await shell(`kinroute explain -- "${name}"`);
      const remedy = new RegExp(`kinroute ${verb} .*`).exec(stdout)?.[0];
      expect(remedy, stdout).toBeDefined();
      await shell(remedy as string);
    };
    let calls = 0;
    const ship = defineActivity({
      name: "ship",
      retry: { attempts: 1 },
      run: () => (++calls === 1 ? Promise.reject(new Error("Down")) : "shipped"),
    });
    const order = defineWorkflow({ name: "order", run: (ctx) => ctx.activity(ship) });
    await app.startWorker({ queue: name, buildId: name, workflows: [order], activities: [ship] });
    await expect((await app.start(order, undefined, { queue: name, id: name })).result()).rejects.toThrow("Down");

    await app.ops.pause(name);
    await app.ops.drain(name, name);
    await paste("reset");
    await paste("resume");
    await expect.poll(async () => (await app.ops.explain(name)).diagnosis.code).toBe("paused");
    await paste("unpause");
    expect(await app.run(name).result()).toBe("shipped");
  },
);
