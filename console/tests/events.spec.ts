import type { Page } from "@playwright/test";

import { type Broker, expect, test } from "./brokers";

const filterOf = (page: Page) => page.getByRole("textbox", { name: "Filter" });
const rowsOf = (page: Page) => page.getByRole("table", { name: "Events" }).locator("tbody tr");
const button = (page: Page, name: string) => page.getByRole("button", { name, exact: true });

async function visit(page: Page, broker: Broker): Promise<void> {
  await page.goto(`${broker.url}/#/events`);
  await expect(page.getByText("Waiting for events")).toBeVisible();
}

async function apply(page: Page, filter: string): Promise<void> {
  await filterOf(page).fill(filter);
  await button(page, "Apply").click();
  await expect(page.getByRole("region", { name: "Live events" })).toContainText(filter);
  await expect(page.getByText("Waiting for events")).toBeVisible();
}

test("markup in values, names and topics stays text", async ({ site, page }) => {
  const [script, image] = ["<script>alert(1)</script>", "<img src=x onerror=alert(2)>"];
  const broker = await site.broker("a");
  await visit(page, broker);
  await broker.publish([{ [script]: image, [image]: { deep: script } }], "--topic", image);
  await expect(page.getByRole("columnheader", { name: script })).toBeVisible();
  await expect(page.getByRole("cell", { name: image })).toHaveCount(2);
  await page.getByRole("cell", { name: script }).click();
  await expect(page.getByRole("group", { name: "Attributes" })).toContainText(image);
  await filterOf(page).fill('"<im');
  await page.getByRole("option", { name: image }).click();
  await filterOf(page).pressSequentially(" = 'x'");
  await expect(page.getByRole("region", { name: "Match" })).toContainText(script);
  await expect(page.getByRole("main").locator("script, img")).toHaveCount(0);
});

test("a large integer keeps its digits both ways", async ({ site, page }) => {
  const broker = await site.broker("a");
  const reader = site.start("sub", "-b", broker.address, "id = 9007199254740993");
  await reader.said(/ready/);
  await visit(page, broker);
  await page.getByLabel("Event as JSON").fill('{"id": 9007199254740993}');
  await button(page, "Publish").click();
  await expect.poll(() => reader.stdout).toBe('{"id":9007199254740993}\n');
  await page.getByRole("cell", { name: "9007199254740993" }).click();
  await expect(page.getByRole("group", { name: "Attributes" })).toContainText(": 9007199254740993");
  await expect(page.getByRole("group", { name: "Envelope" })).toContainText("$publisher");
});

test("errors and warnings are marked in place, after any text", async ({ site, page }) => {
  await visit(page, await site.broker("a"));
  const mark = page.locator("mark");
  await filterOf(page).fill("größe = '🌧 雨' AND zone = NULL AND n > 1");
  await expect(mark).toHaveText("= NULL");
  await expect(filterOf(page)).toHaveAccessibleDescription(/never true.*IS NULL/);
  await expect(button(page, "Apply")).toBeDisabled();
  await filterOf(page).fill(`é = 1 AND city = "London"`);
  await expect(mark).toHaveAttribute("data-severity", "warning");
  await expect(mark).toHaveText('"London"');
  await filterOf(page).fill("n > 1");
  await expect(mark).toHaveCount(0);
  await page.getByLabel("Event as JSON").fill('{"雨": 1 x}');
  await expect(mark).toHaveText("x");
  await expect(button(page, "Publish")).toBeDisabled();
});

test("functions are suggested with their arguments", async ({ site, page }) => {
  await visit(page, await site.broker("a"));
  await filterOf(page).fill("has_");
  await expect(page.getByRole("option")).toHaveText([
    "has_words( text, 'some words'",
    "has_phrase( text, 'some words'",
  ]);
  await page.keyboard.press("Enter");
  await expect(filterOf(page)).toHaveValue("has_words(");
});

test("names are suggested, and the keyboard does it all", async ({ site, page }) => {
  const broker = await site.broker("a");
  await visit(page, broker);
  await broker.publish([{ wind: { speed: 3, from: "N" }, "odd name": 1 }]);
  await expect(rowsOf(page)).toHaveCount(1);
  await filterOf(page).fill("wi");
  await expect(page.getByRole("option")).toHaveText(["wind.from text", "wind.speed number"]);
  await page.keyboard.press("ArrowDown");
  await page.keyboard.press("Enter");
  await page.keyboard.type(" > 5 OR od");
  await page.keyboard.press("Tab");
  await page.keyboard.type(" = 'wi");
  await expect(page.getByRole("option")).toHaveCount(0);
  await page.keyboard.type("'\n");
  await expect(filterOf(page)).toHaveValue(`wind.speed > 5 OR "odd name" = 'wi'`);
  await expect(page.getByText("Waiting for events")).toBeVisible();

  await broker.publish([9, 2, 7].map((speed) => ({ wind: { speed } })));
  await expect(rowsOf(page).locator("td:nth-child(2)")).toHaveText(["7", "9"]);
  await page.getByRole("group", { name: "the arrow keys select" }).press("ArrowDown");
  await page.keyboard.press("ArrowDown");
  await expect(page.getByRole("group", { name: "Attributes" })).toContainText('"speed": 9');
});

test("a paused table holds still, and counts what comes", async ({ site, page }) => {
  const broker = await site.broker("a");
  await visit(page, broker);
  await broker.publish([{ n: 1 }]);
  await expect(rowsOf(page)).toHaveCount(1);
  await button(page, "Pause").click();
  await broker.publish([{ n: 2 }, { n: 3, late: true }]);
  await expect(page.getByText("paused, 2 newer")).toBeVisible();
  await expect(rowsOf(page)).toHaveCount(1);
  await button(page, "Resume").click();
  await expect(rowsOf(page).locator("td:nth-child(2)")).toHaveText(["3", "2", "1"]);
  await expect(page.getByRole("columnheader")).toHaveText(["$time", "n", "late"]);
});

test("every event of a burst is counted as read or as skipped", async ({ site, page }) => {
  const total = 100_000;
  const broker = await site.broker("a");
  await visit(page, broker);
  // With the page's script halted, the end of the burst is dropped however slowly it is published.
  const devtools = await page.context().newCDPSession(page);
  await devtools.send("Debugger.enable");
  await devtools.send("Debugger.pause");
  await broker.publish(Array.from({ length: total }, (_, n) => ({ n, pad: "x".repeat(100) })));
  await devtools.send("Debugger.disable");
  const figure = async (pattern: RegExp) =>
    Number(pattern.exec(await page.locator(".tail-counts").innerText())?.[1].replaceAll(",", ""));
  await expect
    .poll(async () => (await figure(/([\d,]+) events/)) + (await figure(/([\d,]+) skipped/)))
    .toBe(total);
  expect(await figure(/latest ([\d,]+) kept/)).toBeLessThanOrEqual(1_000);
  await expect(rowsOf(page).filter({ hasText: "were skipped" }).first()).toBeVisible();
  expect(await rowsOf(page).count()).toBeLessThan(60);
});

test("it explains a match, and shows the links that an event would take", async ({
  site,
  page,
}) => {
  const a = await site.broker("a");
  const b = await site.broker("b", { peers: [a] });
  await site.start("sub", "-b", b.address, "temp > 30").said(/ready/);
  await visit(page, a);
  await apply(page, "temp > 20");
  const [match, route] = ["Match", "Route"].map((name) => page.getByRole("region", { name }));
  await page.getByLabel("Event as JSON").fill('{"temp": "35"}');
  await expect(match).toContainText("does not match");
  await expect(match).toContainText("temp is text, not a number");
  await expect(route).toContainText("No subscription wants it");
  await page.getByLabel("Event as JSON").fill('{"temp": 35}');
  await expect(match).toContainText("matches");
  await expect(route.getByRole("listitem")).toHaveText(["a → b"]);
  await page.getByLabel("Event as JSON").fill('{"temp": 25}');
  await expect(route).toContainText("Wanted at a. Published at a, it would take no link");
});

test("a tenant sees and publishes only its own events", async ({ site, page }) => {
  const rules = `publish = "tenant = 'x'"\nreceive = "tenant = 'x'"`;
  const config = `[[user]]\nname = "ops"\ntoken = "ops"\n[[user]]\nname = "x"\ntoken = "x"\n${rules}`;
  const broker = await site.broker("a", { config });
  await page.goto(`${broker.url}/#/events`);
  await page.getByLabel("Password or token").fill("x");
  await page.keyboard.press("Enter");
  await expect(page.getByText("Waiting for events")).toBeVisible();
  await broker.publish([{ tenant: "y", secret: 1 }, { tenant: "x" }], "--token", "ops");
  await expect(rowsOf(page).locator("td:nth-child(2)")).toHaveText(["x"]);
  await filterOf(page).fill("");
  await page.keyboard.press("Control+Space");
  await expect(page.getByRole("option").first()).toHaveText("tenant text");
  await page.keyboard.press("Escape");
  await expect(page.getByRole("region", { name: "Route" })).toContainText("takes the right status");
  await page.getByLabel("Event as JSON").fill('{"tenant": "y"}');
  await button(page, "Publish").click();
  await expect(page.getByRole("alert")).toContainText("tenant = 'x'");
});

test("the table stays while its broker is away, and then goes on", async ({ site, page }) => {
  const broker = await site.broker("a");
  await visit(page, broker);
  await broker.publish([{ word: "before" }]);
  await expect(rowsOf(page)).toHaveCount(1);
  await broker.process.kill();
  await expect(page.getByText("Disconnected from a")).toBeVisible();
  await broker.restart();
  await expect(page.getByText("Disconnected from a")).toBeHidden();
  await broker.publish([{ word: "after" }]);
  await expect(page.getByRole("cell", { name: /before|after/ })).toHaveText(["after", "before"]);
});
