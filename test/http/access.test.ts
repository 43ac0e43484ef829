import { connect } from "node:net";
import { afterAll, describe, expect, onTestFinished, test } from "vitest";
import { guardFor } from "../../src/http/access.js";
import { listenHost } from "../../src/http/listen.js";
import { ENDPOINTS, startServer } from "../../src/http/server.js";
import { testBed } from "../support/app.js";
import { refusal, send, serve, TOKENS } from "./support.js";

const bed = testBed({}, afterAll);
const guarded = await serve(bed, await bed.connect(TOKENS));
const open = await serve(bed, await bed.connect());

const LINES = [...ENDPOINTS.map(({ method, path }) => `${method} ${path.replace(/\{\w+\}/g, "x")}`), "GET /api/health"];
const START = { workflow_type: "w", task_queue: "q" };
const bearer = (token: string) => ({ authorization: `Bearer ${token}` });

describe("with tokens", () => {
  test.each(LINES)("%s opens to its own role's token and no other", async (line) => {
    const { operatorToken, workerToken } = TOKENS;
    const [own, other] = line.includes(" /api/worker/") ? [workerToken, operatorToken] : [operatorToken, workerToken];
    const ask = (headers = {}) => send(guarded.url, line, undefined, headers);
    for (const headers of [{}, bearer("wrong"), bearer(own.slice(0, -1)), bearer(`${own}x`), { authorization: own }]) {
      const answer = await ask(headers);
      expect(answer).toMatchObject({ ...refusal(401, "unauthorized"), headers: { "www-authenticate": "Bearer" } });
      expect(answer.body.message).not.toContain("5ecre");
    }
    expect(await ask(bearer(other))).toMatchObject(refusal(403, "forbidden"));
    expect([401, 403]).not.toContain((await ask({ authorization: `bearer  ${own}` })).status);
  });

  test("another spelling of a path, or HEAD, needs the same token", async () => {
    for (const line of ["GET /%61pi/fleet", "HEAD /api/fleet", "GET /api/workflows/..%2Fworker%2Fx"]) {
      expect((await send(guarded.url, line, undefined, bearer(TOKENS.workerToken))).status, line).toBe(403);
    }
  });

  test("the probes, the console and the OpenAPI document need none, under any host name", async () => {
    for (const path of ["/api/ready", "/metrics", "/", "/console/main.js", "/api/openapi.json"]) {
      expect((await send(guarded.url, `GET ${path}`, undefined, { host: "kinroute.example" })).status, path).toBe(200);
    }
  });

  test("with only one token, the other role's routes are closed", () => {
    const guard = guardFor({ operatorToken: "one" }, "0.0.0.0");
    expect(guard("/api/fleet", bearer("one"))).toBeUndefined();
    expect(guard("/api/worker/register", {})).toEqual(["unauthorized", expect.stringContaining("WORKER_TOKEN")]);
  });

  test("equal tokens, and one that fits no header, are refused at the start", () => {
    expect(() => guardFor({ operatorToken: "same", workerToken: "same" }, "127.0.0.1")).toThrow("are the same");
    expect(() => guardFor({ operatorToken: "пароль" }, "127.0.0.1")).toThrow("printable ASCII");
  });
});

describe("without tokens", () => {
  test("the server may listen only on loopback", async () => {
    for (const host of ["0.0.0.0", "::", "", "192.0.2.1", "127.0.0.1.example", "localhost.example"]) {
      expect(() => guardFor({}, host), host).toThrow("only on loopback");
    }
    const server = await startServer(open.app, { host: " 127.0.0.1\n", port: 0 });
    onTestFinished(server.close);
    expect(server.url).toMatch(/^http:\/\/127\.0\.0\.1:\d+$/);
    await expect(startServer(open.app, { port: Number(new URL(server.url).port) })).rejects.toThrow("it is in use");
  });

  test("it uses only services on loopback, and names no password", () => {
    const local = { mongoUrl: "mongodb://u:p@localhost:1,[::1]:2/db", amqpUrls: ["amqp://127.0.0.1"] };
    expect(() => guardFor(local, "127.0.0.1")).not.toThrow();
    for (const remote of [
      { mongoUrl: "mongodb://u:secret@localhost,db.example" },
      { mongoUrl: "mongodb+srv://db.example/" },
      { amqpUrls: ["amqp://localhost", "amqps://u:secret@db.example"] },
    ]) {
      expect(() => guardFor({ ...local, ...remote }, "127.0.0.1")).toThrow('on loopback, not "db.example"');
      expect(() => guardFor({ ...local, ...remote, ...TOKENS }, "127.0.0.1")).not.toThrow();
    }
  });

  test("a proxy that adds no header is known by its HTTP/1.0", async () => {
    const { host, port } = new URL(open.url);
    const socket = connect(Number(port), "127.0.0.1");
    socket.write(`GET /api/fleet HTTP/1.0\r\nHost: ${host}\r\nConnection: close\r\n\r\n`);
    expect(Buffer.concat(await socket.toArray()).toString()).toMatch(/^HTTP\S+ 403.*through a proxy/s);
  });

  test("an empty host means loopback", () => {
    for (const host of [undefined, "", " \r\n", "[]"]) expect(listenHost(host)).toBe("127.0.0.1");
  });

  test.each([
    { origin: "https://other.example" },
    { origin: "http://127.0.0.1:1" },
    { origin: "null" },
    { "sec-fetch-site": "cross-site" },
    { "sec-fetch-site": "same-site" },
    { host: "rebound.example:7420", origin: "http://rebound.example:7420", "sec-fetch-site": "same-origin" },
    { host: "127.0.0.1.example" },
    { "x-forwarded-for": "192.0.2.1" },
    { "x-real-ip": "192.0.2.1" },
    { forwarded: "for=192.0.2.1" },
    { via: "1.1 Caddy" },
  ])("a page or proxy that sends %j can neither read nor change anything", async (headers) => {
    for (const line of [...LINES, "GET /metrics", "OPTIONS /api/workflows"]) {
      const answer = await send(open.url, line, line.startsWith("POST") ? START : undefined, headers);
      expect(answer, line).toMatchObject(refusal(403, "forbidden"));
      expect(answer.headers).not.toHaveProperty("access-control-allow-origin");
    }
    expect((await open.ok("GET /api/workflows")).runs).toEqual([]);
  });

  test("the console's own page, and a link to it, get in", async () => {
    const own = { host: "localhost:8000", origin: "http://localhost:8000", "sec-fetch-site": "same-origin" };
    expect((await open.call("POST /api/tasks/requeue", { state: "dead" }, own)).status).toBe(200);
    expect((await open.call("GET /", undefined, { "sec-fetch-site": "cross-site" })).status).toBe(200);
  });
});
