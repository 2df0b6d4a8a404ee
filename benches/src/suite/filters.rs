//! Every kind of filter against plain ticker filters: in `match`, in the index alone, and in a
//! network.

use std::fs;
use std::hint::black_box;
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use aho_corasick::AhoCorasick;
use bfsiena_load::figure::count;
use bfsiena_load::matching::{self, time_ns};
use bfsiena_load::network::{Chain, Clients, Error, Layout, Rig, Traffic};
use bfsiena_load::workload::{Posts, Prose, Rule, Workload};
use bfsiena_model::{Event, Filter, Value};
use bfsiena_routing::{Index, Scratch};
use fastrand::Rng;

use super::finding::Target::{AtLeast, AtMost};
use super::{Finding, Plan, Row, Suite, rate};
use crate::network::subscribing;
use crate::rivals;

/// What `--help` says after the options.
pub const HELP: &str = "\
Needs Linux and nats-server, and takes about a quarter of an hour: 3 rounds of 500ms by default.
Texts are cut from the plain text file that BFSIENA_TEXT names, or else are generated.
`bfsiena bench match --help` shows the kinds. There are 100,000 filters, and about 5 matches an event.

Rows:
  match-L     the command match, each kind against ticker filters, on short, medium or long texts:
              20, 200 or 2,000 bytes
  growth      the index alone, each kind against 1,000 filters of it
  substrings  LIKE '%word%' against the crate aho-corasick with the same words
  mixed       all kinds through three brokers, 740 bytes, against NATS with no filters
  shared      ticker filters that all begin with one rule or topic, against the same without
  subscribe   the time and memory for keywords and patterns across three brokers

Examples:
  BFSIENA_TEXT=novel.txt bfsiena-benches filters --out results
  bfsiena-benches filters growth substrings";

pub const SUITE: Suite =
    Suite { name: "filters", rows: ROWS, rounds: 3, turn: Some(Duration::from_millis(500)) };

/// Every row, in the order of the table.
const ROWS: &[Row] = &[
    Row { name: "match-short", measure: |plan| by_match(plan, 20, 20) },
    Row { name: "match-medium", measure: |plan| by_match(plan, 200, 15) },
    Row { name: "match-long", measure: |plan| by_match(plan, 2000, 4) },
    Row { name: "growth", measure: growth },
    Row { name: "substrings", measure: substrings },
    Row { name: "mixed", measure: mixed },
    Row { name: "shared", measure: shared },
    Row { name: "subscribe", measure: subscribe },
];

const FILTERS: usize = 100_000;
const EVENTS: usize = 20_000;
const TEXT_BYTES: usize = 200;

type Findings = Result<Vec<Finding>, Error>;

/// It reads the events `passes` times over, so that loading the filters is not most of its time.
fn by_match(plan: &Plan, text_bytes: usize, passes: usize) -> Findings {
    let (prose, folder) = (prose()?, tempfile::tempdir()?);
    let paths = ["events.jsonl", "filters", "ticker"].map(|name| folder.path().join(name));
    let measure = |rule: Rule| {
        let posts =
            Posts { rules: &[rule], filters: plan.scaled(FILTERS), prose: &prose, text_bytes };
        let (events, filters) = generate(plan, posts);
        let ticker =
            Posts { rules: &[Rule::Ticker], ..posts }.filters(&events, &mut Rng::with_seed(2));
        write_events(&paths[0], &events)?;
        fs::write(&paths[1], filters.join("\n"))?;
        fs::write(&paths[2], ticker.join("\n"))?;
        let seconds = plan.in_turn(&mut [&paths[1], &paths[2]], |filters| {
            time_match(&plan.program, filters, &vec![&paths[0]; passes])
        })?;
        let title = format!("match of {text_bytes} B texts: {}", rule.name());
        let finding = Finding::new(format!("match-{text_bytes}-{}", rule.name()), title, "s");
        Ok(finding.with([rule.name(), "ticker"], &seconds, |&it| it).ratio([0, 1], AtMost(3.0)))
    };
    others().map(measure).collect()
}

fn growth(plan: &Plan) -> Findings {
    let (prose, sizes) = (prose()?, [FILTERS, 1000].map(|size| plan.scaled(size)));
    let measure = |rule: Rule| {
        let indexes = sizes.map(|filters| {
            let posts = Posts { rules: &[rule], filters, prose: &prose, text_bytes: TEXT_BYTES };
            let (events, filters) = generate(plan, posts);
            Loaded::new(&filters, &events)
        });
        let mut indexes = indexes.into_iter().collect::<Result<Vec<_>, _>>()?;
        let times = plan.in_turn(&mut indexes, |index| Ok(index.time_ns(plan)))?;
        let title = format!("the index alone: {}", rule.name());
        let finding = Finding::new(format!("growth-{}", rule.name()), title, "ns");
        let labels = sizes.map(|size| count(size, "filter"));
        Ok(finding.with(labels, &times, |&ns| ns).ratio([0, 1], AtMost(4.0)))
    };
    others().map(measure).collect()
}

fn substrings(plan: &Plan) -> Findings {
    let prose = prose()?;
    let measure = |text_bytes: usize| {
        let posts = Posts {
            rules: &[Rule::Like],
            filters: plan.scaled(FILTERS),
            prose: &prose,
            text_bytes,
        };
        let (events, filters) = generate(plan, posts);
        let literals = filters.iter().filter_map(|filter| filter.split('%').nth(1));
        let texts: Vec<_> =
            events.iter().filter_map(|it| it.get("text").and_then(Value::as_str)).collect();
        // Left to itself, it would not build its fastest automaton for so many literals.
        let built = AhoCorasick::builder()
            .kind(Some(aho_corasick::AhoCorasickKind::DFA))
            .build(literals.clone());
        let automata =
            [AhoCorasick::new(literals), built].into_iter().collect::<Result<Vec<_>, _>>();
        let automata = automata.map_err(|error| Error::Setup(error.to_string()))?;
        let mut index = Loaded::new(&filters, &events)?;
        let times = plan.in_turn(&mut [None, Some(&automata[0]), Some(&automata[1])], |rival| {
            let Some(rival) = rival else { return Ok(index.time_ns(plan)) };
            Ok(time_ns(plan.turn, texts.len(), || {
                texts
                    .iter()
                    .flat_map(|text| rival.find_overlapping_iter(text))
                    .for_each(|it| _ = black_box(it));
            }))
        })?;
        let title = format!("{} in {text_bytes} B", count(filters.len(), "substring"));
        let finding = Finding::new(format!("substrings-{text_bytes}"), title, "ns");
        let finding = finding.with(["index", "aho-corasick", "its DFA"], &times, |&ns| ns);
        Ok(finding.ratio([0, 1], AtMost(2.0)).ratio([0, 2], AtMost(2.0)))
    };
    [20, 200, 2000].into_iter().map(measure).collect()
}

fn mixed(plan: &Plan) -> Findings {
    const SIZE_BYTES: usize = 740;
    let (prose, rules) = (prose()?, Rule::indexed());
    let traffic = |text_bytes| {
        let posts =
            Posts { rules: &rules, filters: plan.scaled(FILTERS), prose: &prose, text_bytes };
        let (events, filters) = generate(plan, posts);
        Traffic::own(&parse_all(&filters)?, &events, None)
    };
    let traffic = traffic(TEXT_BYTES + SIZE_BYTES - traffic(TEXT_BYTES)?.size_bytes())?;
    let chains = [ours(plan)?, rivals::nats(3)?];
    // A few of the filters cover others, as one network does a smaller.
    let rigs = chains.iter().map(|chain| Rig::connect(&chain.route(), &traffic, Clients::PAIR));
    let reports = plan.race(&mut rigs.collect::<Result<Vec<_>, _>>()?, None)?;
    let title = format!("all kinds mixed, 3 brokers, {} B", traffic.size_bytes());
    let finding = Finding::new("mixed", title, "events/s");
    let labels = ["bfsiena", &rivals::nats_name()?];
    Ok(vec![finding.with(labels, &reports, rate).ratio([0, 1], AtLeast(1.0))])
}

/// Ticker filters that all begin alike, against the same without that.
fn shared(plan: &Plan) -> Findings {
    const SIZE_BYTES: usize = 150;
    const RULE: &str = "tenant = 'a' AND kind = 'quote'";
    let filters = plan.scaled(FILTERS);
    let plain = Traffic::ticker(filters, SIZE_BYTES, None)?;
    let under_topic = Traffic::ticker(filters, SIZE_BYTES, Some(&Traffic::private_topic()))?;
    let marked = plain.with_attributes(&[("tenant", "a"), ("kind", "quote")])?;
    let mut ruled = marked.clone();
    ruled.filters = marked.filters.iter().map(|filter| format!("{RULE} AND {filter}")).collect();
    let measure = |(name, traffics): (&str, [Traffic; 2])| {
        let chains = [ours(plan)?, ours(plan)?];
        let rigs =
            chains.iter().zip(&traffics).map(|(chain, traffic)| chain.load(traffic, Clients::PAIR));
        let reports = plan.race(&mut rigs.collect::<Result<Vec<_>, _>>()?, None)?;
        let title = format!("ticker filters that share a {name}, 3 brokers");
        let finding = Finding::new(format!("shared-{name}"), title, "events/s");
        Ok(finding.with(["with", "without"], &reports, rate).ratio([0, 1], AtLeast(0.9)))
    };
    [("rule", [ruled, marked]), ("topic", [under_topic, plain])].into_iter().map(measure).collect()
}

fn subscribe(plan: &Plan) -> Findings {
    let (prose, size) = (prose()?, plan.scaled(FILTERS));
    let rules = [Rule::Ticker, Rule::Like, Rule::Words, Rule::Phrase, Rule::Regexp, Rule::Email];
    let mut sets = rules.map(|rule| {
        let posts = Posts { rules: &[rule], filters: size, prose: &prose, text_bytes: TEXT_BYTES };
        generate(plan, posts).1
    });
    sets[0] = (0..size).map(Traffic::ticker_filter).collect();
    let costs = plan.in_turn(&mut sets, |filters| subscribing::cost(&ours(plan)?, filters, 1))?;
    let labels = rules.map(Rule::name);
    let title = format!("subscribing {} across 3 brokers", count(size, "filter"));
    let time =
        Finding::new("subscribe", title, "s").with(labels, &costs, |it| it.time.as_secs_f64());
    let memory = Finding::new("subscribe-memory", "the most that a broker grows for a filter", "B")
        .with(labels, &costs, |cost| cost.bytes as f64 / size as f64);
    Ok(vec![(1..rules.len()).fold(time, |time, at| time.ratio([at, 0], AtMost(3.0))), memory])
}

/// An index, and the events for it.
struct Loaded {
    index: Index,
    records: Vec<u8>,
    events: usize,
    scratch: Scratch,
}

impl Loaded {
    fn new(filters: &[String], events: &[Event]) -> Result<Self, Error> {
        let (index, ..) = matching::build(filters).map_err(|it| Error::Setup(it.to_string()))?;
        let records = Workload::records(events);
        Ok(Self { index, records, events: events.len(), scratch: Scratch::default() })
    }

    fn time_ns(&mut self, plan: &Plan) -> f64 {
        let Self { index, records, events, scratch } = self;
        time_ns(plan.turn, *events, || {
            index.match_records(records, None, scratch, |_, ids| _ = black_box(ids));
        })
    }
}

/// The kinds that are compared with ticker filters.
fn others() -> impl Iterator<Item = Rule> {
    Rule::indexed().into_iter().filter(|&rule| rule != Rule::Ticker)
}

/// The text that `BFSIENA_TEXT` names, or else a generated one.
fn prose() -> Result<Prose, Error> {
    let Some(path) = std::env::var_os("BFSIENA_TEXT") else { return Ok(Prose::generate(1)) };
    let unfit = |cause| Error::Unsuitable(format!("cannot use {}: {cause}", path.display()));
    let text = fs::read_to_string(&path).map_err(|error| unfit(error.to_string()))?;
    Prose::of(&text).ok_or_else(|| unfit("it has no word of four Latin letters".into()))
}

fn generate(plan: &Plan, posts: Posts<'_>) -> (Vec<Event>, Vec<String>) {
    let mut rng = Rng::with_seed(1);
    let events = posts.events(plan.scaled(EVENTS), &mut rng);
    let filters = posts.filters(&events, &mut rng);
    (events, filters)
}

fn parse_all(texts: &[String]) -> Result<Vec<Filter>, Error> {
    Ok(texts.iter().map(|text| Filter::parse(text)).collect::<Result<_, _>>()?)
}

fn write_events(path: &Path, events: &[Event]) -> Result<(), Error> {
    let mut file = BufWriter::new(fs::File::create(path)?);
    events.iter().try_for_each(|event| writeln!(file, "{event}"))?;
    Ok(file.flush()?)
}

fn time_match(program: &Path, filters: &Path, events: &[&PathBuf]) -> Result<f64, Error> {
    let mut command = Command::new(program);
    command.args(["match", "--filters"]).arg(filters).args(events).stdout(Stdio::null());
    let (start, output) = (Instant::now(), command.output()?);
    match output.status.success() {
        true => Ok(start.elapsed().as_secs_f64()),
        false => Err(Error::Setup(String::from_utf8_lossy(&output.stderr).into())),
    }
}

fn ours(plan: &Plan) -> Result<Chain, Error> {
    Chain::bfsiena(&plan.program, Layout::of(3))
}
