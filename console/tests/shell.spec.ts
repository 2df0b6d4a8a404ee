import { writeFileSync } from "node:fs";
import { join } from "node:path";

import { expect, test } from "./brokers";

const VIEWS = ["Network", "Events", "Query", "Pipelines", "Designer", "Statistics"];

test("a login is asked for, and ends when its user is revoked", async ({ site, page }) => {
  const hash = (await site.run(["password"], "öppna")).trim();
  const ops = `[[user]]\nname = "ops"\ntoken = "t0ken"\ndeploy = true\n`;
  const config = `${ops}[[user]]\nname = "ann"\npassword = '${hash}'\nstatus = true`;
  const broker = await site.broker("a", { config });
  const signIn = async (user: string, secret: string) => {
    await page.getByLabel("User", { exact: true }).fill(user);
    await page.getByLabel("Password or token").fill(secret);
    await page.keyboard.press("Enter");
  };
  await page.goto(broker.url);
  await signIn("ann", "wrong");
  await expect(page.getByRole("alert")).toContainText("is wrong");
  await signIn("", "t0ken");
  await expect(page.getByText("ops at a")).toBeVisible();
  await page.getByRole("link", { name: "Designer" }).click();
  await page.getByRole("tab", { name: "Try" }).click();
  await page.getByLabel("Sample events").fill('{"secret":1}');
  await page.getByRole("button", { name: "Sign out" }).click();
  expect(await page.evaluate(() => JSON.stringify(localStorage))).not.toContain("secret");
  await signIn("ann", "öppna");
  await page.getByRole("link", { name: "Network" }).click();
  await expect(page.getByRole("main")).toContainText("Journal");

  writeFileSync(join(site.folder, "a.toml"), ops);
  broker.process.child.kill("SIGHUP");
  await expect(page.getByRole("button", { name: "Sign in" })).toBeVisible();
  await expect(page.getByRole("main")).toHaveCount(0);
});

test("a user finds nothing of another's in the designer", async ({ site, page }) => {
  const tenant = (name: string) =>
    `[[user]]\nname = "${name}"\ntoken = "${name}"\ndeploy = true\nreceive = "tenant = '${name}'"\n`;
  const broker = await site.broker("a", { config: tenant("ann") + tenant("bob") });
  const sample = page.getByLabel("Sample events");
  const nodes = page.locator(".react-flow__node");
  const stored = () => page.evaluate(() => JSON.stringify([localStorage, sessionStorage]));
  const reloadAs = async (token: string) => {
    await page.reload();
    await page.getByLabel("Password or token").fill(token);
    await page.keyboard.press("Enter");
    await page.getByRole("tab", { name: "Try" }).click();
  };
  await page.goto(`${broker.url}/#/designer`);
  // This is what the first release left in a browser.
  const tabs = [{ plan: 'version = 1\nname = "old"', sample: '{"secret":0}', nodes: [] }];
  await page.evaluate(
    (text) => localStorage.setItem("bfsiena.designer.v1", text),
    JSON.stringify({ active: 0, tabs }),
  );

  await reloadAs("ann");
  await page.getByRole("button", { name: "Add subscribe" }).click();
  await page.getByRole("button", { name: "Take live events" }).click();
  await expect(page.getByText("Listening: 0 of")).toBeVisible();
  await broker.publish([{ tenant: "ann", secret: 1 }], "--token", "ann");
  await expect(sample).toHaveValue(/"secret":1/);
  expect(await stored()).not.toContain("secret");

  await reloadAs("bob");
  await expect(sample).toHaveValue("");
  await expect(nodes).toHaveCount(0);
  await reloadAs("ann");
  await expect(nodes).toHaveCount(1);
});

test("every view fits 1,024 px and outlives its broker", async ({ site, page }) => {
  const broker = await site.broker("a");
  await page.setViewportSize({ width: 1024, height: 700 });
  await page.goto(broker.url);
  const tour = async () => {
    for (const name of VIEWS) {
      await page
        .getByRole("navigation", { name: "Views" })
        .getByRole("link", { name })
        .press("Enter");
      const view = page.getByRole("main", { name });
      await expect(view).toHaveText(/\w/);
      await expect(view).not.toContainText("This view has failed");
      expect(await view.evaluate((main) => main.scrollWidth - main.clientWidth), name).toBe(0);
    }
  };
  await tour();
  await broker.process.kill();
  await expect(page.getByText("Disconnected from a")).toBeVisible();
  await tour();
  await broker.restart();
  await expect(page.getByText("Disconnected from a")).toBeHidden();
});

test("the theme is the system's until one is chosen", async ({ site, page }) => {
  await page.emulateMedia({ colorScheme: "dark" });
  await page.goto((await site.broker("a")).url);
  await expect(page.locator("html")).toHaveCSS("color-scheme", "dark");
  await page.getByRole("button", { name: "Light theme" }).click();
  await page.reload();
  await expect(page.locator("html")).toHaveCSS("color-scheme", "light");
});
