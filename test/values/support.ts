import { onTestFinished } from "vitest";
import { createTestApp } from "../../src/testing/index.js";

export const queue = "q";

/** An app in memory, with a worker for these definitions if there are any. */
export async function appWith(...definitions) {
  const app = createTestApp({ logger: { info() {}, warn() {}, error() {} } });
  onTestFinished(() => app.close());
  const of = (kind: string) => definitions.filter((definition) => definition.kind === kind);
  if (definitions.length > 0) await app.startWorker({ queue, workflows: of("workflow"), activities: of("activity") });
  return app;
}

export const caught = (work: Promise<unknown>) =>
  work.then(
    () => Promise.reject(new Error("It did not throw.")),
    (error) => error,
  );
