import { onTestFinished } from "vitest";
import { createTestApp } from "../../src/testing/index.js";
import { definitionsOf } from "../../src/workflow/definitions.js";

export const queue = "orders";

/** An app in memory with one worker, of the build v1. */
export async function inMemory(definitions: object[]) {
  const silent = () => {};
  const app = createTestApp({ patience: 20, logger: { info: silent, warn: silent, error: silent } });
  onTestFinished(() => app.close());
  const serve = (buildId: string, own = definitions) => app.startWorker({ queue, buildId, ...definitionsOf(own) });
  const worker = await serve("v1");
  return {
    app,
    ops: app.ops,
    worker,
    serve,
    diagnosis: async (id: string) => (await app.ops.explain(id)).diagnosis,
    /** Once all that can happen now has. */
    async states() {
      await app.advance(0);
      return (await app.ops.tasks({ limit: 1000 })).tasks.map(({ state }) => state).sort();
    },
  };
}
