/** What a subscription yields. */

import type { Batch, Connection, Order } from "./connection.js";
import type { Event } from "./json.js";
import type { FilterId, Notice } from "./types.js";

/** An event, and the ways to answer it. They fail once its connection has been lost. */
export class Message {
  readonly notice?: undefined;
  readonly #place: Place;
  readonly #number: number;

  /** @internal */
  constructor(
    readonly event: Event,
    /** The ids of the filters that it matches, ascending. Empty unless the subscription is a set. */
    readonly filters: FilterId[],
    /** Whether its publisher waits for a {@link reply}. */
    readonly isRequest: boolean,
    place: Place,
    number: number,
  ) {
    [this.#place, this.#number] = [place, number];
  }

  /** In a durable subscription: it should not come again. Resolves once that is on disk. */
  async acknowledge(): Promise<void> {
    await this.#ask({ op: "ack", numbers: [this.#number] });
  }

  /** In a durable subscription: it has failed, and should come again. */
  async reject(): Promise<void> {
    await this.#ask({ op: "reject", numbers: [this.#number] });
  }

  async reply(event: Event): Promise<void> {
    await this.#ask({ op: "reply", number: this.#number, event });
  }

  #ask(order: Order): Promise<unknown> {
    return this.#place.connection.ask({ ...order, subscription: this.#place.id });
  }
}

/** An event, or a notice in its place among the events. */
export type Item = Message | { notice: Notice; event?: undefined; filters?: undefined };

/** @internal */
export interface Place {
  connection: Connection;
  id: number;
}

/** @internal */
export function messages(place: Place, { events, first, requests, filters }: Batch): Message[] {
  const waiting = new Set(requests);
  return events.map(
    (event, at) =>
      new Message(event, filters?.[at] ?? [], waiting.has(first + at), place, first + at),
  );
}
