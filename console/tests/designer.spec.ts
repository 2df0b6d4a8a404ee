import { readFileSync } from "node:fs";
import { join } from "node:path";

import type { Locator, Page } from "@playwright/test";
import { parse } from "smol-toml";

import { expect, type Options, type Site, test } from "./brokers";

const node = (page: Page, name: string) =>
  page.locator(`.react-flow__node[aria-label^="${name} ("]`);
const field = (page: Page, label: string) =>
  page.getByRole("region", { name: "Inspector" }).getByLabel(label, { exact: true });
const button = (page: Page, name: string) => page.getByRole("button", { name, exact: true });
const tab = (page: Page, name: string) => page.getByRole("tab", { name });
const edge = (page: Page, label: string) =>
  page.locator(`.react-flow__edge[aria-label="${label}"]`);
const edges = (page: Page) => page.locator(".react-flow__edge");
const notice = (page: Page) => page.getByRole("region", { name: "Canvas" }).getByRole("alert");
const rows = (page: Page, sink: string) =>
  page.getByRole("table", { name: `Rows of ${sink}` }).locator("tbody tr");
const read = (toml: string) => parse(toml, { integersAsBigInt: true });

async function start(page: Page, site: Site, options?: Options) {
  const broker = await site.broker("a", options);
  await page.goto(`${broker.url}/#/designer`);
  return broker;
}

async function startWithExample(page: Page, site: Site, options?: Options) {
  const broker = await start(page, site, options);
  await button(page, "Open the weather example").click();
  await expect(edges(page)).toHaveCount(6);
  return broker;
}

async function add(page: Page, op: string, fields: Record<string, string>) {
  await button(page, `Add ${op}`).click();
  for (const [label, text] of Object.entries(fields)) await field(page, label).fill(text);
}

async function drag(page: Page, from: Locator, to: Locator) {
  await from.hover();
  await page.mouse.down();
  const box = (await to.boundingBox())!;
  await page.mouse.move(box.x + box.width / 2, box.y + box.height / 2, { steps: 4 });
  await page.mouse.up();
}

const output = (page: Page, name: string, handle = "out") =>
  node(page, name).locator(`[data-handleid="${handle}"]`);

async function open(page: Page, name: string, content: string | Buffer) {
  await page
    .getByLabel("Pipeline file")
    .setInputFiles({ name, mimeType: "application/toml", buffer: Buffer.from(content) });
}

async function save(page: Page, path: string): Promise<string> {
  const download = page.waitForEvent("download");
  await button(page, "Save").click();
  await (await download).saveAs(path);
  return readFileSync(path, "utf8");
}

async function shownPlan(page: Page) {
  await tab(page, "File").click();
  return read(await page.getByRole("tabpanel", { name: "File" }).innerText());
}

const reading = (time: string, city: string, temp: number) => ({
  time: `2024-07-${time}:00:00Z`,
  city,
  temp: String(temp),
  humidity: 60,
});
const READINGS = [
  reading("01T08", "Gothenburg", 21),
  reading("01T09", "Stockholm", 24.5),
  reading("01T14", "Gothenburg", 23.5),
  reading("01T15", "Stockholm", 19),
];

async function expectWeather(page: Page) {
  await expect(rows(page, "highs")).toHaveCount(2);
  await expect(rows(page, "highs").filter({ hasText: "Gothenburg" })).toContainText("23.5");
  await expect(rows(page, "highs").filter({ hasText: "Stockholm" })).toContainText("24.5");
  await expect(rows(page, "warm")).toHaveText(["2024-07-01T14:00:00Z23.5"]);
}

test("the weather pipeline is designed, tried, deployed and replaced", async ({ page, site }) => {
  const a = await start(page, site);
  const b = await site.broker("b", { peers: [a] });
  await field(page, "name").fill("weather");
  await add(page, "subscribe", { name: "readings", where: "humidity >= 0", "time 1": "time" });
  await add(page, "map", {
    name: "parse",
    "select 1": "time",
    "select 2": "city",
    "Name of select 3": "temp",
    "select 3": "CAST(temp AS float)",
  });
  await add(page, "window", {
    name: "daily",
    size: "1d",
    "key 1": "city",
    "Name of aggregates 1": "highest",
    "aggregates 1": "max(temp)",
  });
  await add(page, "publish", { name: "highs", topic: "highs" });
  await add(page, "filter", { name: "gothenburg", where: "city = 'Gothenburg' AND temp > 21" });
  await drag(page, output(page, "parse"), node(page, "gothenburg"));
  await expect(edge(page, "parse to gothenburg")).toBeAttached();
  await add(page, "map", { name: "trim", "select 1": "time", "select 2": "temp" });
  await add(page, "publish", { name: "warm", topic: "warm" });
  await expect(page.getByText("No problems")).toBeVisible();

  await tab(page, "Try").click();
  await page
    .getByLabel("Sample events")
    .fill(READINGS.map((event) => JSON.stringify(event)).join("\n"));
  await button(page, "Run").click();
  await expectWeather(page);

  await tab(page, "Deploy").click();
  await page.getByLabel("Broker", { exact: true }).selectOption("b");
  await expect(page.getByText("Listening. Rows appear")).toHaveCount(2);
  await button(page, "Deploy").click();
  await expect(page.getByText("running on b")).toBeVisible();
  await a.publish([...READINGS, reading("02T08", "Stockholm", 15)]);
  await expectWeather(page);

  await node(page, "gothenburg").click();
  await field(page, "where").fill("temp > 30");
  const deployed = () => site.run(["pipeline", "list", "--json", "-b", b.address]);
  await button(page, "Deploy").click();
  await button(page, "Cancel").click();
  expect(await deployed()).toContain("temp > 21");
  await button(page, "Deploy").click();
  await button(page, "Replace").click();
  await expect.poll(deployed).toContain("temp > 30");
});

test("cycles, edges into a source and edges out of a sink are refused", async ({ page, site }) => {
  await startWithExample(page, site);
  const before = await shownPlan(page);
  await drag(page, output(page, "trim"), node(page, "parse"));
  await expect(notice(page)).toContainText("trim to parse: that would make a cycle");
  await drag(page, output(page, "daily"), node(page, "readings"));
  await expect(notice(page)).toContainText("readings is a source, and takes no input");
  await drag(page, output(page, "trim", "in0"), node(page, "highs"));
  await expect(notice(page)).toContainText("highs is a sink, and has no output");
  await node(page, "gothenburg").click();
  await expect(field(page, "input").locator("option:disabled")).toHaveText([
    /^highs .*sink/,
    /^trim .*cycle/,
    /^warm .*sink/,
  ]);
  expect(await shownPlan(page)).toEqual(before);
});

test("a problem shows on its node and its field, and goes with undo", async ({ page, site }) => {
  await startWithExample(page, site);
  await node(page, "daily").click();
  await field(page, "aggregates 1").fill("max(tmep)");
  await expect(node(page, "daily").getByRole("img", { name: /tmep/ })).toBeVisible();
  await expect(page.locator(".designer-mark")).toHaveCount(1);
  await expect(field(page, "aggregates 1")).toHaveAccessibleDescription(/tmep/);
  await node(page, "trim").click();
  await page
    .getByRole("tabpanel")
    .getByRole("button", { name: /daily.*tmep/ })
    .click();
  await expect(field(page, "name")).toHaveValue("daily");
  await button(page, "Undo").click();
  await expect(field(page, "aggregates 1")).toHaveValue("max(temp)");
  await expect(page.getByText("No problems")).toBeVisible();
});

test("renaming, moving and deleting are undone and redone", async ({ page, site }) => {
  await startWithExample(page, site);
  const before = await shownPlan(page);
  await node(page, "parse").click();
  await field(page, "name").fill("daily");
  await expect(page.getByRole("alert")).toHaveText("Another node is called daily.");
  await field(page, "name").clear();
  await field(page, "name").pressSequentially("typed");
  await expect(edge(page, "typed to daily")).toBeAttached();
  await node(page, "typed").press("Delete");
  await expect(edges(page)).toHaveCount(3);
  await page.keyboard.press("Control+z");
  await expect(edges(page)).toHaveCount(6);
  await page.keyboard.press("Control+z");
  expect(await shownPlan(page)).toEqual(before);
  await expect(button(page, "Undo")).toBeDisabled();
  await button(page, "Redo").click();
  await expect(edge(page, "readings to typed")).toBeAttached();

  await edge(page, "typed to daily").press("Enter");
  await page.keyboard.press("Delete");
  await expect(edges(page)).toHaveCount(5);
  const place = () => node(page, "trim").evaluate((element) => element.style.transform);
  const home = await place();
  await drag(page, node(page, "trim"), node(page, "readings"));
  await expect.poll(place).not.toBe(home);
  await button(page, "Undo").click();
  await expect.poll(place).toBe(home);
});

test("ports and a join's inputs are connected, and follow their cases", async ({ page, site }) => {
  await start(page, site);
  await button(page, "Add subscribe").dragTo(page.getByRole("region", { name: "Canvas" }));
  await add(page, "branch", { "Name of cases 1": "hot", "cases 1": "temp > 30" });
  await add(page, "join", { "within 1": "-5s", "within 2": "1m" });
  await field(page, "right input").selectOption("branch.else");
  await button(page, "Swap the inputs").click();
  await add(page, "union", {});
  await drag(page, output(page, "subscribe", "out.late"), node(page, "union"));
  await add(page, "publish", {});
  await node(page, "branch").click();
  await field(page, "Name of cases 1").fill("warm");
  await expect(edge(page, "branch.warm to join")).toBeAttached();
  await expect(page.getByText("No problems")).toBeVisible();
  expect((await shownPlan(page)).node).toMatchObject([
    {},
    { from: "subscribe", cases: { warm: "temp > 30" } },
    { from: ["branch.else", "branch.warm"], within: ["-5s", "1m"] },
    { from: ["join", "subscribe.late"] },
    { from: "union" },
  ]);
});

test("live events become the sample, and their attributes are suggested", async ({
  page,
  site,
}) => {
  const broker = await start(page, site);
  await add(page, "subscribe", { where: "price > 0" });
  await tab(page, "Try").click();
  await button(page, "Take live events").click();
  await expect(page.getByText("Listening: 0 of")).toBeVisible();
  const event = '{"price":5,"id":9007199254740993,"buyer":{"zip":"222"}}';
  await broker.publish([{ other: 1 }, event], "--topic", "sales");
  await expect(page.getByLabel("Sample events")).toHaveValue(
    /^\{"price":5,"id":9007199254740993,.*"\$topic":"sales","\$time":.*\n$/,
  );
  await button(page, "Stop taking").click();

  await add(page, "map", { "Name of set 1": "place", "set 1": "lower(buyer.z" });
  await page.getByRole("option", { name: "buyer.zip" }).click();
  await page.keyboard.type(")");
  await expect(field(page, "set 1")).toHaveValue("lower(buyer.zip)");
  await add(page, "reduce", { "Name of aggregates 1": "n", "aggregates 1": "approx_c" });
  const suggestions = page.getByRole("listbox").getByRole("option");
  await expect(suggestions).toHaveText(["approx_count_distinct("]);
  await field(page, "key 1").fill("p");
  await expect(suggestions).toHaveText(["price", "place"]);
  await page.keyboard.press("ArrowUp");
  await page.keyboard.press("Enter");
  await expect(field(page, "key 1")).toHaveValue("place");
});

test("tabs are kept apart, and survive a reload", async ({ page, site }) => {
  await startWithExample(page, site);
  const weather = await shownPlan(page);
  await button(page, "New tab").click();
  await add(page, "limit", { count: "7" });
  await page.reload();
  await expect(tab(page, "untitled")).toHaveAttribute("aria-selected", "true");
  expect((await shownPlan(page)).node).toEqual([{ name: "limit", op: "limit", count: 7n }]);
  await button(page, "Close untitled").click();
  await button(page, "Close the tab").click();
  await expect(tab(page, "untitled")).toHaveCount(0);
  expect(await shownPlan(page)).toEqual(weather);
  await tab(page, "Try").click();
  await button(page, "Run").click();
  await expect(rows(page, "highs")).toHaveCount(4);
  await page.getByLabel("Sample events").fill('{"temp":1}\n{"temp":oops}');
  await button(page, "Run").click();
  await expect(page.getByRole("alert")).toContainText("line 2");

  await page.evaluate(() => sessionStorage.setItem("bfsiena.open", 'version = 1\nname = "sent"'));
  await page.reload();
  await expect(tab(page, "sent")).toHaveAttribute("aria-selected", "true");
  expect(await page.evaluate(() => sessionStorage.getItem("bfsiena.open"))).toBeNull();
});

test("a saved file passes the check, and opens as the same plan", async ({ page, site }) => {
  await startWithExample(page, site);
  const saved = await save(page, join(site.folder, "weather.toml"));
  await site.run(["pipeline", "check", "weather.toml"]);
  await open(page, "weather.toml", saved);
  await expect(tab(page, "weather")).toHaveCount(2);
  expect(await save(page, join(site.folder, "again.toml"))).toBe(saved);
});

test("a file keeps what the forms do not know, and a bad one is refused", async ({
  page,
  site,
}) => {
  await start(page, site);
  const file = `version = 1
name = "odd"
owner = { team = "ops", "on call" = [1, 2.0] }
[[node]]
name = "in"
op = "subscribe"
colour = "red"
[[node]]
name = "out"
op = "publish"
from = "in"
[node.set]
id = 9223372036854775807
ratio = 1.0
day = 2024-07-01
`;
  await open(page, "odd.toml", `\uFEFF${file.replaceAll("\n", "\r\n")}`);
  await node(page, "in").click();
  await expect(field(page, "colour")).toHaveValue('"red"');
  await node(page, "out").click();
  await field(page, "Name of set 4").fill("more");
  await field(page, "set 4").fill("9007199254740993");
  await page.reload();
  expect(read(await save(page, join(site.folder, "odd.toml")))).toEqual(
    read(`${file}more = 9007199254740993`),
  );

  const bad: [string | Buffer, string][] = [
    ["version = 1\nname = oops", "line 2 is not valid TOML"],
    ["version = 2", "it has version 2"],
    ["version = 1\n[[node]]\nop = 'peek'", "node 1 needs a"],
    [
      "version = 1\n[[node]]\nname = 'b'\nop = 'branch'\ncases = { 2 = 'x', 1 = 'y' }",
      "the cases of b need a letter",
    ],
    [Buffer.from("\uFEFFversion = 1", "utf16le"), "it is not UTF-8"],
  ];
  for (const [content, reason] of bad) {
    await open(page, "bad.toml", content);
    await expect(notice(page)).toContainText(`Cannot open bad.toml: ${reason}`);
  }
  await expect(page.getByRole("tablist", { name: "Designs" }).getByRole("tab")).toHaveText(["odd"]);
});

test("without the right to deploy, a pipeline is still checked", async ({ page, site }) => {
  await startWithExample(page, site, { config: "[anonymous]\ndeploy = false\n" });
  await expect(page.getByText("No problems")).toBeVisible();
  await tab(page, "Deploy").click();
  await expect(page.getByText("You may not deploy pipelines")).toBeVisible();
});
