// What every command shares: a connection, and the way a result is shown.
import { hostname, userInfo } from "node:os";
import type { App } from "../app/app.js";
import { type ConnectOptions, SETTING_KEYS } from "../app/settings.js";
import { attempt } from "../core/failure.js";
import { warningsOnly } from "./log.js";
import type { Globals } from "./settings.js";
import { print, printJson, tell } from "./terminal.js";

/** A container may run under a user id that has no name. */
function user(): string {
  return attempt(() => userInfo())?.username ?? `uid ${process.getuid?.()}`;
}

/** Connects for the length of `use`. */
export async function withApp(
  flags: Globals,
  use: (app: App) => Promise<void>,
  options: ConnectOptions,
): Promise<void> {
  // Loaded only now, so that help and wrong usage do not wait for the drivers.
  const { connect } = await import("../app/connect.js");
  const source = `${user()}@${hostname()} cli`;
  const settings = Object.fromEntries(SETTING_KEYS.map((key) => [key, flags[key]]));
  const app = await connect({ ...settings, logger: warningsOnly, source, ...options });
  try {
    await use(app);
  } finally {
    await app.close();
  }
}

interface Remarks {
  note?: string;
  warnings?: string[];
  nextCursor?: string | null;
  interrupted?: boolean;
  dryRun?: boolean;
}

/** Prints a result, with its remarks on stderr. `no` makes the command exit 1. */
export function show<T extends object>(flags: Globals, result: T, view: (result: T) => string[], no = false): void {
  const { note, warnings = [], nextCursor, interrupted, dryRun } = result as Remarks;
  if (flags.json) printJson(result);
  else print(view(result));
  if (note) tell(note);
  tell(...warnings.map((warning) => `warning: ${warning}`));
  if (nextCursor) tell(`There is more: add --cursor ${nextCursor}`);
  if (dryRun) tell("This was a dry run: nothing was changed.");
  if (interrupted) tell("Interrupted before the end. Run the same command again to do the rest.");
  if (no || interrupted) process.exitCode = 1;
}
