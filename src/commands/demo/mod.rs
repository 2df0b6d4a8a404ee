//! `bfsiena demo`: a small network in one process, to try the other commands against.

mod panel;
mod weather;

use std::convert::Infallible;
use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::time::Duration;

use bfsiena_client::{Client, Error, Received};
use bfsiena_server::units::parse_duration;
use bfsiena_server::{Address, Config, CutShort, Server, StartError};
use tokio::sync::watch;
use tokio::time::{MissedTickBehavior, interval, sleep, timeout};

use self::panel::{Panel, Seen};
use self::weather::Weather;
use super::broker::announce;
use crate::exit::{Finished, Outcome, Stopped};
use crate::runtime::{self, Workers};
use crate::stderr;

const READING_EVERY: Duration = Duration::from_millis(10);
const LINK_WITHIN: Duration = Duration::from_secs(10);
const LINK_POLL: Duration = Duration::from_millis(10);

/// The demo's own subscribers: the place of each one's broker in the chain, and its filter.
const SUBSCRIBERS: [(usize, &str); 3] =
    [(0, "temp > 30"), (0, "city = 'Oslo' AND rain"), (1, "wind.speed >= 12")];

const SUGGESTIONS: [&str; 4] = [
    r#"sub "city = 'Lisbon' AND temp > 18""#,
    r#"sub "wind.speed > 10 AND wind.from IN ('N', 'NW')" --select city,wind.speed"#,
    "sub TRUE --count 5 --envelope",
    "status",
];

const EXAMPLES: &str = "Examples:
  bfsiena demo
  bfsiena demo --listen 127.0.0.1:4060 --for 1m";

/// Run three brokers with generated weather and a few subscribers, until Ctrl-C
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Where the first broker listens; the others take free loopback ports
    #[arg(long, value_name = "URL", default_value = "127.0.0.1:4050")]
    listen: Address,

    /// End after this long, such as 30s
    #[arg(long = "for", value_name = "DURATION", value_parser = parse_duration)]
    duration: Option<Duration>,
}

pub fn run(args: Args) -> Outcome {
    runtime::block_on(Workers::PerCore, async {
        let mut signals = runtime::catch_signals()?;
        let chain = start_chain(args.listen).await?;
        let shown = signals.interruptible(show(&chain, args.duration)).await;
        let shut_down = async {
            for server in chain.into_iter().rev() {
                server.shut_down().await;
            }
        };
        signals.interruptible(shut_down).await.ok_or(Stopped::failed(CutShort))?;
        shown.transpose().map(|_| Finished::Complete)
    })
}

async fn start_chain(first: Address) -> Result<[Server; 3], Stopped> {
    let any_port = || Address::from(SocketAddr::from((Ipv4Addr::LOCALHOST, 0)));
    // The first comes last, so that nobody has to dial an address such as 0.0.0.0.
    let c = start("c", any_port(), None).await?;
    let b = start("b", any_port(), Some(&c)).await?;
    Ok([start("a", first, Some(&b)).await?, b, c])
}

async fn start(name: &str, listen: Address, peer: Option<&Server>) -> Result<Server, Stopped> {
    let mut config = Config::default();
    config.broker.name = Some(name.into());
    config.broker.listen = vec![listen];
    config.broker.peers.extend(peer.map(|peer| peer.addresses()[0].clone().into()));
    config.warnings().for_each(stderr::warning);
    Server::start(config).await.map_err(|error| match &error {
        StartError::Listen(cause) if cause.kind() == io::ErrorKind::AddrInUse => {
            Stopped::failed(format_args!(
                "{error}\nhint: a broker or another demo may be running there; \
                 stop it, or take a free port with --listen 127.0.0.1:0"
            ))
        }
        _ => Stopped::failed(error),
    })
}

async fn show(chain: &[Server; 3], duration: Option<Duration>) -> Result<(), Stopped> {
    let connect = |place: usize| Client::connect(chain[place].in_process()).name("demo");
    let clients = [connect(0).await?, connect(1).await?, connect(2).await?];
    let linked = timeout(LINK_WITHIN, linked(&clients)).await;
    linked.map_err(|_| Stopped::failed("the demo's brokers did not link up"))??;

    let mut subscribers = Vec::new();
    for (place, filter) in SUBSCRIBERS {
        subscribers.push(subscribe(&clients[place], chain[place].name(), filter).await?);
    }
    introduce(&chain[0]);
    let panel = Panel::new(&clients, subscribers);
    tokio::select! {
        Err(error) = publish_weather(&clients[2]) => return Err(error.into()),
        Err(error) = panel.keep_fresh() => return Err(error.into()),
        () = sleep(duration.unwrap_or_default()), if duration.is_some() => {}
    }
    Ok(panel.finish().await?)
}

async fn linked(clients: &[Client]) -> Result<(), Error> {
    for client in clients {
        while client.status().await?.brokers.len() < clients.len() {
            sleep(LINK_POLL).await;
        }
    }
    Ok(())
}

async fn subscribe(
    client: &Client,
    broker: &str,
    filter: &'static str,
) -> Result<watch::Receiver<Seen>, Error> {
    let mut subscription = client.subscribe(filter).await?;
    let (sender, seen) = watch::channel(Seen::nothing(broker, filter));
    tokio::spawn(async move {
        while let Some(item) = subscription.next().await {
            if let Received::Event(message) = item {
                sender.send_modify(|seen| seen.add(message.into_event()));
            }
        }
    });
    Ok(seen)
}

async fn publish_weather(client: &Client) -> Result<Infallible, Error> {
    let (mut weather, mut ticks) = (Weather::default(), interval(READING_EVERY));
    ticks.set_missed_tick_behavior(MissedTickBehavior::Skip);
    loop {
        ticks.tick().await;
        client.publish(&weather.next_reading()).await?;
    }
}

fn introduce(first: &Server) {
    announce(first);
    // As the user started it, since it may not be installed.
    let program = std::env::args_os().next().unwrap_or_else(|| "bfsiena".into());
    let address = &first.addresses()[0];
    let is_default = Config::default().broker.listen.contains(address);
    let option = if is_default { String::new() } else { format!(" -b {address}") };
    let commands = SUGGESTIONS.map(|command| format!("  {} {command}{option}", program.display()));
    stderr::line(format_args!(
        "\nThree brokers form a chain, and weather is published at its far end, c. An event crosses\n\
         a link only if someone beyond it wants it. Try these in another terminal, and watch the\n\
         links' counts follow. Ctrl-C ends the demo.\n\n{}\n",
        commands.join("\n")
    ));
}
