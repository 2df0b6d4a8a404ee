//! The plan: a pipeline as a graph of named operators. SQL and the Rust API lower to it, and a
//! pipeline file is its TOML form. Expressions are text in the filter language.

mod check;
mod error;
mod expects;
mod file;
mod graph;
mod input;
mod needs;
mod op;
mod optimize;
mod since;
#[cfg(test)]
mod sketch;
mod times;

use std::path::PathBuf;
use std::time::Duration;

pub(crate) use error::suggest;
pub use error::{PlanError, Problem};
pub use since::Since;

/// The version of the pipeline file.
pub const VERSION: u32 = 1;

/// A pipeline as a graph of operators.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Plan {
    #[doc(hidden)]
    pub name: String,
    /// The zone of times that name none, and of the midnight to which windows align.
    #[doc(hidden)]
    pub time_zone: Option<String>,
    /// The most bytes that one operator may keep.
    #[doc(hidden)]
    pub state_limit: Option<u64>,
    #[doc(hidden)]
    pub nodes: Vec<Node>,
}

impl Plan {
    /// The pipeline's name, which may be empty.
    pub fn name(&self) -> &str {
        &self.name
    }
}

/// One operator.
#[derive(Clone, Debug, PartialEq)]
pub struct Node {
    pub name: String,
    /// Its inputs: `node`, or `node.port`. A source has the port `late`, and a branch its cases.
    pub from: Vec<String>,
    pub op: Op,
}

/// Expressions by the names of their results, in order.
pub type Columns = Vec<(String, String)>;

/// What a node does.
#[derive(Clone, Debug, PartialEq)]
pub enum Op {
    /// Events from the network. Copies of a pipeline share them by `group` and its `key`.
    Subscribe {
        filter: Option<String>,
        group: Option<String>,
        key: Option<String>,
        since: Option<Since>,
        until: Option<Since>,
        clock: Clock,
    },
    /// Events from files, one after another; `-` is stdin.
    Read { files: Vec<PathBuf>, filter: Option<String>, input: Input, clock: Clock },
    /// Events from another system.
    Consume { endpoint: Endpoint, filter: Option<String>, clock: Clock },
    /// The events that satisfy a condition.
    Filter { condition: String },
    /// These columns, after the event's other attributes if `keep`.
    Map { columns: Columns, keep: bool },
    /// The event once for each element of an array, or each piece of text between `split`s, with
    /// that as the attribute `into`.
    FlatMap { value: String, split: Option<String>, into: String },
    /// Reports each event, and passes it on.
    Peek,
    /// The first `count` events.
    Limit { count: u64 },
    /// The events of all its inputs.
    Union,
    /// Sends each event to the port of the first condition that holds, and else to `else`.
    Branch { cases: Columns },
    /// The first event of each key, which is forgotten after `within`. No key means the whole event.
    Distinct { key: Vec<String>, within: Option<Duration> },
    /// The events in which `value` differs from the last of their key, and the first of each key.
    Changes { key: Vec<String>, value: String },
    /// Each event, with running aggregates for its key added.
    Reduce { key: Vec<String>, aggregates: Columns },
    /// A row for each key and window: the keys, `window_start`, `window_end`, the aggregates.
    /// [`Window::Whole`] has no bounds, and without keys gives a row for an empty input too.
    Window { key: Columns, window: Window, aggregates: Columns },
    /// Orders each window's events, and keeps the first `limit`. Without a window of its own it
    /// orders the rows that an earlier one gave together.
    Sort { by: Vec<Order>, limit: Option<u64>, window: Option<Window> },
    /// Pairs the events of two inputs that have equal keys and are near in time.
    Join(Join),
    /// Adds to each event of the first input, as `into`, the latest of the second with its key.
    Lookup { key: Vec<String>, table_key: Vec<String>, into: String, left: bool },
    /// Passes at most `rate` events of each key in each `per` of event time, and reports the rest.
    Shed { key: Vec<String>, rate: u64, per: Duration },
    /// Publishes, with these attributes set to JSON values.
    Publish { topic: Option<String>, set: Vec<(String, serde_json::Value)> },
    /// Writes to a file; `-` is stdout.
    Write { file: PathBuf, format: Format },
    /// Sends to another system.
    Produce { endpoint: Endpoint },
    /// Code in Rust, or of another engine. It can be shown, but not run from a file. An imported
    /// one has its text, and where that stands, as `FILE:LINE`.
    Code { kind: String, code: Option<String>, at: Option<String> },
}

/// A place in another system, as its [`Connector`](crate::Connector) understands it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Endpoint {
    pub connector: String,
    pub settings: crate::Settings,
}

/// Where a source's events have their time.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Clock {
    /// The earliest of these that can be read. With none, it is the time of reading, or `$time`
    /// for a subscription that feeds a time window or a join.
    pub time: Vec<String>,
    /// How its events spell their times, if not in one of the usual ways.
    pub format: Option<bfsiena_model::time::Format>,
    pub lateness: Option<Duration>,
    /// `Duration::MAX` is `never`.
    pub idle: Option<Duration>,
    /// How far beyond the wall clock a time may lie.
    pub skew: Option<Duration>,
    /// How long after its end a window is still corrected.
    pub correct_for: Option<Duration>,
}

/// The input options, spelt as on the command line.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Input {
    pub format: Option<String>,
    pub records: Option<String>,
    pub types: Vec<(String, String)>,
    pub encoding: Option<String>,
    pub delimiter: Option<String>,
    pub header_line: Option<u64>,
    pub no_header: bool,
    pub skip_rows: Option<u64>,
    pub decimal_mark: Option<String>,
}

/// How events are divided. An advance below the size slides, and one above it jumps.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Window {
    Time {
        size: Duration,
        advance: Duration,
    },
    Session {
        gap: Duration,
    },
    Rows {
        size: u64,
        advance: u64,
    },
    /// Ends when `gap` events in a row have had other keys.
    RowSession {
        gap: u64,
    },
    /// All of the input.
    #[default]
    Whole,
}

/// One term of an ordering.
#[derive(Clone, Debug, PartialEq)]
pub struct Order {
    pub value: String,
    pub descending: bool,
    pub nulls_first: bool,
}

/// An interval join. A pair is `{LEFT_NAME: event, RIGHT_NAME: event}`.
#[derive(Clone, Debug, PartialEq)]
pub struct Join {
    pub sides: [Side; 2],
    /// The least and the most microseconds from the left event to the right one, both included.
    pub within_us: [i64; 2],
    /// What a pair must also satisfy.
    pub condition: Option<String>,
    /// Whether a left event without a partner is paired with null.
    pub left: bool,
}

/// One input of a join.
#[derive(Clone, Debug, PartialEq)]
pub struct Side {
    pub name: String,
    pub key: Vec<String>,
    /// Its time, if that is later than the one that its source gave it.
    pub time: Option<String>,
}

/// The layout of written rows.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Format {
    /// One JSON object on each line.
    #[default]
    JsonLines,
    /// Comma-separated, with a header.
    Csv,
    /// Aligned columns, for people.
    Table,
}
