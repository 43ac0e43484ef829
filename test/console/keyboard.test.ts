import type { Locator } from "playwright-core";
import { expect, test } from "vitest";
import { shop } from "./shop.js";
import { consoleBed, hasFocus, text } from "./support.js";

const site = consoleBed();

test("failures are found and mended, a task requeued and a build drained, by keyboard alone", async () => {
  const { state, deploy, start, reach, ids } = shop(site.app, "orders");
  await deploy("v1");
  state.down = true;
  await start("checkout", ids("run", 2), "failed");
  await start("retries", ["late"], "retrying");
  state.down = false;
  const page = await site.open("", {}, "proxied");
  const { keyboard } = page;
  const dialog = page.getByRole("dialog");

  /** Tabs to a control, which must show that it has the focus, and presses a key there. */
  async function use(control: Locator, key = "Enter") {
    const target = await control.and(page.locator(":not(:disabled)")).elementHandle();
    const way = () =>
      target.evaluate((element) => {
        const place = document.activeElement.compareDocumentPosition(element);
        return place && (place & Node.DOCUMENT_POSITION_FOLLOWING ? "Tab" : "Shift+Tab");
      });
    for (let stops = 0, next = await way(); next; next = await way()) {
      expect(++stops, String(control)).toBeLessThan(40);
      await keyboard.press(next);
    }
    expect(await target.evaluate((element) => getComputedStyle(element).outlineStyle)).toBe("solid");
    await keyboard.press(key);
  }
  /** Waits for the old page to go, since it may have a control of the name that is used next. */
  async function visit(name: string) {
    const before = await page.locator("h1").innerText();
    await use(page.getByRole("link", { name, exact: true }).first());
    await text(page.locator("h1")).not.toBe(before);
  }
  const button = (name: string, within = page.locator("main")) =>
    within.getByRole("button", { name, exact: true }).first();
  async function act(verb: string, report: string) {
    await use(button(verb));
    await use(button(verb, dialog));
    await text(dialog).toContain(report);
    expect(await hasFocus(button("Done", dialog))).toBe(true);
    await keyboard.press("Enter");
  }

  await visit("2 runs failed in the last hour");
  await text(page.locator(".sample")).toContain("chargeCard");
  expect(await hasFocus(page.locator("main"))).toBe(true);
  await use(page.getByText("Stack and examples"));
  await text(page.locator(".sample")).toBe("");
  await visit("2 runs");

  await use(page.getByLabel("Task queue"), "o");
  await keyboard.type("rders\n");
  await expect.poll(() => page.url()).toContain("queue=orders");
  expect(await hasFocus(page.getByLabel("Task queue"))).toBe(true);
  await use(page.getByLabel("Select orders-run-1"), "Space");
  await act("Reset", "1 run was reset");
  await reach(["orders-run-1"], "completed");
  await reach(["orders-run-2"], "failed");

  await visit("Tasks");
  await act("Requeue", "1 task was requeued");
  await reach(["late"], "completed");

  await visit("Overview");
  await visit("v1");
  await visit("Workers");
  await text(page.locator("h1")).toBe("Workers");
  await visit("orders");
  await act("Drain", "Drained v1");
  await expect.poll(() => hasFocus(button("Resume"))).toBe(true);
});
