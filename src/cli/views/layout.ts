import stringWidth from "string-width";
import { formatDuration } from "../../core/duration.js";
import { printable, quote } from "../../core/names.js";

type Cell = string | number | null | undefined;

/** Aligns by the width on screen, after escaping, which changes it. */
function align(rows: Cell[][]): string[] {
  const cells = rows.map((row) =>
    row.map((cell) => printable(String(cell ?? "-"))).map((text) => ({ text, width: stringWidth(text) })),
  );
  const widths = (cells[0] ?? []).map((_, column) =>
    cells.reduce((most, row) => Math.max(most, row[column]?.width ?? 0), 0),
  );
  return cells.map((row) =>
    row
      .map(({ text, width }, column) => text + " ".repeat((widths[column] ?? 0) - width))
      .join("  ")
      .trimEnd(),
  );
}

/** Nothing at all for no items: the result's note says why. */
export function table<T>(items: T[], columns: Record<string, (item: T) => Cell>): string[] {
  if (items.length === 0) return [];
  return align([Object.keys(columns), ...items.map((item) => Object.values(columns).map((cell) => cell(item)))]);
}

/** One labelled line for each value that is there. */
export function fields(values: Record<string, Cell>): string[] {
  return align(Object.entries(values).filter(([, value]) => value !== null && value !== undefined));
}

/** Puts an empty line between those that have any lines. */
export function sections(...parts: string[][]): string[] {
  return parts.filter((part) => part.length > 0).flatMap((part, index) => (index > 0 ? ["", ...part] : part));
}

export function count(amount: number, noun: string): string {
  return `${amount} ${noun}${amount === 1 ? "" : "s"}`;
}

export function names(list: string[]): string {
  return list.map(quote).join(", ");
}

/** For the items that a view leaves out, if it leaves out any. */
export function more(hidden: number): string[] {
  return hidden > 0 ? [`And ${hidden} more, which --json lists.`] : [];
}

export function time(at: Date): string {
  return at.toISOString().replace(/\.\d+Z$/, "Z");
}

export function ago(at: Date | null): string | null {
  if (!at) return null;
  const ms = Date.now() - at.getTime();
  if (Math.abs(ms) < 1000) return "now";
  return ms > 0 ? `${formatDuration(ms)} ago` : `in ${formatDuration(-ms)}`;
}

/** For a cell. `--json` has the whole. */
export function clip(text: string, most = 80): string {
  return text.length > most ? `${text.slice(0, most).toWellFormed()}…` : text;
}
