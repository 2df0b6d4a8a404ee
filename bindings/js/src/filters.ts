/** The filters of a subscription, as the client keeps them to subscribe again. */

import type { Connection, Order } from "./connection.js";
import type { Durable } from "./durable.js";
import { BfsienaError, type Rejection, reasonsById } from "./error.js";
import type { FilterId, FilterSet, Ready } from "./types.js";

/** JSON writes a character in at most 6 bytes, so a part of this many fits a message of 16 MiB. */
const PART_CHARACTERS = 1 << 20;
/** What an id and its punctuation take. */
const ID_CHARACTERS = 26;

/** @internal One filter, or a set by id. */
export type Selection = string | Map<FilterId, string>;

/** @internal What a gateway says of filters that it has put in place. */
export interface Answer {
  unanswered?: string[];
  rejected?: Rejection[];
}

/** @internal Runs a change on an open subscription, after the earlier ones. */
export type Submit = (
  change: (connection: Connection, subscription: number) => Promise<Ready>,
) => Promise<Ready>;

/**
 * Changes the filters of a running subscription, whose events go on meanwhile. A change resolves
 * when every reachable broker has it, so make many in one call. One whose connection is lost is
 * sent again on the next; if it fails with `disconnected`, it has no effect, except that in a
 * durable set it may have.
 */
export class Filters {
  /** Only what a broker has confirmed is here, so a rejected filter is not sent again. */
  #selection: Selection;
  readonly #submit: Submit;
  /** Of a durable set, whose broker has the filters. To send them again would undo later changes. */
  readonly #keeper?: Durable;

  /** @internal */
  constructor(selection: Selection, submit: Submit, durable?: Durable) {
    [this.#selection, this.#submit] = [selection, submit];
    this.#keeper = typeof selection === "string" ? undefined : durable;
  }

  /** The filters, by id. Those of a durable set are asked of its broker. */
  async list(): Promise<Map<FilterId, string>> {
    if (this.#keeper) return this.#keeper.filters();
    return new Map(typeof this.#selection === "string" ? [[0, this.#selection]] : this.#selection);
  }

  /**
   * Adds filters to a set, each in place of any that has its id. If one does not parse, none is
   * added. If the broker rejects some, it keeps the others, and the error has `rejected`. With
   * `partial`, both are only listed in the result.
   */
  async add(filters: FilterSet, { partial }: { partial?: boolean } = {}): Promise<Ready> {
    const [set, added] = [this.#asSet(), toMap(filters)];
    const keep = (rejected: Map<FilterId, string>): void =>
      added.forEach((filter, id) => rejected.has(id) || set.set(id, filter));
    return this.#submit(async (connection, subscription) => {
      const order = { op: "add", subscription, partial, ...stage(connection, added) };
      const answer = await connection.ask<Answer>(order).catch((error: unknown) => {
        const isRejection = error instanceof BfsienaError && error.code !== "bad-filter";
        if (isRejection && error.rejected) keep(error.rejected);
        throw error;
      });
      const ready = toReady(answer);
      keep(ready.rejected);
      return ready;
    });
  }

  /** Removes filters from a set. An id that is not in it is ignored. */
  async remove(ids: Iterable<FilterId>): Promise<Ready> {
    if (typeof ids === "string") throw new TypeError("ids come in an array, not in a string");
    const [set, removed] = [this.#asSet(), Array.from(ids, toId)];
    return this.#submit(async (connection, subscription) => {
      const orders = parts(removed, () => ID_CHARACTERS).map((filters) =>
        connection.ask<Answer>({ op: "remove", subscription, filters }),
      );
      const answers = await Promise.all(orders);
      removed.forEach((id) => set.delete(id));
      return toReady(answers.at(-1) ?? {});
    });
  }

  /** Makes this the only filter, without a gap. In a set it gets the id 0. */
  replace(filter: string): Promise<Ready> {
    return this.#submit(async (connection, subscription) => {
      const answer = await connection.ask<Answer>({ op: "replace", subscription, filter });
      if (typeof this.#selection === "string") {
        this.#selection = filter;
      } else if (!this.#keeper) {
        this.#selection.clear();
        this.#selection.set(0, filter);
      }
      return toReady(answer);
    });
  }

  /** @internal Sends the order that subscribes, with these filters. */
  async open<T extends Answer>(connection: Connection, order: Order, id: number): Promise<T> {
    const selection = this.#selection;
    if (typeof selection === "string") {
      const field = order.op === "query" ? "sql" : "filter";
      return connection.ask<T>({ ...order, [field]: selection }, id);
    }
    if (!connection.features.includes("sets")) {
      const message = "this broker is too old for sets of filters on a WebSocket";
      throw new BfsienaError({ code: "bad-request", message });
    }
    const answer = await connection.ask<T>({ ...order, ...stage(connection, selection) }, id);
    toReady(answer).rejected.forEach((_, rejected) => selection.delete(rejected));
    if (this.#keeper) selection.clear();
    return answer;
  }

  /** Where to note a change. Those of a durable set are not kept. */
  #asSet(): Map<FilterId, string> {
    if (this.#keeper) return new Map();
    if (typeof this.#selection !== "string") return this.#selection;
    throw new TypeError("the subscription has one filter; subscribe with a set of them by id");
  }
}

/** @internal A copy, which the caller's later changes to its own set do not reach. */
export function toMap(filters: FilterSet): Map<FilterId, string> {
  if (typeof filters !== "object" || filters === null) {
    throw new TypeError(`filters come in an object or a Map by id, not as ${typeof filters}`);
  }
  const entries = Symbol.iterator in filters ? filters : Object.entries(filters);
  const map = new Map<FilterId, string>();
  for (const entry of entries) {
    if (!Array.isArray(entry) || typeof entry[1] !== "string") {
      throw new TypeError(`a set holds ids with the text of their filters, not ${String(entry)}`);
    }
    map.set(toId(entry[0]), entry[1]);
  }
  return map;
}

/** @internal */
export function toReady({ unanswered = [], rejected = [] }: Answer): Ready {
  return { unanswered, rejected: reasonsById(rejected) };
}

/** Each id has one form, the one in which it arrives, so that a `Map` finds it. */
function toId(id: unknown): FilterId {
  const isDigits = typeof id === "string" && /^(0|[1-9]\d*)$/.test(id);
  const isWhole = isDigits || typeof id === "bigint" || Number.isSafeInteger(id);
  const whole = isWhole ? BigInt(id as string | FilterId) : -1n;
  if (whole < 0n || whole >= 2n ** 64n) {
    throw new TypeError(`a filter's id is a whole number from 0 to 2^64 - 1, not ${String(id)}`);
  }
  return whole > Number.MAX_SAFE_INTEGER ? whole : Number(whole);
}

/** Sends all but the last part of a set, and returns the fields of the order that must follow. */
function stage(connection: Connection, set: Map<FilterId, string>): object {
  const all = parts(set, ([, filter]) => ID_CHARACTERS + filter.length).map(Object.fromEntries);
  const last: unknown = all.pop();
  all.forEach((filters: unknown) => connection.tell({ op: "stage", filters }));
  return { filters: last, stages: all.length };
}

/** There is always at least one part. */
function parts<T>(items: Iterable<T>, size: (item: T) => number): T[][] {
  let part: T[] = [];
  let room = PART_CHARACTERS;
  const all = [part];
  for (const item of items) {
    if (room <= 0) {
      all.push((part = []));
      room = PART_CHARACTERS;
    }
    part.push(item);
    room -= size(item);
  }
  return all;
}
