//! `bfsiena pub`: events from files, stdin or the command line, to a broker.

mod amend;
mod clock;
mod id;
mod pace;
mod source;

use std::path::PathBuf;
use std::time::Duration;

use bfsiena_client::{Client, Error, Event, EventError, Filter};
use bfsiena_model::{AttributePath, EventRef};
use bfsiena_server::units::parse_duration;

use self::amend::{Amender, Setting};
use self::clock::Clock;
use self::id::IdAttribute;
use self::pace::Pace;
use self::source::{Batch, Source};
use crate::connect::{self, ConnectArgs};
use crate::exit::{Finished, Outcome, Stopped};
use crate::input::{self, InputArgs, Place};
use crate::runtime::{self, Workers};
use crate::{filters, stderr};

/// How long a lost connection may take to come back.
const GIVE_UP_AFTER: Duration = Duration::from_secs(30);

const EXAMPLES: &str = r#"Examples:
  bfsiena pub -e '{"city": "Lund", "temp": 23.5}'
  bfsiena pub -b 127.0.0.1:4060 --rate 100 weather.csv
  bfsiena pub --set kind=flight --advertise "kind = 'flight'" flights.json.gz
  bfsiena pub --id order_id orders.csv
  bfsiena pub --time date --lateness 10m flights.json.gz
  tail -f app.log | bfsiena pub --format lines --topic logs --no-wait

It ends when the broker has confirmed every event. If the connection is lost, it tries for 30 s and
sends again what was not confirmed.

Exit status: 0 done; 1 failed or interrupted; 2 bad option or filter; 3 rows were rejected."#;

/// Publish events from files, stdin or the command line
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// JSON, JSON Lines, GeoJSON, CSV or TSV, perhaps compressed; - is stdin, as is none without -e
    #[arg(value_name = "FILE")]
    files: Vec<PathBuf>,

    /// Publish this JSON object, before any file; may be repeated
    #[arg(short, long = "event", value_name = "JSON")]
    events: Vec<Event>,

    /// Publish at most this many events a second
    #[arg(long, value_name = "N")]
    rate: Option<Pace>,

    /// Declare a filter that the events satisfy, and reject those that do not
    #[arg(long, value_name = "FILTER")]
    advertise: Option<String>,

    /// Add or replace an attribute in every event; VALUE is JSON, or else text; may be repeated
    #[arg(long = "set", value_name = "ATTR=VALUE")]
    settings: Vec<Setting>,

    /// Set $topic on every event
    #[arg(long)]
    topic: Option<String>,

    /// Give each event the id in this attribute; the broker confirms and drops an event whose id
    /// this user has published there lately
    #[arg(long, value_name = "ATTR")]
    id: Option<IdAttribute>,

    /// Have each event leave snapshots after this long
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    ttl: Option<Duration>,

    /// Have each event remove its key from snapshots
    #[arg(long, conflicts_with = "ttl")]
    delete: bool,

    /// Declare watermarks from the times in this attribute, for queries and pipelines
    #[arg(long, value_name = "ATTR", value_parser = AttributePath::parse)]
    time: Option<AttributePath>,

    /// How far an event's time may lie behind the greatest so far without being late
    #[arg(long, value_name = "DURATION", default_value = "0s", value_parser = parse_duration)]
    #[arg(requires = "time")]
    lateness: Duration,

    /// Never be held back by a slow subscriber, which gets a gap instead
    #[arg(long)]
    no_wait: bool,

    #[command(flatten)]
    connect: ConnectArgs,

    #[command(flatten)]
    input: InputArgs,
}

impl Args {
    /// An empty event with the envelope that the options ask for, if they ask for any.
    fn envelope(&self) -> Result<Option<Event>, EventError> {
        let mut event = Event::from_json("{}")?;
        if self.delete {
            event = event.to_deletion()?;
        }
        if let Some(ttl) = self.ttl {
            event = event.with_ttl(ttl)?;
        }
        if let Some(topic) = &self.topic {
            event = event.with_topic(topic)?;
        }
        Ok(Some(event).filter(|event| event.view().envelope().iter().next().is_some()))
    }
}

pub fn run(args: Args) -> Outcome {
    let advertisement = args.advertise.as_deref().map(filters::parse).transpose()?;
    input::check_files(&args.files)?;
    runtime::block_on(Workers::None, publish(args, advertisement))
}

async fn publish(args: Args, advertisement: Option<Filter>) -> Outcome {
    let envelope = args.envelope().map_err(Stopped::usage)?;
    let amender = Amender::new(args.settings, envelope, args.id);
    let connect = args.connect.client().reconnect_for(GIVE_UP_AFTER);
    let client = if args.no_wait { connect.no_wait() } else { connect }.await?;
    if let Some(filter) = advertisement {
        client.advertise(filter).await?;
    }
    let mut signals = runtime::catch_signals()?;
    let times = args.input.times();
    let clock = args.time.map(|time| Clock::new(client.clone(), time, args.lateness, times));
    let source = Source::start(args.events, args.files, args.input, amender)?;
    let mut publisher =
        Publisher { client, pace: args.rate, clock, published: 0, has_rejected: false };

    let connection = watch_connection(publisher.client.clone());
    let work = async {
        let read = signals.interruptible(publisher.publish_all(source)).await;
        // What came before a signal or an unreadable file is still seen through.
        let flushed = signals.interruptible(publisher.finish()).await;
        let count = publisher.published;
        match (read, flushed) {
            (_, None) => Err(Stopped::failed("interrupted; the last events may not be confirmed")),
            (_, Some(Err(stopped))) => Err(stopped),
            (None, _) => Err(Stopped::failed(format_args!("interrupted; {count} confirmed"))),
            (Some(Ok(_)), _) if publisher.has_rejected => Ok(Finished::WithLoss),
            (Some(outcome), _) => outcome,
        }
    };
    tokio::select! {
        biased;
        outcome = work => outcome,
        stopped = connection => Err(stopped),
    }
}

/// Reports on the connection until the client gives up, which a silent pipe must not hide.
async fn watch_connection(client: Client) -> Stopped {
    let mut changes = client.state_changes();
    while let Some(state) = changes.next().await {
        connect::report(&state);
    }
    client.flush().await.map_or_else(failure, |()| gave_up("every event so far was confirmed"))
}

struct Publisher {
    client: Client,
    pace: Option<Pace>,
    clock: Option<Clock>,
    published: u64,
    has_rejected: bool,
}

impl Publisher {
    async fn publish_all(&mut self, mut source: Source) -> Outcome {
        while let Some(batch) = source.next().await {
            self.publish(&batch).await.map_err(failure)?;
        }
        source.finish()
    }

    async fn publish(&mut self, batch: &Batch) -> Result<(), Error> {
        for (event, place) in batch.events() {
            if let Some(pace) = &mut self.pace {
                if let Some(clock) = &mut self.clock {
                    clock.pause_until(pace.due()).await?;
                }
                pace.wait().await;
            }
            self.publish_one(event, place).await?;
        }
        if let Some(clock) = &mut self.clock { clock.declare().await } else { Ok(()) }
    }

    async fn publish_one(&mut self, event: EventRef<'_>, place: Place<'_>) -> Result<(), Error> {
        let time_us = match &mut self.clock {
            Some(clock) => clock.prepare(event, place).await?,
            None => None,
        };
        match self.client.publish(&event).await {
            Ok(()) => self.published += 1,
            Err(Error::NotAdvertised) => {
                self.has_rejected = true;
                crate::rejected::row(format_args!("{place}: it does not match --advertise"));
                return Ok(());
            }
            Err(error @ Error::Forbidden { .. }) => {
                self.has_rejected = true;
                crate::rejected::row(format_args!(
                    "{place}: {}",
                    crate::plain::plain(&error.to_string())
                ));
                return Ok(());
            }
            Err(error) => return Err(error),
        }
        if let Some((clock, time_us)) = self.clock.as_mut().zip(time_us) {
            clock.advance(time_us);
        }
        Ok(())
    }

    async fn finish(&mut self) -> Result<(), Stopped> {
        if let Some(clock) = self.clock.take() {
            clock.withdraw().await.map_err(failure)?;
        }
        match self.client.flush().await {
            Err(error @ Error::Rejected { .. }) => {
                self.has_rejected = true;
                stderr::line(format_args!("rejected: {error}"));
                Ok(())
            }
            flushed => flushed.map_err(failure),
        }
    }
}

fn failure(error: Error) -> Stopped {
    match error {
        Error::Disconnected { reason, unconfirmed, .. } => {
            gave_up(&format!("{reason}; unconfirmed events: {unconfirmed}"))
        }
        error => error.into(),
    }
}

fn gave_up(detail: &str) -> Stopped {
    Stopped::failed(format_args!("gave up after {GIVE_UP_AFTER:?} without a broker: {detail}"))
}
