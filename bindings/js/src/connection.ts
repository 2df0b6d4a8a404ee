/** One WebSocket, from its opening to its end. */

import { BfsienaError, disconnected, type Failure } from "./error.js";
import { type Event, parse, stringify } from "./json.js";
import type { FilterId, Notice } from "./types.js";

export type Order = { op: string } & Record<string, unknown>;

export interface Batch {
  op: "events";
  subscription: number;
  first: number;
  events: Event[];
  filters?: FilterId[][];
  positions?: string[];
  position?: string;
  requests?: number[];
  attempts?: number[];
  ids?: (string | null)[];
  reasons?: (string | null)[];
}

export type News =
  | Batch
  | { op: "notice"; subscription: number; notice: Notice; position?: string }
  | { op: "position"; subscription: number; position: string }
  | { op: "recall"; subscription: number; releases: number; position?: undefined };

type Incoming =
  | News
  | { op: "ok"; id: number }
  | { op: "error"; id: number | null; error: Failure }
  | { op: "page"; order: number; items: unknown[] }
  | { op: "bye"; error: Failure }
  | { op: "alive" };

interface Pending {
  resolve(answer: unknown): void;
  reject(error: BfsienaError): void;
}

/** How long a call waits for a connection. */
export const PATIENCE_MS = 10_000;
const OPEN_WITHIN_MS = 5_000;
/** A broker says `alive` this often. */
const ALIVE_EVERY_MS = 5_000;
const MAX_SILENCES = 3;
const MAX_MESSAGE_BYTES = 16 << 20;

/** Node has a WebSocket of its own only from version 22. */
async function socketClass(): Promise<typeof WebSocket> {
  const library = "ws";
  if ("WebSocket" in globalThis) return WebSocket;
  return ((await import(/* @vite-ignore */ library)) as { default: typeof WebSocket }).default;
}

export class Connection {
  /** Resolves, with the reason, when it has ended. */
  readonly ended: Promise<BfsienaError>;
  reason?: BfsienaError;
  /** What its gateway has said that it can do beyond the first release. */
  features: string[] = [];
  readonly #socket: WebSocket;
  readonly #pending = new Map<number, Pending>();
  readonly #listeners = new Map<number, (news: News) => void>();
  readonly #pages = new Map<number, unknown[][]>();
  readonly #watchdog: ReturnType<typeof setInterval>;
  #end: (reason: BfsienaError) => void = () => undefined;
  #lastId = 0;
  #silences = 0;

  static async open(base: URL): Promise<Connection> {
    const url = new URL("v1/ws", base);
    url.protocol = url.protocol.replace("http", "ws");
    const socket = new (await socketClass())(url);
    const connection = new Connection(socket, base);
    const giveUp = (): void => connection.close(disconnected(`no answer from ${base.host}`));
    const timer = setTimeout(giveUp, OPEN_WITHIN_MS);
    await new Promise((resolve, reject) => {
      socket.onopen = resolve;
      void connection.ended.then(reject);
    }).finally(() => clearTimeout(timer));
    return connection;
  }

  private constructor(socket: WebSocket, base: URL) {
    this.#socket = socket;
    this.ended = new Promise((resolve) => (this.#end = resolve));
    socket.onmessage = ({ data }) => this.#take(parse(data as string) as unknown as Incoming);
    socket.onerror = socket.onclose = () =>
      this.close(disconnected(`no connection to ${base.host}`));
    this.#watchdog = setInterval(() => {
      if (++this.#silences > MAX_SILENCES) this.close(disconnected(`${base.host} has gone silent`));
    }, ALIVE_EVERY_MS);
  }

  ask<T>(order: Order, id = ++this.#lastId): Promise<T> {
    return new Promise<T>((resolve, reject) => {
      if (this.reason) throw this.reason;
      // With the id first, the broker can name it also if it cannot read the rest.
      this.tell({ id, ...order });
      this.#pending.set(id, { resolve, reject });
    });
  }

  /** Sends an order whose answer follows the pages of a list. */
  async list<T>(order: Order): Promise<T[]> {
    const id = ++this.#lastId;
    const pages: T[][] = [];
    this.#pages.set(id, pages);
    await this.ask(order, id).finally(() => this.#pages.delete(id));
    return pages.flat();
  }

  /** Sends an order whose answer nobody needs. */
  tell(order: Order): void {
    const text = stringify(order);
    if (text.length > MAX_MESSAGE_BYTES / 3 && new Blob([text]).size > MAX_MESSAGE_BYTES) {
      throw new BfsienaError({ code: "too-large", message: "a message has at most 16 MiB" });
    }
    if (!this.reason) this.#socket.send(text);
  }

  /** Returns the id under which to subscribe. */
  listen(listener: (news: News) => void): number {
    this.#listeners.set(++this.#lastId, listener);
    return this.#lastId;
  }

  forget(subscription: number): void {
    this.#listeners.delete(subscription);
  }

  close(reason: BfsienaError): void {
    if (this.reason) return;
    this.reason = reason;
    clearInterval(this.#watchdog);
    this.#socket.close();
    this.#listeners.clear();
    this.#pending.forEach((pending) => pending.reject(reason));
    this.#end(reason);
  }

  #take(message: Incoming): void {
    this.#silences = 0;
    if ("subscription" in message) {
      this.#listeners.get(message.subscription)?.(message);
    } else if (message.op === "page") {
      this.#pages.get(message.order)?.push(message.items);
    } else if (message.op === "bye") {
      const error = new BfsienaError(message.error);
      this.close(error.code === "unauthorized" ? error : disconnected(error.message));
    } else if (message.op !== "alive" && message.id !== null) {
      const pending = this.#pending.get(message.id);
      this.#pending.delete(message.id);
      if (message.op === "error") pending?.reject(new BfsienaError(message.error));
      else pending?.resolve(message);
    }
  }
}
