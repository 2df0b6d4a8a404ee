/** A design as a pipeline file. */

import { parse, stringify, TomlError } from "smol-toml";
import {
  type Design,
  isTable,
  MAX_NODES,
  newId,
  type PlanNode,
  type Table,
  type Value,
} from "./design";
import { withOutlines } from "./foreign";

export const MAX_FILE_BYTES = 4 << 20;

const keyText = (key: string) => (/^[\w-]+$/.test(key) ? key : valueText(key));

/** Tables are written inline, as the manual does, so that each node stays one block. */
export function valueText(value: Value): string {
  if (Array.isArray(value)) return `[${value.map(valueText).join(", ")}]`;
  if (!isTable(value))
    return stringify({ v: value }, { numbersAsFloat: true }).slice("v = ".length, -1);
  const entries = lines(value);
  return entries.length > 0 ? `{ ${entries.join(", ")} }` : "{}";
}

function lines(table: Table): string[] {
  return Object.entries(table).map(([key, value]) => `${keyText(key)} = ${valueText(value)}`);
}

/** Gives `undefined` for text that is not one TOML value. */
export function readValue(text: string): Value | undefined {
  try {
    return parse(`v = ${text}`, { integersAsBigInt: true }).v;
  } catch {
    return undefined;
  }
}

export function toToml({ settings, nodes }: Design): string {
  const blocks = nodes.map(({ name, op, from, keys }) => {
    const [first, ...rest] = from.filter(Boolean);
    const inputs: Table = first ? { from: rest.length > 0 ? [first, ...rest] : first } : {};
    return ["[[node]]", ...lines({ name, op, ...inputs, ...keys })];
  });
  return [lines(settings), ...blocks].map((block) => `${block.join("\n")}\n`).join("\n");
}

/**
 * Throws only for what cannot be drawn. Other mistakes are kept, for the check to show on their
 * nodes. The nodes are not arranged yet.
 */
export function fromToml(text: string): Design {
  const { node: nodes = [], ...settings } = readDocument(text);
  if (settings.version === undefined) throw new Error("a pipeline file starts with `version = 1`");
  if (settings.version !== 1n) {
    throw new Error(
      `it has version ${valueText(settings.version)}, and this console reads version 1`,
    );
  }
  if (!Array.isArray(nodes)) throw new Error("`node` must be a list of `[[node]]` tables");
  if (nodes.length > MAX_NODES) throw new Error(`it has more than ${MAX_NODES} nodes`);
  return { settings, nodes: withOutlines(nodes.map(readNode)) };
}

function readDocument(text: string): Table {
  try {
    return parse(text.replace(/^\uFEFF/, ""), { integersAsBigInt: true });
  } catch (error) {
    if (!(error instanceof TomlError)) throw error;
    const reason = error.message.split("\n")[0]?.replace("Invalid TOML document: ", "");
    throw new Error(`line ${error.line} is not valid TOML: ${reason}`, { cause: error });
  }
}

function readNode(table: Value, index: number): PlanNode {
  const { name, op, from = [], ...keys } = isTable(table) ? table : ({} as Table);
  if (typeof name !== "string" || typeof op !== "string") {
    throw new Error(`node ${index + 1} needs a \`name\` and an \`op\`, both text`);
  }
  const inputs = Array.isArray(from) ? from : [from];
  if (!inputs.every((input) => typeof input === "string")) {
    throw new Error(`the \`from\` of ${name} must be a name or a list of names`);
  }
  if (op === "branch" && keys.cases !== undefined && mayBeReordered(keys.cases)) {
    throw new Error(`the cases of ${name} need a letter in each name, to keep their order here`);
  }
  return { id: newId(), name, op, from: inputs, keys, position: { x: 0, y: 0 } };
}

/** JavaScript puts such keys first in an object, wherever they were written. */
export const losesItsPlace = (key: string) => /^(0|[1-9]\d*)$/.test(key);

const mayBeReordered = (value: Value) =>
  isTable(value) && Object.keys(value).length > 1 && Object.keys(value).some(losesItsPlace);

/** The nodes with a table whose order may not be that of the file. */
export function reordered({ nodes }: Design): string[] {
  const atRisk = nodes.filter((node) => Object.values(node.keys).some(mayBeReordered));
  return atRisk.map((node) => node.name);
}
