import { onTestFinished } from "vitest";
import { createTestApp } from "../../src/testing/index.js";

/** A silent app without services, which is closed when the running test ends. */
export function testApp(options = {}) {
  const app = createTestApp({ logger: { info() {}, warn() {}, error() {} }, ...options });
  onTestFinished(() => app.close());
  return app;
}
