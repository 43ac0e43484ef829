// Everything that the command writes goes through here, so no user's text reaches a terminal raw.
import { printable } from "../core/names.js";
import { toWire } from "../ops/spelling.js";

const { stdout, stderr } = process;
const CLEAR_LINE = "\r\x1b[K";
const CLEAR_SCREEN = "\x1b[H\x1b[J";

const reader = new AbortController();
/** Aborts once nothing reads the output, as after `| head`. */
export const outputClosed: AbortSignal = reader.signal;

stdout.on("error", (error: NodeJS.ErrnoException) => {
  if (error.code !== "EPIPE" && !outputClosed.aborted) {
    tell(`error: The output could not be written: ${error.message}`);
    process.exitCode = 1;
  }
  reader.abort();
});
stderr.on("error", () => {});

let showingProgress = false;

function write(stream: NodeJS.WriteStream, lines: string[]): void {
  if (showingProgress) stderr.write(CLEAR_LINE);
  showingProgress = false;
  stream.write(lines.map((line) => `${printable(line)}\n`).join(""));
}

/** The answer, on stdout. */
export function print(lines: string[]): void {
  write(stdout, lines);
}

/** Escaping leaves JSON's meaning as it is: outside its strings it holds no control character. */
export function printJson(value: unknown): void {
  print(JSON.stringify(toWire(value), null, stdout.isTTY ? 2 : 0).split("\n"));
}

/** Notes, warnings and errors, on stderr. */
export function tell(...lines: string[]): void {
  write(stderr, lines);
}

/** A line that the next output replaces. Only a terminal gets it. */
export function progress(text: string): void {
  if (!stderr.isTTY) return;
  stderr.write(CLEAR_LINE + printable(text));
  showingProgress = true;
}

export function clearScreen(): void {
  if (stdout.isTTY) stdout.write(CLEAR_SCREEN);
}

/** Exits although a user's module may hold sockets open, but only once a slow pipe has taken everything. */
export async function exit(code: number): Promise<never> {
  tell();
  for (const stream of [stdout, stderr]) await new Promise((resolve) => stream.write("", resolve));
  process.exit(code || process.exitCode);
}
