import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { pathToFileURL } from "node:url";
import { expect, onTestFinished, test } from "vitest";
import { loadModule } from "../../src/cli/module.js";

const HEAD = `import { defineActivity, defineWorkflow } from "${pathToFileURL(resolve("dist/index.js"))}";
const flow = (name, result) => defineWorkflow({ name, run: () => result });`;

test("definitions are found in namespaces, objects and arrays, and the nearest of a name wins", async () => {
  const dir = mkdtempSync(join(tmpdir(), "kinroute-modules-"));
  onTestFinished(() => rmSync(dir, { recursive: true }));
  const files = {
    "main.mjs": `export * as billing from "./billing.mjs";
      export const order = flow("order", "new");
      export const steps = { list: [defineActivity({ name: "charge", run() {} })] };
      export const settings = { get missing() { throw new Error("unset"); } };
      export const plan = [{ kind: "workflow", name: "order", title: "data that looks like one" }, { kind: "workflow", name: "x" }];`,
    "billing.mjs": `export * as again from "./billing.mjs";
      export const bill = flow("bill", "billed");
      export const order = flow("order", "old");`,
  };
  for (const [name, text] of Object.entries(files)) writeFileSync(join(dir, name), `${HEAD}\n${text}`);
  const { workflows, activities } = await loadModule(join(dir, "main.mjs"));
  expect(workflows.flatMap(({ run }) => run?.() ?? []).sort()).toEqual(["billed", "new"]);
  expect(activities.map(({ name }) => name)).toEqual(["charge"]);
});
