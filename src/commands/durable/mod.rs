//! `bfsiena durable`: the durable subscriptions of a network.

mod list;
mod target;

use bfsiena_client::DeadLetter;
use serde_json::json;

use self::target::{Target, TargetArgs};
use crate::connect::ConnectArgs;
use crate::exit::{Finished, Outcome, Stopped};
use crate::output::Output;
use crate::plain::plain;
use crate::runtime::{self, Workers};
use crate::{stderr, table};

const EXAMPLES: &str = "Examples:
  bfsiena durable list
  bfsiena durable dead billing | jq .reason
  bfsiena durable resend billing
  bfsiena durable delete audit --owner ann

`bfsiena sub --durable NAME` makes one. Its backlog is the matching events that are not acknowledged.

Exit status: 0 done; 1 there is no such name, or a broker did not answer; 2 bad option, or
--owner is needed.";

/// List, look into, mend or delete durable subscriptions
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// List those of every broker within reach, with their backlogs
    List {
        /// Print one JSON object for each
        #[arg(long)]
        json: bool,

        #[command(flatten)]
        connect: ConnectArgs,
    },
    /// List the filters of a set, with their ids
    Filters {
        /// Print one JSON object for each
        #[arg(long)]
        json: bool,

        #[command(flatten)]
        target: TargetArgs,
    },
    /// Print the dead letters that one keeps, with their reasons, as JSON Lines
    Dead(TargetArgs),
    /// Put its dead letters at the end of its backlog, as new jobs
    Resend(TargetArgs),
    /// Forget its dead letters
    Discard(TargetArgs),
    /// Delete one, with its backlog; its members are ended
    Delete(TargetArgs),
}

pub fn run(Args { action }: Args) -> Outcome {
    runtime::block_on(Workers::None, async {
        match action {
            Action::List { json, connect } => list::print(&connect.client().await?, json).await?,
            Action::Filters { json, target } => filters(&target.find().await?, json).await?,
            Action::Dead(target) => {
                let letters = target.find().await?.durable.dead_letters().await?;
                print_lines(letters.iter().map(letter_json))?;
            }
            Action::Resend(target) => {
                let count = target.find().await?.durable.resend().await?;
                stderr::line(format_args!("dead letters sent again: {count}"));
            }
            Action::Discard(target) => {
                let count = target.find().await?.durable.discard().await?;
                stderr::line(format_args!("dead letters discarded: {count}"));
            }
            Action::Delete(target) => delete(&target.find().await?).await?,
        }
        Ok(Finished::Complete)
    })
}

async fn filters(target: &Target, json: bool) -> Result<(), Stopped> {
    let filters = target.durable.filters().await?;
    if filters.is_empty() {
        stderr::line("it is an empty set, or has the single filter that `durable list` shows");
        return Ok(());
    }
    let filters = filters.into_iter();
    if json {
        print_lines(filters.map(|(id, filter)| json!({ "id": id, "filter": filter }).to_string()))
    } else {
        let rows = filters.map(|(id, filter)| [id.to_string(), filter]);
        print_lines(table::lines(["id", "filter"], 0..1, rows))
    }
}

/// The event is spliced in as text, so that it is written just as `sub` writes it.
fn letter_json(DeadLetter { event, topic, filters, reason, attempts, .. }: &DeadLetter) -> String {
    let [reason, topic, filters] = [json!(reason), json!(topic), json!(filters)];
    format!(
        r#"{{"reason":{reason},"attempts":{attempts},"topic":{topic},"filters":{filters},"event":{event}}}"#
    )
}

async fn delete(Target { durable, name, is_at_hand }: &Target) -> Result<(), Stopped> {
    if !durable.delete().await? {
        let name = plain(name);
        return Err(Stopped::failed(format_args!(
            "no broker within reach has a durable subscription `{name}`"
        )));
    } else if !is_at_hand {
        stderr::warning(
            "its home is out of reach: the name is free, but if the home returns, so does the subscription",
        );
    }
    Ok(())
}

fn print_lines(lines: impl IntoIterator<Item = String>) -> Result<(), Stopped> {
    let mut output = Output::stdout();
    lines.into_iter().try_for_each(|line| output.text(&line))?;
    output.flush()
}
