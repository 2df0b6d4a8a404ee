/** JSON in which integers keep their digits. One beyond 2^53 is a `bigint`. */

export type Value = null | boolean | number | bigint | string | Value[] | { [name: string]: Value };

/** An event's attributes, and with `envelope` its `$` names. */
export type Event = Record<string, Value>;

const LONG_DIGITS = /\d{16}/;
const STRING_OR_NUMBER = /"[^"\\]*(?:\\.[^"\\]*)*"|-?\d[\d.eE+-]*/g;

/** Large numbers pass through the built-in functions as strings, which start with this. */
function newMark(): string {
  return `#${crypto.getRandomValues(new Uint32Array(4)).join("-")}#`;
}

export function parse(text: string): Value {
  // This also gives the errors, at their places in the text as it was.
  const rounded = JSON.parse(text) as Value;
  if (!LONG_DIGITS.test(text)) return rounded;
  const mark = newMark();
  const marked = text.replace(STRING_OR_NUMBER, (token) =>
    /^-?\d+$/.test(token) && !Number.isSafeInteger(Number(token)) ? `"${mark}${token}"` : token,
  );
  return JSON.parse(marked, (_, value: Value) =>
    typeof value === "string" && value.startsWith(mark) ? BigInt(value.slice(mark.length)) : value,
  ) as Value;
}

/** What to write in place of some objects whose contents JSON would leave out. */
const CURES: Record<string, string> = {
  Map: "; use Object.fromEntries",
  Set: "; spread it into an array",
  Uint8Array: "; encode it as base64 text",
};

/** What `part` is, if JSON would lose it. `original` is the same before its `toJSON`. */
function lost(part: unknown, original: unknown): string | undefined {
  if (typeof part === "number" && !Number.isFinite(part)) return String(part);
  if (typeof part === "bigint" && (part < -(2n ** 63n) || part >= 2n ** 64n)) {
    return "an integer beyond 64 bits; use a number or text";
  }
  if (part === null) return original instanceof Date ? "an invalid Date" : undefined;
  if (typeof part !== "object") return undefined;
  const kind = Object.prototype.toString.call(part).slice("[object ".length, -1);
  return kind === "Object" || kind === "Array" ? undefined : `this ${kind}${CURES[kind] ?? ""}`;
}

/** Refuses what `JSON.stringify` would turn into null or `{}`, such as NaN or a `Map`. */
export function stringify(value: unknown, indent?: number): string {
  let mark: string | undefined;
  function replace(this: Record<string, unknown>, name: string, part: unknown): unknown {
    const what = lost(part, part === null ? this[name] : part);
    if (what) throw new TypeError(`${name && `"${name}": `}an event cannot hold ${what}`);
    // A float this large would be written without a point, and so be read as an exact integer.
    const isLarge = typeof part === "number" && Math.abs(part) > Number.MAX_SAFE_INTEGER;
    if (isLarge) return `${(mark ??= newMark())}${part.toExponential()}`;
    return typeof part === "bigint" ? `${(mark ??= newMark())}${part}` : part;
  }
  const text = JSON.stringify(value, replace, indent);
  return mark === undefined ? text : text.replace(new RegExp(`"${mark}([^"]+)"`, "g"), "$1");
}
