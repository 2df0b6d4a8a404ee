//! `bfsiena status`: what one broker says of itself and its network.

mod report;

use crate::connect::ConnectArgs;
use crate::exit::{Finished, Outcome, Stopped};
use crate::output::Output;
use crate::runtime::{self, Workers};

const EXAMPLES: &str = "Examples:
  bfsiena status
  bfsiena status -b 127.0.0.1:4060 --json | jq .links

Exit status: 0 done; 1 no broker answered; 2 bad option.";

/// Show a broker's tree, links, counts and journal
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Print one JSON object
    #[arg(long)]
    json: bool,

    #[command(flatten)]
    connect: ConnectArgs,
}

pub fn run(args: Args) -> Outcome {
    runtime::block_on(Workers::None, async {
        let status = args.connect.client().await?.status().await?;
        let text = match args.json {
            true => serde_json::to_string(&status).map_err(Stopped::failed)?,
            false => report::lines(&status).join("\n"),
        };
        let mut output = Output::stdout();
        output.line(|line| line.extend(text.bytes()))?;
        output.flush()?;
        Ok(Finished::Complete)
    })
}
