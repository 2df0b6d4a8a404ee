import assert from "node:assert/strict";
import { test } from "node:test";

import { Client } from "bfsiena";

import { Broker, items } from "./broker.js";
import { Proxy } from "./proxy.js";

const LIMIT = "[limits]\nsubscriptions = 1000\n";

const rules = (count, first = 0) =>
  new Map(Array.from({ length: count }, (_, at) => [first + at, `n = ${first + at}`]));

const matched = async (subscription, count) =>
  (await items(subscription, count)).map((item) => item.filters ?? item.notice);

test("the filters of a set change while it runs", async (t) => {
  const client = await (await Broker.start(t)).client();
  const alerts = await client.subscribe({ 1: "n > 1", 2: "n > 2", 3: "n > 100" });
  const largest = 2n ** 64n - 1n;
  const ready = await alerts.filters.add([
    [3n, "n > 3"],
    [largest, "n > 4"],
  ]);
  assert.deepEqual(ready, { unanswered: [], rejected: new Map() });
  await alerts.filters.remove([1, 77]);
  await client.publish([{ n: 2 }, { n: 9 }, { n: 3 }]);
  assert.deepEqual(await matched(alerts, 2), [[2, 3, largest], [2]]);

  await alerts.filters.replace("n < 0");
  await client.publish([{ n: 9 }, { n: -1 }]);
  assert.deepEqual(await matched(alerts, 1), [[0]]);
});

test("a set beyond the size of a message is whole before its history starts", async (t) => {
  const client = await (await Broker.start(t)).client();
  await client.publish([{ n: 0 }, { n: 19_999 }]);
  const padding = ` AND pad IS NULL OR pad = '${"x".repeat(900)}'`;
  const large = [...rules(20_000)].map(([id, filter]) => [id, filter + padding]);
  assert.ok(JSON.stringify(large).length > 16 << 20);
  const alerts = await client.subscribe(large, { since: "1h" });
  assert.deepEqual(await matched(alerts, 2), [[0], [19_999]]);
});

test("a set comes back after a lost connection, as it had been changed", async (t) => {
  const broker = await Broker.start(t);
  const client = await broker.client();
  const alerts = await client.subscribe(rules(20_000));
  const single = await client.subscribe("n = 1");
  await alerts.filters.add(rules(30_000, 20_000));
  await alerts.filters.remove([1]);
  await single.filters.replace("n = 2");
  await assert.rejects(alerts.filters.add({ 1: "n = 1", 2: "n =" }), { code: "bad-filter" });

  await broker.stop("SIGKILL");
  await broker.launch();
  await (await broker.client()).publish([{ n: 1 }, { n: 2 }, { n: 49_999 }]);
  assert.deepEqual(await matched(alerts, 2), [[2], [49_999]]);
  assert.deepEqual((await items(single, 1))[0].event, { n: 2 });
});

test("changes whose connection is lost apply on the next, in order", async (t) => {
  const broker = await Broker.start(t);
  const client = await broker.client();
  const alerts = await client.subscribe({});
  const stopped = broker.stop("SIGKILL");
  const changes = [alerts.filters.add(rules(3)), alerts.filters.remove([1])];
  await stopped;
  await broker.launch();
  await Promise.all(changes);
  await client.publish([{ n: 0 }, { n: 1 }, { n: 2 }]);
  assert.deepEqual(await matched(alerts, 2), [[0], [2]]);
});

test("a set over the limit is an error, unless a part of it will do", async (t) => {
  const client = await (await Broker.start(t, LIMIT)).client();
  await assert.rejects(client.subscribe(rules(20_000)), (error) => {
    assert.deepEqual([error.code, error.rejected.size], ["over-limit", 19_000]);
    assert.match(error.message, /19000 of 20000 .* limit of 1000/);
    return true;
  });
  const alerts = await client.subscribe(rules(20_000), { partial: true });
  assert.equal(alerts.rejected.size, 19_000);
  const { rejected } = await alerts.filters.add({ 0: "n = -1", 1: "n =" }, { partial: true });
  assert.deepEqual([...rejected.keys()], [1]);
  await client.publish([{ n: -1 }, { n: 1 }]);
  assert.deepEqual(await matched(alerts, 2), [[0], [1]]);
});

test("only the filters that were taken come back after a lost connection", async (t) => {
  const broker = await Broker.start(t, LIMIT);
  const client = await broker.client();
  const alerts = await client.subscribe(rules(1_001), { partial: true });
  await alerts.filters.remove([0]);
  await assert.rejects(alerts.filters.add(rules(2, 5_000)), { code: "over-limit" });

  await broker.stop("SIGKILL");
  await broker.launch();
  await client.publish([{ n: 1_000 }, { n: 5_001 }, { n: 5_000 }]);
  assert.deepEqual(await matched(alerts, 1), [[5_000]]);
});

test("a set that no longer fits after a lost connection ends with the reason", async (t) => {
  const broker = await Broker.start(t);
  const client = await broker.client();
  const alerts = await client.subscribe(rules(1_001), { partial: true });
  const back = new Promise((resolve) =>
    client.watch((state) => state === "connected" && resolve()),
  );
  await broker.stop("SIGKILL");
  broker.configure(LIMIT);
  await broker.launch();
  await back;
  const later = performance.now() + 75_000;
  t.mock.method(performance, "now", () => later);
  const [notice] = await matched(alerts, 1);
  assert.equal(notice.$notice, "failed");
  assert.match(notice.reason, /1 of 1001 filters/);
  await assert.rejects(alerts.filters.remove([1]), { code: "closed" });
});

test("a set waits until its lost connection no longer counts to the limit", async (t) => {
  const token = "token-of-app-0123456789";
  const user = `[[user]]\nname = "app"\ntoken = "${token}"\nlimits = { subscriptions = 1000 }\n`;
  const broker = await Broker.start(t, user);
  const proxy = await Proxy.start(t, broker.url);
  const client = await Client.connect(proxy.url, { token });
  t.after(() => client.close());
  const alerts = await client.subscribe(rules(600));

  const refused = proxy.hears("over-limit");
  const tellBroker = proxy.cutOffClients();
  await refused;
  await (await broker.client({ token })).publish({ n: 599 });
  tellBroker();
  assert.deepEqual(await matched(alerts, 1), [[599]]);
});

test("a mistake in a set is named", async (t) => {
  const client = await (await Broker.start(t)).client();
  for (const set of [{ ann: "a" }, [[-1, "a"]], [[1.5, "a"]], [[2n ** 64n, "a"]], ["a"], 7]) {
    await assert.rejects(client.subscribe(set), TypeError);
  }
  await assert.rejects(client.subscribe({ 4: "n >" }), { code: "bad-filter", message: /filter 4/ });
  await assert.rejects((await client.subscribe("TRUE")).filters.add({ 1: "a" }), /one filter/);
  await assert.rejects((await client.subscribe({})).filters.remove("17"), TypeError);
});
