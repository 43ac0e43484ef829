// Commands through a server. They get no URL of MongoDB or RabbitMQ.
import { once } from "node:events";
import { createServer, request } from "node:http";
import { afterAll, beforeAll, expect, onTestFinished, test, vi } from "vitest";
import { startServer } from "../../src/http/server.js";
import { definitionsOf } from "../../src/workflow/definitions.js";
import { TOKENS } from "../http/support.js";
import { registerByHand, testBed } from "../support/app.js";
import * as orders from "./fixtures/orders.js";
import { command, expectRefusal, fixture, folder, launch } from "./support.js";

const IDLE_MS = 3000;

const bed = testBed(TOKENS, afterAll);
const app = await bed.connect();
const servers = [await serve(), await serve()];
const env = {
  KINROUTE_URL: await balance(servers),
  KINROUTE_OPERATOR_TOKEN: TOKENS.operatorToken,
  KINROUTE_MONGO_URL: "",
  KINROUTE_AMQP_URL: "",
  XDG_DATA_HOME: folder(afterAll),
};

async function serve() {
  const server = await startServer(await bed.connect(), { port: 0 });
  bed.defer(server.close);
  return server;
}

/** A balancer under a path prefix. It takes turns among the servers, and cuts a connection that is idle. */
async function balance(targets: { url: string }[]) {
  let turn = 0;
  const proxy = createServer((from, to) => {
    if (!from.url.startsWith("/ops/")) return void to.writeHead(404).end("<h1>Not found</h1>");
    const options = { method: from.method, path: from.url.slice("/ops".length), headers: from.headers, agent: false };
    const onward = request(targets[turn++ % targets.length].url, options, (reply) =>
      reply.pipe(to.writeHead(reply.statusCode, reply.headers)),
    );
    from.pipe(onward).on("error", () => to.destroy());
    to.on("close", () => onward.destroy());
  });
  await once(proxy.setTimeout(IDLE_MS).listen(0, "127.0.0.1"), "listening");
  bed.defer(() => proxy.close().closeAllConnections());
  return `http://127.0.0.1:${proxy.address().port}/ops/`;
}

const words = (line: string | string[]) => (typeof line === "string" ? line.split(" ") : line);
const direct = (line) => command(["--namespace", bed.namespace, ...words(line)]);
const worker = (queue: string, buildId: string) => app.startWorker({ ...definitionsOf(orders), queue, buildId });
const lastAudit = async (action: string) => (await app.ops.audit({ action, limit: 1 })).entries[0];
const spawn = (line: string) => launch(words(line), env, onTestFinished);

async function remote(line, options?) {
  for (const [name, value] of Object.entries(env)) vi.stubEnv(name, value);
  return command(words(line), options).finally(() => vi.unstubAllEnvs());
}

async function parked(queue: string, id: string) {
  await app.start("checkout", { madeAt: "noon", paid_at: "one\u2028two" }, { queue, id });
  await vi.waitUntil(async () => (await app.ops.explain(id)).diagnosis.code === "waiting_for_signal", 30_000);
}

beforeAll(async () => {
  await worker("orders", "v1");
  for (const id of ["open", "..", "a/b ?#%"]) await parked("orders", id);
});

test.for([
  "status",
  "runs --queue orders --limit 2",
  "runs --family v9",
  "tasks --build-id v9",
  "workers --build v1",
  "builds orders",
  "explain ..",
  ["history", "a/b ?#%"],
  "history open --json",
  "retirement v1",
  "drain orders v1 --dry-run",
  "resume orders v1 --dry-run",
  "promote orders v1 --percent 10% --dry-run",
  "check --family v1 --on v1",
  "check --family v1 --on v9 --json",
  "move --from v1 --to v9",
  "cancel --from v1 --dry-run",
  "retry --from v1 --dry-run --json",
  "requeue --state dead --dry-run",
  "retire v1 --wait --timeout 100ms",
  "audit --json",
  "start checkout --queue orders --id open",
  "signal open aproval",
  "explain nobody --json",
  "retry open",
  "fail t.1 --message why",
  "terminate --from v9",
  "runs --limit 1001",
  "runs --status done",
])("%s answers as it does without a server", async (line) => {
  const steady = (result) =>
    JSON.stringify(result)
      .replace(/(now|[\d.]+m?s ago) */g, "")
      .replace(/ +/g, " ");
  const [through, without] = [await remote(line), await direct(line)];
  expect(steady(through)).toBe(steady(without));
});

test("a process with only the URL and the token waits for a run past the proxy's idle timeout", async () => {
  const waiting = spawn('start checkout --queue orders --id long --input {"n":1} --wait --json');
  await waiting.printed("stderr", "Still waiting");
  expect(await remote("start checkout --queue orders --id long --wait --timeout 4s")).toMatchObject({
    code: 1,
    stdout: expect.stringContaining("running (waiting_for_signal)"),
    stderr: expect.stringContaining("The run itself goes on"),
  });
  expect((await remote("signal long approval --input null")).code).toBe(0);
  const { code, stdout } = await waiting.ended;
  expect([code, JSON.parse(stdout).result]).toEqual([0, { order: { n: 1 }, approval: null }]);
});

test("a start takes the client's own family, and an activity is known by its name", async () => {
  const started = await remote("start echo --queue orders --current mine --json");
  expect(JSON.parse(started.stdout)).toMatchObject({ kind: "activity", compatibility: "mine", pinned_by: "starter" });
});

test("a promotion waits for a build that is just starting", async () => {
  const [promoted] = await Promise.all([remote("promote fresh first"), worker("fresh", "first")]);
  expect(promoted.code).toBe(0);
});

test("Ctrl-C interrupts a bulk command on its server, which answers with what it did", async () => {
  const total = 450;
  await Promise.all(Array.from({ length: total }, () => app.start("checkout", {}, { queue: "q", family: "bulk" })));
  // A page waits for the interruption, so the test does not depend on which is quicker.
  const slow = await bed.connect();
  const { store } = slow.router.context;
  const findRuns = store.findRuns.bind(store);
  const server = await startServer(slow, { port: 0 });
  onTestFinished(server.close);
  const perform = vi.spyOn(slow.ops, "perform");
  vi.spyOn(store, "findRuns").mockImplementation(async (filter, page) => {
    if (page.after) await expect.poll(() => perform.mock.calls[0][3].signal.aborted).toBe(true);
    return findRuns(filter, page);
  });

  const url = await balance([server, ...servers]);
  const options = { terminal: true, interruptAt: /200 runs looked at/ };
  expect(await remote(`terminate --from bulk --url ${url}`, options)).toMatchObject({
    code: 1,
    stdout: "400 runs terminated.\n",
    stderr: expect.stringContaining("Run the same command again"),
  });
  expect(await lastAudit("terminate")).toMatchObject({ source: "http 127.0.0.1", count: 400, outcome: "interrupted" });
  expect((await remote("terminate --from bulk")).stdout).toBe(`${total - 400} runs terminated.\n`);
});

test("drain --wait ends at its timeout, at Ctrl-C, and when the lease does", async () => {
  const { tasks } = app.router;
  await registerByHand(app, "w", "held", "b");
  await app.start("job", {}, { queue: "held", kind: "activity" });
  await tasks.claim((await app.ops.tasks({ queue: "held" })).tasks[0].taskId, "w");
  const stopped = { code: 1, stderr: expect.stringContaining("The build stays drained") };
  expect(await remote("drain held b --wait --timeout 200ms")).toMatchObject(stopped);
  expect(await remote("drain held b --wait", { terminal: true, interruptAt: /1 leases still/ })).toMatchObject(stopped);
  expect(await lastAudit("drain")).toMatchObject({ request: { wait: true }, count: 1, outcome: "interrupted" });
  const [drained] = await Promise.all([remote("drain held b --wait --timeout 1h"), tasks.deregister("w")]);
  expect(drained).toMatchObject({ code: 0, stdout: expect.stringContaining("holds 0 leases") });
});

test("a wait is interrupted when its client is killed, and when its server stops", async () => {
  const outcome = (expected: string) => expect.poll(async () => (await lastAudit("retire"))?.outcome).toBe(expected);
  const killed = spawn("retire v1 --wait");
  await outcome("unfinished");
  killed.child.kill("SIGKILL");
  await outcome("interrupted");

  const server = await startServer(await bed.connect(), { port: 0 });
  const waiting = remote(`retire v1 --wait --url ${server.url}`);
  await outcome("unfinished");
  await server.close();
  expect(await waiting).toMatchObject({ code: 1, stdout: expect.stringContaining("still needed") });
  await outcome("interrupted");
  expectRefusal(await remote(`retire v1 --url ${server.url}`), 1, /No answer from the server.*ECONNREFUSED/);
});

test("status --watch shows the fleet until Ctrl-C", async () => {
  const { stdout } = await remote("status --watch", { interruptAt: /QUEUE/ });
  expect(stdout).toMatch(/^As of .*orders +v1/s);
});

test.for([
  ["status --operator-token wrong-5ecret", 1, /needs the operator token.*KINROUTE_OPERATOR_TOKEN/],
  [`status --operator-token ${TOKENS.workerToken}`, 1, "needs the operator token"],
  ["terminate open --namespace other", 2, "This server has the namespace"],
  [`status --url ${new URL(env.KINROUTE_URL).origin}`, 1, /status 404.*Check the URL/],
  ["status --url http://me:5ecret@127.0.0.1", 2, "no user, password or query"],
  [["move", fixture("orders.js"), "--from", "v1", "--to", "v2"], 2, /with a module needs.*KINROUTE_MONGO_URL/],
])("refusal %# names its cause, and no secret", async ([line, code, message]) => {
  const result = await remote(line);
  expectRefusal(result, code, message);
  expect(result.stderr).not.toContain("5ecret");
});
