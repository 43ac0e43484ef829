// Releases of Kinroute share a namespace. A run has the lowest format that can express it, and its tasks carry that.
// A process claims, sweeps and changes only what is at or below its own.
import { KinrouteError } from "./errors.js";

/** The highest format of a run that this release understands. */
export const FORMAT = 2;

export interface Formatted {
  /** Absent: 1. */
  format?: number;
}

export function formatOf({ format }: Formatted): number {
  return format ?? 1;
}

export function canRead(reader: Formatted, record: Formatted): boolean {
  return formatOf(record) <= formatOf(reader);
}

export function unsupportedFormat(subject: string): KinrouteError {
  const message = `${subject} was written by a newer Kinroute than this process has. Upgrade Kinroute here.`;
  return new KinrouteError("unsupported_format", message);
}
