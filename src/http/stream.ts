// How a client follows a command: it accepts this type, and gets one JSON object on each line.
export const STREAM_TYPE = "application/x-ndjson";

/** A request may name the namespace that it is meant for, percent-encoded. A server of another refuses it. */
export const NAMESPACE_HEADER = "kinroute-namespace";

/** A line has at most one of these. An empty one only keeps the connection from looking idle. */
export interface StreamLine {
  /** First: the id by which to interrupt it. */
  call?: string;
  progress?: number;
  remarks?: string[];
  /** Last: what the endpoint answers, or why it does not. */
  answer?: unknown;
  error?: { reason: string; message: string };
}
