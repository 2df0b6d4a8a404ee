//! How events and notices are written.

use bfsiena_client::{Event, GapCause, Message, Notice, Value};
use jiff::Timestamp;
use serde_json::json;

use super::selection::Selection;
use crate::exit::Stopped;
use crate::output::Output;
use crate::plain::plain;
use crate::stderr;

const ENVELOPE_NAMES: [&str; 4] = ["$time", "$publisher", "$user", "$topic"];

#[derive(clap::Args)]
pub struct PrintArgs {
    /// Print only these attributes or paths
    #[arg(long, value_name = "A,B")]
    select: Option<Selection>,

    /// Add $time, $publisher and any $topic to each event
    #[arg(long)]
    envelope: bool,

    /// Put notices on stdout too, as {"$notice": KIND, ...} in their place among the events
    #[arg(long)]
    notices: bool,
}

pub struct Printer {
    args: PrintArgs,
    output: Output,
}

impl Printer {
    pub fn new(args: PrintArgs) -> Self {
        Self { args, output: Output::stdout() }
    }

    /// Prints a line, or in a set one for each filter that matched.
    pub fn event(&mut self, message: &Message) -> Result<(), Stopped> {
        let Self { args, output } = self;
        let write = |json: &mut Vec<u8>| match (&args.select, args.envelope) {
            (None, false) => message.attributes().write_json(json),
            (None, true) => write_with_envelope(message.attributes().iter(), message, json),
            (Some(selection), false) => write_object(selection.of(message), json),
            (Some(selection), true) => write_with_envelope(selection.of(message), message, json),
        };
        match message.filters() {
            [] => output.line(write),
            lines => lines.iter().try_for_each(|&line| output.matched(line, write)),
        }
    }

    pub fn notice(&mut self, notice: &Notice) -> Result<(), Stopped> {
        if self.args.notices {
            self.output.line(|json| json.extend(to_json(notice).to_string().bytes()))?;
        }
        // Where both streams go to one place, the notice stays behind the events before it.
        self.output.flush()?;
        stderr::line(plain(&notice.to_string()));
        Ok(())
    }

    pub fn flush(&mut self) -> Result<(), Stopped> {
        self.output.flush()
    }
}

fn write_with_envelope<'a>(
    attributes: impl Iterator<Item = (&'a str, Value<'a>)>,
    event: &Event,
    json: &mut Vec<u8>,
) {
    let time = event.time().and_then(|time| Timestamp::try_from(time).ok());
    let time = time.map(|time| format!("{time:.6}"));
    let publisher = event.publisher().map(|id| id.to_string());
    let values = [time.as_deref(), publisher.as_deref(), event.user(), event.topic()];
    let envelope = (ENVELOPE_NAMES.into_iter().zip(values))
        .filter_map(|(name, text)| Some((name, Value::String(text?))));
    // An attribute must not be able to pass for what the broker vouches for.
    let attributes = attributes
        .filter_map(|(name, value)| (!ENVELOPE_NAMES.contains(&name)).then_some((name, value)));
    write_object(attributes.chain(envelope), json);
}

fn write_object<'a>(entries: impl Iterator<Item = (&'a str, Value<'a>)>, json: &mut Vec<u8>) {
    json.push(b'{');
    for (index, (name, value)) in entries.enumerate() {
        if index > 0 {
            json.push(b',');
        }
        Value::String(name).write_json(json);
        json.push(b':');
        value.write_json(json);
    }
    json.push(b'}');
}

fn to_json(notice: &Notice) -> serde_json::Value {
    match notice {
        Notice::Gap(gap) => {
            let cause = match gap.cause {
                GapCause::Evicted => "evicted",
                GapCause::BrokerLost => "broker-lost",
                GapCause::DatagramLost => "datagram-lost",
                GapCause::Slow => "slow",
                GapCause::MemberLost => "member-lost",
                GapCause::GroupInterrupted => "group-interrupted",
                _ => "other",
            };
            json!({ "$notice": "gap", "cause": cause, "broker": gap.broker, "missed": gap.missed })
        }
        Notice::Unreachable { broker, .. } => json!({ "$notice": "unreachable", "broker": broker }),
        Notice::Reachable { broker, .. } => json!({ "$notice": "reachable", "broker": broker }),
        Notice::Unoffered => json!({ "$notice": "unoffered" }),
        Notice::Assigned { slots, .. } => json!({ "$notice": "assigned", "slots": slots }),
        Notice::Replaced { filter, .. } => json!({ "$notice": "replaced", "filter": filter }),
        Notice::Failed { reason, .. } => json!({ "$notice": "failed", "reason": reason }),
        other => json!({ "$notice": "other", "message": other.to_string() }),
    }
}
