/** Looking after a durable subscription without being one of its members. */

import type { Connection } from "./connection.js";
import type { DeadLetter, FilterId } from "./types.js";

/** All but {@link delete} fail if no broker within reach has it. */
export class Durable {
  readonly #connection: () => Promise<Connection>;
  readonly #names: { name: string; user?: string };

  /** @internal */
  constructor(connection: () => Promise<Connection>, name: string, user?: string) {
    [this.#connection, this.#names] = [connection, { name, user }];
  }

  /** The filters of a set, by ascending id. A large one may change while it is read. */
  async filters(): Promise<Map<FilterId, string>> {
    return new Map(await this.#list<[FilterId, string]>("filters"));
  }

  /** The dead letters that it keeps, the oldest job first. */
  deadLetters(): Promise<DeadLetter[]> {
    return this.#list("dead");
  }

  /** Puts its dead letters at the end of its backlog as new jobs, and resolves with how many. */
  resend(): Promise<number> {
    return this.#count("resend");
  }

  /** Forgets its dead letters, and resolves with how many. */
  discard(): Promise<number> {
    return this.#count("discard");
  }

  /** Deletes it. False means that no broker within reach knew the name. */
  async delete(): Promise<boolean> {
    return (await this.#count("delete")) > 0;
  }

  async #list<T>(action: string): Promise<T[]> {
    return (await this.#connection()).list<T>({ op: "durable", ...this.#names, action });
  }

  async #count(action: string): Promise<number> {
    const order = { op: "durable", ...this.#names, action };
    return (await (await this.#connection()).ask<{ count: number }>(order)).count;
  }
}
