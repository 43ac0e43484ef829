// Kinroute as a user runs it: the library in the client, and the command for workers and servers.
import { once } from "node:events";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { pathToFileURL } from "node:url";
import { startMongoAndRabbit } from "./servers.js";

export const QUEUE = "bench";
const ROOT = join(import.meta.dirname, "../..");
const commandIn = (root) => join(root, "dist/cli/main.js");
const moduleIn = (root) => join(root, "test/bench/definitions.js");
export const COMMAND = commandIn(ROOT);
export const MODULE = moduleIn(ROOT);

/** `root` is the folder of a built release. */
export async function startProduct(stage, root = ROOT) {
  const { connect } = await import(pathToFileURL(join(root, "dist/index.js")));
  const { chain, single } = await import(pathToFileURL(moduleIn(root)));
  const urls = await startMongoAndRabbit(stage);
  const env = { KINROUTE_MONGO_URL: urls.mongoUrl, KINROUTE_AMQP_URL: urls.amqpUrl };
  const app = await connect(urls);
  stage.defer(() => app.close());

  async function launch(args, more) {
    const options = { env: { ...env, ...more }, stdio: ["ignore", "pipe", "inherit"] };
    const child = stage.spawn(process.execPath, [commandIn(root), ...args, "--json"], options);
    const [line] = await once(createInterface(child.stdout), "line");
    return { pid: child.pid, ...JSON.parse(line) };
  }
  // Each call waits for `result()`, so it includes the notice and the read of the closed run.
  const run = async (definition, input) => (await app.start(definition, input, { queue: QUEUE })).result();
  return {
    ...urls,
    env,
    app,
    run,
    launch,
    serve: () => launch(["serve", "--port", 0]),
    worker: (more) =>
      launch(["worker", moduleIn(root), "--queue", QUEUE, "--concurrency", 1000], {
        KINROUTE_BUILD_ID: "live",
        ...more,
      }),
    workflow: (from) => run(chain, { from, steps: 3 }),
    activity: (payload) => run(single, payload),
  };
}
