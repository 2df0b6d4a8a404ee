use std::time::Duration;

use fastrand::Rng;
use serde_json::json;

use super::*;
use crate::plan::*;

const WEATHER: &str = r#"version = 1
name = "weather"
state_limit = "1GiB"

[[node]]
name = "readings"
op = "subscribe"
where = "temp > 20"
time = "date"
lateness = "5s"
idle = "never"

[[node]]
name = "hourly"
op = "window"
from = "readings"
key = "sensor.city"
window = { size = "1h", advance = "10m" }
aggregates = { n = "count(*)", mean = "avg(temp)" }

[[node]]
name = "top"
op = "sort"
from = "hourly"
by = ["n DESC", "city"]
limit = 3

[[node]]
name = "out"
op = "publish"
from = "top"
set = { kind = "summary" }
"#;

#[test]
fn a_file_is_written_as_a_person_wrote_it() {
    for text in [WEATHER.into(), format!("\u{feff}{}", WEATHER.replace('\n', "\r\n"))] {
        assert_eq!(Plan::from_toml(&text).unwrap().to_toml(), WEATHER);
    }
}

#[test]
fn mistakes_name_their_node_and_line() {
    let check = |old, new, expected: &str| {
        let error = Plan::from_toml(&WEATHER.replacen(old, new, 1)).unwrap_err().to_string();
        assert!(error.starts_with(expected), "{new} gave: {error}");
    };
    check("version = 1", "", "line 1: a pipeline file starts with `version = 1`");
    check("version = 1", "version = '1'", "line 1: expected `version = 1`");
    check("version = 1", "version = 2\nnew =", "line 1: this pipeline file has version 2,");
    check("state_limit", "state-limit", "line 3: unknown key `state-limit`; did you mean `state_");
    check("\"1GiB\"", "0", "line 3: `state_limit`: must be above zero");
    check("\"5s\"", "5", "node `readings`, line 10: `lateness`: expected a duration with a unit");
    check(
        "\"date\"",
        "[1]",
        "node `readings`, line 9: `time`: expected text, found a TOML integer",
    );
    check("\"date\"", "\"date", "node `readings`, line 9: ");
    check("mean =", "n =", "node `hourly`, line 19: duplicate key");
    check(
        "\"sort\"",
        "'srot'",
        "node `top`, line 23: unknown operator `srot`; did you mean `sort`",
    );
    check("op = \"sort\"", "", "node `top`, line 21: `op` is missing");
    check("name = \"top\"", "", "line 21: `name` is missing");
    check("window =", "windw =", "node `hourly`, line 18: unknown key `windw`; did you mean `wind");
    check("size =", "gap = '1s', size =", "node `hourly`, line 18: `window`: expected `{ size,");
    check("size =", "sise =", "node `hourly`, line 18: `window`: unknown key `sise`; did you mean");
    check("sensor.city", "a + b", "node `hourly`, line 17: `key`: `a + b` needs a name");
    check("limit = 3", "limit = -3", "node `top`, line 26: `limit`: expected a count");
    check("\"summary\"", "nan", "node `out`, line 32: `set`: the number is out of range");
    check("n DESC", "m DESC", "node `top`, line 25: `by`: there is no column `m` here");
    check(
        "aggregates = { n = \"count(*)\", mean = \"avg(temp)\" }",
        "[node.aggregates]\nn = 'count(*)'\nmean = 'avg(temp'",
        "node `hourly`, line 21: `aggregates.mean`: expected",
    );
}

#[test]
fn files_are_bounded() {
    let check = |text: String, expected| {
        let error = Plan::from_toml(&text).unwrap_err();
        assert!(error.to_string().contains(expected), "{error}");
        assert!(error.problems().len() <= MAX_PROBLEMS);
    };
    check(" ".repeat(MAX_FILE_BYTES + 1), "at most 4 MiB");
    check(sketch::toml(&["a peek"; 1001]), "1 to 1000 nodes, not 1001");
    check(sketch::toml(&["a peek"; 1000]), "an earlier node has this name");
    check(sketch::toml(&["a poke"; 1000]), "unknown operator");
    check(format!("version = 1\nname = {}", "[".repeat(100_000)), "line 2");
}

#[test]
fn damaged_files_are_read_or_refused() {
    let mut rng = Rng::with_seed(1);
    for _ in 0..2000 {
        let mut text = WEATHER.to_owned();
        let start = rng.usize(..text.len() - 8);
        let patch = *rng.choice(&["", "\"", "[", "{", "}", "\n", "é", ".", "=", "0"]).unwrap();
        text.replace_range(start..start + rng.usize(..8), patch);
        match Plan::from_toml(&text) {
            Ok(plan) => assert_eq!(Plan::from_toml(&plan.to_toml()), Ok(plan)),
            Err(error) => assert!(error.problems()[0].line.is_some(), "{error} in {text}"),
        }
    }
}

#[test]
fn plans_survive_their_files() {
    for seed in 0..2000 {
        let mut any = Any(Rng::with_seed(seed));
        let plan = Plan {
            name: any.text(),
            time_zone: any.maybe(Any::text),
            state_limit: any.maybe(|any| any.0.u64(..1 << 20) << any.0.u32(..=30)),
            nodes: any.few(|any| Node { name: any.text(), from: any.texts(), op: any.op() }),
        };
        let text = plan.to_toml();
        assert_eq!(File::parse(&text).and_then(|file| file.plan()), Ok(plan), "{seed}: {text}");
    }
}

struct Any(Rng);

impl Any {
    fn op(&mut self) -> Op {
        let (key, text, columns) = (self.texts(), self.text(), self.columns());
        let (option, flag, count) = (self.maybe(Self::text), self.0.bool(), self.0.u64(..));
        match self.0.u8(..20) {
            0 => Op::Subscribe {
                until: self.one_of([None, Some(Since::Ago(Duration::ZERO))]),
                filter: option,
                group: self.maybe(Self::text),
                key: self.maybe(Self::text),
                since: self.maybe(Self::duration).map(crate::plan::Since::Ago),
                clock: self.clock(),
            },
            1 => Op::Read {
                files: key.iter().map(Into::into).collect(),
                filter: option,
                input: self.input(),
                clock: self.clock(),
            },
            2 => Op::Filter { condition: text },
            3 => Op::Map { columns, keep: flag },
            4 => Op::FlatMap { value: text, split: option, into: self.text() },
            5 => Op::Peek,
            6 => Op::Limit { count },
            7 => Op::Union,
            8 => Op::Branch { cases: columns },
            9 => Op::Distinct { key, within: self.maybe(Self::duration) },
            10 => Op::Changes { key, value: text },
            11 => Op::Reduce { key, aggregates: columns },
            12 => Op::Window { key: columns, window: self.window(), aggregates: self.columns() },
            13 => Op::Sort {
                by: self.few(Self::order),
                limit: flag.then_some(count),
                window: self.maybe(Self::window),
            },
            14 => Op::Join(Join {
                sides: [self.side(), self.side()],
                within_us: [(); 2].map(|()| self.0.i64(-9..9) * 10_i64.pow(self.0.u32(..13))),
                condition: option,
                left: flag,
            }),
            15 => Op::Lookup { key, table_key: self.texts(), into: text, left: flag },
            16 => Op::Shed { key, rate: count, per: self.duration() },
            17 => {
                let set = columns.into_iter().map(|(name, _)| (name, self.json())).collect();
                Op::Publish { topic: option, set }
            }
            18 => {
                let format = self.one_of([Format::JsonLines, Format::Csv, Format::Table]);
                Op::Write { file: (text + self.one_of(["", ".csv"])).into(), format }
            }
            _ => Op::Code { kind: text.clone(), code: Some(text), at: None },
        }
    }

    fn clock(&mut self) -> Clock {
        let [lateness, idle, skew] = [(); 3].map(|()| self.maybe(Self::duration));
        let format = self.one_of(["", "excel", "%d.%m.%Y \"%H\""]).parse().ok();
        Clock {
            time: self.texts(),
            format,
            lateness,
            idle: self.one_of([idle, Some(Duration::MAX)]),
            skew,
            correct_for: lateness,
        }
    }

    fn input(&mut self) -> Input {
        let [format, records, encoding, delimiter, decimal_mark] =
            [(); 5].map(|()| self.maybe(Self::text));
        let (types, header_line) = (self.columns(), self.maybe(|any| any.0.u64(..9)));
        let no_header = self.0.bool();
        let skip_rows = self.maybe(|any| any.0.u64(..9));
        Input {
            format,
            records,
            types,
            encoding,
            delimiter,
            header_line,
            no_header,
            skip_rows,
            decimal_mark,
        }
    }

    fn side(&mut self) -> Side {
        Side { name: self.text(), key: self.texts(), time: self.maybe(Self::text) }
    }

    fn window(&mut self) -> Window {
        let (size, advance, rows) = (self.duration(), self.duration(), self.0.u64(..3));
        self.one_of([
            Window::Time { size, advance },
            Window::Time { size, advance: size },
            Window::Session { gap: size },
            Window::Rows { size: rows, advance: 2 },
            Window::RowSession { gap: rows },
            Window::Whole,
        ])
    }

    fn order(&mut self) -> Order {
        let value = self.one_of(["n", "desc", "a + asc", "n -- DESC", "'NULLS FIRST' "]).into();
        Order { value, descending: self.0.bool(), nulls_first: self.0.bool() }
    }

    fn json(&mut self) -> serde_json::Value {
        let nested = json!({ "z": [self.text(), true], self.text(): {} });
        self.one_of([json!(null), json!(u64::MAX), json!(-1), json!(1.0), json!(1e300), nested])
    }

    fn duration(&mut self) -> Duration {
        let unit_ns = self.one_of([1, 1_000, 1_000_000_007, 60_000_000_000, 86_400_000_000_000]);
        Duration::from_nanos(self.0.u64(..=3650) * unit_ns)
    }

    fn columns(&mut self) -> Columns {
        let mut columns = self.few(|any| {
            let (name, other) = (any.text(), any.text());
            (name.clone(), any.one_of([name, other]))
        });
        let mut seen = std::collections::HashSet::new();
        columns.retain(|(name, _)| seen.insert(name.clone()));
        columns
    }

    fn texts(&mut self) -> Vec<String> {
        self.few(Self::text)
    }

    fn text(&mut self) -> String {
        let pieces = ["z", "a", ".", "'", "\"\"\"", "\\", "\n", "\r\n", "\0", " #", "é", "'''"];
        self.few(|any| any.one_of(pieces)).concat()
    }

    fn one_of<T, const N: usize>(&mut self, choices: [T; N]) -> T {
        self.0.choice(choices).unwrap()
    }

    fn maybe<T>(&mut self, make: impl FnOnce(&mut Self) -> T) -> Option<T> {
        self.0.bool().then(|| make(self))
    }

    fn few<T>(&mut self, make: impl Fn(&mut Self) -> T) -> Vec<T> {
        (0..self.0.usize(..4)).map(|_| make(self)).collect()
    }
}
