import { execFileSync } from "node:child_process";
import { expect, test } from "vitest";
import { openApiDocument } from "../../src/http/openapi.js";
import { ENDPOINTS } from "../../src/http/server.js";
import { formsOf } from "../../src/ops/command.js";
import { COMMANDS } from "../../src/ops/commands/index.js";
import { testApp } from "../support/in-memory.js";

const FORMS = Object.entries(COMMANDS).flatMap(([name, forms]) => formsOf(forms).map((form) => ({ name, ...form })));

test.for(FORMS)(
  "$name $args refuses an option that it does not use, and keeps the rules of a command",
  async (form) => {
    const { ops } = testApp();
    const args = (form.args ?? []).map((field) => (field === "definitions" ? {} : "x"));
    await expect(ops[form.name](...args, { customer: "a" })).rejects.toMatchObject({
      code: "invalid_argument",
      message: expect.stringContaining('unknown field "customer"'),
    });
    expect((await ops.audit()).entries).toEqual([]);
    expect(form.endpoint === undefined, "only a module keeps it off HTTP").toBe("definitions" in form.input);
    if ("wait" in form.input) expect([form.input.timeout, form.progress]).not.toContain(undefined);
    expect(form.audit ?? []).not.toContain("input");
  },
);

test.for([
  [(ops) => ops.cancel("run", { dryRun: true }), 'unknown field "dryRun"'],
  [(ops) => ops.cancel(), "Nothing is selected"],
  [(ops) => ops.retry("run", "v2"), "where options is an object"],
  [(ops) => ops.drain("q", "b", { queue: "other" }), 'takes "queue" as an argument'],
  [(ops) => ops.drain("q", undefined), '"buildId" is refused. It is missing'],
  [(ops) => ops.runs({ signal: new AbortController().signal }), 'unknown field "signal"'],
  [(ops) => ops.terminate({ from: "v1", dryRun: "yes" }), '"dryRun" is refused'],
  [(ops) => ops.retire("v1", { timeout: "1s" }), "A timeout limits a wait"],
])("wrong call %# is refused with its cause", async ([call, message]) => {
  await expect(call(testApp().ops)).rejects.toThrow(message);
});

test("a bulk retry leaves cancelled runs alone unless they are named", async () => {
  const app = testApp();
  const { ops } = app;
  for (const id of ["cancelled", "terminated"])
    await ops.start("job", { queue: "q", family: "v1", id, activity: true });
  await ops.cancel("cancelled");
  await ops.terminate("terminated");
  expect(await ops.retry({ from: "v1" })).toMatchObject({ retried: 1 });
  expect(await ops.explain("cancelled")).toMatchObject({ status: "cancelled" });
  expect(await ops.retry({ from: "v1", status: "cancelled" })).toMatchObject({ retried: 1 });
});

test("the OpenAPI document spells answers as the wire does", () => {
  const document = JSON.parse(JSON.stringify(openApiDocument(ENDPOINTS)));
  const { Run, Route, BuildChange } = document.components.schemas;
  expect(Run.properties.started_at).toEqual({ type: "string", format: "date-time" });
  expect(Run.required).toContain("workflow_id");
  expect(Route.properties).toHaveProperty("blocked_oldest_seconds");
  expect(BuildChange.properties.new_runs).toEqual({ $ref: "#/components/schemas/NewRuns" });
  expect(JSON.stringify(document.components.schemas)).not.toMatch(/"[a-z]+(At|Id|Runs|Tasks)"/);
  expect(new Set(ENDPOINTS.map(({ id }) => id)).size).toBe(ENDPOINTS.length);
});

test("the command line loads no driver and no server before a command needs them", () => {
  const script = `await import("./dist/cli/program.js");
    console.log(Object.keys((await import("node:module")).createRequire(process.cwd() + "/").cache).join())`;
  const loaded = execFileSync(process.execPath, ["--input-type=module", "-e", script], { encoding: "utf8" });
  expect(loaded).toContain("commander");
  expect(loaded).not.toMatch(/node_modules.(mongodb|amqplib|fastify)/);
});
