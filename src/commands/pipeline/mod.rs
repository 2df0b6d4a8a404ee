//! `bfsiena pipeline`: run a pipeline here, or have a broker run it.

mod counters;
mod definition;
mod export;
mod import;
pub mod local;
mod recording;
pub mod sql;

use std::time::Duration;

use bfsiena_client::{Client, Error};
use bfsiena_server::pipelines::{self, Listed};
use bfsiena_stream::Plan;
use bytesize::ByteSize;
use serde_json::json;

use self::definition::Definition;
use self::local::LocalArgs;
use crate::connect::{self, ConnectArgs};
use crate::exit::{Finished, Outcome, Stopped};
use crate::output::Output;
use crate::plain::plain;
use crate::runtime::{self, Workers};
use crate::stderr;

const EXAMPLES: &str = r#"Examples:
  bfsiena pipeline check weather.toml
  bfsiena pipeline run weather.toml --counters --stats stats/
  bfsiena pipeline deploy weather.toml -b 127.0.0.1:4060 --replace
  bfsiena pipeline deploy --pipeline rate --topic rates --sql "SELECT count(*) AS n FROM events GROUP BY TUMBLE('10s')"
  bfsiena pipeline export late.sql --format flink-sql --sample flights.jsonl --topic late
  bfsiena pipeline import src/main/java --format dot
  bfsiena pipeline list
  bfsiena pipeline stop rate

Exit status: 0 done; 1 failed, or the broker refused; 2 bad option or pipeline; 3 `run` had a gap,
late events or rejected rows."#;

/// Run, check and deploy pipelines
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    #[command(subcommand)]
    action: Box<Action>,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Run a pipeline in this process
    Run {
        #[command(flatten)]
        definition: Definition,
        #[command(flatten, next_help_heading = "Running")]
        local: LocalArgs,
    },
    /// Find a pipeline's mistakes, without running it
    Check(Definition),
    /// Print a pipeline as a file, a drawing, a Rust program or a Flink job
    Export(export::Args),
    /// Print the graph of a Flink, Liebre or bfsiena job, from its source code
    Import(import::Args),
    /// Have a broker run a pipeline in its own process
    Deploy {
        /// Go on from the broker's pipeline of this name, if it has one, with the state that still fits
        #[arg(long)]
        replace: bool,
        #[command(flatten)]
        definition: Definition,
        #[command(flatten)]
        connect: ConnectArgs,
    },
    /// Show a broker's pipelines, and their operators' counters
    List {
        /// Print a JSON object for each pipeline
        #[arg(long)]
        json: bool,
        #[command(flatten)]
        connect: ConnectArgs,
    },
    /// Stop a broker's pipeline, and take it off the list
    Stop {
        /// As `list` shows it
        #[arg(value_name = "NAME")]
        pipeline: String,
        #[command(flatten)]
        connect: ConnectArgs,
    },
}

pub fn run(args: Args) -> Outcome {
    match *args.action {
        Action::Run { definition, local } => local.run(&definition.plan()?),
        Action::Check(definition) => {
            let plan = definition.plan()?;
            bfsiena_connectors::all().check(&plan).map_err(Stopped::usage)?;
            stderr::line(format_args!("ok: {} has {} nodes", plan.name(), plan.nodes.len()));
            Ok(Finished::Complete)
        }
        Action::Export(args) => export::run(args),
        Action::Import(args) => import::run(args),
        Action::Deploy { definition, replace, connect } => {
            let plan = definition.plan()?;
            pipelines::check_deployable(&plan).map_err(Stopped::Usage)?;
            at_broker(&connect, async |client| deploy(client, &plan, replace).await)
        }
        Action::List { json, connect } => at_broker(&connect, async |client| {
            print(&pipelines::list(client).await.map_err(refusal)?, json)
        }),
        Action::Stop { pipeline, connect } => at_broker(&connect, async |client| {
            pipelines::stop(client, &pipeline).await.map_err(refusal)
        }),
    }
}

fn at_broker(
    connect: &ConnectArgs,
    ask: impl AsyncFnOnce(&Client) -> Result<(), Stopped>,
) -> Outcome {
    runtime::block_on(Workers::None, async {
        // After a lost connection the call would be made again, perhaps at another broker.
        ask(&connect.client().reconnect_for(Duration::ZERO).await?).await?;
        Ok(Finished::Complete)
    })
}

async fn deploy(client: &Client, plan: &Plan, replace: bool) -> Result<(), Stopped> {
    let deployed = pipelines::deploy(client, plan, replace).await.map_err(refusal)?;
    if plan.state_limit > Some(deployed.state_limit_bytes) {
        let limit = ByteSize(deployed.state_limit_bytes);
        stderr::warning(format_args!("the broker's pipeline-state-limit allows only {limit}"));
    }
    deployed.warnings.iter().for_each(|warning| stderr::warning(plain(warning)));
    stderr::line(format_args!("deployed {}", plan.name()));
    stderr::line(connect::ready(&deployed.unanswered));
    Ok(())
}

fn print(list: &[Listed], as_json: bool) -> Result<(), Stopped> {
    let mut output = Output::stdout();
    for (index, listed @ Listed { name, state, error, stats, .. }) in list.iter().enumerate() {
        if as_json {
            output.text(&json!(listed).to_string())?;
            continue;
        } else if index > 0 {
            output.text("")?;
        }
        let cause = error.as_ref().map(|error| format!(": {error}")).unwrap_or_default();
        output.text(&plain(&format!("{name}  {state}{cause}")))?;
        counters::lines(stats).iter().try_for_each(|line| output.text(&format!("  {line}")))?;
    }
    if list.is_empty() && !as_json {
        output.text("no pipelines")?;
    }
    output.flush()
}

fn refusal(error: Error) -> Stopped {
    match error {
        Error::Refused { reason, .. } => Stopped::Failed(plain(&reason)),
        error => error.into(),
    }
}
