//! `bfsiena status`: what one broker says of itself and its network.

mod report;
mod subscriptions;

use bfsiena_client::inspect::{self, Subscriptions};
use bfsiena_client::status::Status;

use crate::connect::ConnectArgs;
use crate::exit::{Finished, Outcome, Stopped};
use crate::output::Output;
use crate::plain::plain;
use crate::runtime::{self, Workers};

const EXAMPLES: &str = "Examples:
  bfsiena status
  bfsiena status --subscriptions
  bfsiena status -b 127.0.0.1:4060 --json | jq .links

Exit status: 0 done; 1 no broker answered; 2 bad option.";

/// Show a broker's tree, links, counts, journal and backlogs
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Print one JSON object
    #[arg(long)]
    json: bool,

    /// Also list every subscription in the network, with its filter, backlog and gaps
    #[arg(long)]
    subscriptions: bool,

    #[command(flatten)]
    connect: ConnectArgs,
}

pub fn run(args: Args) -> Outcome {
    runtime::block_on(Workers::None, async {
        let client = args.connect.client().await?;
        let status = client.status().await?;
        let subscriptions = match args.subscriptions {
            true => Some(inspect::subscriptions(&client).await?),
            false => None,
        };
        let mut output = Output::stdout();
        if args.json {
            output.text(&to_json(&status, subscriptions).map_err(Stopped::failed)?)?;
        } else {
            let table = subscriptions.iter().flat_map(subscriptions::lines);
            for line in report::lines(&status).into_iter().chain(table) {
                output.text(&plain(&line))?;
            }
        }
        output.flush()?;
        Ok(Finished::Complete)
    })
}

fn to_json(status: &Status, subscriptions: Option<Subscriptions>) -> serde_json::Result<String> {
    let mut json = serde_json::to_value(status)?;
    if let Some(Subscriptions { list, unanswered }) = subscriptions {
        json["subscription_list"] = serde_json::to_value(list)?;
        json["unanswered"] = unanswered.into();
    }
    Ok(json.to_string())
}
