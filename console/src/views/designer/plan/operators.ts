/** Every operator of the pipeline file and its keys. The palette and the forms are made from it. */

import { count, duration, expression, flag, type Key, key, paths, required, text } from "./keys";

export interface Operator {
  op: string;
  group: "Sources" | "Each event" | "Routing" | "With state" | "Windows" | "Sinks";
  help: string;
  /** The labels of its inputs, if there are two; or "many". */
  inputs?: [string, string] | "many";
  keys: Key[];
}

export const SETTINGS: Key[] = [
  text("name", "The name under which it is saved and deployed."),
  text("time_zone", "For times that name no zone, and for midnight. UTC by default.", [
    "UTC",
    ...Intl.supportedValuesOf("timeZone"),
  ]),
  text("state_limit", "The most memory that one operator may hold.", ["64MiB", "256MiB", "1GiB"]),
];

const WHERE = expression("where", "Takes only the events that satisfy this filter.");
const KEY = paths("key", "Each value of these attributes is handled apart.");
const AGGREGATES = key("aggregates", "table", "aggregate", "Columns such as mean = avg(temp).");
const CLOCK = [
  paths("time", "The event's time, or the earliest of several."),
  text("time_format", "How times are spelt, such as %d.%m.%Y %H:%M or excel."),
  duration("lateness", "How far out of order events may be. Later ones leave by the port late."),
  duration("idle", "The silence after which time follows the wall clock.", ["never"]),
  duration("skew", "How far beyond the wall clock a time may lie."),
  duration("correct_for", "How long late events still correct a window's rows."),
];

export const OPERATORS: Operator[] = [
  {
    op: "subscribe",
    group: "Sources",
    help: "Takes events from the network.",
    keys: [
      WHERE,
      ...CLOCK,
      duration("since", "Begins with history: a duration or a time."),
      duration("until", "Ends there, like a file: a duration ago, a time, or now."),
      text("group", "Copies of the pipeline share the events of this group."),
      key("key", "text", "path", "The attribute by which the group divides events."),
    ],
  },
  {
    op: "read",
    group: "Sources",
    help: "Reads files. A pipeline with it can be saved and run, but not deployed.",
    keys: [
      required(key("file", "list", "text", "The files, read in turn; - is stdin.")),
      WHERE,
      ...CLOCK,
      text("format", "The format, if the file's name does not tell.", [
        "jsonl",
        "json",
        "geojson",
        "csv",
        "tsv",
        "lines",
      ]),
      text("records", "Where in a JSON document the array of events is."),
      key("types", "table", "text", "The types of CSV columns."),
      text("encoding", "The file's encoding, if it is not UTF-8."),
      text("delimiter", "The character between CSV fields.", [",", ";", "|"]),
      count("header_line", "The line that holds the CSV header."),
      flag("no_header", "The table has no header: its columns are column_1 and so on."),
      count("skip_rows", "How many rows below the header are left out, such as units."),
      text("decimal_mark", "The decimal mark of CSV numbers.", [".", ","]),
    ],
  },
  {
    op: "consume",
    group: "Sources",
    help: "Takes messages from Kafka or RabbitMQ.",
    keys: [WHERE, ...CLOCK],
  },
  {
    op: "filter",
    group: "Each event",
    help: "Passes the events that satisfy a condition.",
    keys: [required(expression("where", "A filter, such as city = 'Lund' AND temp > 21."))],
  },
  {
    op: "map",
    group: "Each event",
    help: "Reshapes each event. Fill in either select or set.",
    keys: [
      key(
        "select",
        "columns",
        "expression",
        "Gives only these columns. An attribute needs no name.",
      ),
      key("set", "table", "expression", "Gives the event with these columns added."),
    ],
  },
  {
    op: "flat_map",
    group: "Each event",
    help: "Gives the event once for each element of an array or piece of a text.",
    keys: [
      required(expression("value", "The array or text.")),
      text("split", "The separator between pieces of text."),
      required(text("into", "The attribute that gets each element.")),
    ],
  },
  { op: "peek", group: "Each event", help: "Passes each event on, and reports it.", keys: [] },
  {
    op: "limit",
    group: "Each event",
    help: "Passes only the first events.",
    keys: [required(count("count", "How many events to pass."))],
  },
  {
    op: "branch",
    group: "Routing",
    help: "Sends each event to the port of the first case that holds, or to else.",
    keys: [
      required(
        key(
          "cases",
          "table",
          "expression",
          "A port and its condition. An unread port drops its events.",
        ),
      ),
    ],
  },
  {
    op: "union",
    group: "Routing",
    help: "Merges the events of all its inputs.",
    inputs: "many",
    keys: [],
  },
  {
    op: "distinct",
    group: "With state",
    help: "Passes the first event of each key.",
    keys: [
      paths("key", "What must differ. By default, the whole event."),
      duration("within", "Forgets a key after this long."),
    ],
  },
  {
    op: "changes",
    group: "With state",
    help: "Passes a key's first event, and those in which a value changes.",
    keys: [KEY, required(expression("value", "The value to watch."))],
  },
  {
    op: "reduce",
    group: "With state",
    help: "Adds running aggregates to each event.",
    keys: [KEY, required(AGGREGATES)],
  },
  {
    op: "lookup",
    group: "With state",
    help: "Adds to each event the latest row of a table that has its key.",
    inputs: ["events", "table"],
    keys: [
      required(paths("key", "The key in the events.")),
      paths("table_key", "The key in the table, if it is another."),
      required(text("into", "The attribute that gets the row.")),
      flag("left", "Keeps the events that have no row."),
    ],
  },
  {
    op: "shed",
    group: "With state",
    help: "Limits the rate of each key, and reports what it drops.",
    keys: [
      KEY,
      required(count("rate", "The most events in each period.")),
      duration("per", "The period, in event time. 1s by default."),
    ],
  },
  {
    op: "window",
    group: "Windows",
    help: "Gives a row of aggregates for each key and window.",
    keys: [
      required(
        key(
          "window",
          "window",
          "text",
          "Rows also get window_start and window_end, unless it is the whole input.",
        ),
      ),
      key(
        "key",
        "columns",
        "expression",
        "Each key has windows of its own. An attribute needs no name.",
      ),
      AGGREGATES,
    ],
  },
  {
    op: "sort",
    group: "Windows",
    help: "Puts the events of each window in order.",
    keys: [
      required(key("by", "list", "order", "Each term may end in DESC and NULLS FIRST.")),
      count("limit", "Keeps only so many of each window."),
      key(
        "window",
        "window",
        "text",
        "Without one, it sorts the rows that an earlier window gave together.",
      ),
    ],
  },
  {
    op: "join",
    group: "Windows",
    help: "Pairs the events of two inputs that are near in time.",
    inputs: ["left", "right"],
    keys: [
      required(
        key(
          "within",
          "pair",
          "duration",
          "From and to, counted from the left event, such as -5s and 1m.",
          ["0s", "-5s", "-1m"],
        ),
      ),
      paths("key", "Attributes that must be equal on both sides."),
      paths("left_key", "In place of key, if the sides name it differently."),
      paths("right_key", "What left_key must equal."),
      key(
        "as",
        "pair",
        "text",
        "The names of the two events in a pair. By default, those of the inputs.",
      ),
      expression("where", "A condition on the pair."),
      flag("left", "Pairs an unmatched left event with null."),
      expression("left_time", "A later time for left events."),
      expression("right_time", "A later time for right events."),
    ],
  },
  {
    op: "publish",
    group: "Sinks",
    help: "Publishes each event to the network.",
    keys: [
      text("topic", "The $topic of the events. The console finds live results by it."),
      key("set", "constants", "text", 'Constant attributes, as TOML values: "text", 5 or true.'),
      key("set_json", "table", "text", "Constant attributes as JSON, such as null."),
    ],
  },
  {
    op: "write",
    group: "Sinks",
    help: "Writes a file. A pipeline with it can be saved and run, but not deployed.",
    keys: [
      text("file", "The file; by default -, which is stdout."),
      text("format", "By default jsonl, or csv for a name that ends in .csv.", [
        "jsonl",
        "csv",
        "table",
      ]),
    ],
  },
  {
    op: "produce",
    group: "Sinks",
    help: "Sends each event to Kafka, RabbitMQ or a webhook.",
    keys: [],
  },
];

export const operatorOf = (op: string) => OPERATORS.find((operator) => operator.op === op);
