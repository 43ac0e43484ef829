import { writeFileSync } from "node:fs";
import { join } from "node:path";
import stringWidth from "string-width";
import { afterAll, beforeAll, expect, onTestFinished, test } from "vitest";
import { startServer } from "../../src/http/server.js";
import { definitionsOf } from "../../src/workflow/definitions.js";
import { testBed, untilDiagnosed } from "../support/app.js";
import { startProxy } from "../support/proxy.js";
import * as orders from "./fixtures/orders.js";
import { command, expectRefusal, fixture, folder } from "./support.js";

const bed = testBed({}, afterAll);
let app: Awaited<ReturnType<typeof bed.connect>>;

const words = (line: string | string[]) => (typeof line === "string" ? line.split(" ") : line);
const kinroute = (line, options?) => command(["--namespace", bed.namespace, ...words(line)], options);
const json = async (line) => JSON.parse((await kinroute([...words(line), "--json"])).stdout);
const worker = (queue: string, buildId: string) => app.startWorker({ ...definitionsOf(orders), queue, buildId });

async function parked(queue: string, ...ids: string[]) {
  await Promise.all(ids.map((id) => app.start("checkout", {}, { queue, id })));
  for (const id of ids) await untilDiagnosed(app, id, "waiting_for_signal");
}

beforeAll(async () => {
  app = await bed.connect();
  await worker("orders", "v1");
});

test("a run is started, explained, signalled and awaited", async () => {
  const started = await json('start checkout --queue orders --id o1 --input {"n":1}');
  expect(started).toMatchObject({ workflow_id: "o1", status: "running", compatibility: "v1", pinned_by: "fleet" });
  await untilDiagnosed(app, "o1", "waiting_for_signal");
  expect((await kinroute("explain o1")).stdout).toContain("Send it: kinroute signal o1 approval");
  const mistyped = await kinroute("signal o1 aproval");
  expect(mistyped).toMatchObject({ code: 0, stderr: expect.stringMatching(/^warning: .*"approval".*"aproval"/) });
  await untilDiagnosed(app, "o1", "waiting_for_signal");
  expect(await kinroute("signal o1 approval --input -5")).toMatchObject({ code: 0, stderr: "" });

  const again = await kinroute("start checkout --queue orders --id o1 --wait");
  expect(again).toMatchObject({ code: 0, stderr: expect.stringContaining("exists, so none was started") });
  expect(again.stdout).toMatch(/^Result +{"order":{"n":1},"approval":-5}$/m);
  expect((await kinroute("history o1")).stdout).toMatch(/activity_completed +1 +echo +v1 +v1/);
});

test("a start on a mistyped queue names those that exist", async () => {
  const { stderr } = await kinroute("start checkout --queue order --id lost --family v1");
  expect(stderr).toMatch(/"order" mistyped\? Workers have served .*"orders"/);
  await kinroute("terminate lost");
});

test("a start and a promotion wait for a worker that is just starting", async () => {
  const [run] = await Promise.all([json("start checkout --queue fresh"), worker("fresh", "first")]);
  expect(run).toMatchObject({ compatibility: "first", pinned_by: "fleet" });
  const [promoted] = await Promise.all([kinroute("promote fresh second"), worker("fresh", "second")]);
  expect(promoted.code).toBe(0);
});

test("an activity is started by its name, with input as Windows saves it", async () => {
  const file = join(folder(onTestFinished), "my order.json");
  writeFileSync(file, '\ufeff{\r\n  "città": "東京"\r\n}\r\n');
  const run = await json(["start", "echo", "--queue", " orders\r", "--input", `@${file}`, "--wait"]);
  expect(run).toMatchObject({ kind: "activity", status: "completed", result: { città: "東京" } });
});

test("--wait exits 1 for a run that fails, and retry starts it afresh", async () => {
  const failed = await kinroute('start refuse --queue orders --id r1 --input "declined" --wait');
  expect(failed).toMatchObject({ code: 1, stdout: expect.stringContaining("The run failed: declined") });
  expect(await json("retry r1")).toMatchObject({ workflow_id: "r1", origin: "operator_retry" });
});

test("an unknown type is named at the start and while waiting, and Ctrl-C leaves the run open", async () => {
  const { code, stderr } = await kinroute("start chekout --queue orders --id typo --wait", {
    interruptAt: /Still waiting.*unknown_type/,
  });
  expect(stderr).toMatch(/^warning: .*lists the type "chekout".*"checkout".*The run itself goes on/s);
  expect(code).toBe(1);
  expect((await kinroute("cancel typo")).stdout).toContain("asked to stop");
  expect(await json("terminate typo")).toMatchObject({ status: "terminated" });
});

test("control characters are shown as text, and wide names keep the columns", async () => {
  const id = "注文\u202egnp";
  const input = JSON.stringify("\x1b[2J\x9b\nforged");
  const results = [
    await kinroute(["start", "refuse", "--queue", "orders", "--id", id, "--input", input, "--wait"]),
    await kinroute(["explain", id, "--json"]),
    await kinroute(["history", id]),
    await kinroute(["explain", "\x1b[2J"]),
    await kinroute(["\x1b[2J"]),
    await kinroute("runs --type refuse"),
  ];
  for (const { stdout, stderr } of results) {
    expect(stdout + stderr).toMatch(/\\u001b|\\u202e/);
    expect((stdout + stderr).replaceAll("\n", "")).not.toMatch(/[\p{Cc}\u202e]/u);
  }
  expect(JSON.parse(results[1].stdout)).toMatchObject({ workflow_id: id, error: { message: JSON.parse(input) } });
  const lines = results[5].stdout.trimEnd().split("\n");
  expect(new Set(lines.map((line) => stringWidth(line.split(/TYPE|refuse/)[0]))).size).toBe(1);
});

test("a rollout: canary, an early drain, replay checks, a move and the retirement", async () => {
  await worker("shop", "old");
  await parked("shop", "s1", "s2");
  await worker("shop", "new");
  expect((await kinroute("promote shop new --percent 25%")).stdout).toContain('25% of new runs go to family "new"');
  expect((await kinroute("promote shop new")).stdout).toContain('New runs go to family "new"');

  const rehearsal = await kinroute("drain shop old --dry-run");
  expect([rehearsal.code, (await kinroute("drain shop new --dry-run")).code]).toEqual([1, 0]);
  expect(rehearsal.stdout).toMatch(/would be drained.*UNCOVERED.*2 open runs.*"s1", "s2"/s);
  expect((await kinroute("builds shop")).stdout).toMatch(/^old +old +old +active/m);
  expect((await kinroute("drain shop old --wait")).code).toBe(0);
  expect(await kinroute("status")).toMatchObject({ code: 0, stdout: expect.stringContaining("UNCOVERED (draining)") });

  await kinroute("signal s1 approval");
  const blocked = await kinroute("status");
  expect(blocked).toMatchObject({ code: 1, stdout: expect.stringMatching(/BLOCKED.*kinroute resume shop old/s) });
  expect((await kinroute("tasks --queue shop")).stdout).toMatch(/s1 .* ready, BLOCKED/);
  expect((await kinroute("workers --build old")).stdout).toMatch(/ old .* draining /);
  await kinroute("resume shop old");
  await untilDiagnosed(app, "s1", "completed");

  expect(await kinroute("retire old")).toMatchObject({ code: 1, stdout: expect.stringMatching(/still needed.*"s2"/s) });
  const [same, changed] = [fixture("orders.js"), fixture("orders-v2.js")];
  expect(await kinroute(["check", changed, "--family", "old"])).toMatchObject({
    code: 1,
    stdout: expect.stringMatching(/^1 open run and 1 closed run replayed on this code, and 2 diverged/),
  });
  // The workflow logs as it is replayed, which must not spoil the JSON.
  const passed = await kinroute(["check", same, "--family", "old", "--status", "running", "--json"]);
  expect([passed.code, JSON.parse(passed.stdout).diverged, passed.stderr]).toEqual([0, 0, "replaying checkout\n"]);
  expect(await kinroute(["move", changed, "--from", "old", "--to", "new"])).toMatchObject({
    code: 1,
    stdout: expect.stringMatching(/^s2 +replay_diverged/m),
  });
  expect(await kinroute("check --family old --on new")).toMatchObject({
    code: 0,
    stdout: expect.stringContaining('on build "new"'),
  });
  expect(await json("move --from old --to new --dry-run")).toMatchObject({ moved: 1, skipped: [] });
  expect(await kinroute("check --family new --on new")).toMatchObject({
    code: 1,
    stdout: expect.stringContaining("--allow-empty"),
  });
  expect((await kinroute("check --family new --on new --allow-empty")).code).toBe(0);
  expect(await json(["move", same, "--from", "old", "--to", "new"])).toMatchObject({ moved: 1, skipped: [] });
  expect(await kinroute("retire old")).toMatchObject({ code: 0, stdout: expect.stringContaining("is retired") });
  expect((await kinroute("audit --action move")).stdout).toMatch(/move +1 +done .* cli /);
});

test("a task is requeued and given up on", async () => {
  await kinroute("start echo --activity --queue orders --family absent --id stuck");
  const requeued = await kinroute("requeue --state ready --family absent");
  expect(requeued).toMatchObject({ stdout: "1 task requeued.\n", stderr: expect.stringContaining("No active worker") });
  const [task] = (await json("tasks --family absent")).tasks;
  expect((await kinroute(`fail ${task.task_id} --message hopeless`)).stdout).toContain("The run failed: hopeless");
});

test("a bulk command shows progress on a terminal only, and finishes when run again after Ctrl-C", async () => {
  await Promise.all(Array.from({ length: 210 }, () => app.start("checkout", {}, { queue: "orders", family: "bulk" })));
  expect(await kinroute("terminate --from bulk --dry-run")).toEqual({
    code: 0,
    stdout: "210 runs would be terminated.\n",
    stderr: "This was a dry run: nothing was changed.\n",
  });
  expect(await kinroute("terminate --from bulk", { terminal: true, interruptAt: /200 runs looked at/ })).toMatchObject({
    code: 1,
    stdout: "200 runs terminated.\n",
    stderr: expect.stringContaining("Run the same command again"),
  });
  expect(await json("terminate --from bulk")).toMatchObject({ terminated: 10 });

  const page = await kinroute("runs --family bulk --limit 200");
  const rest = await json(`runs --family bulk ${/--cursor \S+/.exec(page.stderr)}`);
  expect(rest.runs).toHaveLength(10);
});

test.each([
  ["drain orders v9", /no build "v9".*"v1"/],
  ["promote ordres v1", /no task queue "ordres".*"orders"/],
  ["retire v9", /no family "v9".*"v1"/],
  ["cancel --from v9", /no family "v9".*"v1"/],
  ["requeue --state dead --queue ordres", /no task queue "ordres".*"orders"/],
  ["signal o9 approval", /No run has the id "o9"/],
])("%s exits 1 and names the mistake", async (line, message) => {
  expectRefusal(await kinroute(line), 1, message);
});

test("a look that finds nothing says why, on stderr", async () => {
  const stderr = expect.stringMatching(/no family "v9".*"v1"/);
  expect(await kinroute("runs --family v9")).toEqual({ code: 0, stdout: "", stderr });
});

test("--json is what the matching route answers", async () => {
  await parked("orders", "j1");
  await app.start("checkout", {}, { queue: "orders", family: "absent" });
  const server = await startServer(await bed.connect(), { port: 0 });
  onTestFinished(server.close);
  const steady = (text: string) =>
    JSON.parse(text, (key, value) =>
      /(heartbeat|claim|counted|drained)_at|oldest_seconds/.test(key) ? typeof value : value,
    );
  for (const [line, path, body] of [
    ["status", "fleet"],
    ["runs --queue orders --limit 2", "workflows?task_queue=orders&limit=2"],
    ["tasks --state ready", "tasks?state=ready"],
    ["workers", "workers"],
    ["builds orders", "task-queues/orders/build-ids"],
    ["explain j1", "workflows/j1"],
    ["history j1", "workflows/j1/history"],
    ["audit", "audit"],
    ["explain nobody", "workflows/nobody"],
    ["drain orders v1 --dry-run", "task-queues/orders/build-ids/drain", { build_id: "v1", dry_run: true }],
    ["requeue --state ready --dry-run", "tasks/requeue", { state: "ready", dry_run: true }],
    ["retire v1 --dry-run", "families/v1/retire", { dry_run: true }],
  ]) {
    const post = body && {
      method: "POST",
      headers: { "content-type": "application/json" },
      body: JSON.stringify(body),
    };
    const reply = await fetch(`${server.url}/api/${path}`, post);
    expect(steady((await kinroute(`${line} --json`)).stdout), line).toEqual(steady(await reply.text()));
  }
});

test("an operator can look and act while RabbitMQ is away", async () => {
  const rabbit = await startProxy(process.env.KINROUTE_AMQP_URL);
  onTestFinished(rabbit.close);
  rabbit.down();
  await parked("orders", "away");
  expect(await json(`terminate away --amqp-url ${rabbit.url}`)).toMatchObject({ status: "terminated" });
  expectRefusal(await kinroute(`start checkout --queue orders --amqp-url ${rabbit.url}`), 1, /RabbitMQ.*127\.0\.0\.1/);
});

test("the audit trail holds no setting's secret", async () => {
  await kinroute("retry --from v1 --status cancelled --operator-token hunter2");
  const { entries } = await json("audit --action retry --limit 1");
  expect(entries[0].request).toEqual({ from: "v1", status: "cancelled" });
});

test("a payload over the limit is refused, and nothing starts", async () => {
  const input = JSON.stringify("x".repeat(2 ** 20));
  expectRefusal(await kinroute(`start echo --queue orders --id big --input ${input}`), 1, "over the limit of 1 MiB");
  await expect(app.ops.explain("big")).rejects.toMatchObject({ code: "run_not_found" });
});

test.each([
  [["start", "checkout", "--queue", "a\nb"], "holds a control character"],
  [["start", "x".repeat(256), "--queue", "orders"], "longer than 255 characters"],
  ["start checkout --queue orders --family a,b", "holds a comma"],
  ["runs --status done", "not one of running"],
  ["runs --cursor 7", "not one that a list gave"],
  ["promote orders v1 --percent 110", "from 0 to 100"],
])("bad name or value %#: exit 2", async (line, message) => {
  expectRefusal(await kinroute(line), 2, message);
});
