/** Suggests the names of attributes and functions. */
import type { Event } from "bfsiena";
import { leaves, typeOf } from "../table/paths";
import { FUNCTIONS } from "./functions";

/** The type of each attribute, by its path. */
export type Names = ReadonlyMap<string, string>;

export interface Completion {
  /** What a choice replaces. */
  start: number;
  end: number;
  choices: { path: string; type: string }[];
}

const MAX_NAMES = 500;
const MAX_PATH = 200;
const MAX_DEPTH = 6;
const MAX_CHOICES = 8;
/** Fewer letters are more likely the start of an attribute or a keyword. */
const MIN_FUNCTION_LETTERS = 3;
const ENVELOPE: Names = new Map([
  ["$time", "time"],
  ["$topic", "text"],
  ["$user", "text"],
  ["$publisher", "text"],
]);

/** Text in single quotes, a comment, or (captured) a path; each may be unfinished. */
const TOKEN = /'[^']*'?|--\s.*|((?:[\p{L}\p{N}_$.]|"[^"]*"?)+)/gu;

/** Adds the names of an event, and forgets those that have been absent the longest. */
export function learn(names: Map<string, string>, event: Event): void {
  for (const [path, value] of leaves(event, MAX_DEPTH)) {
    names.delete(path);
    if (path.length <= MAX_PATH) names.set(path, typeOf(value));
  }
  for (const path of names.keys()) {
    if (names.size <= MAX_NAMES) break;
    names.delete(path);
  }
}

/** The names that fit at the caret. Unless they were asked for, one must have been begun. */
export function complete(
  text: string,
  caret: number,
  names: Names,
  isAsked: boolean,
): Completion | null {
  const last = [...text.slice(0, caret).matchAll(TOKEN)].at(-1);
  const token = last && last.index + last[0].length === caret ? last : undefined;
  if (token ? token[1] === undefined || /^\d/.test(token[0]) : !isAsked) return null;
  const typed = token?.[0] ?? "";
  if (!isAsked && (names.has(typed) || /^(and|or|not|in|is|as|by|on)$/i.test(typed))) return null;

  const bare = (path: string) => path.replaceAll('"', "").toLowerCase();
  const rank = (path: string) =>
    [bare(path).startsWith(bare(typed)), bare(path).includes(`.${bare(typed)}`)].indexOf(true);
  const functions = typed.length >= MIN_FUNCTION_LETTERS ? FUNCTIONS : [];
  const choices = [...[...names].sort(([a], [b]) => a.localeCompare(b)), ...ENVELOPE, ...functions]
    .map(([path, type]) => ({ path, type, rank: rank(path) }))
    .filter(({ path, rank }) => rank >= 0 && path !== typed)
    .sort((a, b) => a.rank - b.rank)
    .slice(0, MAX_CHOICES);
  const rest = token ? (/^[\p{L}\p{N}_]*/u.exec(text.slice(caret))?.[0] ?? "") : "";
  return choices.length ? { start: caret - typed.length, end: caret + rest.length, choices } : null;
}
