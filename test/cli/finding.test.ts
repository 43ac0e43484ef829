// The selection as it is typed, and as it travels.
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, expect, onTestFinished, test } from "vitest";
import { startServer } from "../../src/http/server.js";
import { testBed } from "../support/app.js";
import { command, expectRefusal, folder, launch } from "./support.js";

const bed = testBed({}, afterAll);
const server = await startServer(await bed.connect(), { port: 0 });
bed.defer(server.close);
const dir = folder(afterAll);

const TAGS = JSON.parse('{"__proto__":"p","a.b":"$x","$ref":"r","camelCase":"x=y","paid_at":"noon"}');
const pairs = Object.entries(TAGS).map((pair) => pair.join("="));
const tagFlags = pairs.flatMap((pair) => ["--tag", pair]);
const idsOf = ({ runs }) => runs.map((run) => run.workflow_id);

function file(content: string | Buffer) {
  writeFileSync(join(dir, "ids.txt"), content);
  return join(dir, "ids.txt");
}

test.for([
  ["direct", ["--namespace", bed.namespace]],
  ["remote", ["--url", server.url]],
] as const)("tags and ids select runs, %s", async ([queue, via]) => {
  const run = (...args: string[]) => command([...via, ...args]);
  const json = async (...args: string[]) => JSON.parse((await run(...args, "--json")).stdout);
  const [tagged, plain] = [`${queue}-é`, `${queue}-2`];
  const start = (...more: string[]) => json("start", "job", "--queue", queue, "--family", "v1", ...more);
  expect(JSON.stringify((await start("--id", tagged, ...tagFlags)).tags)).toBe(JSON.stringify(TAGS));
  expect((await start("--id", plain)).tags).toEqual({});
  expect(idsOf(await json("runs", "--queue", queue, ...tagFlags))).toEqual([tagged]);
  expect(idsOf(await json("runs", "--queue", queue, "--newest", "--since", "1h"))).toEqual([plain, tagged]);

  // More than a URL holds.
  const many = Array.from({ length: 3000 }, (_, n) => `unknown-${n}`).join("\n");
  const ids = file(`\ufeff${plain}\r\n\r\n  \r\n${many}\n`);
  expect(idsOf(await json("runs", "--ids-from", ids))).toEqual([plain]);
  expect(await json("terminate", "--ids-from", ids)).toMatchObject({ terminated: 1 });
  expect((await json("audit", "--limit", "1")).entries[0].request.ids.at(-1)).toBe("and 2901 more");
  expect((await run("failures", "--status", "terminated", "--ids-from", ids)).stdout).toMatch(/^1 +job .*Terminated/m);
  expect((await run("runs", plain)).stdout).toMatch(/start .* terminated/);

  expectRefusal(await run("terminate", "--dry-run"), 2, "Nothing is selected");
  expectRefusal(await run("runs", "--tag", "shop"), 2, "key=value");
  expectRefusal(await run("runs", "--tag", "a=1", "--tag", "a=2"), 2, "two values");
  expectRefusal(await run("retry", "--since", "noon"), 2, /--since .* is not a time/);
  expectRefusal(await run("cancel", "--ids-from", file("a\nb\tc\n")), 2, "line 2");
  expectRefusal(await run("cancel", "--ids-from", file(Buffer.from("\ufeffa", "utf16le"))), 2, "UTF-8");
});

test("a start over HTTP takes tags, a query repeats them, and ids come from standard input", async () => {
  const body = JSON.stringify({ workflow_type: "job", task_queue: "http", workflow_id: "h", tags: TAGS });
  await fetch(`${server.url}/api/workflows`, { method: "POST", headers: { "content-type": "application/json" }, body });
  const query = new URLSearchParams([["ids", "h"], ...pairs.map((pair) => ["tags", pair])]);
  expect(idsOf(await (await fetch(`${server.url}/api/workflows?${query}`)).json())).toEqual(["h"]);

  const { child, ended } = launch(["runs", "--url", server.url, "--ids-from", "-", "--json"], {}, onTestFinished);
  child.stdin.end("h\r\n");
  expect(idsOf(JSON.parse((await ended).stdout))).toEqual(["h"]);
});
