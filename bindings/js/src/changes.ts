/** Carries a subscription's changes of filters, in order and across its connections. */

import { type Connection, PATIENCE_MS } from "./connection.js";
import { BfsienaError, disconnected, hasCode } from "./error.js";
import type { Place } from "./message.js";

export class Changes {
  /** Where the subscription was last ready. */
  #place?: Place;
  #isEnded = false;
  /** Settles when the latest change has. */
  #last: Promise<unknown> = Promise.resolve();
  #wake: () => void = () => undefined;

  /** The subscription is ready at this place. */
  serve(place: Place): void {
    this.#place = place;
    this.#wake();
  }

  end(): void {
    this.#isEnded = true;
    this.#wake();
  }

  /** One runs at a time, so that one which is sent again cannot undo a later one. */
  submit<T>(change: (connection: Connection, subscription: number) => Promise<T>): Promise<T> {
    const called = performance.now();
    const outcome = this.#last.then(async () => {
      for (let since = called; ; since = performance.now()) {
        const { connection, id } = await this.#ready(since + PATIENCE_MS);
        try {
          return await change(connection, id);
        } catch (error) {
          if (!this.#isEnded && !hasCode(error, "disconnected")) throw error;
        }
      }
    });
    this.#last = outcome.catch(() => undefined);
    return outcome;
  }

  async #ready(deadline: number): Promise<Place> {
    while (!this.#isEnded) {
      if (this.#place && !this.#place.connection.reason) return this.#place;
      const left = deadline - performance.now();
      if (left <= 0) throw disconnected("the subscription has no connection");
      let timer: ReturnType<typeof setTimeout> | undefined;
      await new Promise<void>((resolve) => {
        this.#wake = resolve;
        timer = setTimeout(resolve, left);
      });
      clearTimeout(timer);
    }
    throw new BfsienaError({ code: "closed", message: "the subscription has ended" });
  }
}
