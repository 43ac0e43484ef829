// Every answer that is not a success is `{reason, message}`, whether Kinroute, Fastify or Node turned the request down.
import { STATUS_CODES } from "node:http";
import { type Duplex, finished, PassThrough } from "node:stream";
import type { FastifyReply } from "fastify";
import { KinrouteError, toFailure } from "../core/errors.js";
import { PAYLOAD_BYTES } from "../core/limits.js";
import type { Logger } from "../runtime/host.js";

/** A payload at its limit can triple on the way, where the sender escapes all that is not ASCII. */
export const BODY_BYTES = 4 * PAYLOAD_BYTES;

export const STATUSES = {
  invalid_argument: 400,
  unauthorized: 401,
  forbidden: 403,
  not_found: 404,
  run_not_found: 404,
  task_not_found: 404,
  schedule_not_found: 404,
  unknown_queue: 404,
  unknown_build: 404,
  unknown_family: 404,
  unknown_query: 404,
  method_not_allowed: 405,
  request_timeout: 408,
  compatibility_blocked: 409,
  worker_draining: 409,
  task_queue_mismatch: 409,
  task_not_claimable: 409,
  stale_fence: 409,
  id_in_use: 409,
  run_closed: 409,
  run_not_retryable: 409,
  compensated: 409,
  replay_diverged: 409,
  no_active_worker: 409,
  no_compatible_worker: 409,
  incomplete_build: 409,
  same_family: 409,
  rollout_running: 409,
  no_rollout: 404,
  no_earlier_family: 409,
  uncounted: 409,
  limit_exceeded: 409,
  unsupported_format: 409,
  cancelled: 409,
  update_pending: 409,
  worker_not_registered: 412,
  payload_too_large: 413,
  unsupported_media_type: 415,
  query_failed: 422,
  update_failed: 422,
  headers_too_large: 431,
  internal: 500,
  unavailable: 503,
} as const;

export type Reason = keyof typeof STATUSES;
export type Denial = [reason: Reason, message: string];

export function deny(reply: FastifyReply, [reason, message]: Denial): FastifyReply {
  if (reason === "unauthorized") reply.header("www-authenticate", "Bearer");
  if (reason === "unavailable") reply.header("retry-after", "1");
  reply.code(STATUSES[reason]).type("application/json; charset=utf-8");
  const body = JSON.stringify({ reason, message });
  const { raw } = reply.request;
  if (raw.complete) return reply.send(body);
  // Sent now, but ended only after the upload: a client that writes before it reads would get a broken pipe, and retry.
  const lingering = new PassThrough();
  lingering.write(body);
  finished(raw.resume(), () => lingering.end());
  return reply.header("content-length", Buffer.byteLength(body)).send(lingering);
}

/** By the code of Fastify's or Node's error. */
const KNOWN: Record<string, Denial> = {
  FST_ERR_BAD_URL: ["invalid_argument", "The URL is not percent-encoded UTF-8. Write a % in a name as %25."],
  FST_ERR_CTP_BODY_TOO_LARGE: ["payload_too_large", "The body is over the limit of 4 MiB. A payload may be 1 MiB."],
  FST_ERR_CTP_INVALID_MEDIA_TYPE: ["unsupported_media_type", "Send the body with Content-Type: application/json."],
  ERR_ENCODING_INVALID_ENCODED_DATA: ["invalid_argument", "The body is not UTF-8."],
  ERR_HTTP_REQUEST_TIMEOUT: ["request_timeout", "The request took too long to arrive."],
  HPE_HEADER_OVERFLOW: ["headers_too_large", "The URL and the headers are over the limit of 16 KiB."],
};

export function explainError(error: unknown, log: Logger): Denial {
  const {
    code = "",
    statusCode = 500,
    message,
    stack,
  } = Object(error) as Error & { code?: string; statusCode?: number };
  if (error instanceof KinrouteError) {
    // `unauthorized` is MongoDB refusing this server, which no token of the client's can mend.
    if (code === "unauthorized" || code === "closed") return ["unavailable", message];
    if (code in STATUSES) return [code as Reason, message];
  }
  const known = KNOWN[code] ?? (statusCode < 500 && (["invalid_argument", message] as Denial));
  if (known) return known;
  log.error({ error: stack ?? toFailure(error).message }, "A request failed");
  return ["internal", "The server failed. Its log says why."];
}

/** For bytes that never became a request, so there is no reply object. */
export function denyOnSocket(error: { code: string }, socket: Duplex): void {
  const [reason, message] = KNOWN[error.code] ?? [
    "invalid_argument",
    "The request is not valid HTTP. Percent-encode the names in its URL.",
  ];
  const body = JSON.stringify({ reason, message });
  const head = `HTTP/1.1 ${STATUSES[reason]} ${STATUS_CODES[STATUSES[reason]]}\r\nConnection: close`;
  if (socket.writable) {
    socket.write(`${head}\r\nContent-Type: application/json\r\nContent-Length: ${body.length}\r\n\r\n${body}`);
  }
  socket.destroy();
}
