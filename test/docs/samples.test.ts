// Each `ts` or `js` sample of the manual is a module of its own, beside the built package. One whose first line is a
// comment that starts with a file name, like `// orders.ts`, can be imported by the other samples of its page.
import { spawnSync } from "node:child_process";
import { existsSync, mkdirSync, mkdtempSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { afterAll, beforeAll, expect, test } from "vitest";
import { codeBlocks, PAGES, releasedPages } from "./pages.js";

const dir = mkdtempSync(join(tmpdir(), "kinroute-docs-"));
const node = (...args: string[]) => spawnSync(process.execPath, args, { cwd: dir, encoding: "utf8" });
const nodeTests: string[] = [];
let compiled: ReturnType<typeof node>;

function writeSamples(page: string) {
  mkdirSync(join(dir, "src", page), { recursive: true });
  for (const { language, code, line } of codeBlocks(page).filter(({ language }) => /^[jt]s$/.test(language))) {
    const named = /^\s*\/\/ ([\w-]+\.m?[jt]s)\b/.exec(code)?.[1];
    const name = named && !existsSync(join(dir, "src", page, named)) ? named : `${line}.${language}`;
    // Padded, so that an error gives the page's own line number.
    writeFileSync(join(dir, "src", page, name), "\n".repeat(line) + code);
    if (code.includes('from "node:test"')) nodeTests.push(join("out", page, name.replace(/ts$/, "js")));
  }
}

beforeAll(() => {
  mkdirSync(join(dir, "node_modules"));
  symlinkSync(resolve("."), join(dir, "node_modules/kinroute"));
  symlinkSync(resolve("node_modules/@types"), join(dir, "node_modules/@types"));
  const compilerOptions = {
    strict: true,
    target: "es2023",
    module: "nodenext",
    types: ["node"],
    allowJs: true,
    rewriteRelativeImportExtensions: true,
    skipLibCheck: true,
    rootDir: "src",
    outDir: "out",
  };
  writeFileSync(join(dir, "tsconfig.json"), JSON.stringify({ compilerOptions, include: ["src"] }));
  writeFileSync(join(dir, "package.json"), JSON.stringify({ type: "module" }));
  [...PAGES, ...releasedPages()].forEach(writeSamples);
  compiled = node(resolve("node_modules/typescript/bin/tsc"), "--pretty", "false");
});

afterAll(() => rmSync(dir, { recursive: true }));

test("the samples compile, also those of 0.1.0's manual", () => {
  expect(compiled.stdout + compiled.stderr).toBe("");
  expect(compiled.status).toBe(0);
});

test("those that are tests pass", () => {
  expect(nodeTests).not.toEqual([]);
  const { status, stdout } = node("--test", ...nodeTests);
  expect(status, stdout).toBe(0);
});
