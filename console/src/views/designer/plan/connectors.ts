/** The keys that each connector adds to a `consume` or `produce` node. */

import { count, duration, flag, type Key, key, required, text } from "./keys";

export interface Connector {
  name: string;
  /** Absent if it cannot be a source. */
  consume?: Key[];
  produce: Key[];
}

const secret = (name: string) =>
  key(name, "table", "text", "Never the secret itself: env with a variable, or file with a path.");

const TLS = [
  text("ca", "A PEM file of the CAs to trust, in place of the system's."),
  text("cert", "A PEM file with a client certificate."),
  text("key_file", "A PEM file with its key."),
  flag("allow_cleartext", "Lets a credential go to another machine without TLS."),
];
const LOGIN = [text("user", "The user to sign in as."), secret("password"), ...TLS];

const KAFKA = [
  required(key("servers", "list", "text", "Each as HOST:PORT.")),
  required(text("topic", "The Kafka topic.")),
];
const KAFKA_LOGIN = [
  flag("tls", "Encrypts, as ca or cert also do."),
  text("mechanism", "For SASL. PLAIN by default.", ["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"]),
  ...LOGIN,
];
const AMQP_URL = required(text("url", "amqp://HOST:PORT/VHOST, or amqps://."));
const DECLARE = flag("declare", "Makes a durable queue if there is none.");

export const CONNECTORS: Connector[] = [
  {
    name: "kafka",
    consume: [
      ...KAFKA,
      required(text("group", "The consumer group. A new one starts at the earliest offset.")),
      duration("session_timeout", "How long a dead member keeps its partitions. 10s by default."),
      text("dead_letter_topic", "For unreadable messages. By default, the topic's name and .dead."),
      text("dead_letter", "A file for those messages, in place of a topic."),
      ...KAFKA_LOGIN,
    ],
    produce: [
      ...KAFKA,
      key("key", "text", "path", "The attribute that is each message's key."),
      ...KAFKA_LOGIN,
    ],
  },
  {
    name: "rabbitmq",
    consume: [
      AMQP_URL,
      required(text("queue", "The queue to consume.")),
      DECLARE,
      count("prefetch", "How many messages may be unacknowledged."),
      count("delivery_limit", "A quorum queue's limit, if it is not 20."),
      text("dead_letter_queue", "For unreadable messages. By default, the queue's name and .dead."),
      ...LOGIN,
    ],
    produce: [
      AMQP_URL,
      text("queue", "The queue to publish to."),
      DECLARE,
      text("exchange", "An exchange, in place of a queue."),
      text("routing_key", "The routing key at that exchange."),
      count("retries", "For a message that a queue of the exchange refuses. 6 by default."),
      text("dead_letter_queue", "Where it goes then. By default, the exchange's name and .dead."),
      ...LOGIN,
    ],
  },
  {
    name: "webhook",
    produce: [
      required(text("url", "Where each event is posted.")),
      secret("token"),
      secret("signing_secret"),
      key("headers", "constants", "text", 'As TOML values: "text", or { env = "NAME" }.'),
      duration("timeout", "For one request. 10s by default."),
      count("retries", "Further requests after a failure that may pass. No limit by default."),
      duration("backoff", "The first pause, which then doubles. 500ms by default."),
      text("dead_letter", "A file for undelivered events. Without one, the pipeline fails."),
      ...TLS,
    ],
  },
];

/** The connectors that an operator can use, with their keys. Most can use none. */
export function connectorsOf(op: string): Map<string, Key[]> {
  if (op !== "consume" && op !== "produce") return new Map();
  return new Map(CONNECTORS.flatMap(({ name, [op]: keys }) => (keys ? [[name, keys]] : [])));
}
