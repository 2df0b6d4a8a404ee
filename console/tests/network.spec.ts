import type { Locator, Page } from "@playwright/test";

import { type Broker, expect, type Site, test } from "./brokers";

const MOVING = /[1-9][\d.]*( k)?\/s/;

const card = (page: Page, name: string) =>
  page.getByRole("button", { name: new RegExp(`^Broker ${name}(,|$)`) });
const links = (page: Page) => page.getByRole("group", { name: /^Link between/ });
const total = (page: Page, name: string) =>
  page.getByRole("region", { name: "Totals" }).getByRole("group", { name });
const boxes = async (locator: Locator) =>
  Promise.all((await locator.all()).map((each) => each.boundingBox()));

/** Publishes about 1,000 events a second, until the returned function is called or the test ends. */
function traffic(site: Site, broker: Broker): () => Promise<void> {
  const publisher = site.start("pub", "-b", broker.address, "--name", "sensor");
  const timer = setInterval(() => publisher.child.stdin.write('{"temp":25}\n'.repeat(50)), 50);
  void publisher.ended.then(() => clearInterval(timer));
  return () => publisher.kill();
}

test("a standby link takes over from a killed broker, which then returns", async ({
  site,
  page,
}) => {
  const a = await site.broker("a");
  const b = await site.broker("b", { peers: [a] });
  const c = await site.broker("c", { peers: [b] });
  const d = await site.broker("d", { peers: [c, a] });
  await page.goto(a.url);
  await expect(total(page, "Links")).toContainText("3 active 1 standby");
  const spare = await links(page).filter({ hasText: "standby" }).getAttribute("aria-label");
  const standby = page.getByRole("group", { name: spare! });
  // Without a broker that is at neither of its ends, the others need that link.
  const victim = [b, c, d].find(({ name }) => !spare!.split(" ").includes(name))!;
  const cards = page.getByRole("button", { name: /^Broker/ });
  const places = await boxes(cards);

  await victim.process.kill();
  await expect(card(page, victim.name)).toContainText("unreachable");
  await expect(standby).toContainText("active");
  await expect(links(page).filter({ hasText: "down" })).toHaveCount(2);
  await expect(total(page, "Brokers")).toContainText("3 up 1 lost");
  expect(await boxes(cards)).toEqual(places);
  await card(page, victim.name).press("Enter");
  await expect(page.getByRole("complementary")).toContainText("No link reaches it");

  await victim.restart();
  await expect(total(page, "Links")).toContainText("3 active 1 standby");
  await expect(page.getByRole("complementary")).toContainText("Journal");
  expect(await boxes(cards)).toEqual(places);
});

test("rates follow the traffic, in its direction and across a restart", async ({ site, page }) => {
  const a = await site.broker("a");
  const b = await site.broker("b", { peers: [a] });
  site.start("sub", "-b", a.address, "--name", "heating", "temp > 21");
  await page.goto(a.url);
  const flow = (name: string) => page.getByRole("group", { name, exact: true });
  await expect(flow("b to a")).toHaveText("0/s");

  const stop = traffic(site, b);
  await expect(flow("b to a")).toHaveText(MOVING);
  await expect(flow("a to b")).toHaveText("0/s");
  await expect(card(page, "b")).toHaveText(new RegExp(`published ${MOVING.source}delivered 0/s`));
  await expect(total(page, "Delivered")).toContainText(MOVING);
  await expect(page.getByRole("row", { name: "heating temp > 21" })).toBeVisible();
  await expect(page.getByRole("group", { name: "Memory", exact: true })).toContainText("MiB");

  await stop();
  await b.process.kill();
  await b.restart();
  await expect(card(page, "b")).toHaveText(/published 0\/s/);
  traffic(site, b);
  await expect(card(page, "b")).toHaveText(new RegExp(`published ${MOVING.source}`));
});

test("a frozen broker is marked, and the others' figures go on", async ({ site, page }) => {
  const a = await site.broker("a");
  const b = await site.broker("b", { peers: [a] });
  await page.goto(a.url);
  await expect(card(page, "b")).toContainText("published");
  b.process.child.kill("SIGSTOP");
  await expect(card(page, "b")).toContainText(/not answering|unreachable/);
  traffic(site, a);
  await expect(card(page, "a")).toContainText(MOVING);
  b.process.child.kill("SIGCONT");
  await expect(card(page, "b")).toContainText("published");
});

test("names and filters stay text", async ({ site, page }) => {
  const a = await site.broker("a");
  const b = await site.broker("b", { peers: [a] });
  const [name, filter] = ["<script>alert(1)</script>", "x = '<img src=x onerror=alert(2)>'"];
  site.start("sub", "-b", b.address, "--name", name, filter);
  await page.goto(a.url);
  await card(page, "a").focus();
  await expect(card(page, "b")).toBeVisible();
  await page.keyboard.press("Tab");
  await page.keyboard.press("Space");
  await expect(page.getByRole("region", { name: "Clients" })).toContainText(name);
  const subscriptions = page.getByRole("region", { name: "Subscriptions" });
  await expect(subscriptions).toContainText(name);
  await expect(subscriptions).toContainText(filter);
  await expect(page.locator("main script, main img")).toHaveCount(0);
});

test("a subscriber that holds a publisher back is named", async ({ site, page }) => {
  const a = await site.broker("a", { args: ["--backlog-size", "1MiB"] });
  const sluggard = site.start("sub", "-b", a.address, "--name", "sluggard", "TRUE");
  await page.goto(a.url);
  const row = page.getByRole("region", { name: "Subscriptions" }).getByRole("row").last();
  await expect(row).toContainText("sluggard");
  sluggard.child.stdout.pause();
  const publisher = site.start("pub", "-b", a.address, "--name", "sensor");
  publisher.child.stdin.write(`{"text":"${"x".repeat(1000)}"}\n`.repeat(40_000));
  await expect(page.getByRole("region", { name: "Held back" })).toContainText(
    "sensor waits for sluggard at a",
  );
  await expect(row).toContainText("not reading");
});

test("a durable subscription shows its backlog, what is held, and that it is full", async ({
  site,
  page,
}) => {
  const a = await site.broker("a", { args: ["--data", "data", "--backlog-size", "64KiB"] });
  const join = ["sub", "-b", a.address, "--durable", "jobs", "n >= 0"];
  await site.run([...join, "--count", "0"]);
  await a.publish([{ n: 0 }, { n: 1 }, { other: true }]);
  await page.goto(a.url);
  const row = page.getByRole("region", { name: "Subscriptions" }).getByRole("row").last();
  await expect(row).toContainText("durable jobs no members");
  await expect(row.getByRole("cell").nth(3)).toHaveText("2");
  await expect(total(page, "Backlog")).toContainText("2");

  const worker = site.start(...join, "--name", "worker");
  await expect(row.getByRole("cell").nth(3)).toHaveText("0");
  worker.child.kill("SIGSTOP");
  await a.publish([{ n: 2 }]);
  await expect(row).toContainText("worker holds 1 for");

  await worker.kill();
  await a.publish(Array.from({ length: 1000 }, (_, n) => ({ n, text: "x".repeat(1000) })));
  await expect(row).toContainText("backlog full");
  await expect(card(page, "a")).toContainText("backlog full");
  await expect(page.getByRole("region", { name: "Backlogs" })).toContainText("on disk");
});

test("a user without the right is told which it takes", async ({ site, page }) => {
  const a = await site.broker("a", { config: "[anonymous]\nstatus = false" });
  await page.goto(a.url);
  await expect(page.getByRole("main")).toContainText("You may not see the network");
});
