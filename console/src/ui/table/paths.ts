/** The attributes of events, named as a filter names them. */
import type { Event } from "bfsiena";

/** What the broker adds to an event. It leaves out attributes that have these names. */
const ENVELOPE = new Set(
  "time publisher user topic original_topic via partial correction deleted entered redelivered"
    .split(" ")
    .map((name) => `$${name}`),
);
const RESERVED = /^(and|between|case|escape|false|in|is|like|not|null|or|true)$/i;
const PLAIN = /^[\p{L}_][\p{L}\p{N}_]*$/u;
const MAX_LEAVES = 200;

/** Parts an event's own attributes from its envelope. */
export function split(event: Event): { attributes: Event; envelope: Event } {
  const entries = Object.entries(event);
  return {
    attributes: Object.fromEntries(entries.filter(([name]) => !ENVELOPE.has(name))),
    envelope: Object.fromEntries(entries.filter(([name]) => ENVELOPE.has(name))),
  };
}

export function isObject(value: unknown): value is Event {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

function quote(name: string): string {
  return PLAIN.test(name) && !RESERVED.test(name) ? name : `"${name.replaceAll('"', '""')}"`;
}

/** The first values of an event by their paths, which have `depth` names at most. */
export function leaves(event: Event, depth: number): Map<string, unknown> {
  const found = new Map<string, unknown>();
  const visit = (object: Event, prefix: string, level: number) => {
    for (const name of Object.keys(object)) {
      if (found.size >= MAX_LEAVES) return;
      if (level === 1 && ENVELOPE.has(name)) continue;
      const [path, value] = [prefix + quote(name), object[name]];
      const opens = level < depth && isObject(value) && Object.keys(value).length > 0;
      if (opens) visit(value, `${path}.`, level + 1);
      else found.set(path, value);
    }
  };
  visit(event, "", 1);
  return found;
}

export function typeOf(value: unknown): string {
  if (value === null) return "null";
  if (Array.isArray(value)) return "array";
  if (typeof value === "string") return "text";
  return typeof value === "bigint" ? "number" : typeof value;
}
