// The one selection of runs that every command on many runs takes.
import type { RunStatus } from "../core/model.js";
import type { RunFilter } from "../store/store.js";
import type { Checked } from "./command.js";
import { family, only } from "./fields.js";

/** What narrows a selection, whichever name a command has for the family. */
export const runFilters = { queue: only.queue, type: only.type };
export const selection = { from: family.describe("every run of this family"), ...runFilters };

/** For a command's `audit`. */
export const SELECTED = Object.keys(selection) as (keyof typeof selection)[];

export function select({ from, queue, type }: Partial<Checked<typeof selection>>, statuses?: RunStatus[]): RunFilter {
  return { queue, family: from, type, statuses };
}
