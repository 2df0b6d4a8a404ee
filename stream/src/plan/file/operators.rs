//! The keys of each operator.

use std::path::{Path, PathBuf};
use std::time::Duration;

use bfsiena_model::ast::abridge;

use super::keys::{Fault, Item, Keys, Result};
use super::values::{
    columns, count, duration, duration_or_never, entries, flag, json, named, offset_us,
    one_or_many, order, pair, parsed, text, texts, window,
};
use crate::plan::error::suggest;
use crate::plan::graph::split_port;
use crate::plan::{Clock, Endpoint, Format, Input, Join, Op, Side};

const KINDS: [&str; 21] = [
    "subscribe",
    "read",
    "consume",
    "filter",
    "map",
    "flat_map",
    "peek",
    "limit",
    "union",
    "branch",
    "distinct",
    "changes",
    "reduce",
    "window",
    "sort",
    "join",
    "lookup",
    "shed",
    "publish",
    "write",
    "produce",
];

pub fn read(kind: &Item, from: &[String], keys: &mut Keys) -> Result<Op> {
    Ok(match text(kind)?.as_str() {
        "subscribe" => subscribe(keys),
        "read" => read_files(keys),
        "consume" => consume(keys),
        "filter" => Op::Filter { condition: keys.need("where", text) },
        "map" => map(keys),
        "flat_map" => Op::FlatMap {
            value: keys.need("value", text),
            split: keys.get("split", text),
            into: keys.need("into", text),
        },
        "peek" => Op::Peek,
        "limit" => Op::Limit { count: keys.need("count", count) },
        "union" => Op::Union,
        "branch" => Op::Branch { cases: keys.need("cases", named) },
        "distinct" => Op::Distinct { key: key(keys), within: keys.get("within", duration) },
        "changes" => Op::Changes { key: key(keys), value: keys.need("value", text) },
        "reduce" => Op::Reduce { key: key(keys), aggregates: keys.need("aggregates", named) },
        "window" => Op::Window {
            key: keys.get("key", columns).unwrap_or_default(),
            window: keys.need("window", window),
            aggregates: keys.get("aggregates", named).unwrap_or_default(),
        },
        "sort" => Op::Sort {
            by: keys.need("by", |item| one_or_many(item, order)),
            limit: keys.get("limit", count),
            window: keys.get("window", window),
        },
        "join" => Op::Join(join(from, keys)),
        "lookup" => lookup(keys),
        "shed" => Op::Shed {
            key: key(keys),
            rate: keys.need("rate", count),
            per: keys.get("per", duration).unwrap_or(Duration::from_secs(1)),
        },
        "publish" => publish(keys),
        "write" => write(keys),
        "produce" => Op::Produce { endpoint: endpoint(keys) },
        "code" => Op::Code {
            kind: keys.need("kind", text),
            code: keys.get("code", text),
            at: keys.get("at", text),
        },
        other => {
            let message = format!("unknown operator `{}`{}", abridge(other), suggest(other, KINDS));
            return Err(Fault::new(kind, message));
        }
    })
}

fn key(keys: &mut Keys) -> Vec<String> {
    keys.get("key", texts).unwrap_or_default()
}

fn subscribe(keys: &mut Keys) -> Op {
    Op::Subscribe {
        filter: keys.get("where", text),
        group: keys.get("group", text),
        key: keys.get("key", text),
        since: keys.get("since", parsed(str::parse)),
        until: keys.get("until", parsed(str::parse)),
        clock: clock(keys),
    }
}

fn read_files(keys: &mut Keys) -> Op {
    Op::Read {
        files: keys.need("file", texts).into_iter().map(PathBuf::from).collect(),
        filter: keys.get("where", text),
        input: Input {
            format: keys.get("format", text),
            records: keys.get("records", text),
            types: keys.get("types", |item| entries(item, text)).unwrap_or_default(),
            encoding: keys.get("encoding", text),
            delimiter: keys.get("delimiter", text),
            header_line: keys.get("header_line", count),
            no_header: keys.get("no_header", flag).unwrap_or_default(),
            skip_rows: keys.get("skip_rows", count),
            decimal_mark: keys.get("decimal_mark", text),
        },
        clock: clock(keys),
    }
}

fn consume(keys: &mut Keys) -> Op {
    let (filter, clock) = (keys.get("where", text), clock(keys));
    Op::Consume { endpoint: endpoint(keys), filter, clock }
}

/// It comes last, since all the keys that are left are the connector's.
fn endpoint(keys: &mut Keys) -> Endpoint {
    let connector = keys.need("connector", text);
    Endpoint { connector, settings: keys.rest(json).into_iter().collect() }
}

fn clock(keys: &mut Keys) -> Clock {
    Clock {
        time: keys.get("time", texts).unwrap_or_default(),
        format: keys.get("time_format", parsed(str::parse)),
        lateness: keys.get("lateness", duration),
        idle: keys.get("idle", duration_or_never),
        skew: keys.get("skew", duration),
        correct_for: keys.get("correct_for", duration),
    }
}

fn map(keys: &mut Keys) -> Op {
    let (columns, keep) = match (keys.get("select", columns), keys.get("set", named)) {
        (Some(columns), None) => (columns, false),
        (None, Some(columns)) => (columns, true),
        _ => keys.refuse("a map has either `select` or `set`"),
    };
    Op::Map { columns, keep }
}

fn join(from: &[String], keys: &mut Keys) -> Join {
    let input_name = |input: usize| {
        let (node, port) = split_port(from.get(input).map_or("", String::as_str));
        port.unwrap_or(node).to_owned()
    };
    let names = keys.get("as", |item| pair(item, r#"two names, such as ["a", "b"]"#, text));
    let [left_name, right_name] = names.unwrap_or_else(|| [0, 1].map(input_name));
    let [left_key, right_key] =
        match ["key", "left_key", "right_key"].map(|key| keys.get(key, texts)) {
            [Some(key), None, None] => [key.clone(), key],
            [None, left, right] => [left, right].map(Option::unwrap_or_default),
            _ => keys.refuse("a join has either `key`, or `left_key` and `right_key`"),
        };
    let bounds = r#"two bounds, such as ["-5s", "1m"]"#;
    Join {
        sides: [
            Side { name: left_name, key: left_key, time: keys.get("left_time", text) },
            Side { name: right_name, key: right_key, time: keys.get("right_time", text) },
        ],
        within_us: keys.need("within", |item| pair(item, bounds, offset_us)),
        condition: keys.get("where", text),
        left: keys.get("left", flag).unwrap_or(false),
    }
}

fn lookup(keys: &mut Keys) -> Op {
    let key = keys.need("key", texts);
    Op::Lookup {
        table_key: keys.get("table_key", texts).unwrap_or_else(|| key.clone()),
        key,
        into: keys.need("into", text),
        left: keys.get("left", flag).unwrap_or(false),
    }
}

fn publish(keys: &mut Keys) -> Op {
    let from_json = |item: &Item| entries(item, parsed(|text| serde_json::from_str(text)));
    let toml = keys.get("set", |item| entries(item, json));
    let set = toml.into_iter().chain(keys.get("set_json", from_json)).flatten().collect();
    Op::Publish { topic: keys.get("topic", text), set }
}

fn write(keys: &mut Keys) -> Op {
    let file = PathBuf::from(keys.get("file", text).unwrap_or_else(|| "-".into()));
    let format =
        keys.get("format", parsed(Format::from_name)).unwrap_or_else(|| usual_format(&file));
    Op::Write { file, format }
}

fn usual_format(file: &Path) -> Format {
    let is_csv = file.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("csv"));
    if is_csv { Format::Csv } else { Format::JsonLines }
}
