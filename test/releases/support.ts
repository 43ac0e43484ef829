// Two releases in one namespace. To add a case, export its workflow from workflows.js, and give a test its own `fleet()`.
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { beforeAll, onTestFinished } from "vitest";
import { FORMAT } from "../../src/core/format.js";
import type { App } from "../../src/index.js";
import { startRequest } from "../../src/ops/start-request.js";
import { definitionsOf } from "../../src/workflow/definitions.js";
import { launch } from "../cli/support.js";
import { testBed, untilDiagnosed } from "../support/app.js";
import { buildRelease, copyInto, FIRST_RELEASE } from "./build.js";
import { storedIn } from "./stored.js";
import * as workflows from "./workflows.js";

export const QUEUE = "orders";
export const FAMILY = "shared";

let folder: string;
let oldModule: string;

beforeAll(async () => {
  folder = await buildRelease(FIRST_RELEASE);
  oldModule = await copyInto(folder, "test/releases/workflows.js");
}, 300_000);

/** The namespace is made by 0.1.0. The builds `old` and `new` are of one family, and nothing sweeps until one starts. */
export async function fleet() {
  const bed = testBed({ lease: "3s" });
  const { connect } = await import(pathToFileURL(join(folder, "dist/index.js")).href);
  const oldClient: App = await connect({ namespace: bed.namespace });
  bed.defer(() => oldClient.close());
  const client = await bed.connect();

  async function launchOld(...args: string[]) {
    const env = { ...bed.env, KINROUTE_LEASE: "3s", KINROUTE_BUILD_ID: "old", DW_V2_CURRENT_COMPATIBILITY: FAMILY };
    const { child, ended, ready } = launch([...args, "--json"], env, onTestFinished, join(folder, "dist/cli/main.js"));
    return { ...(await ready()), stop: (signal = "SIGTERM") => child.kill(signal) && ended };
  }

  const diagnosed = (id: string, code: string) => untilDiagnosed(client, id, code);
  const stored = storedIn(client.router.context.store);

  return {
    oldClient,
    client,
    oldWorker: (queue = QUEUE) => launchOld("worker", oldModule, "--queue", queue),
    oldServer: () => launchOld("serve", "--port", "0"),
    /** In an app of its own, whose sweeper goes with it. */
    async newWorker(queue = QUEUE) {
      const app = await bed.connect();
      const definitions = definitionsOf(Object.values(workflows));
      const worker = await app.startWorker({ queue, buildId: "new", current: FAMILY, ...definitions });
      const stop = () => worker.stop({ grace: 0 }).then(() => app.close());
      bed.defer(stop);
      return { stop };
    },
    /** A plain start, by either client. */
    start: (by: App, type: string, input?: unknown) => by.start(type, input, { queue: QUEUE, family: FAMILY }),
    /** A run that has today's format from its start. */
    async startRaised(type: string, input?: unknown, options = {}) {
      const request = startRequest(type, input, { queue: QUEUE, family: FAMILY, ...options }, undefined);
      const { run } = await client.router.runs.start({ ...request, format: FORMAT });
      return client.run(run.workflowId);
    },
    diagnosed,
    stored,
    async childOf(id: string) {
      await diagnosed(id, "waiting_for_child");
      return (await stored(id)).events.find(({ type }) => type === "child_started").workflowId;
    },
  };
}
