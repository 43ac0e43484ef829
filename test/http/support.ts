import { type IncomingHttpHeaders, request } from "node:http";
import { expect } from "vitest";
import { roleOf } from "../../src/http/access.js";
import { STATUSES } from "../../src/http/refusals.js";
import { ENDPOINTS, startServer } from "../../src/http/server.js";
import type { App } from "../../src/index.js";
import { fromWire } from "../../src/ops/spelling.js";

export const TOKENS = { operatorToken: "operator-5ecret", workerToken: "worker-5ecret" };

export interface Answer {
  status: number;
  headers: IncomingHttpHeaders;
  // biome-ignore lint/suspicious/noExplicitAny: JSON, which the tests take apart
  body: any;
}

/** Not `fetch`, which rewrites paths and forbids some headers. A string or a Buffer is sent as it is. */
export function send(url: string, line: string, body?: unknown, headers: Record<string, string> = {}): Promise<Answer> {
  const [method, path] = line.split(" ");
  const raw = typeof body === "string" || Buffer.isBuffer(body) ? body : JSON.stringify(body);
  const described = raw && { "content-type": "application/json", "content-length": Buffer.byteLength(raw) };
  return new Promise((resolve, reject) => {
    request(url, { method, path, headers: { ...described, ...headers } }, async (response) => {
      const text = Buffer.concat(await response.toArray()).toString();
      const isJson = text && response.headers["content-type"]?.startsWith("application/json");
      resolve({
        status: response.statusCode as number,
        headers: response.headers,
        body: isJson ? JSON.parse(text) : text,
      });
    })
      .on("error", reject)
      .end(raw);
  });
}

/** A template that percent-encodes its values. */
export function at(parts: TemplateStringsArray, ...names: string[]) {
  return String.raw(parts, ...names.map(encodeURIComponent));
}

export function endpointOf(line: string) {
  return ENDPOINTS.find(({ method, path }) =>
    new RegExp(`^${method} ${path.replace(/\{\w+\}/g, "[^/?]*")}(\\?|$)`).test(line),
  );
}

/** Holds an answer to what the OpenAPI document says of its route. */
function expectDocumented(line: string, { status, body }: Answer) {
  const route = endpointOf(line);
  if (status < 300) {
    if (route) expect(route.reply.safeParse(fromWire(body)).error, line).toBeUndefined();
    return;
  }
  expect(body, line).toEqual({ reason: expect.any(String), message: expect.any(String) });
  expect(STATUSES[body.reason as keyof typeof STATUSES], line).toBe(status);
  if (route && [404, 409, 412].includes(status)) expect(route.refusals, line).toContain(body.reason);
}

/** A server, and a client that shows the right token and checks each answer's shape. */
export async function serve(bed: { defer(cleanup: () => unknown): void }, app: App, port = 0) {
  const server = await startServer(app, { port });
  bed.defer(() => server.close());
  async function call(line: string, body?: unknown, headers?: Record<string, string>) {
    const token = app.settings[`${roleOf(line.split(" ")[1] as string) ?? "operator"}Token`];
    const answer = await send(server.url, line, body, {
      ...(token && { authorization: `Bearer ${token}` }),
      ...headers,
    });
    expectDocumented(line, answer);
    return answer;
  }
  /** The body of a call that has to succeed. */
  async function ok(line: string, body?: unknown) {
    const answer = await call(line, body);
    expect(answer.status, `${line}: ${answer.body.message}`).toBeLessThan(300);
    return answer.body;
  }
  return { ...server, app, call, ok };
}

export type Served = Awaited<ReturnType<typeof serve>>;

export function refusal(status: number, reason: string, message = "") {
  return { status, body: { reason, message: expect.stringContaining(message) } };
}
