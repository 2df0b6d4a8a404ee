//! Writes a plan the way a person would: short forms, and no defaults.

use std::time::Duration;

use serde_json::Value as Json;
use toml_writer::{ToTomlKey, ToTomlValue};

use super::values::last_name;
use crate::plan::{Clock, Columns, Endpoint, Input, Join, Op, Order, Plan, VERSION, Window};
use crate::units::{format_duration, format_size};

impl Plan {
    /// The pipeline file, from which [`from_toml`](Self::from_toml) gives an equal plan.
    pub fn to_toml(&self) -> String {
        let mut file = Lines(format!("version = {VERSION}\n"));
        file.text("name", Some(&self.name).filter(|name| !name.is_empty()));
        file.text("time_zone", &self.time_zone);
        file.text("state_limit", &self.state_limit.map(format_size));
        for node in &self.nodes {
            file.0 += "\n[[node]]\n";
            file.text("name", &node.name);
            let kind = if let Op::Code { .. } = node.op { "code" } else { node.op.kind() };
            file.put("op", kind.to_toml_value());
            file.texts("from", &node.from);
            file.op(&node.op);
        }
        file.0
    }
}

struct Lines(String);

impl Lines {
    fn op(&mut self, op: &Op) {
        match op {
            Op::Subscribe { filter, group, key, since, until, clock } => {
                self.text("where", filter).text("group", group).text("key", key);
                self.text("since", &since.map(|since| since.to_string()));
                self.text("until", &until.map(|until| until.to_string())).clock(clock)
            }
            Op::Read { files, filter, input, clock } => {
                let files: Vec<_> = files.iter().map(|file| file.display().to_string()).collect();
                self.put("file", one_or_many(&files));
                self.text("where", filter).input(input).clock(clock)
            }
            Op::Consume { endpoint, filter, clock } => {
                self.endpoint(endpoint).text("where", filter).clock(clock)
            }
            Op::Filter { condition } => self.text("where", condition),
            Op::Map { columns, keep: true } => self.put("set", named(columns)),
            Op::Map { columns, keep: false } => self.put("select", paths_or_named(columns)),
            Op::FlatMap { value, split, into } => {
                self.text("value", value).text("split", split).text("into", into)
            }
            Op::Peek | Op::Union => self,
            Op::Limit { count } => self.count("count", *count),
            Op::Branch { cases } => self.put("cases", named(cases)),
            Op::Distinct { key, within } => self.texts("key", key).duration("within", *within),
            Op::Changes { key, value } => self.texts("key", key).text("value", value),
            Op::Reduce { key, aggregates } => {
                self.texts("key", key).put("aggregates", named(aggregates))
            }
            Op::Window { key, window, aggregates } => self
                .put("key", (!key.is_empty()).then(|| paths_or_named(key)))
                .put("window", window_value(*window))
                .put("aggregates", (!aggregates.is_empty()).then(|| named(aggregates))),
            Op::Sort { by, limit, window } => self
                .put("by", one_or_many(&by.iter().map(term).collect::<Vec<_>>()))
                .count("limit", *limit)
                .put("window", window.map(window_value)),
            Op::Join(join) => self.join(join),
            Op::Lookup { key, table_key, into, left } => self
                .put("key", one_or_many(key))
                .put("table_key", (table_key != key).then(|| one_or_many(table_key)))
                .text("into", into)
                .flag("left", *left),
            Op::Shed { key, rate, per } => {
                self.texts("key", key).count("rate", *rate).duration("per", Some(*per))
            }
            Op::Publish { topic, set } => self.text("topic", topic).constants(set),
            Op::Write { file, format } => self
                .text("file", &file.display().to_string())
                .put("format", format.name().to_toml_value()),
            Op::Produce { endpoint } => self.endpoint(endpoint),
            Op::Code { kind, code, at } => {
                self.text("kind", kind).text("at", at).text("code", code)
            }
        };
    }

    fn clock(
        &mut self,
        Clock { time, format, lateness, idle, skew, correct_for }: &Clock,
    ) -> &mut Self {
        let idle = idle.map(|idle| match idle {
            Duration::MAX => "never".into(),
            idle => format_duration(idle),
        });
        self.texts("time", time).text("time_format", &format.as_ref().map(ToString::to_string));
        self.duration("lateness", *lateness);
        self.text("idle", &idle).duration("skew", *skew).duration("correct_for", *correct_for)
    }

    fn endpoint(&mut self, Endpoint { connector, settings }: &Endpoint) -> &mut Self {
        self.text("connector", connector);
        settings
            .iter()
            .fold(self, |lines, (key, value)| lines.put(&key.to_toml_key(), constant(value)))
    }

    fn input(&mut self, input: &Input) -> &mut Self {
        self.text("format", &input.format)
            .text("records", &input.records)
            .put("types", (!input.types.is_empty()).then(|| named(&input.types)))
            .text("encoding", &input.encoding)
            .text("delimiter", &input.delimiter)
            .count("header_line", input.header_line)
            .flag("no_header", input.no_header)
            .count("skip_rows", input.skip_rows)
            .text("decimal_mark", &input.decimal_mark)
    }

    fn join(&mut self, join: &Join) -> &mut Self {
        let [left, right] = &join.sides;
        self.put("as", [&left.name, &right.name].to_toml_value());
        if left.key == right.key {
            self.texts("key", &left.key);
        } else {
            self.texts("left_key", &left.key).texts("right_key", &right.key);
        }
        let bound = |offset_us: i64| {
            let size = format_duration(Duration::from_micros(offset_us.unsigned_abs()));
            if offset_us < 0 { format!("-{size}") } else { size }
        };
        self.text("left_time", &left.time)
            .text("right_time", &right.time)
            .put("within", join.within_us.map(bound).to_toml_value())
            .text("where", &join.condition)
            .flag("left", join.left)
    }

    fn constants(&mut self, set: &[(String, Json)]) -> &mut Self {
        let entries = || set.iter().map(|(name, value)| (name, value));
        match constant_table(entries()) {
            _ if set.is_empty() => self,
            Some(table) => self.put("set", table),
            None => {
                let json = entries().map(|(name, value)| (name, value.to_string().to_toml_value()));
                self.put("set_json", table(json))
            }
        }
    }

    fn put(&mut self, key: &str, value: impl Into<Option<String>>) -> &mut Self {
        if let Some(value) = value.into() {
            self.0 += &format!("{key} = {value}\n");
        }
        self
    }

    fn text<'a>(&mut self, key: &str, text: impl Into<Option<&'a String>>) -> &mut Self {
        self.put(key, text.into().map(String::to_toml_value))
    }

    fn texts(&mut self, key: &str, texts: &[String]) -> &mut Self {
        self.put(key, (!texts.is_empty()).then(|| one_or_many(texts)))
    }

    fn count(&mut self, key: &str, count: impl Into<Option<u64>>) -> &mut Self {
        self.put(key, count.into().map(|count| count.to_string()))
    }

    fn flag(&mut self, key: &str, is_set: bool) -> &mut Self {
        self.put(key, is_set.then(|| "true".to_owned()))
    }

    fn duration(&mut self, key: &str, duration: Option<Duration>) -> &mut Self {
        self.text(key, &duration.map(format_duration))
    }
}

fn one_or_many(texts: &[String]) -> String {
    if let [one] = texts { one.to_toml_value() } else { texts.to_toml_value() }
}

fn table<'a>(entries: impl IntoIterator<Item = (&'a String, String)>) -> String {
    let entry = |(key, value): (&String, String)| format!("{} = {value}", key.to_toml_key());
    let entries: Vec<String> = entries.into_iter().map(entry).collect();
    if entries.is_empty() { "{}".into() } else { format!("{{ {} }}", entries.join(", ")) }
}

fn named(columns: &Columns) -> String {
    table(columns.iter().map(|(name, text)| (name, text.to_toml_value())))
}

fn paths_or_named(columns: &Columns) -> String {
    let paths: Option<Vec<String>> = columns
        .iter()
        .map(|(name, text)| (last_name(text)? == *name).then(|| text.clone()))
        .collect();
    paths.map_or_else(|| named(columns), |paths| one_or_many(&paths))
}

fn window_value(window: Window) -> String {
    let time = |duration| format_duration(duration).to_toml_value();
    match window {
        Window::Time { size, advance } if advance == size => format!("{{ size = {} }}", time(size)),
        Window::Time { size, advance } => {
            format!("{{ size = {}, advance = {} }}", time(size), time(advance))
        }
        Window::Session { gap } => format!("{{ gap = {} }}", time(gap)),
        Window::Rows { size, advance } if advance == size => format!("{{ rows = {size} }}"),
        Window::Rows { size, advance } => format!("{{ rows = {size}, advance = {advance} }}"),
        Window::RowSession { gap } => format!("{{ gap_rows = {gap} }}"),
        Window::Whole => "whole".to_toml_value(),
    }
}

fn term(Order { value, descending, nulls_first }: &Order) -> String {
    // A comment would swallow what follows on its line.
    let separator = if value.contains("--") { "\n" } else { " " };
    let words = [descending.then_some("DESC"), nulls_first.then_some("NULLS FIRST")];
    words.into_iter().flatten().fold(value.clone(), |term, word| term + separator + word)
}

/// `None` for what TOML lacks: null, and integers from 2^63.
fn constant(value: &Json) -> Option<String> {
    Some(match value {
        Json::Null => return None,
        Json::Number(number) if !number.is_i64() && !number.is_f64() => return None,
        Json::Bool(_) | Json::Number(_) => value.to_string(),
        Json::String(text) => text.to_toml_value(),
        Json::Array(items) => {
            format!("[{}]", items.iter().map(constant).collect::<Option<Vec<_>>>()?.join(", "))
        }
        Json::Object(entries) => constant_table(entries.iter())?,
    })
}

fn constant_table<'a>(entries: impl Iterator<Item = (&'a String, &'a Json)>) -> Option<String> {
    let entries = entries.map(|(name, value)| Some((name, constant(value)?)));
    entries.collect::<Option<Vec<_>>>().map(table)
}
