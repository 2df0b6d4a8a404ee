import assert from "node:assert/strict";
import { test } from "node:test";

import { Client } from "bfsiena";

import { Broker, items, values } from "./broker.js";
import { Proxy } from "./proxy.js";

const numbered = (count) => Array.from({ length: count }, (_, n) => ({ n }));

for (const filter of ["n >= 0", { 7: "n >= 0" }]) {
  test(`a position lies after the last item read, for ${JSON.stringify(filter)}`, async (t) => {
    const client = await (await Broker.start(t)).client();
    const first = await client.subscribe(filter);
    const positions = [first.position];
    await client.publish(numbered(10));
    for await (const { event } of first) {
      positions.push(first.position);
      if (event.n === 9) break;
    }
    await client.publish({ n: 10 });
    for (const [read, resume] of positions.entries()) {
      const again = await client.subscribe(filter, { resume });
      assert.deepEqual(await values(again, 11 - read), numbered(11).slice(read));
    }
  });
}

test("what was read ahead comes again after a loop has been left", async (t) => {
  const client = await (await Broker.start(t)).client();
  const first = await client.subscribe("n >= 0");
  await client.publish(numbered(100));
  for await (const { event } of first) if (event.n === 2) break;
  const second = await client.subscribe("n >= 0", { resume: first.position });
  assert.deepEqual(await values(second, 97), numbered(100).slice(3));
});

test("without positions for each event, a resume repeats the batch and misses nothing", async (t) => {
  const client = await (await Broker.start(t)).client();
  await client.publish(numbered(100));
  const first = await client.subscribe("n >= 0", { since: "1h", withPosition: false });
  for await (const { event } of first) if (event.n === 2) break;
  const second = await client.subscribe("n >= 0", { resume: first.position });
  assert.deepEqual((await items(second, 1))[0].event, { n: 0 });
});

test("a quiet subscription moves on, but not past an item that has not been read", async (t) => {
  const broker = await Broker.start(t);
  const proxy = await Proxy.start(t, broker.url);
  const client = await Client.connect(proxy.url);
  t.after(() => client.close());
  const first = await client.subscribe("n = 0");
  const [start, moved] = [first.position, proxy.hears('"op":"position"')];
  const arrived = await client.subscribe("n = 0");
  await client.publish({ n: 0 });
  await items(arrived, 1);
  arrived.close();
  await client.publish({ n: 1 });
  await moved;
  // Its answer follows the position on the socket, so the client has then had that too.
  await client.publish({ n: 2 });
  assert.equal(first.position, start);

  await items(first, 1);
  const second = await client.subscribe("TRUE", { resume: first.position });
  assert.deepEqual(await values(second, 1), [{ n: 2 }]);
});

test("a position that cannot be had or read is refused", async (t) => {
  const client = await (await Broker.start(t)).client();
  for (const options of [{ resume: "nonsense" }, { group: "g", withPosition: true }]) {
    await assert.rejects(client.subscribe("TRUE", options), { code: "bad-request" });
  }
  assert.equal((await client.subscribe("TRUE", { group: "g" })).position, undefined);
});
