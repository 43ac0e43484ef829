import { describe, expect, test } from "vitest";
import { defineActivity, defineWorkflow } from "../../src/index.js";
import { confirm, consoleBed, follow, press, text, WAYS } from "./support.js";

const charge = defineActivity({
  name: "charge",
  retry: { attempts: 1 },
  run(ctx) {
    if (ctx.buildId === "v2") throw new Error("The bank  said no");
  },
});
const order = defineWorkflow({ name: "order", run: (ctx) => ctx.activity(charge) });
const site = consoleBed();

async function deploy(queue: string) {
  for (const buildId of ["v1", "v2"]) {
    await site.app.startWorker({ queue, buildId, workflows: [order], activities: [charge] });
  }
}

const verdict = (page) => text(page.locator("main > .callout > strong").first());

describe.each(WAYS)("%s", (way) => {
  test("a rollout is begun, stopped, begun again and rolled back", async () => {
    const queue = `by  hand ${way}`;
    await deploy(queue);
    const page = await site.open("rollouts", {}, way);
    await press(page, "Begin a rollout");
    await page.getByLabel("Task queue").selectOption(queue);
    const label = page.locator("option:checked").first();
    expect(await label.evaluate((option: HTMLOptionElement) => option.label)).toMatch(/^by\s\shand/);
    await page.locator("dialog").getByLabel("Build").selectOption("v2");
    await page.getByLabel("Steps").fill("50, 20");
    await confirm(page, "Begin");
    await text(page.locator("dialog")).toContain("do not rise");
    await page.getByLabel("Steps").fill("20%, 100%");
    await confirm(page, "Begin");
    await page.locator("tbody").getByRole("link", { name: way }).click();
    await verdict(page).toBe("Running at 20%");

    await press(page, "Stop");
    await confirm(page, "Stop");
    await verdict(page).toBe("Stopped");
    expect((await site.app.ops.builds(queue)).newRuns.ramp).toBeNull();

    await press(page, "Begin a rollout");
    await page.locator("dialog").getByLabel("Build").selectOption("v2");
    await confirm(page, "Begin");
    await verdict(page).toBe("Running at 5%");
    await press(page, "Roll back");
    await text(page.locator("dialog")).toMatch(/Back to\s+v1\s+Drains\s+v2/);
    await confirm(page, "Roll back");
    await text(page.locator("dialog")).toMatch(/Rolled back to v1.*kinroute reset/s);
    expect(await site.app.ops.builds(queue)).toMatchObject({
      newRuns: { compatibility: "v1", ramp: null },
      buildIds: [{ drainIntent: "active" }, { drainIntent: "draining" }],
    });
  });
});

test("a bad build is plotted above its baseline, and the evidence leads to its runs", async () => {
  const queue = "judged";
  await deploy(queue);
  const page = await site.open("rollout", { queue }, "proxied");
  await text(page.locator("main")).toContain("has had no rollout");
  await site.app.ops.rollout(queue, "v2", { steps: [50, 100], bake: "1m" });
  await expect
    .poll(
      async () => {
        await Promise.all(Array.from({ length: 10 }, () => site.app.start(order, undefined, { queue })));
        return (await site.app.ops.rollouts(queue)).status;
      },
      { interval: 300 },
    )
    .toBe("rolled_back");

  await verdict(page).toBe("Rolled back");
  const tasks = page.getByRole("figure", { name: "Failed tasks so far" });
  await text(tasks).toMatch(/Canary v2: [1-9]\d* of .*Baseline v1: 0 of [1-9]/s);
  const top = (side: string) => tasks.locator(`path.${side}`).evaluate((path: SVGPathElement) => path.getBBox().y);
  expect(await top("canary")).toBeLessThan(80);
  expect(await top("baseline")).toBe(100);
  const share = page.getByRole("figure", { name: "Share of new runs" });
  expect(await share.locator("path.canary").getAttribute("d")).toMatch(/^M[\d.]+,0H[\d.]+V100H100$/);

  await follow(page, "those that failed");
  await text(page.locator("h1")).toBe("Failures");
  await text(page.locator("main")).toContain("said no");
  await page.goBack();

  const finding = page.locator("tr[data-key='activity charge']");
  await text(finding).toContain("Error: The bank  said no");
  await follow(finding, await finding.getByRole("link").first().innerText());
  await verdict(page).toBe("Failed");
});
