/** What a subscription yields. */

import type { Batch, Connection, Order } from "./connection.js";
import { hasCode } from "./error.js";
import type { Event } from "./json.js";
import type { Offers } from "./offers.js";
import type { FilterId, Notice, RejectOptions } from "./types.js";

/** An event, and the ways to answer it. They fail once its connection has been lost. */
export class Message {
  readonly notice?: undefined;
  readonly event: Event;
  /** The ids of the filters that it matches, ascending. Empty unless the subscription is a set. */
  readonly filters: FilterId[];
  /** In a durable subscription: the time that this job is tried, from 1. */
  readonly attempt: number;
  /** The id that it was published with. */
  readonly id?: string;
  /** In a dead letter: why its last attempt failed. */
  readonly reason?: string;
  readonly #place: Place;
  readonly #number: number;

  /** @internal */
  constructor(
    batch: Batch,
    at: number,
    /** Whether its publisher waits for a {@link reply}. */
    readonly isRequest: boolean,
    place: Place,
  ) {
    this.event = batch.events[at] as Event;
    this.filters = batch.filters?.[at] ?? [];
    this.attempt = batch.attempts?.[at] ?? 1;
    this.id = batch.ids?.[at] ?? undefined;
    this.reason = batch.reasons?.[at] ?? undefined;
    [this.#place, this.#number] = [place, batch.first + at];
  }

  /** @internal */
  get number(): number {
    return this.#number;
  }

  /** In a durable subscription: it should not come again. Resolves once that is on disk. */
  async acknowledge(): Promise<void> {
    await this.#ask({ op: "ack", numbers: [this.#number] });
  }

  /** In a durable subscription: it has failed, and comes again after a pause or is a dead letter. */
  async reject({ after, reason }: RejectOptions = {}): Promise<void> {
    const saved = this.#ask({ op: "reject", numbers: [this.#number], after, reason });
    this.#place.offers?.rejected();
    await saved;
  }

  /**
   * In a durable subscription: starts its `ackDeadline` again. False means that this member is
   * known to have lost the job, so another may be doing it.
   */
  async extend(): Promise<boolean> {
    try {
      const order = { op: "extend", numbers: [this.#number] };
      return (await this.#ask<{ lost: number[] }>(order)).lost.length === 0;
    } catch (error) {
      if (hasCode(error, "disconnected")) return false;
      throw error;
    }
  }

  async reply(event: Event): Promise<void> {
    await this.#ask({ op: "reply", number: this.#number, event });
  }

  #ask<T>(order: Order): Promise<T> {
    return this.#place.connection.ask({ ...order, subscription: this.#place.id });
  }
}

/** An event, or a notice in its place among the events. */
export type Item = Message | { notice: Notice; event?: undefined; filters?: undefined };

/** @internal */
export interface Place {
  connection: Connection;
  id: number;
  /** Of a durable subscription, unless its gateway is of the first release. */
  offers?: Offers;
}

/** @internal */
export function messages(place: Place, batch: Batch): Message[] {
  const waiting = new Set(batch.requests);
  return batch.events.map((_, at) => new Message(batch, at, waiting.has(batch.first + at), place));
}
