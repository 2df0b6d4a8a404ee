//! `bfsiena query`: SQL over files, stdin or a broker's events.

use std::path::PathBuf;

use bfsiena_stream::plan::Op;
use bfsiena_stream::units::parse_size;
use bfsiena_stream::{Format, Plan};
use clap::builder::{PossibleValuesParser, TypedValueParser};

use super::pipeline::local::LocalArgs;
use super::pipeline::sql::{self, SqlArgs};
use crate::exit::{Outcome, Stopped};
use crate::input::{self, InputArgs};

const EXAMPLES: &str = r#"Examples:
  bfsiena query "SELECT origin, avg(delay) FROM events GROUP BY origin" flights.json --output table
  bfsiena query "SELECT city, window_end, max(temp) FROM events GROUP BY city, TUMBLE('10s')"
  bfsiena query "SELECT count(*) AS n FROM events GROUP BY HOP(at, '1m', '5s')" --publish --topic rates
  tail -f app.log | bfsiena query "SELECT count(*) FROM events GROUP BY TUMBLE('5s')" - --format lines

With no FILE it subscribes at the broker, prints `ready` on stderr, and runs until it is stopped.

Exit status: 0 done, also after SIGINT or SIGTERM; 1 failed; 2 bad option or query; 3 there was a
gap, a late event or a rejected row."#;

/// Run SQL over files, stdin or a broker's events
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// SELECT ... FROM events ...
    sql: String,

    /// JSON, JSON Lines, GeoJSON, CSV or TSV, perhaps compressed; - is stdin; none means the broker
    #[arg(value_name = "FILE", conflicts_with_all = ["group", "since"])]
    files: Vec<PathBuf>,

    /// How rows are printed
    #[arg(long, value_name = "LAYOUT", default_value = "jsonl", value_parser = output_parser())]
    output: Format,

    /// Publish the rows instead of printing them
    #[arg(long, conflicts_with = "output")]
    publish: bool,

    /// Write late events to this file, as JSON Lines
    #[arg(long, value_name = "FILE")]
    late: Option<PathBuf>,

    /// The most memory that one operator may hold [default: 4GiB, or a quarter of the memory]
    #[arg(long, value_name = "SIZE", value_parser = parse_size)]
    state_limit: Option<u64>,

    #[command(flatten)]
    local: LocalArgs,

    #[command(flatten)]
    query: SqlArgs,

    #[command(flatten)]
    input: InputArgs,
}

pub fn run(args: Args) -> Outcome {
    let Args { sql, files, output, publish, late, state_limit, local, query, input } = args;
    if query.amends() && !publish {
        return Err(Stopped::usage("--set and --topic have no effect without --publish"));
    }
    let mut binding = query.binding();
    (binding.input, binding.time_zone) = input.spelt();
    if files.is_empty() && binding.input != Default::default() {
        return Err(Stopped::usage("input options have no effect without a FILE, or - for stdin"));
    }
    (binding.files, binding.late) = (files.clone(), late);
    if !publish {
        binding.results = Op::Write { file: "-".into(), format: output };
    }
    let plan =
        Plan { state_limit, ..sql::plan(&sql, binding)? }.with_time_format(input.times().format);
    input::check_files(&files)?;
    local.run(&plan)
}

fn output_parser() -> impl TypedValueParser<Value = Format> {
    PossibleValuesParser::new(["jsonl", "csv", "table"]).try_map(|name| Format::from_name(&name))
}
