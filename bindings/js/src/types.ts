/** Options and notices. Durations are text with a unit, such as `"10m"`. */

import type { Event, Value } from "./json.js";

export interface ConnectOptions {
  token?: string;
  user?: string;
  password?: string;
  /** The client's name in the broker's status. */
  name?: string;
}

export interface PublishOptions {
  topic?: string;
  /** How long the events stay in snapshots. */
  ttl?: string;
  /** One for each event. The broker drops an event whose id this user has published there lately. */
  id?: string | string[];
}

export interface RejectOptions {
  /** The pause before the job comes again, in place of the growing one. */
  after?: string;
  /** Why it has failed, for its dead letter. */
  reason?: string;
}

/** A job that has failed `maxFailures` times. */
export interface DeadLetter {
  event: Event;
  topic: string | null;
  /** The ids of the filters that it matched, if the subscription is a set. */
  filters: FilterId[];
  /** Why its last attempt failed. */
  reason: string;
  attempts: number;
}

/** A whole number from 0 to 2^64 - 1. One beyond 2^53 is a `bigint`. */
export type FilterId = number | bigint;

/** Filters under ids of the caller's: an object, a `Map`, or any pairs. */
export type FilterSet = Readonly<Record<number, string>> | Iterable<readonly [FilterId, string]>;

/** The outcome of subscribing, or of changing filters. */
export interface Ready {
  /** The brokers that did not answer in time. What is published there comes when they do. */
  unanswered: string[];
  /** With `partial`: the filters of a set that were not taken, with the reasons. */
  rejected: Map<FilterId, string>;
}

export interface SubscribeOptions {
  /** Begin with history: a duration or a time. */
  since?: string;
  /** Go on after a subscription's `position`. */
  resume?: string;
  /** With `false`, `position` moves only after a whole batch, which makes small events cheaper. */
  withPosition?: boolean;
  /** Begin without those filters of a set that are not taken, where they would be an error. */
  partial?: boolean;
  /** Begin with the latest event for each key. */
  snapshot?: boolean;
  group?: string;
  /** Events come until they are acknowledged. The broker keeps a set, and adds these filters to it. */
  durable?: string;
  maxFailures?: number;
  /** The most jobs that this member holds, read or not. By default, half a second's worth ahead. */
  prefetch?: number;
  /** How long it has for a job, from reading or extending it: 5 minutes by default. */
  ackDeadline?: string;
  /** The pause after a job's first rejection: 1 s by default. It doubles with each failure. */
  retryAfter?: string;
  /** Give the group or durable subscription this filter and key, or only these filters. */
  replace?: boolean;
  key?: string;
  onSlow?: "wait" | "drop" | "latest";
  /** Never hold publishers back. */
  noHold?: boolean;
  /** Add `$time`, `$publisher` and the other `$` names to each event. */
  envelope?: boolean;
}

export interface QueryOptions {
  since?: string;
  until?: string;
  lateness?: string;
  correctFor?: string;
  idle?: string;
  timeZone?: string;
}

/** What a broker allows a client. */
export interface Grant {
  user: string | null;
  /** The filter that its events must match. */
  publish: string | null;
  status: boolean;
  deploy: boolean;
  hold: boolean;
}

/** News of a subscription. Later versions may have more kinds and fields. */
export interface Notice {
  /** `gap`, `unreachable`, `reachable`, `snapshot`, `left`, `report`, `finished`, `failed`, ... */
  $notice: string;
  /** Of a gap: why, and how many events, if that is known. */
  cause?: string;
  missed?: number | null;
  broker?: string | null;
  /** Of a key that has left a snapshot. */
  key?: Value;
  update?: Event | null;
  reason?: string;
  /** Of a query's report. */
  kind?: string;
  message?: string;
}
