//! `bfsiena match`: filters over files, without a broker.

use std::path::{Path, PathBuf};

use bfsiena_model::{EventRef, Filter};
use bfsiena_routing::{Index, Indexing, Scratch};

use crate::exit::{Outcome, Stopped};
use crate::input::{InputArgs, Item, Place};
use crate::output::Output;
use crate::{filters, stderr};

const USAGE: &str = "bfsiena match [OPTIONS] <FILTER> [FILE]...
       bfsiena match [OPTIONS] --filters <FILE> [FILE]...";

const EXAMPLES: &str = r#"Examples:
  bfsiena match "origin = 'SFO' AND delay > 60" flights.csv.gz
  bfsiena match 'properties.mag >= 4' quakes.geojson
  bfsiena match --filters alerts.txt monday.jsonl tuesday.jsonl
  tail -f app.log | bfsiena match --format lines "line ILIKE '%timeout%'"
  echo '{"qty": "25"}' | bfsiena match --explain 'qty > 10'

Exit status: 0 done, even if nothing matched; 1 failed; 2 bad option or filter; 3 rows were rejected."#;

/// Print the events of files or stdin that match a filter; no broker is needed
#[derive(clap::Args)]
#[command(override_usage = USAGE, after_help = EXAMPLES)]
pub struct Args {
    /// A condition in SQL, such as "price < 10 AND symbol IN ('A', 'B')"
    #[arg(required_unless_present = "filters")]
    filter: Option<String>,

    /// JSON, JSON Lines, GeoJSON, CSV or TSV, perhaps gzipped; none or - is stdin
    #[arg(value_name = "FILE")]
    files: Vec<PathBuf>,

    /// Read one filter from each line, and print each match as {"filter": LINE, "event": {...}}
    #[arg(long, value_name = "FILE")]
    filters: Option<PathBuf>,

    /// Say on stderr how each filter is indexed, and why each event does or does not match
    #[arg(long)]
    explain: bool,

    #[command(flatten)]
    input: InputArgs,
}

pub fn run(mut args: Args) -> Outcome {
    match (args.filters.take(), args.filter.take()) {
        (Some(path), first_file) => {
            args.files.splice(..0, first_file.map(PathBuf::from));
            match_many(&path, &args)
        }
        (None, filter) => match_one(&filters::parse(&filter.unwrap_or_default())?, &args),
    }
}

fn match_one(filter: &Filter, args: &Args) -> Outcome {
    if args.explain {
        stderr::line(format_args!("the filter is {}", Indexing::of(filter)));
    }
    for_each_event(args, |event, place, output| {
        if args.explain {
            output.flush()?;
            explain(filter, event, format_args!("{place}"));
        }
        if filter.matches_ref(event) { output.event(event.attributes(), None) } else { Ok(()) }
    })
}

fn match_many(path: &Path, args: &Args) -> Outcome {
    let filters = filters::read_file(path)?;
    let mut index = Index::new();
    // The index gives equal filters one id, so an id may stand for several lines.
    let mut lines_by_id = vec![Vec::new(); filters.len()];
    for numbered in &filters {
        lines_by_id[index.insert(&numbered.filter).index()].push(numbered.line);
        if args.explain {
            let indexing = Indexing::of(&numbered.filter);
            stderr::line(format_args!("filter {} is {indexing}", numbered.line));
        }
    }
    let (mut scratch, mut lines) = (Scratch::default(), Vec::new());
    for_each_event(args, |event, place, output| {
        if args.explain {
            output.flush()?;
            for numbered in &filters {
                explain(&numbered.filter, event, format_args!("{place}, filter {}", numbered.line));
            }
        }
        let matched = index.match_event(event, &mut scratch);
        lines.extend(matched.iter().flat_map(|id| &lines_by_id[id.index()]));
        lines.sort_unstable();
        lines.drain(..).try_for_each(|line| output.event(event.attributes(), Some(line)))
    })
}

fn for_each_event(
    args: &Args,
    mut each: impl FnMut(EventRef<'_>, Place<'_>, &mut Output) -> Result<(), Stopped>,
) -> Outcome {
    let mut output = Output::stdout();
    args.input.read(&args.files, |item| match item {
        Item::Event(event, place) => each(event, place, &mut output),
        Item::Idle => output.flush(),
    })
}

fn explain(filter: &Filter, event: EventRef<'_>, heading: std::fmt::Arguments<'_>) {
    let explanation = filter.explain(&event.to_event());
    let verdict = if explanation.matched() { "match" } else { "no match" };
    stderr::line(format_args!("{heading}: {verdict}\n{explanation}"));
}
