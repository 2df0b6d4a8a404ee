//! The options that go with a query, wherever one is taken.

use std::time::Duration;

use bfsiena_stream::plan::{Input, Op, Since};
use bfsiena_stream::units::parse_duration;
use bfsiena_stream::{Binding, Plan};
use serde_json::Value;

use crate::exit::Stopped;
use crate::{filters, stderr};

#[derive(Default, PartialEq, clap::Args)]
#[command(next_help_heading = "Query options")]
pub struct SqlArgs {
    /// Begin with history: a duration such as 10m, or a time, in --time-zone unless it names a zone
    #[arg(long, value_name = "WHEN")]
    since: Option<Since>,

    /// With --since: read history alone, up to this time or duration ago, or now, and then end
    #[arg(long, value_name = "WHEN", requires = "since")]
    until: Option<Since>,

    /// How long late events still correct a window's rows [default: 10m on a live source without --lateness]
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    correct_for: Option<Duration>,

    /// How far out of order events may be [default: 5s on a live source; any order in a file]
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    lateness: Option<Duration>,

    /// The silence after which the wall clock closes open windows, or never [default: 10s]
    #[arg(long, value_name = "DURATION", value_parser = parse_idle)]
    idle: Option<Duration>,

    /// How far beyond the wall clock an event's time may lie [default: 5m]
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    skew: Option<Duration>,

    /// Share the events with the other members of this group, at any broker
    #[arg(long, value_name = "NAME")]
    group: Option<String>,

    /// The attribute by which --group divides events
    #[arg(long, value_name = "ATTR", requires = "group")]
    key: Option<String>,

    /// Add or replace an attribute in each published row; VALUE is JSON, or else text; may be repeated
    #[arg(long = "set", value_name = "ATTR=VALUE", value_parser = parse_setting)]
    settings: Vec<(String, Value)>,

    /// Set $topic on each published row [default: the pipeline's name]
    #[arg(long)]
    topic: Option<String>,
}

impl SqlArgs {
    /// A binding that subscribes and publishes.
    pub fn binding(self) -> Binding {
        let Self { since, until, correct_for, lateness, idle, skew, group, key, settings, topic } =
            self;
        // Of two settings for one attribute, the later counts.
        let set = settings.into_iter().collect::<serde_json::Map<_, _>>().into_iter().collect();
        Binding {
            files: Vec::new(),
            input: Input::default(),
            group,
            key,
            since,
            until,
            correct_for,
            lateness,
            idle,
            skew,
            time_zone: None,
            results: Op::Publish { topic, set },
            late: None,
        }
    }

    /// Whether it says how to publish.
    pub fn amends(&self) -> bool {
        !self.settings.is_empty() || self.topic.is_some()
    }
}

pub fn plan(sql: &str, binding: Binding) -> Result<Plan, Stopped> {
    let (plan, warnings) = Plan::from_sql_with_warnings(sql).map_err(filters::refusal)?;
    warnings.iter().for_each(|warning| stderr::line(warning.render()));
    binding.bind(plan).map_err(Stopped::Usage)
}

fn parse_idle(arg: &str) -> Result<Duration, String> {
    match arg {
        "never" => Ok(Duration::MAX),
        _ => parse_duration(arg).map_err(|error| format!("{error}, or never")),
    }
}

fn parse_setting(arg: &str) -> Result<(String, Value), &'static str> {
    let parts = arg.split_once('=').filter(|(name, _)| !name.is_empty());
    let (name, value) = parts.ok_or("expected ATTR=VALUE, such as kind=summary or floor=3")?;
    Ok((name.into(), serde_json::from_str(value).unwrap_or_else(|_| value.into())))
}
