//! `bfsiena match`: filters over files, without a broker.

use std::path::{Path, PathBuf};

use bfsiena_model::ast::Expr;
use bfsiena_model::survey::Expectations;
use bfsiena_model::{EventRef, Filter, Records};
use bfsiena_routing::{Index, Indexing, Scratch};

use crate::exit::{Outcome, Stopped};
use crate::input::{self, InputArgs, Item};
use crate::lookout::Lookout;
use crate::output::Output;
use crate::{filters, stderr};

const BATCH_BYTES: usize = 32 << 10;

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

    /// JSON, JSON Lines, GeoJSON, CSV or TSV, perhaps compressed; none or - is stdin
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
        (None, filter) => {
            match_one(&args.input.fit(&filters::parse(&filter.unwrap_or_default())?)?, &args)
        }
    }
}

fn match_one(filter: &Filter, args: &Args) -> Outcome {
    if args.explain {
        stderr::line(format_args!("the filter is {}", Indexing::of(filter)));
    }
    let mut output = Output::stdout();
    read(args, [filter], |item| {
        let Item::Event(event, place) = item else { return output.flush() };
        if args.explain {
            output.flush()?;
            explain(filter, event, format_args!("{place}"));
        }
        if filter.matches_ref(event) { output.event(event.attributes(), None) } else { Ok(()) }
    })
}

fn match_many(path: &Path, args: &Args) -> Outcome {
    let mut filters = filters::read_file(path)?;
    for numbered in &mut filters {
        numbered.filter = args.input.fit(&numbered.filter)?;
    }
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
    let mut matcher = Matcher { index, lines_by_id, ..Matcher::default() };
    let mut output = Output::stdout();
    read(args, filters.iter().map(|numbered| &numbered.filter), |item| {
        let Item::Event(event, place) = item else {
            return matcher.print(&mut output).and_then(|()| output.flush());
        };
        if args.explain {
            matcher.print(&mut output).and_then(|()| output.flush())?;
            for numbered in &filters {
                explain(&numbered.filter, event, format_args!("{place}, filter {}", numbered.line));
            }
        }
        matcher.waiting.extend_from_slice(event.record());
        if matcher.waiting.len() < BATCH_BYTES { Ok(()) } else { matcher.print(&mut output) }
    })
}

/// Reads the input, and warns of what keeps the filters from ever matching it.
fn read<'a>(
    args: &Args,
    filters: impl IntoIterator<Item = &'a Filter>,
    mut each: impl FnMut(Item<'_>) -> Result<(), Stopped>,
) -> Outcome {
    let mut expectations = Expectations::default().reading_times(args.input.times());
    let mut envelope_name = None;
    for filter in filters {
        expectations.add_condition(filter.expr());
        filter.expr().visit(&mut |node| {
            if let Expr::Envelope(_) = node {
                envelope_name.get_or_insert_with(|| node.to_string());
            }
        });
    }
    if let Some(name) = envelope_name {
        stderr::warning(format_args!(
            "files have no `{name}`, since an event gets that when it is published; name an \
             attribute in its place"
        ));
    }
    let mut lookout = Lookout::new(&expectations, "event that was read");
    let is_live = input::is_live(&args.files);
    let finished = args.input.read(&args.files, |item| {
        match item {
            Item::Event(event, _) => lookout.observe(event),
            Item::Idle if is_live => lookout.pause(),
            Item::Idle => {}
        }
        each(item)
    })?;
    lookout.finish();
    Ok(finished)
}

/// Gathers events, since the index matches many at once faster than one by one.
#[derive(Default)]
struct Matcher {
    index: Index,
    lines_by_id: Vec<Vec<u64>>,
    scratch: Scratch,
    /// Records, end to end.
    waiting: Vec<u8>,
}

impl Matcher {
    /// Prints the matches of the events that wait.
    fn print(&mut self, output: &mut Output) -> Result<(), Stopped> {
        let Self { index, lines_by_id, scratch, waiting } = self;
        let (mut records, mut lines, mut printed) = (Records(waiting), Vec::new(), Ok(()));
        index.match_records(waiting, None, scratch, |_, matched| {
            let Some(record) = records.next().filter(|_| printed.is_ok()) else { return };
            lines.extend(matched.iter().flat_map(|id| &lines_by_id[id.index()]));
            lines.sort_unstable();
            let attributes = EventRef::new(record, None).attributes();
            printed = lines.drain(..).try_for_each(|line| output.event(attributes, Some(line)));
        });
        waiting.clear();
        printed
    }
}

fn explain(filter: &Filter, event: EventRef<'_>, heading: std::fmt::Arguments<'_>) {
    let explanation = filter.explain(&event.to_event());
    let verdict = if explanation.matched() { "match" } else { "no match" };
    stderr::line(format_args!("{heading}: {verdict}\n{explanation}"));
}
