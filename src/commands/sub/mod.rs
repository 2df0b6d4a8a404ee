//! `bfsiena sub`: the events that match, on stdout.

mod follow;
mod print;
mod reload;
mod selection;
mod silence;

use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use bfsiena_client::sampler::Sampler;
use bfsiena_client::{Client, Error, Event, Filter, OnSlow, Ready, Subscribe};
use bfsiena_model::survey::Expectations;
use bfsiena_server::units::parse_duration;
use bfsiena_stream::plan::Since;
use clap::builder::{PossibleValuesParser, TypedValueParser};

use self::follow::{Follower, Until};
use self::print::{PrintArgs, Printer};
use self::reload::FilterFile;
use self::selection::{Selection, parse_path};
use self::silence::Silence;
use crate::connect::{self, ConnectArgs};
use crate::exit::{Outcome, Stopped};
use crate::filters::{self, NumberedFilter};
use crate::lookout::Lookout;
use crate::plain::plain;
use crate::runtime::{self, Workers};
use crate::stderr;

const GROUP_MAX_FAILURES: u32 = 5;

const USAGE: &str = "bfsiena sub [OPTIONS] <FILTER>
       bfsiena sub [OPTIONS] --filters <FILE>";

const EXAMPLES: &str = r#"Examples:
  bfsiena sub "city = 'Lund' AND temp > 21"
  bfsiena sub "level = 'error'" --since 10m
  bfsiena sub 'px > 100' --snapshot
  bfsiena sub TRUE --snapshot --until-live > latest.jsonl
  bfsiena sub TRUE --count 10 --envelope
  bfsiena sub 'properties.mag >= 4' --select id,properties.place --until-idle 5s
  bfsiena sub -b 127.0.0.1:4050,127.0.0.1:4060 --filters alerts.txt
  bfsiena sub 'price > 0' --on-slow latest --key symbol | ./dashboard
  bfsiena sub "kind = 'order'" --group billing --key customer
  bfsiena sub "level = 'error'" --durable audit
  bfsiena sub "op = 'ping'" --reply '{"pong": true}'

Once it has printed `ready` on stderr, every matching event published anywhere arrives, or a line
that starts with `gap` says otherwise. If the connection is lost, it resumes where it was.

Exit status: 0 done, also after SIGINT or SIGTERM; 1 failed; 2 bad option or filter, or
the group refused it; 3 there was a gap."#;

/// Subscribe, and print the events that match as JSON Lines
#[derive(clap::Args)]
#[command(override_usage = USAGE, after_help = EXAMPLES)]
#[command(group = clap::ArgGroup::new("named").multiple(true).args(["group", "durable"]))]
pub struct Args {
    /// A condition in SQL, such as "price < 10 AND symbol IN ('A', 'B')"; TRUE matches every event
    #[arg(required_unless_present = "filters", conflicts_with = "filters")]
    filter: Option<String>,

    /// Read one filter from each line, again at SIGHUP, and print each match as
    /// {"filter": LINE, "event": {...}}
    #[arg(long, value_name = "FILE")]
    filters: Option<PathBuf>,

    /// Begin with history: a duration such as 10m, or a time, in UTC unless it names a zone
    #[arg(long, value_name = "WHEN")]
    since: Option<Since>,

    /// Begin with the latest event for each key, and tell on stderr of keys that leave the filter
    #[arg(long, conflicts_with_all = ["filters", "since", "named", "datagrams"])]
    snapshot: bool,

    #[command(flatten)]
    until: Until,

    /// If stdout is too slow: hold publishers back, skip with a gap, or keep the newest of each key
    #[arg(long, value_name = "POLICY", default_value = "wait", value_parser = on_slow_parser())]
    on_slow: OnSlow,

    /// Share the events with the other members of this group, at any broker
    #[arg(long, value_name = "NAME", conflicts_with = "filters")]
    group: Option<String>,

    /// Keep the position at the broker under this name, and go on from it; printing acknowledges
    #[arg(long, value_name = "NAME", conflicts_with_all = ["filters", "on_slow"])]
    durable: Option<String>,

    /// Publish an event as $dead/NAME after this many members died with it [default: 5 in a group]
    #[arg(long, value_name = "N", requires = "durable")]
    max_failures: Option<u32>,

    /// Give the group or durable subscription this filter and key, if it has others
    #[arg(long, requires = "named")]
    replace: bool,

    /// The attribute by which --group divides events and --on-slow latest keeps them
    #[arg(long, value_name = "ATTR", required_if_eq("on_slow", "latest"))]
    #[arg(value_parser = |arg: &str| parse_path(arg).map(|_| arg.to_owned()))]
    key: Option<String>,

    /// Take the last hop by unreliable datagrams, on quic:// only; a lost one is a gap
    #[arg(long, conflicts_with = "named")]
    datagrams: bool,

    /// Answer every request that is printed with this JSON object
    #[arg(long, value_name = "JSON")]
    reply: Option<Event>,

    /// How long to wait for a silent broker before saying `ready partial`
    #[arg(long, value_name = "DURATION", default_value = "5s", value_parser = parse_duration)]
    deadline: Duration,

    #[command(flatten)]
    print: PrintArgs,

    #[command(flatten)]
    connect: ConnectArgs,
}

pub fn run(args: Args) -> Outcome {
    if args.key.is_some() && !args.is_member() && args.on_slow != OnSlow::Latest {
        return Err(Stopped::usage("--key has no effect without --group or --on-slow latest"));
    }
    let wanted = match &args.filters {
        Some(path) => Wanted::Set(filters::read_set(path)?),
        None => Wanted::One(filters::parse(args.filter.as_deref().unwrap_or_default())?),
    };
    // Writing to stdout may block for ever, and the client must still send its heartbeats.
    runtime::block_on(Workers::One, subscribe(args, wanted))
}

impl Args {
    /// Looks for the attributes that the options name, and at the text that the filters order.
    fn lookout(&self, wanted: &Wanted) -> Lookout {
        let key = self.key.as_deref().and_then(|key| parse_path(key).ok());
        let mut expectations = Expectations::default();
        for path in self.print.select.iter().flat_map(Selection::paths).chain(&key) {
            expectations.add_path(path);
        }
        match wanted {
            Wanted::One(filter) => expectations.add_passed(filter.expr()),
            Wanted::Set(set) => set.iter().for_each(|it| expectations.add_passed(it.filter.expr())),
        }
        Lookout::new(&expectations, "event that came")
    }

    fn is_member(&self) -> bool {
        self.group.is_some() || self.durable.is_some()
    }
}

enum Wanted {
    One(Filter),
    Set(Vec<NumberedFilter>),
}

impl Wanted {
    fn sampler(&self, client: &Client, since: SystemTime) -> Option<Sampler> {
        match self {
            Self::One(filter) => Sampler::new(client, [filter], since),
            Self::Set(set) => Sampler::new(client, set.iter().map(|f| &f.filter), since),
        }
    }

    fn subscribe(self, client: &Client) -> Subscribe {
        match self {
            Self::One(filter) => client.subscribe(filter),
            Self::Set(set) => client.subscribe_set(set.into_iter().map(|f| (f.line, f.filter))),
        }
    }
}

async fn subscribe(args: Args, wanted: Wanted) -> Outcome {
    let client = args.connect.client().await?;
    let file = match (&args.filters, &wanted) {
        (Some(path), Wanted::Set(set)) => FilterFile::new(path, set),
        _ => None,
    };
    let start = args.since.map_or_else(SystemTime::now, Since::time);
    let sampler =
        wanted.sampler(&client, if args.snapshot { SystemTime::UNIX_EPOCH } else { start });
    let lookout = args.lookout(&wanted);
    let mut subscribe = wanted.subscribe(&client).on_slow(args.on_slow).deadline(args.deadline);
    if let Some(key) = &args.key {
        subscribe = subscribe.key(key);
    }
    subscribe = match (&args.group, &args.durable) {
        (None, None) => subscribe,
        (Some(name), None) => subscribe.group(name),
        (None, Some(name)) => subscribe.durable(name),
        // The members of a group share one position, whatever each calls itself.
        (Some(name), Some(_)) => subscribe.durable(name).max_failures(GROUP_MAX_FAILURES),
    };
    if let Some(failures) = args.max_failures {
        subscribe = subscribe.max_failures(failures);
    }
    if let Some(since) = args.since {
        subscribe = subscribe.since(since.time());
    }
    if args.snapshot {
        subscribe = subscribe.snapshot();
    }
    if args.replace {
        subscribe = subscribe.replace();
    }
    if args.datagrams {
        subscribe = subscribe.datagrams();
    }
    let subscription = subscribe.await.map_err(|error| match error {
        Error::Refused { reason, .. } => Stopped::usage(plain(&reason)),
        error => error.into(),
    })?;
    let (signals, changes) = (runtime::catch_signals()?, client.state_changes());
    if let Some(file) = file {
        file.reload_on_hangup(subscription.filters())?;
    }
    announce(subscription.ready())?;

    let is_member = args.is_member();
    let printer = Printer::new(args.print);
    let mut follower = Follower::new(client, subscription, args.until, printer, lookout);
    if let Some(sampler) = sampler {
        follower = follower.explaining(Silence::watch(sampler));
    }
    if is_member {
        follower = follower.in_group();
    }
    if args.durable.is_some() {
        follower = follower.acknowledging();
    }
    if args.since.is_some() || args.durable.is_some() {
        follower = follower.with_history();
    }
    if let Some(reply) = args.reply {
        follower = follower.replying(reply);
    }
    follower.follow(changes, signals).await
}

fn announce(Ready { unanswered, rejected, .. }: &Ready) -> Result<(), Stopped> {
    for (line, error) in rejected {
        stderr::error(format_args!("line {line}: {error}"));
    }
    if !rejected.is_empty() {
        return Err(Stopped::usage("the broker did not take every filter"));
    }
    stderr::line(connect::ready(unanswered));
    Ok(())
}

fn on_slow_parser() -> impl TypedValueParser<Value = OnSlow> {
    PossibleValuesParser::new(["wait", "drop", "latest"]).map(|name| match name.as_str() {
        "drop" => OnSlow::Drop,
        "latest" => OnSlow::Latest,
        _ => OnSlow::Wait,
    })
}
