/** What to offer for a field: attributes that reach its node, functions and durations. */

import { FUNCTIONS } from "../../../ui/editor/functions";
import { kindOf } from "../../../ui/shapes";
import { type Design, isTable, type PlanNode, senderOf, splitPort, type Value } from "./design";
import type { Content } from "./keys";

const MAX_ATTRIBUTES = 200;
const MAX_SAMPLE_LINES = 200;
const DURATIONS = ["1s", "5s", "30s", "1m", "5m", "15m", "1h", "6h", "1d"];
const AGGREGATES = `count(*) count( sum( avg( min( max( first( last( median( stddev( collect(
  approx_count_distinct( approx_quantile( approx_median( approx_top_k( insert_only( insert_delete(
  additive( decayed_count( decayed_sum( decayed_avg( reservoir( min_wise( histogram(
  micro_clusters( haar(`.split(/\s+/);
const ENVELOPE = ["$topic", "$time", "$user", "$publisher"];
const RESERVED = /^(and|between|case|escape|false|in|is|like|not|null|or|true)$/i;

/** A name as an expression must spell it. */
function quoted(name: string): string {
  return /^[\p{L}_][\p{L}\p{N}_]*$/u.test(name) && !RESERVED.test(name)
    ? name
    : `"${name.replaceAll('"', '""')}"`;
}

/** The paths in JSON Lines, three levels deep. */
export function sampleAttributes(sample: string): string[] {
  const found = new Set<string>();
  const visit = (value: unknown, prefix: string, depth: number) => {
    if (!isTable(value) || depth === 0) return;
    for (const [name, inner] of Object.entries(value)) {
      if (found.size === MAX_ATTRIBUTES) return;
      if (ENVELOPE.includes(prefix + name)) continue;
      found.add(prefix + quoted(name));
      visit(inner, `${prefix}${quoted(name)}.`, depth - 1);
    }
  };
  for (const line of sample.split("\n", MAX_SAMPLE_LINES)) {
    try {
      visit(JSON.parse(line), "", 3);
    } catch {
      // The line may be half typed. Trying the pipeline reports it.
    }
  }
  return [...found];
}

export const lastName = (path: string) =>
  /"((?:[^"]|"")*)"$/.exec(path)?.[1]?.replaceAll('""', '"') ??
  path.slice(path.lastIndexOf(".") + 1);

function names(value: Value | undefined): string[] {
  if (isTable(value)) return Object.keys(value).map(quoted);
  return [value]
    .flat()
    .flatMap((path) => (typeof path === "string" ? [quoted(lastName(path))] : []));
}

const under = (name: string | undefined, paths: string[] = []) =>
  name ? paths.map((path) => `${name}.${path}`) : [];

function outputs({ op, keys, from }: PlanNode, inputs: string[][]): string[] {
  if (keys.select !== undefined) return names(keys.select);
  if (op === "window") {
    const bounds = keys.window === "whole" ? [] : ["window_start", "window_end"];
    return [...names(keys.key), ...bounds, ...names(keys.aggregates)];
  }
  if (op === "join") {
    const sides = names(keys.as ?? from.map(splitPort).map(([node, port]) => port ?? node));
    return [...under(sides[0], inputs[0]), ...under(sides[1], inputs[1])];
  }
  const added = [keys.set, keys.aggregates, keys.into].flatMap(names);
  if (op === "lookup") return [...(inputs[0] ?? []), ...added, ...under(added[0], inputs[1])];
  return [...inputs.flat(), ...added];
}

/** The attributes that a key of a node can name, given those of the sources' events. */
export function attributesAt(
  design: Design,
  node: PlanNode,
  key: string,
  sampled: string[],
): string[] {
  const known = new Map<string, string[]>();
  const inputsTo = (node: PlanNode): string[][] =>
    kindOf(node.op) === "source" || node.from.length === 0 ? [sampled] : node.from.map(outputOf);
  function outputOf(from: string): string[] {
    const sender = senderOf(design, from);
    if (!sender) return [];
    if (!known.has(sender.id)) {
      known.set(sender.id, []); // An opened file may have a cycle.
      known.set(
        sender.id,
        [...new Set(outputs(sender, inputsTo(sender)))].slice(0, MAX_ATTRIBUTES),
      );
    }
    return known.get(sender.id) ?? [];
  }
  const inputs = inputsTo(node);
  if (node.op === "join" && key === "where") return outputs(node, inputs);
  if (/^(right|table)_/.test(key)) return inputs[1] ?? [];
  return node.op === "union" ? inputs.flat() : (inputs[0] ?? []);
}

export interface Vocabulary {
  words: string[];
  /** Whether a word completes the one at the caret, rather than the whole text. */
  inExpression: boolean;
}

export function vocabulary(
  content: Content,
  attributes: string[],
  choices: string[] = [],
): Vocabulary {
  const words = {
    text: [],
    duration: DURATIONS,
    path: attributes,
    expression: [...attributes, ...FUNCTIONS.keys(), ...ENVELOPE],
    order: [...attributes, "DESC", "NULLS FIRST"],
    aggregate: [...AGGREGATES, ...attributes],
  }[content];
  return {
    words: [...new Set([...choices, ...words])],
    inExpression: content !== "text" && content !== "duration",
  };
}

/** The words that could replace the text from `start` to the caret. */
export function completions({ words, inExpression }: Vocabulary, text: string, caret: number) {
  const before = text.slice(0, caret);
  const typed = inExpression ? (/[\p{L}\p{N}_$.]*$/u.exec(before)?.[0] ?? "") : text;
  const isInText = inExpression && before.split("'").length % 2 === 0;
  const fits = (word: string) => {
    const [all, part] = [word.toLowerCase(), typed.toLowerCase()];
    return (
      word !== typed &&
      all
        .split(/["/]/)
        .concat(all)
        .some((piece) => piece.startsWith(part))
    );
  };
  const end = inExpression ? caret : text.length;
  return { start: end - typed.length, end, words: isInText ? [] : words.filter(fits).slice(0, 50) };
}
