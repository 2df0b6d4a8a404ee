/** The jobs that a gateway has sent ahead to a member of a durable subscription. */

import type { Place } from "./message.js";

/**
 * Until the application reads a job it is only an offer, which the broker may give to another
 * member. So this tells the gateway which are begun, and says when the others must be dropped.
 */
export class Offers {
  /** Whether a rejected job holds up later ones. */
  isKeyed: boolean;
  /** How long an offer stays good without word from the gateway, which tells this when it is ready. */
  freshMs = Infinity;
  readonly #place: Place;
  readonly #drop: () => void;
  /** The releases that it has sent, and those that the gateway has taken. */
  #releases = 0;
  #releasesTaken = 0;
  /** When the application last read a job, unless it has been waiting for one since. */
  #leftAt?: number;

  constructor(place: Place, isKeyed: boolean, drop: () => void) {
    [this.#place, this.isKeyed, this.#drop] = [place, isKeyed, drop];
  }

  /** Whether those that arrive now were sent before the last release. */
  get areVoid(): boolean {
    return this.#releasesTaken < this.#releases;
  }

  /**
   * Drops the offers if the member may have lost them unawares. A program that keeps the event
   * loop busy hears no recall, and what waits in its socket meanwhile is older than it seems.
   */
  review(oldestArrivedAt: number | undefined): void {
    if (this.#place.connection.reason) return this.#drop();
    const since = Math.min(oldestArrivedAt ?? Infinity, this.#leftAt ?? Infinity);
    if (performance.now() - since >= this.freshMs) this.#release();
  }

  begin(numbers: number[]): void {
    if (numbers.length === 0) return;
    this.#leftAt = performance.now();
    this.#tell("begin", numbers);
  }

  /** The application waits for a job. */
  pull(): void {
    this.#leftAt = undefined;
    this.#tell("pull");
  }

  /** The application has rejected a job, and must not get a later one of its key first. */
  rejected(): void {
    if (this.isKeyed) this.#release();
  }

  recalled(releases: number): void {
    this.#releasesTaken = releases;
    this.#drop();
  }

  #release(): void {
    this.#releases++;
    this.#leftAt = undefined;
    this.#tell("release");
    this.#drop();
  }

  #tell(op: string, numbers?: number[]): void {
    this.#place.connection.tell({ op, subscription: this.#place.id, numbers });
  }
}
