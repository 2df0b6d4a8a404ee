/** What brokers say of themselves. `docs/commands.md` and `docs/http.md` explain the fields. */

import type { Span } from "./error.js";
import type { Event } from "./json.js";

export interface Network {
  brokers: { status: Status; process: { cpu_seconds: number; memory_bytes: number } | null }[];
  unanswered: string[];
}

export interface Status {
  name: string;
  network: string;
  version: string;
  routing: string;
  brokers: string[];
  unreachable: string[];
  /** Each link of the tree as a parent and its child, with this broker as the root. */
  tree: [string, string][];
  links: LinkStatus[];
  clients: number;
  subscriptions: number;
  filters: number;
  remote_filters: number;
  events_published: number;
  events_matched: number;
  events_delivered: number;
  events_rejected: number;
  gaps: number;
  logins_denied: number;
  uptime_seconds: number;
  in_step: boolean;
  journal: JournalStatus;
  backlog: BacklogStatus;
}

/** What a broker keeps for subscribers that are slow or away. */
export interface BacklogStatus {
  events: number;
  age_seconds: number;
  disk_bytes: number;
  disk_capacity_bytes: number;
  memory_bytes: number;
  memory_capacity_bytes: number;
  /** How many subscriptions' backlogs are full. */
  full: number;
  /** Why the disk does not take them. */
  failure: string | null;
}

export interface LinkStatus {
  peer: string;
  state: "active" | "standby" | "down";
  reason: string | null;
  events_in: number;
  events_out: number;
}

export interface JournalStatus {
  events: number;
  bytes: number;
  capacity_bytes: number;
  age_seconds: number;
  held: string[];
  held_by: string[];
  is_stored: boolean;
  failure: string | null;
}

export interface ClientStatus {
  name: string;
  user: string | null;
  subscriptions: number;
}

export interface SubscriptionStatus {
  broker: string;
  clients: string[];
  group: string | null;
  durable: boolean;
  user: string | null;
  /** The jobs that the members of a durable subscription hold. */
  unacknowledged: number;
  members: MemberStatus[];
  retrying: number;
  dead_letters: number;
  /** The matching events that it has not been sent, or if it is durable, has not acknowledged. */
  backlog: number;
  backlog_bytes: number;
  backlog_age_seconds: number;
  is_backlog_full: boolean;
  is_pacing: boolean;
  filter: string | null;
  filters: number;
  /** How many of them cost so much that they are matched apart from other subscriptions'. */
  costly_filters: number;
  on_slow: string;
  reading: boolean;
  lag_events: number;
  unread_bytes: number;
  gaps: number;
}

export interface MemberStatus {
  client: string;
  holds: number;
  /** For how long it has held the oldest of those jobs. */
  held_seconds: number;
}

export interface Explanation {
  warnings: { message: string; span: Span }[];
  matches: boolean | null;
  explanation: string | null;
  wanted_by: string[] | null;
  links: [string, string][] | null;
}

export interface Pipeline {
  name: string;
  user: string | null;
  state: "starting" | "running" | "finished" | "failed";
  error: string | null;
  /** Its pipeline file. */
  plan: string;
  stats: { operators: OperatorStats[]; edges: EdgeStats[] };
}

export interface OperatorStats {
  name: string;
  kind: string;
  events_in: number;
  events_out: number;
  busy_seconds: number;
  state_bytes: number;
  watermark_lag_seconds: number | null;
  reports: Record<string, number>;
  latency: Latency | null;
}

export interface EdgeStats {
  from: string;
  to: string;
  events: number;
  latency: Latency | null;
}

export interface Latency {
  count: number;
  min_ns: number;
  mean_ns: number;
  max_ns: number;
  stddev_ns: number;
  p50_ns: number;
  p75_ns: number;
  p95_ns: number;
  p98_ns: number;
  p99_ns: number;
  p999_ns: number;
}

/** A mistake in a pipeline file. */
export interface Problem {
  node: string | null;
  message: string;
  line: number | null;
}

export interface Trial {
  problems: Problem[];
  sinks: { node: string; events: Event[] }[];
  reports: string[];
}

export type ExportFormat = "toml" | "dot" | "rust" | "flink-sql" | "flink-java";

export interface SourceFile {
  /** It ends in `.java` or `.rs`. */
  path: string;
  text: string;
}

/** The jobs in some source files. Each `at` is `FILE:LINE`. */
export interface Import {
  jobs: {
    name: string;
    engine: string;
    at: string;
    nodes: { name: string; kind: string; from: string[]; at: string; code: string }[];
    /** The same graph as a pipeline file. */
    plan: string;
  }[];
  warnings: string[];
}
