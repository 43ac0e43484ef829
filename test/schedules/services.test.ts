import { expect, onTestFinished, test, vi } from "vitest";
import { command, expectRefusal, launch } from "../cli/support.js";
import { refusal, serve } from "../http/support.js";
import { testBed } from "../support/app.js";
import { queue, report, runsOf, shown, workflows } from "./support.js";

vi.setConfig({ testTimeout: 120_000 });

test("each time has one run, under three sweepers of which one is killed", async () => {
  const bed = testBed();
  const apps = await Promise.all([bed.connect(), bed.connect()]);
  const server = launch(["serve", "--port", "0", "--json"], bed.env, onTestFinished);
  await Promise.all([server.ready(), ...apps.map((app) => app.startWorker({ queue, buildId: "b1", workflows }))]);
  const options = { queue, cron: "* * * * * *", overlap: "allow" } as const;
  await Promise.all(apps.map((app) => app.schedule("s", report, undefined, options)));
  const [app] = apps;
  const started = (least: number) =>
    expect.poll(async () => (await shown(app)).started, { timeout: 60_000 }).toBeGreaterThanOrEqual(least);
  await started(3);
  server.child.kill("SIGKILL");
  await started(6);
  const { started: count, missed } = await app.ops.schedulePause("s");
  const times = (await runsOf(app, "s")).map(({ workflowId }) => Date.parse(workflowId.slice(2)));
  expect(times).toEqual(Array.from({ length: count }, (_, second) => times[0] + 1000 * second));
  expect(missed).toBe(0);
});

test.for(["the services", "a server"])("the commands, and a delay, through %s", async (way) => {
  const bed = testBed();
  const app = await bed.connect();
  await app.startWorker({ queue, buildId: "b1", workflows });
  const route = way === "a server" ? ["--url", (await serve(bed, app)).url] : [];
  const run = (...args: string[]) => command([...args, "--namespace", bed.namespace, ...route]);
  const id = "café/1";
  const set = ["schedule", "set", id, "held", "--queue", queue, "--cron"];

  expect((await run("schedules")).stderr).toContain("There are no schedules.");
  expectRefusal(await run(...set, "0 0 31 2 *"), 2, "never fires");
  const made = await run(...set, "0 9 1 1 *", "--time-zone", "Asia/Tokyo", "--catch-up", "2d");
  expect(made.stdout).toMatch(/Next +\d{4}-01-01T00:00:00Z, /);
  expect(await run("schedule", "trigger", id)).toMatchObject({ code: 0, stdout: expect.stringContaining("Started") });
  expect(await run("schedule", "trigger", id)).toMatchObject({ code: 1, stdout: expect.stringContaining("Skipped") });
  await run("schedule", "pause", id);
  expect((await run("schedules")).stdout).toMatch(/café\/1 +held +jobs +0 9 1 1 \* +Asia\/Tokyo +paused +1 +0 +1 +0\n/);
  const unpaused = JSON.parse((await run("schedule", "unpause", id, "--json")).stdout);
  expect(unpaused).toMatchObject({ paused: false, catch_up_seconds: 172_800, next_at: { length: 3 } });
  expect((await run("schedule", "delete", id)).code).toBe(0);
  expectRefusal(await run("schedule", "delete", id), 1, "No schedule has the id");
  expect((await app.ops.audit({ action: "schedulePause" })).entries).toMatchObject([{ count: 1, outcome: "done" }]);

  expect((await run("start", "report", "--queue", queue, "--delay", "1h")).stdout).toContain("The run begins at");
});

test("the routes answer as they are documented", async () => {
  const bed = testBed();
  const { ok, call } = await serve(bed, await bed.connect());
  const body = { type: "ping", activity: true, task_queue: queue, cron: "@yearly", time_zone: null };
  expect(await ok("POST /api/schedules/s", body)).toMatchObject({ kind: "activity", time_zone: "UTC" });
  expect(await ok("POST /api/schedules/s/trigger")).toMatchObject({ outcome: "started" });
  expect((await ok("GET /api/schedules")).schedules).toMatchObject([{ id: "s", started: 1 }]);
  expect(await call("POST /api/schedules/t/pause")).toMatchObject(refusal(404, "schedule_not_found"));
  const run = await ok("POST /api/activities", { activity_type: "ping", task_queue: queue, delay: "1h" });
  expect(Date.parse(run.begins_at) - Date.parse(run.started_at)).toBe(3_600_000);
});
