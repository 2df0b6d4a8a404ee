/** The handle that an application publishes and subscribes with. */

import { Api } from "./api.js";
import { Connection, type Order, PATIENCE_MS } from "./connection.js";
import { Durable } from "./durable.js";
import { BfsienaError, disconnected, hasCode } from "./error.js";
import { type Selection, toMap } from "./filters.js";
import type { Event } from "./json.js";
import { Subscription } from "./subscription.js";
import type {
  ConnectOptions,
  FilterSet,
  Grant,
  PublishOptions,
  QueryOptions,
  SubscribeOptions,
} from "./types.js";

export type State = "connected" | "reconnecting" | "closed";

const FIRST_RETRY_MS = 50;
const LONGEST_RETRY_MS = 1_000;

interface Welcome {
  broker: string;
  grant: Grant;
  features?: string[];
}

interface Link {
  connection: Connection;
  url: URL;
  broker: string;
  grant: Grant;
}

/**
 * If its connection is lost, it tries each broker in turn until one answers, and resumes its
 * subscriptions where they were.
 */
export class Client {
  /** The routes that only ask, and those of pipelines. */
  readonly api: Api;
  /** Why it has closed or is reconnecting. */
  error?: BfsienaError;
  readonly #urls: URL[];
  readonly #options: ConnectOptions;
  readonly #subscriptions = new Set<Subscription>();
  readonly #watchers = new Set<(state: State) => void>();
  #link: Link;
  #state: State = "connected";

  /** Connects to the first of the brokers' HTTP addresses that answers, and fails if none does. */
  static async connect(brokers: string | string[], options: ConnectOptions = {}): Promise<Client> {
    const urls = [brokers]
      .flat()
      .map((url) => new URL(url.includes("://") ? url : `http://${url}`));
    return new Client(urls, options, await dial(urls, options));
  }

  private constructor(urls: URL[], options: ConnectOptions, link: Link) {
    [this.#urls, this.#options, this.#link] = [urls, options, link];
    this.api = new Api(() => this.#link.url, options);
    void this.#stayConnected();
  }

  get state(): State {
    return this.#state;
  }

  /** The name of the broker that it has, or had last. */
  get broker(): string {
    return this.#link.broker;
  }

  /** What that broker allows it. */
  get grant(): Grant {
    return this.#link.grant;
  }

  /** Calls `watcher` at each change of state, until the function returned is called. */
  watch(watcher: (state: State) => void): () => void {
    this.#watchers.add(watcher);
    return () => void this.#watchers.delete(watcher);
  }

  /**
   * Resolves when the broker has confirmed the events. After the error `disconnected` they may or
   * may not have been published; with an `id`, it is safe to publish them at that broker again.
   */
  async publish(events: Event | Event[], { topic, ttl, id }: PublishOptions = {}): Promise<void> {
    const ids = id === undefined ? undefined : [id].flat();
    await (
      await this.#connection()
    ).ask({ op: "publish", events: [events].flat(), topic, ttl, ids });
  }

  /** Publishes a request, and resolves with the first reply. */
  async request(event: Event, options: { topic?: string; deadline?: string } = {}): Promise<Event> {
    const order = { op: "request", event, topic: options.topic, deadline: options.deadline };
    return (await (await this.#connection()).ask<{ event: Event }>(order)).event;
  }

  /**
   * Subscribes to a filter, or to a set of them by id. Resolves when it is ready: whatever is
   * published anywhere after that arrives.
   */
  async subscribe(
    filter: string | FilterSet,
    options: SubscribeOptions = {},
  ): Promise<Subscription> {
    const selection = typeof filter === "string" ? filter : toMap(filter);
    return this.#open({ ...inSnakeCase(options), op: "subscribe" }, selection);
  }

  /** Runs SQL at the broker, with its rows as events. After a lost connection it starts anew. */
  query(sql: string, options: QueryOptions = {}): Promise<Subscription> {
    return this.#open({ ...inSnakeCase(options), op: "query" }, sql);
  }

  /**
   * A handle for the filters and dead letters of a durable subscription. With `user` it is another
   * user's, which takes the rights `status` and `deploy`.
   */
  durable(name: string, { user }: { user?: string } = {}): Durable {
    return new Durable(() => this.#connection(), name, user);
  }

  /** Ends the subscriptions, and fails the calls that are under way. */
  close(): void {
    this.#finish(new BfsienaError({ code: "closed", message: "the client is closed" }));
  }

  async #open(order: Order, selection: Selection): Promise<Subscription> {
    const durable = typeof order.durable === "string" ? this.durable(order.durable) : undefined;
    const subscription = new Subscription(order, selection, durable, () =>
      this.#subscriptions.delete(subscription),
    );
    await subscription.open(await this.#connection()).catch((error: unknown) => {
      subscription.end();
      throw error;
    });
    if (!subscription.isEnded) this.#subscriptions.add(subscription);
    return subscription;
  }

  #connection(): Promise<Connection> {
    return new Promise((resolve, reject) => {
      const settle = (): void =>
        this.#state === "connected" ? resolve(this.#link.connection) : reject(this.error as Error);
      if (this.#state !== "reconnecting") return settle();
      const finish = (): void => {
        clearTimeout(timer);
        unwatch();
        settle();
      };
      const [timer, unwatch] = [setTimeout(finish, PATIENCE_MS), this.watch(finish)];
    });
  }

  async #stayConnected(): Promise<void> {
    for (let pause = FIRST_RETRY_MS; ; pause = Math.min(2 * pause, LONGEST_RETRY_MS)) {
      if (this.#state === "connected") {
        const reason = await this.#link.connection.ended;
        if (hasCode(reason, "unauthorized", "closed")) return this.#finish(reason);
        this.#enter("reconnecting", reason);
        pause = FIRST_RETRY_MS;
      }
      await new Promise((resolve) => setTimeout(resolve, (pause * (1 + Math.random())) / 2));
      if (this.#state === "closed") return;
      await dial(this.#urls, this.#options).then(
        (link) => this.#adopt(link),
        (error: unknown) => hasCode(error, "unauthorized") && this.#finish(error),
      );
    }
  }

  #adopt(link: Link): void {
    if (this.#state === "closed")
      return link.connection.close(disconnected("the client is closed"));
    this.#link = link;
    this.#subscriptions.forEach((subscription) => void subscription.resume(link.connection));
    this.#enter("connected");
  }

  #finish(reason: BfsienaError): void {
    if (this.#state === "closed") return;
    const told = reason.code === "closed" ? undefined : reason.message;
    this.#subscriptions.forEach((subscription) => subscription.end(told));
    this.#link.connection.close(reason);
    this.#enter("closed", reason);
  }

  #enter(state: State, error?: BfsienaError): void {
    if (this.#state === "closed") return;
    [this.#state, this.error] = [state, error];
    // Apart from this call, so that one that throws cannot stop the reconnecting.
    this.#watchers.forEach((watcher) => queueMicrotask(() => watcher(state)));
  }
}

/** The error is `unauthorized` only if every broker has said so. */
async function dial(urls: URL[], { token, user, password, name }: ConnectOptions): Promise<Link> {
  const errors: unknown[] = [];
  for (const url of urls) {
    let connection: Connection | undefined;
    try {
      connection = await Connection.open(url);
      const hello = { op: "hello", token, user, password, name };
      const { broker, grant, features = [] } = await connection.ask<Welcome>(hello);
      connection.features = features;
      return { connection, url, broker, grant };
    } catch (error) {
      connection?.close(disconnected("the broker refused the client"));
      errors.push(error);
    }
  }
  throw (
    errors.find((error) => !hasCode(error, "unauthorized")) ??
    errors[0] ??
    disconnected("no broker was named")
  );
}

function inSnakeCase(options: object): Record<string, unknown> {
  const rename = (name: string): string => name.replace(/[A-Z]/g, (c) => `_${c.toLowerCase()}`);
  return Object.fromEntries(Object.entries(options).map(([name, value]) => [rename(name), value]));
}
