// What is refused before anything is read from MongoDB.
import { once } from "node:events";
import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { createServer } from "node:net";
import { join } from "node:path";
import { afterAll, afterEach, expect, onTestFinished, test, vi } from "vitest";
import { VARIABLES } from "../../src/app/variables.js";
import { startProxy } from "../support/proxy.js";
import { command, expectRefusal, folder, launch } from "./support.js";

const dir = folder(afterAll);

function file(name: string, content: string | Buffer) {
  writeFileSync(join(dir, name), content);
  return join(dir, name);
}

afterEach(() => void vi.unstubAllEnvs());

test.each([
  ["stauts", "Did you mean status?"],
  ["canary orders v2", "kinroute rollout <queue> <build>"],
  ["revert orders v2", "kinroute rollback <queue>\n"],
  ["start checkout", "--queue"],
  ["drain orders", "missing required argument 'build'"],
  ["cancel", "Nothing is selected"],
  ["cancel o1 --dry-run", "but not both"],
  ["runs --limit ten", "Write a number"],
  ["serve --port 70000", "from 0 to 65535"],
  ["serve --port 0 --lease 5", 'lease "5" is not a duration'],
  ["status --lease 5s", '"kinroute status" does not use --lease'],
  ["--retention 1d runs", "does not use --retention"],
  ["retry --from v1 --build-id b", "does not use --build-id"],
  ["serve --port 0 --supported v1", "does not use --supported"],
  ["worker orders.js --queue q --worker-token t", "does not use --worker-token"],
  ["retry o1 --status failed", "a run's id or --status, but not both"],
  ["tasks --build a --build-id b", "not both"],
  ["drain orders v1 --timeout 5s", "A timeout limits a wait"],
  ["retire v1 --wait --timeout 5", /--timeout is refused.*not a duration/],
  ["status --url localhost:7420", "must be like https://host/prefix"],
  ["status --url http://127.0.0.1 --mongo-url mongodb://127.0.0.1", "but not both"],
  ["check orders.js --family v1 --url http://127.0.0.1", "with a module needs MongoDB and RabbitMQ"],
  ["serve --port 0 --url http://127.0.0.1", "needs MongoDB and RabbitMQ"],
  ["dev --port 0 --retention soon", 'retention "soon" is not a duration'],
  ["worker orders.js --queue q --grace 10", 'grace "10" is not a duration'],
  ["start x --queue q --input {id:a}", /not valid JSON.*--input @file/],
  ['signal x y --input {"id":12345678901234567890}', /"id" is an integer that would be rounded/],
  ["start x --queue q --input @missing.json", /"missing.json" cannot be read/],
])("%s exits 2", async (line, message) => {
  expectRefusal(await command(line.split(" ")), 2, message);
});

test.each([
  ["utf-16", Buffer.from("\ufeff{}", "utf16le"), 2, "not UTF-8"],
  ["trailing comma", '{\r\n  "a": 1,\r\n}', 2, /not valid JSON.* on line 3\.\n/],
  ["empty", "\n", 2, "is empty"],
  ["huge", Buffer.alloc(9 * 2 ** 20, " "), 1, "over the limit of 1 MiB"],
])("the input file %s is refused", async (name, content, code, message) => {
  expectRefusal(await command(["start", "x", "--queue", "q", "--input", `@${file(name, content)}`]), code, message);
});

test("under --json a refusal is on stdout too", async () => {
  const { code, stdout } = await command(["stauts", "--json"]);
  expect([code, JSON.parse(stdout)]).toEqual([2, { reason: "invalid_argument", message: expect.any(String) }]);
});

test("no password is printed, whatever is wrong with its URL or flag", async () => {
  const [mongo, rabbit] = await Promise.all(
    [VARIABLES.mongoUrl, VARIABLES.amqpUrl].map((name) => startProxy(process.env[name])),
  );
  onTestFinished(mongo.close);
  onTestFinished(rabbit.close);
  mongo.down();
  const signedIn = (url: string) => url.replace(/\/\/(.*@)?/, "//me:hunter2@");
  const impatient = new URL(signedIn(mongo.url));
  impatient.searchParams.set("serverSelectionTimeoutMS", "200");
  for (const [args, code, message] of [
    [["--mongo-url", impatient.href], 1, /MongoDB.*127\.0\.0\.1/],
    [["--mongo-url", signedIn(rabbit.url)], 2, "MongoDB URL is not valid"],
    [[`--mongo=${impatient}`], 2, "unknown option '--mongo'"],
    [["--token=hunter2"], 2, "unknown option '--token'"],
    [["--limit", impatient.href], 2, "Write a number"],
  ]) {
    const result = await command(["runs", ...args]);
    expect(result.stderr).not.toContain("hunter2");
    expectRefusal(result, code, message);
  }
});

test("without URLs or a running dev, it says how to get them", async () => {
  vi.stubEnv("XDG_DATA_HOME", dir).stubEnv(VARIABLES.mongoUrl, "").stubEnv(VARIABLES.amqpUrl, "");
  expectRefusal(await command(["status"]), 1, /kinroute dev.*KINROUTE_MONGO_URL/);
});

test("dev refuses a busy port before it starts anything", async () => {
  vi.stubEnv("XDG_DATA_HOME", dir).stubEnv(VARIABLES.mongoUrl, "").stubEnv(VARIABLES.amqpUrl, "");
  const squatter = createServer().listen(0, "127.0.0.1");
  onTestFinished(() => void squatter.close());
  await once(squatter, "listening");
  expectRefusal(await command(["dev", "--port", String(squatter.address().port)]), 1, /in use.*--port/);
  expect(existsSync(join(dir, "kinroute"))).toBe(false);
});

// Real processes, since vitest would load these modules in its own way.
test.concurrent.for([
  ["syntax.mjs", "\nexport const x = {;", /syntax error at .*syntax\.mjs:2/],
  ["import.mjs", 'import "./absent.js";', /imports something that is missing.*absent\.js/],
  ["throws.mjs", 'throw new Error("no key");', /threw while loading at .*throws\.mjs:1: Error: no key/],
  ["stuck.mjs", "await new Promise(() => {});", /never finished loading: a top-level await/],
  ["common.cjs", 'import "node:fs";', /takes for CommonJS.*npm pkg set type=module/],
  ["inexact.mjs", 'import "./inexact";', /exact name in the import: "inexact\.mjs"/],
  ["empty.mjs", "export const x = 1;", /exports no workflow/],
  // No Node loads an enum without a flag.
  ["types.mts", "export enum Size { Small }", /needs TypeScript.*Compile it first.*tsx/],
])("the module %s is refused with its cause", async ([name, source, message], { onTestFinished }) => {
  const env = { ...process.env, NODE_NO_WARNINGS: "1" };
  const worker = launch(["worker", file(name, source), "--queue", "q"], env, onTestFinished);
  expectRefusal(await worker.ended, 1, message);
});

test("a module that is missing, or a folder, is refused", async () => {
  expectRefusal(await command(["check", "absent.js", "--family", "v1"]), 1, /"absent.js" does not exist in/);
  expectRefusal(await command(["worker", dir, "--queue", "q"]), 1, "is a folder");
});

test("the reference names every command, flag, setting and error code", async () => {
  const read = (path: string) => readFileSync(new URL(`../../${path}`, import.meta.url), "utf8");
  const help = async (...args) => (await command([...args, "--help"])).stdout;
  const commands = (await help()).match(/(?<=^ {2})(?!help)[a-z]+/gm);
  expect(commands).toContain("retire");
  const names = [...commands.map((name) => `\`${name}`), ...Object.values(VARIABLES)];
  for (const name of commands) names.push(...(await help(name)).match(/--(?!help|version)[a-z-]+/g));
  for (const path of ["src/core/errors.ts", "src/core/diagnosis.ts"]) names.push(...read(path).match(/(?<=\| ")\w+/g));
  const reference = read("docs/reference.md");
  expect([...new Set(names)].filter((name) => !reference.includes(name))).toEqual([]);
});
