/** A stream of events that outlives its connections. */

import { Changes } from "./changes.js";
import type { Connection, News, Order } from "./connection.js";
import type { Durable } from "./durable.js";
import { hasCode } from "./error.js";
import { type Answer, Filters, type Selection, toReady } from "./filters.js";
import { type Item, messages, type Place } from "./message.js";
import { Offers } from "./offers.js";
import type { FilterId, Notice } from "./types.js";

/** The most events that have arrived and have not been read. */
const WINDOW = 2_000;
const RETRY_MS = 1_000;
/** A gateway may keep a lost socket for a minute, and its filters count to the user's limit. */
const OVER_LIMIT_MS = 75_000;
const OVER_LIMIT_RETRY_MS = 3_000;

type Opened = Answer & { position?: string | null; fresh_ms?: number };

interface Arrival {
  /** Those that have not been read. */
  items: Item[];
  /** How many events it came with. */
  events: number;
  /** When they came, if they are events. */
  time?: number;
  /** The position after each of the items, if the gateway tells them. */
  positions?: string[];
  /** The position after them all. */
  position?: string;
}

/** Read it with `for await`, or in batches with {@link take}, from one place at a time. */
export class Subscription implements AsyncIterable<Item> {
  /** The brokers that did not answer in time. What is published there comes when they do. */
  unanswered: string[] = [];
  /** With `partial`: the filters that the set began without, with the reasons. */
  rejected = new Map<FilterId, string>();
  /** For `resume`: the place after the last item that has been read, however many more have arrived. */
  position?: string;
  /** Changes its filters while it runs. */
  readonly filters: Filters;
  readonly #changes = new Changes();
  #order: Order;
  readonly #onEnd: () => void;
  #place?: Place;
  #queue: Arrival[] = [];
  /** The position after all that has arrived. */
  #reached?: string;
  #isEnded = false;
  #wake: () => void = () => undefined;

  /** @internal */
  constructor(order: Order, selection: Selection, durable: Durable | undefined, onEnd: () => void) {
    [this.#order, this.#onEnd] = [order, onEnd];
    this.filters = new Filters(selection, (change) => this.#changes.submit(change), durable);
  }

  /** @internal */
  get isEnded(): boolean {
    return this.#isEnded;
  }

  /** All that has arrived, once anything has; `undefined` at the end. Jobs are then all begun. */
  async take(): Promise<Item[] | undefined> {
    while (!this.#hasArrival() && !this.#isEnded) await this.#news();
    const arrivals = this.#queue.splice(0);
    this.#release(arrivals);
    const items = arrivals.flatMap((arrival) => arrival.items);
    this.#begin(items);
    return arrivals.length > 0 ? items : undefined;
  }

  /** Leaving the loop closes the subscription. */
  async *[Symbol.asyncIterator](): AsyncIterator<Item> {
    try {
      while (this.#hasArrival() || !this.#isEnded) {
        const item = this.#shift();
        if (item) yield item;
        else if (this.#queue.length > 0) this.#release(this.#queue.splice(0, 1));
        else await this.#news();
      }
    } finally {
      this.close();
    }
  }

  /** Ends it at once, and drops what has not been read. */
  close(): void {
    this.#place?.connection.tell({ op: "unsubscribe", subscription: this.#place.id });
    this.#queue = [];
    this.end();
  }

  /** @internal Goes on where it was, and tries again while the broker cannot serve it. */
  async resume(connection: Connection): Promise<void> {
    if (this.#order.durable !== undefined) {
      this.#dropJobs();
    } else if (this.#reached === undefined) {
      this.#notify({ $notice: "gap", cause: "disconnected", broker: null, missed: null });
    }
    const began = performance.now();
    while (!this.#isEnded) {
      let pause = RETRY_MS;
      try {
        return await this.open(connection);
      } catch (error) {
        if (hasCode(error, "disconnected")) return;
        if (hasCode(error, "over-limit") && performance.now() - began < OVER_LIMIT_MS) {
          pause = OVER_LIMIT_RETRY_MS;
        } else if (!hasCode(error, "unavailable", "timeout")) {
          return this.end((error as Error).message);
        }
      }
      await new Promise((resolve) => setTimeout(resolve, pause));
    }
  }

  /** @internal */
  async open(connection: Connection): Promise<void> {
    if (connection.reason) throw connection.reason;
    this.#place?.connection.forget(this.#place.id);
    const place: Place = { connection, id: connection.listen((news) => this.#hear(place, news)) };
    this.#place = place;
    if (this.#order.durable != null && connection.features.includes("work")) {
      place.offers = new Offers(place, this.#order.key != null, () => this.#dropJobs());
    }
    const resume = this.#reached ?? this.#order.resume;
    const pace = place.offers ? { pull: true } : { credit: WINDOW - count(this.#queue) };
    const order = {
      ...this.#order,
      resume,
      ...pace,
      with_position: this.#asksPositions(connection),
    };
    const ready = await this.filters.open<Opened>(connection, order, place.id);
    this.unanswered = ready.unanswered ?? [];
    if (this.#order.partial) this.rejected = toReady(ready).rejected;
    this.#reached ??= ready.position ?? undefined;
    this.position ??= ready.position ?? undefined;
    // These are for the first time. Later, nobody would hear of the filters that a set had lost.
    this.#order = { ...this.#order, since: undefined, replace: undefined, partial: undefined };
    if (place.offers && ready.fresh_ms) place.offers.freshMs = ready.fresh_ms;
    this.#changes.serve(place);
    // A reader that waits must ask this gateway for a job.
    this.#wake();
  }

  /** @internal Nothing more will arrive. With a reason, the last item says so. */
  end(reason?: string): void {
    if (this.#isEnded) return;
    if (this.#place?.offers) this.#dropJobs();
    if (reason !== undefined) this.#notify({ $notice: "failed", reason });
    this.#place?.connection.forget(this.#place.id);
    [this.#isEnded, this.#place] = [true, undefined];
    this.#changes.end();
    this.#onEnd();
    this.#wake();
  }

  /** The order's `with_position`, which a gateway of the first release would refuse. */
  #asksPositions(connection: Connection): true | undefined {
    const { op, group, durable, snapshot, with_position } = this.#order;
    const hasThem = op === "subscribe" && group == null && durable == null && !snapshot;
    const isWanted = with_position ?? hasThem;
    return isWanted && connection.features.includes("with_position") ? true : undefined;
  }

  /** Takes the next item of the oldest arrival, and moves past it. */
  #shift(): Item | undefined {
    const arrival = this.#queue[0];
    const item = arrival?.items.shift();
    if (arrival && item) {
      const isLast = arrival.items.length === 0;
      this.position = (isLast ? arrival.position : arrival.positions?.shift()) ?? this.position;
      this.#begin([item]);
    }
    return item;
  }

  #hasArrival(): boolean {
    this.#place?.offers?.review(
      this.#queue.find(({ items, events }) => events > 0 && items.length > 0)?.time,
    );
    return this.#queue.length > 0;
  }

  /** Waits until something may have changed. */
  #news(): Promise<void> {
    this.#place?.offers?.pull();
    return new Promise((resolve) => (this.#wake = resolve));
  }

  #begin(items: Item[]): void {
    this.#place?.offers?.begin(items.flatMap((item) => (item.notice ? [] : [item.number])));
  }

  /** The broker sends them again, to this member or another. */
  #dropJobs(): void {
    this.#queue = this.#queue.filter(({ events }) => events === 0);
  }

  /** Moves past what has been read, and makes room for as much again. */
  #release(arrivals: Arrival[]): void {
    this.position = arrivals.findLast((arrival) => arrival.position)?.position ?? this.position;
    const taken = count(arrivals);
    if (taken > 0 && !this.#place?.offers) {
      this.#place?.connection.tell({ op: "credit", subscription: this.#place.id, count: taken });
    }
  }

  #hear(place: Place, news: News): void {
    this.#reached = news.position ?? this.#reached;
    if (news.op === "recall") {
      place.offers?.recalled(news.releases);
      // The job that a reader waits for may have been among them, so it must ask again.
      return this.#wake();
    }
    if (news.op === "events") {
      if (place.offers?.areVoid) return;
      const { positions, position } = news;
      return this.#push({
        items: messages(place, news),
        events: news.events.length,
        time: performance.now(),
        positions,
        position,
      });
    }
    if (news.op === "position") {
      // It lies after all that has arrived, so it counts only once that has been read.
      const last = this.#queue.at(-1);
      if (last) last.position = news.position;
      if (!last?.items.length) this.position = news.position;
      return;
    }
    const kind = news.notice.$notice;
    // The member that has replaced the filter may have brought a key.
    if (kind === "replaced" && place.offers) place.offers.isKeyed = true;
    // The client then connects anew, and the subscription goes on.
    if (kind === "failed" && news.notice.reason === "the broker is shutting down") return;
    this.#notify(news.notice, news.position);
    if (kind === "failed" || kind === "finished") this.end();
  }

  #notify(notice: Notice, position?: string): void {
    this.#push({ items: [{ notice }], events: 0, position });
  }

  #push(arrival: Arrival): void {
    this.#queue.push(arrival);
    this.#wake();
  }
}

function count(arrivals: Arrival[]): number {
  return arrivals.reduce((sum, { events }) => sum + events, 0);
}
