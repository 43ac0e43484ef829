import { invalid, quote } from "./names.js";

/** Such as `500ms`, `30s`, `5 min`, `1h30m`, `1 day` or `2w`, or a number of milliseconds. */
export type Duration = string | number;

const UNIT_MS = { ms: 1, s: 1000, m: 60_000, h: 3_600_000, d: 86_400_000 };
const LONGEST_MS = 36_500 * UNIT_MS.d;

/** From the largest to the smallest, which is the order of a duration's parts. Months and years have no one length. */
const UNITS: [spellings: string, ms: number][] = [
  ["w|wks?|weeks?", 7 * UNIT_MS.d],
  ["d|days?", UNIT_MS.d],
  ["h|hrs?|hours?", UNIT_MS.h],
  ["m|mins?|minutes?", UNIT_MS.m],
  ["s|secs?|seconds?", UNIT_MS.s],
  ["ms|msecs?|millis|milliseconds?", UNIT_MS.ms],
];
const part = (spellings: string): string =>
  String.raw`(?:(\d+(?:\.\d+)?|\.\d+) ?(?:${spellings})(?:,? ?(?:and )?(?=\d)|$))?`;
const PARTS = new RegExp(`^${UNITS.map(([spellings]) => part(spellings)).join("")}$`, "i");

/** Not a library's, since those guess: they take `90` for milliseconds and `1,5h` for 15 hours. */
export function readDuration(written: string): number | undefined {
  const text = written.trim().replace(/\s+/g, " ");
  const amounts = PARTS.exec(text)?.slice(1);
  // A capital M alone means months as often as minutes.
  if (!amounts || text === "" || /^[\d. ]+M$/.test(text)) return undefined;
  return UNITS.reduce((sum, [, ms], at) => sum + ms * Number(amounts[at] ?? 0), 0);
}

export function parseDuration(what: string, value: Duration, leastMs = 0): number {
  const ms = Math.round(typeof value === "number" ? value : (readDuration(String(value)) ?? Number.NaN));
  if (ms >= leastMs && ms <= LONGEST_MS) return ms;
  const subject = `The ${what} ${quote(String(value))}`;
  if (ms < leastMs) throw invalid(`${subject} is less than ${formatDuration(leastMs)}.`);
  if (ms > LONGEST_MS) throw invalid(`${subject} is more than 100 years.`);
  throw invalid(
    `${subject} is not a duration${doubtAbout(String(value))}. Write it like 500ms, 30s, 5m, 1h30m or 7 days.`,
  );
}

function doubtAbout(text: string): string {
  if (/\d$/.test(text.trim())) return ": a number without a unit is ambiguous";
  if (/\d\s*M$/.test(text.trim())) return ": M could be minutes or months";
  return /\d\s*(mo|y)/i.test(text) ? ": months and years vary in length" : "";
}

/** Exact, for a command that people paste. */
export function spellDuration(ms: number): string {
  const [unit, size] = Object.entries(UNIT_MS).findLast(([, size]) => ms % size === 0) ?? ["ms", 1];
  return `${ms / size}${unit}`;
}

/** Rounded, for people. */
export function formatDuration(ms: number): string {
  const [unit, size] = Object.entries(UNIT_MS).findLast(([, size]) => ms >= size) ?? ["ms", 1];
  return `${Math.round((ms / size) * 10) / 10}${unit}`;
}
