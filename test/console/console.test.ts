import type { Browser, Locator, Page } from "playwright-core";
import { afterAll, beforeAll, expect, onTestFinished, test } from "vitest";
import { startServer } from "../../src/http/server.js";
import { type App, type ConnectOptions, defineActivity, defineWorkflow } from "../../src/index.js";
import { testBed, untilDiagnosed } from "../support/app.js";
import { launchChromium } from "./browser.js";

const charge = defineActivity({
  name: "charge",
  retry: { attempts: 2, backoff: "5m" },
  run: async (ctx, declined?: boolean) => {
    if (declined && ctx.attempt === 1) throw new Error("Declined");
    return "paid";
  },
});
const checkout = defineWorkflow({ name: "checkout", run: (ctx, declined?: boolean) => ctx.activity(charge, declined) });
const batch = defineWorkflow({
  name: "batch",
  run: async (ctx) => (await Promise.all(Array.from({ length: 50 }, () => ctx.activity(charge, false)))).length,
});

let browser: Browser;
beforeAll(async () => {
  browser = await launchChromium();
});
afterAll(() => browser?.close());

/** A real server and a tab. No test may cause a script error, a breach of the content policy or a foreign request. */
async function setUp(options: ConnectOptions = {}) {
  const bed = testBed(options);
  const app = await bed.connect();
  const server = await startServer(app, { port: 0 });
  bed.defer(() => server.close());
  const page = await browser.newPage();
  const faults: string[] = [];
  const requested: string[] = [];
  page.on("pageerror", (error) => faults.push(error.message));
  page.on("console", (line) => /Content.Security.Policy/i.test(line.text()) && faults.push(line.text()));
  page.on("request", (request) => requested.push(request.url()));
  onTestFinished(async () => {
    await page.close();
    expect([...faults, ...requested.filter((url) => !url.startsWith(server.url))]).toEqual([]);
  });
  await page.clock.install();
  return { app, bed, server, page, requested };
}

const startBuild = (app: App, buildId: string, current = buildId, queue = "orders") =>
  app.startWorker({ queue, buildId, current, workflows: [checkout, batch], activities: [charge] });
const text = (locator: Locator) => expect.poll(async () => (await locator.allInnerTexts()).join("\n"));
const hasFocus = (locator: Locator) => locator.evaluate((element) => element === document.activeElement);
const press = (within: Page | Locator, name: string) => within.getByRole("button", { name, exact: true }).click();

/** Skips the waits between refreshes until the page says this. */
const refreshed = (page: Page, locator: Locator) =>
  expect.poll(async () => {
    await page.clock.fastForward(2000);
    return (await locator.allInnerTexts()).join("\n");
  });

test("a blocked family is found, its run opened and its build resumed, with every name shown as text", async () => {
  const { app, page, server } = await setUp();
  const [family, queue, id] = ["<img src=x onerror=alert(1)>", "zahlungen/é?#&%2F +", " ../注文 #17?a=b&c%"];
  await startBuild(app, "fine", "fine", "a-healthy-queue");
  await startBuild(app, "<b>1</b>", family, queue);
  await app.ops.drain(queue, "<b>1</b>");
  const run = await app.start(checkout, false, { queue, family, id });

  await page.goto(server.url);
  await text(page.locator(".notices")).toContain("1 task blocked on 1 route");
  expect(await page.title()).toBe("1 blocked · Kinroute");
  await text(page.locator(".columns .name").first()).toBe(family);
  expect(await page.locator("main img").count()).toBe(0);
  await page.locator(".tile").first().click();
  await text(page.locator("h1")).toBe(family);
  await page.getByRole("link", { name: id.trim() }).click();
  await text(page.locator("h1")).toBe(id.trim());
  await page.reload();
  await text(page.locator("main .callout")).toContain("No compatible worker");

  await press(page, "Resume <b>1</b>");
  await text(page.getByRole("dialog")).toContain(`${family} would have a worker again`);
  expect((await app.ops.explain(id)).diagnosis.code).toBe("no_compatible_worker");
  await press(page.getByRole("dialog"), "Resume");
  expect(await run.result()).toBe("paid");
  await refreshed(page, page.locator("main .callout")).toContain("The run completed.");
  await text(page.locator(".event", { hasText: "Activity completed" })).toMatch(/charge.*build <b>1<\/b>/s);
  await page.getByRole("link", { name: "Fleet" }).click();
  await text(page.locator(".notices")).toBe("Every route with open work has a worker");
});

test("drain, promote and requeue show their effect, and change nothing until they are confirmed", async () => {
  const { app, page, server } = await setUp();
  await startBuild(app, "v1");
  await startBuild(app, "v2");
  const run = await app.start(checkout, true, { queue: "orders", id: "order-1" });
  await untilDiagnosed(app, "order-1", "retrying");
  const dialog = page.getByRole("dialog");
  const row = (build: string) => page.locator(`tr[data-key=${build}]`);

  await page.goto(`${server.url}/#/queue?queue=orders`);
  await row("v1").getByRole("button", { name: "Drain" }).press("Enter");
  await text(dialog).toMatch(/v1 would have no worker.*1 open run.*order-1.*v2\s+100%/s);
  await page.keyboard.press("Escape");
  await expect.poll(() => hasFocus(row("v1").getByRole("button", { name: "Drain" }))).toBe(true);

  await press(row("v2"), "Promote");
  await dialog.getByLabel("Percent").fill("250");
  expect(await dialog.getByRole("button", { name: "Promote" }).isDisabled()).toBe(true);
  await dialog.getByLabel("Percent").fill("10");
  await text(dialog).toMatch(/v1\s+90%\s+v2\s+10%/);
  expect((await app.ops.audit()).entries).toEqual([]);

  await startBuild(app, "v3");
  await refreshed(page, page.locator("tbody")).toContain("v3");
  expect(await hasFocus(dialog.getByLabel("Percent"))).toBe(true);
  await press(dialog, "Promote");
  await text(row("v2")).toContain("canary");
  expect((await app.ops.builds("orders")).newRuns.ramp).toMatchObject({ buildId: "v2", percent: 10 });

  await page.locator(".tile[data-key=v1]").click();
  await press(page, "Requeue delayed");
  await text(dialog).toContain("1 task would be requeued");
  expect((await app.ops.explain("order-1")).diagnosis.code).toBe("retrying");
  await press(dialog, "Requeue");
  expect(await run.result()).toBe("paid");
});

test("a build that lacks a type in use is promoted only by force", async () => {
  const { app, page, server } = await setUp();
  await startBuild(app, "v1");
  await (await app.start(checkout, false, { queue: "orders" })).result();
  await app.startWorker({ queue: "orders", buildId: "v2", workflows: [batch], activities: [charge] });
  const dialog = page.getByRole("dialog");
  await page.goto(`${server.url}/#/queue?queue=orders`);
  await press(page.locator("tr[data-key=v2]"), "Promote");
  await text(dialog).toContain('the workflow "checkout"');
  expect(await dialog.getByRole("button", { name: "Promote" }).isDisabled()).toBe(true);
  await dialog.getByLabel("Force").check();
  await press(dialog, "Promote");
  await expect.poll(async () => (await app.ops.builds("orders")).newRuns.compatibility).toBe("v2");
});

test("the token is asked for, kept for the tab and never put in a URL", async () => {
  const token = "operator-secret-0123456789";
  const { page, server, requested } = await setUp({ operatorToken: token });
  await page.goto(server.url);
  await page.getByLabel("Operator token").fill("wrong");
  await press(page, "Sign in");
  await text(page.locator("main")).toContain("That token was refused");
  await page.getByLabel("Operator token").fill(` ${token} `);
  await page.keyboard.press("Enter");
  await text(page.locator("main")).toContain("No task queues yet");
  await page.reload();
  await text(page.locator("main")).toContain("No task queues yet");
  expect([page.url(), ...requested].filter((url) => url.includes(token))).toEqual([]);
  await press(page, "Sign out");
  await text(page.locator("h1")).toBe("Sign in");
});

test("a page that is hidden, unanswered or cut off says that it is out of date, and recovers", async () => {
  const { app, bed, page, server, requested } = await setUp();
  await startBuild(app, "v1");
  const status = page.locator("#status");
  const hide = (value: boolean) =>
    page.evaluate((value) => {
      Object.defineProperty(document, "hidden", { value, configurable: true });
      document.dispatchEvent(new Event("visibilitychange"));
    }, value);
  await page.goto(server.url);
  await text(status).toBe("Live");

  await hide(true);
  await text(status).toBe("Paused");
  const polls = () => requested.filter((url) => url.endsWith("/api/fleet")).length;
  const before = polls();
  await page.clock.runFor(60_000);
  expect(polls()).toBe(before);
  await hide(false);
  await text(status).toBe("Live");

  let release = () => {};
  const held = new Promise<void>((resolve) => {
    release = resolve;
  });
  await page.route("**/api/fleet", (route) => held.then(() => route.continue()));
  await refreshed(page, page.getByRole("alert")).toContain("slow to answer");
  release();
  await refreshed(page, status).toBe("Live");

  await server.close();
  await refreshed(page, page.getByRole("alert")).toMatch(/does not answer.*out of date/s);
  expect(await page.title()).toMatch(/^Stale/);
  expect(await page.locator("main").evaluate((main) => getComputedStyle(main).filter)).toBe("grayscale(1)");
  const again = await startServer(await bed.connect(), { port: Number(new URL(server.url).port) });
  bed.defer(() => again.close());
  await refreshed(page, status).toBe("Live");
  await text(page.getByRole("alert")).toBe("");
});

test("1,000 routes fit a phone with the blocked one first, and a refresh keeps focus and scroll", async () => {
  const { app, page, server } = await setUp();
  await app.start(checkout, false, { queue: "zebra", family: "v1" });
  // Declaring 2,000 quorum queues would take minutes, so the server's reply is padded with covered routes.
  let openRuns = 0;
  await page.route("**/api/fleet", async (route) => {
    const fleet = await (await route.fetch()).json();
    const covered = { ...fleet.routes[0], status: "covered", cause: null, blocked_tasks: 0, open_runs: openRuns };
    const more = Array.from({ length: 999 }, (_, n) => ({
      ...covered,
      task_queue: `queue-${n % 90}`,
      compatibility: `family-${n}`,
    }));
    await route.fulfill({ json: { ...fleet, routes: [...more, ...fleet.routes] } });
  });
  await page.setViewportSize({ width: 360, height: 740 });
  await page.goto(server.url);
  await text(page.locator(".row").first()).toMatch(/zebra.*1 blocked/s);
  expect(await page.evaluate(() => document.documentElement.scrollWidth)).toBe(360);

  const tile = page.locator(".tile").nth(60);
  await tile.focus();
  const scroll = await page.evaluate(() => scrollY);
  expect(scroll).toBeGreaterThan(740);
  openRuns = 7;
  await refreshed(page, tile).toContain("7 open");
  expect([await hasFocus(tile), await page.evaluate(() => scrollY)]).toEqual([true, scroll]);

  await page.getByLabel("Filter queues").pressSequentially("family-998");
  await text(page.locator(".tile .family")).toBe("family-998");
  expect(await hasFocus(page.getByLabel("Filter queues"))).toBe(true);
  await page.unrouteAll({ behavior: "ignoreErrors" });
});

test("a long history is paged, and an unknown run is named", async () => {
  const { app, page, server } = await setUp();
  await startBuild(app, "v1");
  await (await app.start(batch, undefined, { queue: "orders", id: "long" })).result();
  const open = async (id: string) => {
    await page.getByLabel("Open a run").fill(id);
    await page.keyboard.press("Enter");
  };
  await page.goto(server.url);
  await open("long");
  await text(page.locator(".event .index").last()).toBe("99");
  await page.getByRole("link", { name: "Next page" }).click();
  await text(page.locator(".event .index").first()).toBe("100");
  await text(page.locator(".event").last()).toContain("Run closed");
  await open("missing");
  await text(page.locator("main .callout")).toContain('"missing"');
});
