import { expect, test } from "vitest";
import { defineActivity } from "../../src/index.js";
import { appAt, finish, held, queue, report, runsOf, shown, slow, timesOf, workflows } from "./support.js";

const HOUR = 3_600_000;
const NOON = "2031-01-01T12:00:30Z";
const hourly = { queue, cron: "0 * * * *" };

test.for([
  ["skipped", "America/New_York", "30 2 * * *", "2031-03-09T07:00:00Z"],
  ["repeated", "America/New_York", "30 1 * * *", "2031-11-02T05:30:00Z"],
  ["skipped and repeated", "Europe/Berlin", "30 2 * * *", "2031-10-26T00:30:00Z"],
  ["skipped first", "America/Santiago", "0 0 * * *", "2031-09-07T04:00:00Z"],
])(
  "a year of nightly runs in the %s hour of %s is 365, one a day",
  { timeout: 60_000 },
  async ([, timeZone, cron, odd]) => {
    const { app } = await appAt(NOON);
    await app.schedule("nightly", report, undefined, { queue, cron, timeZone });
    await app.advance("365d");
    const times = await timesOf(app, "nightly");
    const day = new Intl.DateTimeFormat("en", { timeZone });
    expect(times).toHaveLength(365);
    expect(new Set(times.map((time) => day.format(new Date(time)))).size).toBe(365);
    expect(times).toContain(odd);
    expect(await shown(app)).toMatchObject({ started: 365, skipped: 0, missed: 0 });
  },
);

test.for(["2031-03-29T00:00Z", "2031-10-24T23:00Z"])(
  "a list of times is kept too, in the days from %s",
  async (now) => {
    const { app } = await appAt(now);
    await app.schedule("s", report, undefined, { queue, cron: "30 2,14 * * *", timeZone: "Europe/Berlin" });
    await app.advance("70h");
    expect(await timesOf(app, "s")).toHaveLength(6);
  },
);

test("an hourly schedule goes on through the night on which the clocks go back", async () => {
  const { app } = await appAt("2031-10-25T22:30Z");
  await app.schedule("s", report, undefined, { ...hourly, timeZone: "Europe/Berlin" });
  await app.advance("4h");
  expect((await timesOf(app, "s")).map((time) => time.slice(11, 13))).toEqual(["23", "00", "01", "02"]);
});

test("setting it at each boot neither doubles, stops nor unpauses it", async () => {
  const { app, outage } = await appAt(NOON);
  const boot = () => app.schedule("s", report, undefined, hourly);
  for (let boots = 0; boots < 6; boots++) {
    await Promise.all([boot(), boot()]);
    await app.advance("20m");
  }
  outage(HOUR);
  await boot();
  await app.advance(0);
  expect(await timesOf(app, "s")).toEqual(["13", "14", "15"].map((hour) => `2031-01-01T${hour}:00:00Z`));

  await app.ops.schedulePause("s");
  expect(await boot()).toMatchObject({ paused: true, nextAt: [] });
  await app.schedule("s", report, undefined, { queue, cron: "15 * * * *" });
  await app.advance("3h");
  expect((await app.ops.scheduleUnpause("s")).nextAt[0]).toEqual(new Date("2031-01-01T18:15Z"));
  await app.advance("20m");
  expect(await shown(app)).toMatchObject({ started: 4, skipped: 0, missed: 0 });
});

test.for(["skip", "buffer", "allow"] as const)("%s catches up within catchUp, and counts the rest", async (overlap) => {
  const { app, outage, logged } = await appAt(NOON);
  await app.schedule("s", slow, "1m", { ...hourly, overlap, catchUp: "3h" });
  outage(10 * HOUR);
  await app.advance("10m");
  const runs = await runsOf(app, "s");
  expect(runs.map(({ workflowId }) => workflowId.slice(13, 15))).toEqual(["20", "21", "22"]);
  expect(runs[1].startedAt >= runs[0].closedAt).toBe(overlap !== "allow");
  const lastMissedAt = new Date("2031-01-01T19:00Z");
  expect(await shown(app)).toMatchObject({ started: 3, skipped: 0, missed: 7, missedAtLeast: false, lastMissedAt });
  expect(logged).toEqual([{ message: "A schedule has missed times", schedule: "s", missed: 7 }]);
});

test("many schedules that are due at once all start, with few of their inputs in hand at a time", async () => {
  const { app } = await appAt(NOON);
  for (let n = 0; n < 150; n++) await app.schedule(`s${n}`, slow, "1s", hourly);
  const { store } = app.router.context;
  const [read, commit] = [store.schedules.bind(store), store.commit.bind(store)];
  const inHand = new Set();
  let most = 0;
  store.schedules = async (filter, page) => {
    const found = await read(filter, page);
    // The test app's own look at what is due reads them all.
    if (!filter.brief && page.limit < Infinity) for (const { id } of found) most = Math.max(most, inHand.add(id).size);
    return found;
  };
  store.commit = (change) => {
    for (const { schedule } of change.schedules) if (schedule.started.count > 0) inHand.delete(schedule.id);
    return commit(change);
  };
  await app.advance("1h");
  const { runs } = await app.ops.runs({ limit: 1000 });
  expect(runs.map(({ status }) => status)).toEqual(Array(150).fill("completed"));
  expect(most).toBe(16);
});

test("a time is not missed for the wait behind other schedules that are due with it", async () => {
  const { app, outage } = await appAt(NOON);
  for (let n = 0; n < 150; n++) await app.schedule(`s${n}`, slow, "1s", { ...hourly, catchUp: 0 });
  const { store } = app.router.context;
  const commit = store.commit.bind(store);
  store.commit = (change) => {
    if (change.schedules.length > 0) outage(300);
    return commit(change);
  };
  await app.advance("1h");
  expect((await app.ops.runs({ limit: 1000 })).runs).toHaveLength(150);
});

test("an outage in the middle of a round starts no time that is older than catchUp", async () => {
  const { app, outage } = await appAt(NOON);
  for (let n = 100; n < 250; n++) await app.schedule(`s${n}`, slow, "1s", hourly);
  outage(HOUR);
  expect(await app.router.schedules.fireDue()).toBe(true);
  outage(10.5 * HOUR);
  await app.advance("10s");
  expect(await timesOf(app, "s249")).toEqual(["2031-01-01T23:00:00Z"]);
});

test("a year's outage does not wedge a schedule of every second", async () => {
  const { app, outage } = await appAt(NOON);
  await app.schedule("s", report, undefined, { queue, cron: "* * * * * *", catchUp: "10s" });
  outage(365 * 24 * HOUR);
  await app.advance(0);
  const { started, missed, missedAtLeast } = await shown(app);
  expect(missedAtLeast).toBe(true);
  // The test's clock runs on in real time, so a further second may have been missed.
  expect(missed).toBeGreaterThanOrEqual(5000);
  expect(started).toBeGreaterThanOrEqual(9);
});

test.for([
  ["skip", { started: 2, skipped: 3, waiting: 0 }],
  ["buffer", { started: 2, skipped: 0, waiting: 3 }],
  ["allow", { started: 5, skipped: 0, waiting: 0 }],
] as const)("overlap %s, with runs that outlast the interval", async ([overlap, counts]) => {
  const { app } = await appAt(NOON);
  await app.schedule("s", slow, "150m", { ...hourly, overlap });
  await app.advance("310m");
  expect(await shown(app)).toMatchObject({ ...counts, missed: 0 });
});

test("its runs follow a promotion, and not the family of whoever set it", async () => {
  const { app } = await appAt(NOON);
  await app.startWorker({ queue, buildId: "b2", workflows });
  await app.schedule("s", report, undefined, hourly);
  await app.advance("1h");
  await app.ops.promote(queue, "b2");
  await app.advance("1h");
  expect(await runsOf(app, "s")).toMatchObject([
    { compatibility: "b1", status: "completed" },
    { compatibility: "b2", pinnedBy: "promotion", status: "completed" },
  ]);
});

test("a trigger obeys the overlap, works in a pause, and a delete leaves the runs", async () => {
  const { app } = await appAt(NOON);
  await app.schedule("s", held, undefined, hourly);
  await app.ops.schedulePause("s");
  const first = await app.ops.scheduleTrigger("s");
  expect(first).toMatchObject({ outcome: "started", schedule: { paused: true, started: 1 } });
  expect(await app.ops.scheduleTrigger("s")).toMatchObject({ outcome: "skipped", workflowId: null });
  await app.schedule("s", held, undefined, { ...hourly, overlap: "buffer" });
  const second = await app.ops.scheduleTrigger("s");
  expect(second.outcome).toBe("waiting");
  await app.run(first.workflowId).signal(finish);
  await app.advance(0);
  await app.ops.scheduleUnpause("s");
  await app.ops.scheduleDelete("s");
  await app.advance("2h");
  expect(await runsOf(app, "s")).toMatchObject([{ status: "completed" }, { workflowId: second.workflowId }]);
  await expect(app.ops.schedulePause("s")).rejects.toMatchObject({ code: "schedule_not_found" });
});

test("a time that cannot start is missed with its cause, and the next one starts", async () => {
  const { app } = await appAt(NOON);
  await app.start(held, undefined, { queue, id: "s@2031-01-01T13:00:00Z" });
  await app.schedule("s", report, undefined, hourly);
  await app.advance("1h");
  expect(await shown(app)).toMatchObject({ missed: 1, problem: expect.stringContaining("Another run has the id") });
  await app.advance("1h");
  expect(await shown(app)).toMatchObject({ missed: 1, started: 1, problem: null });
});

test("a single activity is scheduled, with a cron and a zone as they were typed", async () => {
  const { app } = await appAt(NOON);
  const ping = defineActivity({ name: "ping", run: (_, host: string) => host });
  await app.startWorker({ queue: "pings", activities: [ping] });
  const set = await app.schedule(" p ", ping, "a", {
    queue: "pings",
    cron: "\ufeff0  9\t* * wed\r\n",
    timeZone: " asia/tokyo",
  });
  expect(set).toMatchObject({ id: "p", cron: "0 9 * * wed", timeZone: "Asia/Tokyo" });
  await app.advance("7d");
  expect(await runsOf(app, "p")).toMatchObject([{ workflowId: "p@2031-01-08T00:00:00Z", result: "a" }]);
});

test.for([
  [{ cron: "every day" }, /"every day" is wrong/],
  [{ cron: "61 * * * *" }, /is wrong: .*61/],
  [{ cron: "0 0 30 2 *" }, /never fires/],
  [{ cron: "0 0 0 1 1 * 2020" }, /never fires/],
  [{ cron: "2040-01-01T00:00:00" }, /holds a colon/],
  [{ cron: undefined }, /cron expression must be a string/],
  [{ timeZone: "Europe/Atlantis" }, /time zone "Europe\/Atlantis" is unknown/],
  [{ overlap: "queue" }, /not one of skip, buffer, allow/],
  [{ catchUp: "soon" }, /catchUp "soon" is not a duration/],
  [{ timezone: "UTC" }, /no option "timezone"/],
] as const)("%j is refused with its cause, and the schedule stays as it was", async ([wrong, message]) => {
  const { app } = await appAt(NOON);
  const before = await app.schedule("s", report, undefined, hourly);
  await expect(app.schedule("s", report, undefined, { ...hourly, ...wrong })).rejects.toThrow(message);
  expect(await shown(app)).toEqual(before);
});
