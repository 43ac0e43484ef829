import { Cron } from "croner";
import { toFailure } from "../core/errors.js";
import { invalid, printable, quote } from "../core/names.js";
import type { Timetable } from "../core/schedules.js";

const EXAMPLE = 'Write minute, hour, day, month and weekday, as in "30 2 * * *". Seconds may come first.';

/** Gives the zone under its usual spelling. */
export function checkTimeZone(name: string): string {
  try {
    const { timeZone } = new Intl.DateTimeFormat("en", { timeZone: name }).resolvedOptions();
    // A zone may resolve to an older name, which its user would not know.
    return timeZone.toLowerCase() === name.toLowerCase() ? timeZone : name;
  } catch {
    throw invalid(`The time zone ${quote(name)} is unknown. Write it like Europe/Berlin or UTC.`);
  }
}

export function timetable({ cron, timeZone }: { cron: string; timeZone: string }): Timetable {
  const subject = `The cron expression ${quote(cron)}`;
  // The library would take it for one date.
  if (cron.includes(":")) throw invalid(`${subject} holds a colon. ${EXAMPLE}`);
  try {
    // By its default rule, "30 2,14 * * *" would be an interval, which daylight saving skips and doubles.
    const times = new Cron(cron, { timezone: timeZone, fixedTimeRule: "no-wildcard" });
    return (after) => times.nextRun(new Date(after))?.getTime();
  } catch (error) {
    const cause = printable(toFailure(error).message.replace(/^CronPattern: |\.$/g, ""));
    throw invalid(`${subject} is wrong: ${cause}. ${EXAMPLE}`);
  }
}
