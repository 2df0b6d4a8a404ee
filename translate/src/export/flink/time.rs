//! Reading and spelling times. The session's zone is UTC, and so is every `TIMESTAMP`.

use std::time::Duration;

use bfsiena_model::ast::{Expr, Operator};
use bfsiena_model::time::{DATE_DIGITS, Reading, zone_name};
use bfsiena_model::{EventRef, Program};
use jiff::Timestamp;
use jiff::tz::TimeZone;

use super::refusal::{Refusal, Result};
use super::relation::Precision;
use super::syntax::{bare, interval, millis, string};
use super::value::{Held, Type, Value};

const SECONDS: &str = "'yyyy-MM-dd HH:mm:ss'";
/// What group 1 of [`year_first`] matches.
const YEAR_FIRST: &str = "'uuuu[-][/][.]M[-][/][.]d[[''T''][''t''][ ]H:mm[:ss[.SSS][.SS][.S]]]'";

/// A pipeline's time zone.
#[derive(Clone)]
pub struct Zone {
    /// As Java knows it.
    pub id: String,
    rules: TimeZone,
}

impl Zone {
    pub fn named(name: Option<&str>) -> Result<Self> {
        let rules = bfsiena_model::time::zone(name.unwrap_or("UTC")).map_err(Refusal)?;
        Ok(Self { id: zone_name(&rules), rules })
    }

    /// The zone in which a cast reads.
    pub fn of(cast: &Expr, reading: &Reading) -> Result<Self> {
        if reading.format.is_some() {
            return Err(formats_refusal(cast));
        }
        Self::named(reading.zone.as_ref().map(zone_name).as_deref())
    }

    pub fn utc() -> Self {
        Self { id: "UTC".into(), rules: TimeZone::UTC }
    }

    pub fn is_utc(&self) -> bool {
        self.id == "UTC"
    }

    pub fn is_fixed(&self) -> bool {
        self.rules.to_fixed_offset().is_ok()
    }

    /// The offset by which the engine shifts windows that do not follow the zone's clocks.
    pub fn offset_ms(&self) -> i64 {
        i64::from(self.rules.to_offset(Timestamp::constant(1_577_836_800, 0)).seconds()) * 1_000
    }

    /// What the zone's clocks show at a time, in whole seconds.
    pub fn clocks_at(&self, time: &str) -> String {
        let local = format!("CONVERT_TZ(DATE_FORMAT({time}, {SECONDS}), 'UTC', {})", self.id());
        format!("CAST({local} AS TIMESTAMP(3))")
    }

    /// The first time at which the zone's clocks show this.
    pub fn time_at(&self, clocks: &str) -> String {
        let text = format!("DATE_FORMAT({clocks}, {SECONDS})");
        format!("CAST(TO_TIMESTAMP_LTZ({text}, {SECONDS}, {}) AS TIMESTAMP(3))", self.id())
    }

    /// The time that a value stands for, or null.
    ///
    /// A time that Flink cannot read as the engine does stops the job, rather than be left out.
    pub fn read(&self, value: &Value, precision: Precision) -> Value {
        let sql = match value.ty {
            Type::Time | Type::TimeText(Held::Computed | Held::Bound) => value.sql.clone(),
            Type::TimeText(Held::Read) => from_nanos(value, precision),
            Type::String => self.read_text(value, precision),
            Type::Int | Type::Wide => from_count(&value.clone().widened(&Type::Int), precision),
            Type::Float => from_float(value, precision),
            _ => return Value::null(Type::Time),
        };
        Value::new(Type::Time, sql)
    }

    /// The value as an event holds it, in which a time is RFC 3339 text.
    pub fn spelt(&self, value: Value) -> Value {
        let sql = match value.ty {
            Type::TimeText(Held::Bound) if !self.is_utc() => self.with_offset(&value.sql),
            Type::TimeText(Held::Read) => format!("({} || 'Z')", digits(&value.sql, "SSSSSSSSS")),
            Type::Time | Type::TimeText(_) => format!("({} || 'Z')", digits(&value.sql, "SSS")),
            _ => return value,
        };
        Value::new(Type::String, sql)
    }

    fn id(&self) -> String {
        string(&self.id)
    }

    fn read_text(&self, text: &Value, precision: Precision) -> String {
        let part = |group| format!("REGEXP_EXTRACT({text}, '{}', {group})", year_first(precision));
        let (local, day, zone) = (part(1), part(2), part(3));
        let time =
            format!("TO_TIMESTAMP_LTZ({local}, {YEAR_FIRST}, COALESCE({zone}, {}))", self.id());
        // Java would take 30 February for the month's last day. Every time has four digits.
        // `DAYOFMONTH` gives the next day for a time before 1970.
        let day_read = format!("DATE_FORMAT(TO_TIMESTAMP({local}, {YEAR_FIRST}), 'd')");
        let is_date = format!("CAST({day_read} AS INT) = CAST({day} AS INT)");
        let is_foreign = format!(r"({is_date}) IS NOT TRUE AND REGEXP({text}, '\d{{4}}')");
        unless(&is_foreign, text, &format!("CAST({time} AS TIMESTAMP(3))"))
    }

    fn with_offset(&self, time: &str) -> String {
        if self.is_fixed() {
            let local = format!("{time} + {}", interval(self.offset_ms()));
            return format!("({} || {})", digits(&local, "SSS"), self.id());
        }
        let whole = format!("CAST(DATE_FORMAT({time}, {SECONDS}) AS TIMESTAMP(3))");
        let offset = format!("TIMESTAMPDIFF(SECOND, {whole}, {})", self.clocks_at(time));
        let size = format!("TIMESTAMPADD(SECOND, ABS({offset}), TIMESTAMP '1970-01-01 00:00:00')");
        // RFC 3339 has no seconds in an offset.
        format!(
            "CASE WHEN {offset} = 0 OR MOD({offset}, 60) <> 0 THEN {} || 'Z' \
             ELSE {} || IF({offset} < 0, '-', '+') || DATE_FORMAT({size}, 'HH:mm') END",
            digits(time, "SSS"),
            digits(&format!("TIMESTAMPADD(SECOND, {offset}, {time})"), "SSS"),
        )
    }
}

pub fn literal(time: Timestamp) -> Result<Value> {
    if time.subsec_nanosecond() % 1_000_000 != 0 || TimeZone::UTC.to_datetime(time).year() < 1 {
        return Err(Refusal::of(time, "Flink counts in milliseconds, from the year 1"));
    }
    Ok(Value::new(Type::Time, format!("TIMESTAMP '{}'", time.strftime("%Y-%m-%d %H:%M:%S%.3f"))))
}

pub fn formats_refusal(what: impl std::fmt::Display) -> Refusal {
    Refusal::of(what, "Flink reads formats of times in another way")
        .hint("convert them first, with `bfsiena match TRUE --type COLUMN=time`")
}

/// A time with a constant number of seconds added or subtracted.
pub fn shifted(expr: &Expr, time: &Value, operator: Operator, seconds: &Expr) -> Result<Value> {
    let varies = seconds.contains(|node| matches!(node, Expr::Path(_) | Expr::Envelope(_)));
    let seconds = Program::new(seconds).value(EventRef::new(&[], None)).as_number();
    let seconds = seconds.filter(|_| !varies).map(|seconds| seconds.as_f64());
    let seconds = seconds.ok_or_else(|| Refusal::of(expr, "its interval must be a constant"))?;
    let size = millis(Duration::from_micros((seconds.abs() * 1e6).round() as u64))?;
    let is_earlier = (seconds < 0.0) != (operator == Operator::Subtract);
    let sql = format!("({time} + {})", interval(if is_earlier { -size } else { size }));
    Ok(if time.ty == Type::Time { Value::new(Type::Time, sql) } else { Value::null(Type::Time) })
}

/// `TIMESTAMPDIFF` would cut the fraction, and overflow after 68 years.
pub fn seconds_between(from: &Value, to: &Value) -> Value {
    let [from, to] = [from, to].map(|time| {
        format!(
            "(UNIX_TIMESTAMP(DATE_FORMAT({time}, {SECONDS})) * 1000 \
             + CAST(DATE_FORMAT({time}, 'SSS') AS INT))"
        )
    });
    Value::new(Type::Float, format!("(CAST({to} - {from} AS DOUBLE) / 1E3)"))
}

/// The spellings that start with the year. Its groups are the local time, the day and the zone.
fn year_first(precision: Precision) -> String {
    let finer = if precision == Precision::Exact { "0" } else { r"\d" };
    let time = r"[Tt ](?:[01]?\d|2[0-3]):\d\d(?::\d\d(?:\.\d{1,3})?)?";
    let offset = r"(?<=:\d\d|:\d\d |\.\d{1,9} ?)[+-]\d\d(?::?\d\d)?";
    let local = format!(r"\d{{4}}[-/.]\d\d?[-/.](\d\d?)(?:{time})?");
    format!(r"^({local})(?:(?<=\.\d{{3}}){finer}+)? ?(Z|UTC|GMT|{offset})?$")
}

/// The date and the time of day, with no zeros at the end of the fraction.
fn digits(time: &str, fraction: &str) -> String {
    format!(
        r"REGEXP_REPLACE(DATE_FORMAT({time}, 'yyyy-MM-dd''T''HH:mm:ss.{fraction}'), '\.?0*$', '')"
    )
}

fn from_nanos(time: &Value, precision: Precision) -> String {
    let millis = format!("CAST({time} AS TIMESTAMP(3))");
    match precision {
        Precision::Floored => millis,
        Precision::Exact => {
            unless(&format!("DATE_FORMAT({time}, 'SSSSSSSSS') NOT LIKE '%000000'"), time, &millis)
        }
    }
}

/// A count's size gives its unit.
fn from_count(count: &Value, precision: Precision) -> String {
    let (micros, nanos) = (divided(count, 1_000, precision), divided(count, 1_000_000, precision));
    let time = format!(
        "CASE WHEN ABS({count}) < 100000000000 THEN {} WHEN ABS({count}) < 100000000000000 THEN {} \
         WHEN ABS({count}) < 100000000000000000 THEN {micros} ELSE {nanos} END",
        from_millis(&format!("{count} * CAST(1000 AS BIGINT)")),
        from_millis(&count.sql),
    );
    unless(&is_like_date(count), count, &time)
}

fn from_float(count: &Value, precision: Precision) -> String {
    let unit_us = format!(
        "CASE WHEN ABS({count}) < 1E11 THEN 1E6 WHEN ABS({count}) < 1E14 THEN 1E3 \
         WHEN ABS({count}) < 1E17 THEN 1E0 ELSE 1E-3 END"
    );
    let micros = Value::new(Type::Int, format!("CAST(ROUND({count} * {unit_us}, 0) AS BIGINT)"));
    let is_date = format!("{count} = FLOOR({count}) AND ({})", is_like_date(count));
    unless(&is_date, count, &divided(&micros, 1_000, precision))
}

/// Whether the engine takes a number for digits that spell a date.
fn is_like_date(count: &Value) -> String {
    let ranges = DATE_DIGITS.map(|it| format!("{count} BETWEEN {} AND {}", it.start, it.end - 1));
    ranges.join(" OR ")
}

/// A count of units of which `per_ms` make a millisecond.
fn divided(count: &Value, per_ms: u32, precision: Precision) -> String {
    // Division cuts toward zero, which rounds down only what is above it.
    let comparison = if precision == Precision::Exact { "<>" } else { "<" };
    let is_cut = format!("MOD({count}, {per_ms}) {comparison} 0");
    unless(&is_cut, count, &from_millis(&format!("{count} / {per_ms}")))
}

fn from_millis(millis: &str) -> String {
    format!("CAST(TO_TIMESTAMP_LTZ({millis}, 3) AS TIMESTAMP(3))")
}

/// `time`, but where `is_misread` the job fails, by a cast that cannot succeed: SQL has no other
/// way to raise an error. No branch is left out, as a null of this type crashes Flink's planner.
fn unless(is_misread: &str, source: &Value, time: &str) -> String {
    let message =
        format!("'this job cannot read the time ' || CAST({} AS STRING)", bare(&source.sql));
    format!("CASE WHEN {is_misread} THEN CAST({message} AS TIMESTAMP(3)) ELSE {time} END")
}
