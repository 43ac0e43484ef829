import { Command, CommanderError } from "commander";
import { hasCode, toFailure } from "../core/errors.js";
import { RELEASE } from "../runtime/release.js";
import { addCommands } from "./commands.js";
import { addProcessCommands } from "./processes.js";
import { addSettings } from "./settings.js";
import { printJson, tell } from "./terminal.js";

/** What an operator in a hurry types, and no spelling suggestion would find. */
const GUESSES = new Map([
  ["canary", "To start one: kinroute rollout <queue> <build>"],
  ["revert", "To take a build back: kinroute rollback <queue>"],
]);

interface Complaint {
  reason: string;
  message: string;
  /** For stderr, where the message is not all or has several lines. */
  lines?: string[];
}

/** Runs one command line, and gives its exit code. */
export async function run(args: string[]): Promise<number> {
  try {
    await createProgram().parseAsync(args, { from: "user" });
    return Number(process.exitCode ?? 0);
  } catch (error) {
    if (error instanceof CommanderError && error.exitCode === 0) return 0;
    if (error instanceof CommanderError && error.code === "commander.help") return 2;
    const { reason, message, lines: [first, ...rest] = [message] } = complaint(error);
    tell(`error: ${first}`, ...rest);
    // The parser may have stopped before it came to the flag.
    if (args.includes("--json")) printJson({ reason, message });
    return ["invalid_argument", "payload_not_json"].includes(reason) ? 2 : 1;
  }
}

function createProgram(): Command {
  const program = new Command("kinroute")
    .description("Durable workflows that only ever reach workers able to replay them.")
    .version(RELEASE)
    .option("--json", "print JSON for programs")
    .configureHelp({ showGlobalOptions: true })
    .configureOutput({ outputError: () => {} })
    .exitOverride();
  addSettings(program);
  addProcessCommands(program.commandsGroup("Processes:"));
  addCommands(program);
  return program;
}

/** Only a bug gets a stack trace. */
function complaint(error: unknown): Complaint {
  const { message } = toFailure(error);
  if (error instanceof CommanderError) return { reason: "invalid_argument", message: usageMessage(message) };
  const { code = "", syscall, stack = "" } = Object(error) as NodeJS.ErrnoException;
  // Such as a port in use, or a folder that cannot be written.
  if (syscall) return { reason: "unavailable", message };
  if (hasCode(error, "no_services", "unavailable")) return { reason: code, message, lines: message.split("\n") };
  // By the shape of the code rather than the class: a user's module may have loaded another copy of this package.
  if (/^[a-z_]+$/.test(code)) return { reason: code, message };
  const frames = stack.split("\n").filter((line) => /^\s+at /.test(line));
  return { reason: "internal", message, lines: [message, ...frames] };
}

/** The parser repeats what it did not understand, which may be a token after a mistyped flag, or a misplaced URL. */
function usageMessage(message: string): string {
  const [, guess = ""] = /unknown command '(\w+)'/.exec(message) ?? [];
  if (GUESSES.has(guess)) return `unknown command '${guess}'. ${GUESSES.get(guess)}`;
  return message
    .replace(/^error: /, "")
    .replace("\n(Did you mean", " (Did you mean")
    .replace(/^(unknown option '[^=]*)=.*'/s, "$1'")
    .replace(/:\/\/.*@/s, "://…@");
}
