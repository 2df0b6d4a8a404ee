//! Pipelines that run while a test looks on.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, LazyLock, Mutex, RwLock};
use std::time::{Duration, Instant};

use bfsiena_stream::{BoxError, Error, Monitor, Pipeline, Plan, Row, Running, Sink, Source, Stats};
use tempfile::TempDir;
use tokio::runtime::Runtime;

/// Only a test that fails waits this long, so it can allow for a busy machine.
pub const PATIENCE: Duration = Duration::from_secs(90);

/// Held for reading by tests that start programs. Those inherit the mock cluster's sockets, which
/// then stay open through its outages.
pub static SPAWNING: RwLock<()> = RwLock::new(());

pub fn block_on<T>(work: impl Future<Output = T>) -> T {
    static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().unwrap());
    RUNTIME.block_on(async { tokio::time::timeout(PATIENCE, work).await }).unwrap()
}

#[track_caller]
pub fn until(condition: impl FnMut() -> bool) {
    assert!(holds_in_time(condition), "the condition never held");
}

fn holds_in_time(mut condition: impl FnMut() -> bool) -> bool {
    let deadline = Instant::now() + PATIENCE;
    while !condition() {
        if Instant::now() >= deadline {
            return false;
        }
        std::thread::sleep(Duration::from_millis(10));
    }
    true
}

pub fn plan(nodes: &str) -> Plan {
    Plan::from_toml(&format!("version = 1\nnode = [{nodes}]")).unwrap()
}

pub fn pipeline(nodes: &str) -> Pipeline {
    Pipeline::from_plan_with(&plan(nodes), None, &bfsiena_connectors::all()).unwrap()
}

/// `{"n": N}` for each.
pub fn numbered(numbers: Range<u64>) -> Vec<serde_json::Value> {
    numbers.map(|n| serde_json::json!({ "n": n })).collect()
}

pub fn number(row: &Row) -> u64 {
    row.get("n").and_then(|n| n.as_u64()).unwrap()
}

pub struct Live {
    pub running: Running,
    reports: Arc<Mutex<Vec<String>>>,
}

impl Live {
    #[track_caller]
    pub fn start(pipeline: Pipeline) -> Self {
        Self::try_start(pipeline).unwrap()
    }

    /// Why it does not start.
    #[track_caller]
    pub fn refusal(pipeline: Pipeline) -> String {
        Self::try_start(pipeline).err().expect("it started").to_string()
    }

    fn try_start(pipeline: Pipeline) -> Result<Self, Error> {
        let reports = Arc::<Mutex<Vec<String>>>::default();
        let shared = reports.clone();
        let pipeline = pipeline.threads(2).on_report(move |report| {
            eprintln!("{report}");
            shared.lock().unwrap().push(report.to_string());
        });
        Ok(Self { running: block_on(pipeline.start())?, reports })
    }

    /// Waits for a report that contains `part`, and returns it.
    #[track_caller]
    pub fn reported(&self, part: &str) -> String {
        let find = || self.reports.lock().unwrap().iter().find(|it| it.contains(part)).cloned();
        until(|| find().is_some());
        find().unwrap()
    }

    pub fn times_reported(&self, part: &str) -> usize {
        self.reports.lock().unwrap().iter().filter(|it| it.contains(part)).count()
    }

    /// Waits until the first operator, a source, has passed on this many events.
    #[track_caller]
    pub fn until_taken(&self, count: u64) {
        until(|| self.running.stats().operators[0].events_out >= count);
    }

    pub fn end(&self) -> Result<Stats, String> {
        block_on(self.running.wait()).map_err(|error| error.to_string())
    }

    pub fn stop(&self) -> Result<Stats, String> {
        self.running.stop();
        self.end()
    }
}

/// A sink that keeps the numbers of its rows, and how often each came.
#[derive(Clone, Default)]
pub struct Seen(Arc<Mutex<BTreeMap<u64, usize>>>);

impl Seen {
    pub fn all(&self) -> Vec<u64> {
        self.0.lock().unwrap().keys().copied().collect()
    }

    /// Like [`expect`](Self::expect), and none may have come twice.
    #[track_caller]
    pub fn expect_once(&self, numbers: Range<u64>) {
        self.expect(numbers);
        let repeated = self.0.lock().unwrap().values().filter(|&&count| count > 1).count();
        assert_eq!(repeated, 0, "numbers came more than once");
    }

    /// Waits for as many as are expected, and compares them.
    #[track_caller]
    pub fn expect(&self, numbers: Range<u64>) {
        holds_in_time(|| self.0.lock().unwrap().len() >= numbers.clone().count());
        let all = self.all();
        let missing = Vec::from_iter(numbers.clone().filter(|n| all.binary_search(n).is_err()));
        assert!(missing.is_empty(), "these never came: {missing:?}");
        assert_eq!(all, Vec::from_iter(numbers));
    }
}

impl Sink<Row> for Seen {
    fn write(&mut self, rows: Vec<Row>) -> Result<(), BoxError> {
        let mut counts = self.0.lock().unwrap();
        rows.iter().for_each(|row| *counts.entry(number(row)).or_default() += 1);
        Ok(())
    }
}

/// A sink that confirms nothing.
pub struct Broken;

impl<T> Sink<T> for Broken {
    fn write(&mut self, _: Vec<T>) -> Result<(), BoxError> {
        Err("the sink is broken".into())
    }
}

/// A source that hears of nothing safe until `is_told` is set, as if checkpoints took that long.
pub struct Untold<S> {
    source: S,
    pub is_told: Arc<AtomicBool>,
}

impl<S> Untold<S> {
    pub fn new(source: S) -> Self {
        Self { source, is_told: Arc::default() }
    }
}

impl<S: Source> Source for Untold<S> {
    type Item = S::Item;

    fn open(&mut self, monitor: Monitor) -> Result<(), BoxError> {
        self.source.open(monitor)
    }

    fn read(&mut self) -> Result<Option<Vec<S::Item>>, BoxError> {
        self.source.read()
    }

    fn redelivers(&self) -> bool {
        true
    }

    fn acknowledge(&mut self, count: u64) -> Result<(), BoxError> {
        self.source.acknowledge(if self.is_told.load(SeqCst) { count } else { 0 })
    }

    fn position(&self) -> Result<Vec<u8>, BoxError> {
        self.source.position()
    }

    fn restore(&mut self, position: Option<&[u8]>) -> Result<(), BoxError> {
        self.source.restore(position)
    }
}

/// Runs a source into [`Seen`], with checkpoints if there is a folder for them.
pub fn watch(source: impl Source<Item = Row>, folder: Option<&TempDir>, seen: &Seen) -> Live {
    let pipeline =
        folder.map(TempDir::path).into_iter().fold(Pipeline::new("p"), Pipeline::checkpoint);
    pipeline.source(source).stream().sink(seen.clone());
    Live::start(pipeline)
}
