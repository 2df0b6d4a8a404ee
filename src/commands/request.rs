//! `bfsiena request`: one event out, and its reply on stdout.

use std::time::Duration;

use bfsiena_client::{Error, Event};
use bfsiena_server::units::parse_duration;

use crate::connect::ConnectArgs;
use crate::event;
use crate::exit::{Finished, Outcome, Stopped};
use crate::output::Output;
use crate::runtime::{self, Workers};

const EXAMPLES: &str = r#"Examples:
  bfsiena sub "op = 'ping'" --reply '{"pong": true}' &
  bfsiena request '{"op": "ping"}'
  bfsiena request '{"sku": "A7"}' --topic stock --deadline 500ms

The request goes to every subscriber that it matches, and to one member of each such group. If it
matches nobody, the command fails at once.

Exit status: 0 there was a reply; 1 there was none; 2 bad option or JSON."#;

/// Publish a request, and print the first reply
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The request, a JSON object
    #[arg(value_name = "JSON")]
    event: Event,

    /// How long to wait for the reply
    #[arg(long, value_name = "DURATION", default_value = "5s", value_parser = parse_duration)]
    deadline: Duration,

    /// Set $topic on the request
    #[arg(long)]
    topic: Option<String>,

    #[command(flatten)]
    connect: ConnectArgs,
}

pub fn run(Args { event, deadline, topic, connect }: Args) -> Outcome {
    let request = event::with_topic(event, topic.as_deref())?;
    runtime::block_on(Workers::None, async {
        let reply = connect.client().await?.request(&request, deadline).await;
        let reply = reply.map_err(|error| match error {
            Error::Timeout => Stopped::failed(format_args!("no reply within {deadline:?}")),
            Error::NoResponders => Stopped::failed(format_args!(
                "{error}\nhint: `bfsiena status --subscriptions` lists who is there"
            )),
            error => error.into(),
        })?;
        let mut output = Output::stdout();
        output.event(reply.attributes(), None)?;
        output.flush()?;
        Ok(Finished::Complete)
    })
}
