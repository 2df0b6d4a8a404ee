//! `bfsiena sub`: the events that match, on stdout.

mod follow;
mod jobs;
mod print;
mod reload;
mod room;
mod selection;
mod silence;

use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use bfsiena_client::sampler::Sampler;
use bfsiena_client::{Client, Error, Event, Filter, OnSlow, Ready, Subscribe, inspect};
use bfsiena_model::survey::Expectations;
use bfsiena_server::units::parse_duration;
use bfsiena_stream::plan::Since;
use clap::builder::{PossibleValuesParser, TypedValueParser};

use self::follow::{Follower, Until};
use self::jobs::{JobArgs, Jobs};
use self::print::{PrintArgs, Printer};
use self::reload::FilterFile;
use self::selection::{Selection, parse_path};
use self::silence::Silence;
use crate::connect::{self, ConnectArgs};
use crate::exit::{Outcome, Stopped};
use crate::filters::{self, NumberedFilter};
use crate::lookout::Lookout;
use crate::output::Output;
use crate::plain::plain;
use crate::runtime::{self, Workers};
use crate::stderr;

const GROUP_MAX_FAILURES: u32 = 5;

const USAGE: &str = "bfsiena sub [OPTIONS] <FILTER>
       bfsiena sub [OPTIONS] --filters <FILE>
       bfsiena sub [OPTIONS] --durable <NAME>";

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
  bfsiena sub --durable alerts --filters rules.txt --key user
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
    #[arg(required_unless_present_any = ["filters", "durable"], conflicts_with = "filters")]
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

    /// If stdout is too slow: keep a backlog, skip with a gap, or keep the newest of each key
    #[arg(long, value_name = "POLICY", default_value = "wait", value_parser = on_slow_parser())]
    on_slow: OnSlow,

    /// Share the events with the other members of this group, at any broker
    #[arg(long, value_name = "NAME")]
    group: Option<String>,

    /// Keep a backlog at the broker under this name, and share it with its other members; printing
    /// acknowledges. Without a filter, join the set of this name as it is
    #[arg(long, value_name = "NAME", conflicts_with = "on_slow")]
    durable: Option<String>,

    #[command(flatten)]
    jobs: JobArgs,

    /// Make a job a dead letter once it has failed this often [default: 5 in a group]
    #[arg(long, value_name = "N", requires = "durable")]
    max_failures: Option<u32>,

    /// Give the group or durable subscription this filter and key, if it has others
    #[arg(long, requires = "named")]
    replace: bool,

    /// The attribute by which --group and --durable divide events, and --on-slow latest keeps them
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
        return Err(Stopped::usage(
            "--key has no effect without --group, --durable or --on-slow latest",
        ));
    }
    if args.group.is_some() && args.durable.is_none() && args.filters.is_some() {
        return Err(Stopped::usage(
            "--group cannot be used with --filters, unless it is --durable",
        ));
    }
    let wanted = match (&args.filter, &args.filters) {
        (Some(filter), _) => Wanted::One(filters::parse(filter)?),
        (None, Some(path)) => Wanted::Set(filters::read_set(path)?),
        (None, None) if args.replace => {
            return Err(Stopped::usage("--replace needs a FILTER or --filters"));
        }
        (None, None) => Wanted::Set(Vec::new()),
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

    /// The members of a group share one durable subscription, whatever each calls itself.
    fn durable_name(&self) -> Option<&str> {
        self.durable.as_ref().map(|own| self.group.as_ref().unwrap_or(own).as_str())
    }

    fn is_member(&self) -> bool {
        self.group.is_some() || self.durable.is_some()
    }
}

enum Wanted {
    One(Filter),
    /// It is empty if a durable set is to be joined as it is.
    Set(Vec<NumberedFilter>),
}

impl Wanted {
    fn sampler(&self, client: &Client, since: SystemTime) -> Option<Sampler> {
        match self {
            Self::One(filter) => Sampler::new(client, [filter], since),
            Self::Set(set) if set.is_empty() => None,
            Self::Set(set) => Sampler::new(client, set.iter().map(|f| &f.filter), since),
        }
    }

    /// Also returns the file's filters if a durable set is yet to be compared with them.
    async fn subscribe(
        self,
        client: &Client,
        args: &Args,
    ) -> Result<(Subscribe, Option<Vec<NumberedFilter>>), Stopped> {
        let set = match self {
            Self::One(filter) => return Ok((client.subscribe(filter), None)),
            Self::Set(set) => set,
        };
        // `--replace` removes the filters that are not given, so it has to give all.
        let Some(name) = args.durable_name().filter(|_| !args.replace) else {
            return Ok((client.subscribe_set(set.into_iter().map(|f| (f.line, f.filter))), None));
        };
        let exists = inspect::has_durable(client, name, None).await?;
        if !exists && set.is_empty() {
            return Err(Stopped::usage(format_args!(
                "no broker within reach has a durable subscription `{}`; give a FILTER or \
                 --filters to make one",
                plain(name)
            )));
        }
        // A new set needs its filters from the start, or `--since` would find nothing.
        let first = set.iter().filter(|_| !exists).map(|f| (f.line, f.filter.clone()));
        Ok((client.subscribe_set(first), (!set.is_empty()).then_some(set)))
    }
}

async fn subscribe(args: Args, wanted: Wanted) -> Outcome {
    let client = args.connect.client().await?;
    let start = args.since.map_or_else(SystemTime::now, Since::time);
    let sampler =
        wanted.sampler(&client, if args.snapshot { SystemTime::UNIX_EPOCH } else { start });
    let lookout = args.lookout(&wanted);
    let (subscribe, unsent) = wanted.subscribe(&client, &args).await?;
    let subscription = with_options(subscribe, &args).await.map_err(|error| match error {
        Error::Refused { reason, .. } => Stopped::usage(plain(&reason)),
        error => error.into(),
    })?;
    let is_durable = args.durable.is_some();
    let mut ready = subscription.ready().clone();
    if let Some(path) = args.filters.clone() {
        let file = FilterFile { path, filters: subscription.filters(), is_durable };
        if let Some(set) = unsent {
            (ready, _) = file.apply(set).await?;
        }
        file.reload_on_hangup()?;
    }
    let (signals, changes) = (runtime::catch_signals()?, client.state_changes());
    announce(&ready)?;

    let is_member = args.is_member();
    let output = if is_durable { Output::stdout().held_back() } else { Output::stdout() };
    let printer = Printer::new(args.print, output);
    let mut follower = Follower::new(client, subscription, args.until, printer, lookout);
    if let Some(sampler) = sampler {
        follower = follower.explaining(Silence::watch(sampler));
    }
    if is_member {
        follower = follower.in_group();
    }
    if is_durable {
        follower = follower.acknowledging(Jobs::new(args.jobs));
    }
    if args.since.is_some() || is_durable {
        follower = follower.with_history();
    }
    if let Some(reply) = args.reply {
        follower = follower.replying(reply);
    }
    follower.follow(changes, signals).await
}

fn with_options(subscribe: Subscribe, args: &Args) -> Subscribe {
    let mut subscribe = args.jobs.apply(subscribe).on_slow(args.on_slow).deadline(args.deadline);
    if let Some(key) = &args.key {
        subscribe = subscribe.key(key);
    }
    subscribe = match (&args.group, args.durable_name()) {
        (None, None) => subscribe,
        (Some(name), None) => subscribe.group(name),
        (None, Some(name)) => subscribe.durable(name),
        (Some(_), Some(name)) => subscribe.durable(name).max_failures(GROUP_MAX_FAILURES),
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
    subscribe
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
