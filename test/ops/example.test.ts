import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { connect } from "amqplib";
import { MongoClient } from "mongodb";
import { expect, onTestFinished, test } from "vitest";
import { exchangeName, queueName } from "../../src/broker/names.js";
import { parseUrl } from "../../src/store/mongo/url.js";
import { mongoUrl } from "../support/namespace.js";

function runExample(env: NodeJS.ProcessEnv) {
  const child = spawn(process.execPath, ["examples/rollout/main.js"], { env });
  onTestFinished(() => void child.kill());
  let output = "";
  for (const stream of [child.stdout, child.stderr]) stream.on("data", (text) => (output += text));
  return { child, output: () => output, closed: once(child, "close") };
}

function expectWholeStory(output: string) {
  expect(output).toMatch(/rolled back\.\n +The build is worse/);
  expect(output).toMatch(/[1-9]\d* orders rescued\. (\d+) of \1 are complete, and 0 were charged twice/);
  expect(output).toContain("Switch off: r42.");
  expect(output).toMatch(/orders +v1 +0 +300 +300 +no_compatible_worker \(draining\)/);
  expect(output).toContain("Family v1 is retired");
  expect(output).toMatch(/v1 +300 +[1-9]\d+ +0 +0 +0\n +v2 +200 +0 +[1-9]\d+ +0 +0\n/);
  expect(output).toMatch(/500 orders: 0 misrouted, 0 lost\.\n$/);
}

async function expectNothingLeft(output: string) {
  const [namespace] = /example-[0-9a-f]{8}/.exec(output) as RegExpExecArray;
  const client = new MongoClient(mongoUrl());
  const model = await connect(process.env.KINROUTE_AMQP_URL as string);
  onTestFinished(async () => void (await Promise.all([client.close(), model.close()])));
  const named = client.db(parseUrl(mongoUrl()).database).listCollections({ name: new RegExp(`^${namespace}`) });
  expect(await named.toArray()).toEqual([]);
  const channel = async () => (await model.createChannel()).on("error", () => {});
  await expect((await channel()).checkExchange(exchangeName(namespace, "workflow"))).rejects.toThrow("404");
  for (const family of ["v1", "v2"]) {
    const name = queueName(namespace, { kind: "workflow", queue: "orders", family });
    await expect((await channel()).checkQueue(name)).rejects.toThrow("404");
  }
}

test("the example retires the old family on real services, whatever families the shell names", async () => {
  const stray = { DW_V2_CURRENT_COMPATIBILITY: "other", DW_V2_SUPPORTED_COMPATIBILITIES: "*" };
  const { output, closed } = runExample({ ...process.env, ...stray });
  expect(await closed, output()).toEqual([0, null]);
  expect(output()).not.toContain("in memory");
  expectWholeStory(output());
  await expectNothingLeft(output());
});

test("the example says so and runs in memory where no service can be had", async () => {
  const empty = mkdtempSync(join(tmpdir(), "kinroute-empty-"));
  onTestFinished(() => rmSync(empty, { recursive: true }));
  // Where a container engine runs, Testcontainers would provide the services, so it is made to look uninstalled.
  const refuse = `export const resolve = (name, context, next) => next(name === "testcontainers" ? "not-installed" : name, context)`;
  const asModule = (code: string) => `data:text/javascript,${encodeURIComponent(code)}`;
  const hook = asModule(`import { register } from "node:module"; register(${JSON.stringify(asModule(refuse))})`);
  const { output, closed } = runExample({ PATH: empty, XDG_CACHE_HOME: empty, NODE_OPTIONS: `--import=${hook}` });
  expect(await closed, output()).toEqual([0, null]);
  expect(output()).toMatch(/not available.*Running in memory/s);
  expectWholeStory(output());
});

test("Ctrl-C ends the example and removes its namespace", async () => {
  const { child, output, closed } = runExample(process.env);
  await expect.poll(output).toContain("kinroute rollout");
  child.kill("SIGINT");
  expect(await closed, output()).toEqual([130, null]);
  await expectNothingLeft(output());
});
