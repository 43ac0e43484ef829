import { spawn } from "node:child_process";
import { closeSync, openSync, readFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { KinrouteError } from "../core/errors.js";
import { attempt } from "../core/failure.js";
import { accepts } from "./ports.js";

const START_TIMEOUT_MS = 120_000;
const STOP_TIMEOUT_MS = 20_000;

// The pipe on stdin closes when this process or the program ends, even by SIGKILL, and the subshell then ends
// the program's whole group. It asks first, because a SIGKILL can cost RabbitMQ a queue that it has just declared.
// `exec` keeps the pid that of the program itself.
const TETHER = `exec 3<&0 </dev/null
(trap '' TERM; read _ <&3; kill -TERM 0; for _ in 1 2 3 4 5; do kill -CONT $$ 2>&- && sleep 1; done; kill -KILL 0) &
exec "$@" 3<&-`;

export interface Program {
  command: [string, ...string[]];
  logFile: string;
  cwd: string;
  env?: NodeJS.ProcessEnv;
}

export interface Running {
  pid: number;
  /** The exit code, or null after a signal. */
  exited: Promise<number | null>;
  /** Also ends a frozen program, and does nothing to one that has already ended. */
  stop(): Promise<void>;
}

/** Runs a program that cannot outlive this process. It has its own session, so that Ctrl-C does not reach it. */
export async function run({ command, logFile, cwd, env }: Program): Promise<Running> {
  const log = openSync(logFile, "w");
  const child = spawn("/bin/sh", ["-c", TETHER, "sh", ...command], {
    cwd,
    env,
    detached: true,
    stdio: ["pipe", log, log],
  });
  closeSync(log);
  const exited = new Promise<number | null>((resolve) => child.once("exit", resolve));
  await new Promise((resolve, reject) => child.once("spawn", resolve).once("error", reject));
  return {
    pid: child.pid as number,
    exited,
    async stop(): Promise<void> {
      child.kill("SIGTERM");
      child.kill("SIGCONT");
      const force = setTimeout(() => child.kill("SIGKILL"), STOP_TIMEOUT_MS);
      await exited;
      clearTimeout(force);
    },
  };
}

/** Runs a server and waits until its loopback port takes connections. */
export async function serve(name: string, port: number, program: Program): Promise<Running> {
  if (await accepts(port)) throw failure(`${name} cannot start: port ${port} is in use.`);
  const server = await run(program);
  const deadline = Date.now() + START_TIMEOUT_MS;
  while (!(await accepts(port))) {
    const ended = await Promise.race([server.exited.then(() => true), sleep(50, false)]);
    if (ended || Date.now() > deadline) {
      await server.stop();
      throw failure(`${name} ${ended ? "ended while starting" : "did not start in time"}.`, program.logFile);
    }
  }
  return server;
}

/** Quotes the log, because a temporary folder is gone by the time anyone reads the message. */
export function failure(message: string, logFile?: string): Error {
  const lines = logFile ? readFileSync(logFile, "utf8").trim().split("\n") : [];
  // mongod follows the cause with dozens of lines about shutting down, so its errors are picked out.
  const errors = lines.filter((line) => /"s":"[EF]"/.test(line));
  const quoted = (errors.length > 0 ? errors : lines).slice(-15);
  return new KinrouteError("unavailable", [message, ...quoted].join("\n"));
}

/** True for a live process of this user. */
export function isAlive(pid: number): boolean {
  return attempt(() => process.kill(pid, 0)) ?? false;
}
