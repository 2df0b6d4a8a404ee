import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { test } from "node:test";

import { Broker, items } from "./broker.js";

const numbered = (count) => Array.from({ length: count }, (_, n) => ({ n, k: 1 }));
const next = async (subscription) => (await items(subscription, 1))[0];

test("a job that keeps failing is a dead letter that can be sent again", async (t) => {
  const client = await (await Broker.start(t)).client();
  const dead = await client.subscribe("$topic = '$dead/d'");
  const options = { durable: "d", maxFailures: 2, retryAfter: "1h", prefetch: 1 };
  const jobs = await client.subscribe({ 7: "$topic = 't'" }, options);
  const event = { n: 2n ** 60n };
  await client.publish(event, { topic: "t" });
  for (const attempt of [1, 2]) {
    const job = await next(jobs);
    assert.equal(job.attempt, attempt);
    await job.reject({ after: "1ms", reason: "no paper" });
  }
  assert.equal((await next(dead)).reason, "no paper");
  const durable = client.durable("d");
  const letter = { event, topic: "t", filters: [7], reason: "no paper", attempts: 2 };
  while ((await durable.deadLetters()).length === 0);
  assert.deepEqual(await durable.deadLetters(), [letter]);
  assert.equal(await durable.resend(), 1);
  assert.equal((await next(jobs)).attempt, 1);
  assert.equal(await durable.discard(), 0);
  assert.deepEqual([await durable.delete(), await durable.delete()], [true, false]);
});

test("a missed deadline gives the job to another member", async (t) => {
  const client = await (await Broker.start(t)).client();
  const slow = await client.subscribe("TRUE", { durable: "d", ackDeadline: "1s" });
  const other = await client.subscribe("TRUE", { durable: "d" });
  await client.publish({ n: 1 });
  const lost = await next(slow);
  const job = await next(other);
  assert.deepEqual([job.attempt, await job.extend(), await lost.extend()], [2, true, false]);
});

test("a member holds only the slow job that it has read", async (t) => {
  const client = await (await Broker.start(t)).client();
  const join = () => client.subscribe("TRUE", { durable: "d" });
  const [, busy, other] = [await join(), await join(), await join()];
  await client.publish(numbered(50));
  assert.equal((await busy.take()).length, 1);
  const rest = await items(other, 49);
  assert.deepEqual(new Set(rest.map((job) => job.attempt)), new Set([1]));
});

test("later jobs of a key wait for a rejected one", async (t) => {
  const client = await (await Broker.start(t)).client();
  const jobs = await client.subscribe("TRUE", { durable: "d", key: "k", retryAfter: "10ms" });
  await client.publish(numbered(1000));
  const done = [];
  const saves = [];
  for await (const job of jobs) {
    if (job.notice) continue;
    const fails = job.event.n % 100 === 50 && job.attempt === 1;
    saves.push(fails ? job.reject() : job.acknowledge());
    if (!fails && done.push(job.event) === 1000) break;
  }
  await Promise.all(saves);
  assert.deepEqual(done, numbered(1000));
});

test("a member that has blocked its event loop begins no job that it has lost", async (t) => {
  const broker = await Broker.start(t);
  const client = await broker.client();
  const jobs = await client.subscribe("TRUE", { durable: "d", prefetch: 9, ackDeadline: "1s" });
  await client.publish(numbered(9));
  const reader = jobs[Symbol.asyncIterator]();
  await (await reader.next()).value.acknowledge();
  // Another process does the other jobs, once the broker has given up on this member.
  const script = `
    import { Client } from "bfsiena";
    const client = await Client.connect("${broker.url}");
    let count = 0;
    for await (const job of await client.subscribe("TRUE", { durable: "d" })) {
      await job.acknowledge();
      if (++count === 8) break;
    }
    await client.publish({ n: "last" });
    client.close();`;
  execFileSync(process.execPath, ["--input-type=module", "--eval", script], { timeout: 30_000 });
  assert.deepEqual((await reader.next()).value.event, { n: "last" });
});

test("quick jobs come in bulk, each once", async (t) => {
  const client = await (await Broker.start(t)).client();
  const jobs = await client.subscribe("TRUE", { durable: "d" });
  await client.publish(numbered(20_000));
  const saves = [];
  let largest = 0;
  const seen = new Set();
  while (saves.length < 20_000) {
    const batch = await jobs.take();
    largest = Math.max(largest, batch.length);
    for (const job of batch) {
      seen.add(job.event.n);
      saves.push(job.acknowledge());
    }
  }
  await Promise.all(saves);
  assert.equal(seen.size, 20_000);
  assert.ok(largest > 100, `the largest batch had ${largest}`);
});

test("a durable set is not sent again after a lost connection", async (t) => {
  const broker = await Broker.start(t);
  const client = await broker.client();
  const jobs = await client.subscribe({ 1: "n = 1", 2: "n = 2" }, { durable: "d", replace: true });
  await jobs.filters.add({ 3: "n = 3" });
  const other = await client.subscribe({}, { durable: "d" });
  await other.filters.remove([2, 3]);
  await other.filters.add({ 1: "n > 0", 4: "n = 4" });
  other.close();

  const waiting = next(jobs);
  await broker.stop("SIGKILL");
  await broker.launch();
  await (await broker.client()).publish({ n: 4 });
  assert.deepEqual((await waiting).filters, [1, 4]);
  assert.deepEqual(Object.fromEntries(await jobs.filters.list()), { 1: "n > 0", 4: "n = 4" });
});

test("a large durable set is listed whole", async (t) => {
  const client = await (await Broker.start(t)).client();
  const rules = new Map(numbered(3000).map(({ n }) => [n, `text = '${"x".repeat(500)}${n}'`]));
  await client.subscribe(rules, { durable: "d" });
  assert.deepEqual(await client.durable("d").filters(), rules);
});

test("an event whose id has been published is dropped", async (t) => {
  const client = await (await Broker.start(t)).client();
  const all = await client.subscribe("TRUE");
  await client.publish({});
  await client.publish({}, { id: "a" });
  await client.publish([{}, {}], { id: ["a", "b"] });
  await assert.rejects(client.publish([{}, {}], { id: "c" }), { code: "bad-request" });
  assert.deepEqual(
    (await items(all, 3)).map(({ id }) => id),
    [undefined, "a", "b"],
  );
});
