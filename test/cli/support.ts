import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { expect, vi } from "vitest";
import { run } from "../../src/cli/program.js";

const MAIN = fileURLToPath(new URL("../../dist/cli/main.js", import.meta.url));
const HOOKS = ["SIGINT", "SIGTERM", "unhandledRejection"];

export const fixture = (name: string) => fileURLToPath(new URL(`fixtures/${name}`, import.meta.url));

export function folder(atEnd: (cleanup: () => void) => void) {
  const dir = mkdtempSync(join(tmpdir(), "kinroute tést "));
  atEnd(() => rmSync(dir, { recursive: true, force: true }));
  return dir;
}

/** Runs a command in this process, one at a time. It gets a Ctrl-C once its output matches `interruptAt`. */
export async function command(
  args: string[],
  { interruptAt = undefined as RegExp | undefined, terminal = false } = {},
) {
  const output = { stdout: "", stderr: "" };
  const earlier = new Set(HOOKS.flatMap((hook) => process.listeners(hook)));
  const added = (hook: string) => process.listeners(hook).filter((listener) => !earlier.has(listener));
  const { console } = globalThis;
  const { isTTY } = process.stderr;
  process.stderr.isTTY = terminal;
  const spies = Object.keys(output).map((name) =>
    vi.spyOn(process[name], "write").mockImplementation((text) => {
      output[name] += text;
      if (interruptAt?.test(output[name])) {
        interruptAt = undefined;
        for (const listener of added("SIGINT")) listener("SIGINT");
      }
      return true;
    }),
  );
  try {
    return { code: await run(args), ...output };
  } finally {
    for (const spy of spies) spy.mockRestore();
    for (const hook of HOOKS) for (const listener of added(hook)) process.off(hook, listener);
    process.exitCode = undefined;
    process.stderr.isTTY = isTTY;
    globalThis.console = console;
  }
}

/** Runs the built command as a process that leads its own group, as under a shell. */
export function launch(
  args: string[],
  env: NodeJS.ProcessEnv,
  atEnd: (cleanup: () => Promise<void>) => void,
  main = MAIN,
) {
  const child = spawn(process.execPath, [main, ...args], { env, detached: true });
  const output = { stdout: "", stderr: "" };
  for (const name of Object.keys(output)) child[name].setEncoding("utf8").on("data", (text) => (output[name] += text));
  const ended = once(child, "close").then(([code]) => ({ code, ...output }));
  atEnd(async () => {
    child.kill("SIGKILL");
    await ended;
  });
  const printed = (name: keyof typeof output, text: string) =>
    vi.waitFor(() => expect(output[name], output.stderr).toContain(text), { timeout: 120_000, interval: 20 });
  return {
    child,
    ended,
    printed,
    /** What a long-running command prints under `--json` once it is up. */
    async ready() {
      await printed("stdout", "\n");
      return JSON.parse(output.stdout.split("\n")[0]);
    },
  };
}

/** One line on stderr, and so no stack trace. */
export function expectRefusal({ code, stdout, stderr }, exitCode: number, message: string | RegExp) {
  expect(stderr).toMatch(/^error: .*\n$/);
  expect(stderr).toMatch(message);
  expect({ code, stdout }).toEqual({ code: exitCode, stdout: "" });
}
