import assert from "node:assert/strict";
import { test } from "node:test";

import { parse, stringify } from "bfsiena";

test("integers keep their digits, and only those beyond 2^53 become bigints", () => {
  const text = '{"id":9007199254740993,"low":[-9223372036854775808],"safe":9007199254740991}';
  const value = { id: 9007199254740993n, low: [-9223372036854775808n], safe: 9007199254740991 };
  assert.deepEqual(parse(text), value);
  assert.equal(stringify(value), text);
});

test("long digits in strings, names and fractions are left alone", () => {
  const text = String.raw`{"12345678901234567890":"a\"12345678901234567890\\","x":0.12345678901234567890}`;
  assert.deepEqual(parse(text), JSON.parse(text));
});

test("a number that JSON cannot hold is refused", () => {
  assert.throws(() => stringify({ temp: NaN }), /cannot hold NaN/);
});

test("a large float stays a float", () => {
  const value = { a: 1e20, b: -(2 ** 63), c: 1.5e300, d: Number.MAX_SAFE_INTEGER };
  const text = '{"a":1e+20,"b":-9.223372036854776e+18,"c":1.5e+300,"d":9007199254740991}';
  assert.equal(stringify(value), text);
  assert.deepEqual(parse(text), value);
});

test("what JSON would lose is refused by its name and kind", () => {
  for (const [value, kind] of [
    [new Map([["a", 1]]), "Map"],
    [new Set([1]), "Set"],
    [new Uint8Array([1]), "Uint8Array"],
    [new ArrayBuffer(1), "ArrayBuffer"],
    [new Error("lost"), "Error"],
    [Promise.resolve(1), "Promise"],
    [new Date("soon"), "invalid Date"],
    [2n ** 64n, "beyond 64 bits"],
  ]) {
    const message = new RegExp(`^"inner": an event cannot hold .*${kind}`);
    assert.throws(() => stringify({ outer: [{ inner: value }] }), { name: "TypeError", message });
  }
});

test("dates and instances of classes travel", () => {
  class Point {
    x = 1;
  }
  const text = '{"at":"1970-01-01T00:00:00.000Z","point":{"x":1},"none":null}';
  assert.equal(stringify({ at: new Date(0), point: new Point(), none: null }), text);
});
