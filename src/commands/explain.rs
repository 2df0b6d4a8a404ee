//! `bfsiena explain`: why a subscriber would, or would not, get an event.

use bfsiena_client::Event;
use bfsiena_client::inspect::{self, Diagnosis};

use crate::connect::ConnectArgs;
use crate::event;
use crate::exit::{Finished, Outcome};
use crate::output::Output;
use crate::plain::plain;
use crate::runtime::{self, Workers};

const EXAMPLES: &str = r#"Examples:
  bfsiena explain --subscriber alerts -e '{"city": "Lund", "temp": "23"}'
  bfsiena explain -b 127.0.0.1:4060 --subscriber billing -e '{"total": 90}' --topic orders

Give -b the publisher's broker. Each step that the event would pass is a line that starts with
`ok`, and the first that it would not is one that starts with `stop`. Nothing is published.

Exit status: 0 explained, whatever the answer; 1 no broker answered; 2 bad option or JSON."#;

/// Say why a subscriber would, or would not, get an event
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// A client's or a group's name, as `status --subscriptions` shows it
    #[arg(long, value_name = "NAME")]
    subscriber: String,

    /// The event, a JSON object
    #[arg(short, long, value_name = "JSON")]
    event: Event,

    /// The event's $topic
    #[arg(long)]
    topic: Option<String>,

    #[command(flatten)]
    connect: ConnectArgs,
}

pub fn run(Args { subscriber, event, topic, connect }: Args) -> Outcome {
    let event = event::with_topic(event, topic.as_deref())?;
    runtime::block_on(Workers::None, async {
        let client = connect.client().await?;
        let Diagnosis { steps, obstacle } = inspect::explain(&client, &subscriber, &event).await?;
        let passed = steps.iter().map(|step| ("ok", step));
        let mut output = Output::stdout();
        for (mut label, text) in passed.chain(obstacle.iter().map(|text| ("stop", text))) {
            for line in text.lines() {
                output.text(&format!("{:6}{}", std::mem::take(&mut label), plain(line)))?;
            }
        }
        output.flush()?;
        Ok(Finished::Complete)
    })
}
