//! When a pipeline tells a source that its values are safe.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, mpsc};
use std::time::Duration;

use bfsiena_stream::{BoxError, Format, Pipeline, Source, Stream, Window, aggregate};
use tempfile::TempDir;

use crate::live::{Broken, Live, until};

/// Gives the numbers from its last acknowledgement up to `end`, ten at a time.
struct Queue {
    first: u64,
    next: u64,
    end: u64,
    gauges: Arc<Gauges>,
}

#[derive(Default)]
struct Gauges {
    acknowledged: AtomicU64,
    reads: AtomicU64,
}

impl Source for Queue {
    type Item = u64;

    fn read(&mut self) -> Result<Option<Vec<u64>>, BoxError> {
        self.gauges.reads.fetch_add(1, SeqCst);
        let values = Vec::from_iter(self.next..self.end.min(self.next + 10));
        self.next += values.len() as u64;
        if values.is_empty() {
            std::thread::sleep(Duration::from_millis(2));
        }
        Ok(Some(values))
    }

    fn redelivers(&self) -> bool {
        true
    }

    fn acknowledge(&mut self, count: u64) -> Result<(), BoxError> {
        self.gauges.acknowledged.store(self.first + count, SeqCst);
        Ok(())
    }
}

fn queue(pipeline: &Pipeline, gauges: &Arc<Gauges>, end: u64) -> Stream<u64> {
    let first = gauges.acknowledged.load(SeqCst);
    pipeline.source(Queue { first, next: first, end, gauges: gauges.clone() }).stream()
}

#[test]
fn the_slowest_sink_decides() {
    let (pipeline, gauges) = (Pipeline::new("p"), Arc::default());
    let [fast, slow] = queue(&pipeline, &gauges, 20).tee();
    let (fast, (sender, receiver)) = (fast.collect(), mpsc::sync_channel(15));
    slow.send(sender);
    let live = Live::start(pipeline);
    let mut taken = 0;
    until(|| {
        taken += fast.take().len();
        taken == 20 && gauges.acknowledged.load(SeqCst) >= 10
    });
    let reads = gauges.reads.load(SeqCst);
    until(|| gauges.reads.load(SeqCst) > reads + 10);
    assert_eq!(gauges.acknowledged.load(SeqCst), 10);
    assert_eq!(receiver.iter().take(20).count(), 20);
    live.stop().unwrap();
    assert_eq!(gauges.acknowledged.load(SeqCst), 20);
}

#[test]
fn what_a_sink_fails_on_is_not_acknowledged() {
    for has_checkpoints in [false, true] {
        let (mut pipeline, gauges) = (Pipeline::new("p"), Arc::default());
        let folder = TempDir::new().unwrap();
        if has_checkpoints {
            pipeline = pipeline.checkpoint(folder.path());
        }
        queue(&pipeline, &gauges, 100).filter(|&n| n == 35).sink(Broken);
        assert!(Live::start(pipeline).end().unwrap_err().contains("broken"));
        let acknowledged = gauges.acknowledged.load(SeqCst);
        assert!(acknowledged == 30 || has_checkpoints && acknowledged < 30, "{acknowledged}");
    }
}

#[test]
fn what_a_limit_cuts_off_is_not_acknowledged() {
    let (pipeline, gauges) = (Pipeline::new("p"), Arc::default());
    let results = queue(&pipeline, &gauges, 100).limit(25).collect();
    Live::start(pipeline).end().unwrap();
    assert_eq!((results.take().len(), gauges.acknowledged.load(SeqCst)), (25, 20));
}

#[test]
fn what_a_window_holds_is_acknowledged_once_a_checkpoint_has_it() {
    let (folder, gauges) = (TempDir::new().unwrap(), Arc::<Gauges>::default());
    let run = |end| {
        let pipeline = Pipeline::new("p").checkpoint(folder.path());
        let windows = queue(&pipeline, &gauges, end).key_by(|_| ());
        let counts = windows.aggregate(Window::rows(50, 50), aggregate::count()).map(|it| it.value);
        let (counts, live) = (counts.collect(), Live::start(pipeline));
        until(|| gauges.acknowledged.load(SeqCst) == end);
        live.stop().unwrap();
        counts.take()
    };
    assert!(run(30).is_empty());
    assert_eq!(run(60), [50]);
}

#[test]
fn without_checkpoints_nothing_may_hold_a_value() {
    let refused = |name: &str, end: &dyn Fn(Stream<u64>)| {
        let pipeline = Pipeline::new("p");
        end(queue(&pipeline, &Arc::default(), 0));
        let refusal = Live::refusal(pipeline);
        assert!(refusal.contains(name) && refusal.contains("checkpoint folder"), "{refusal}");
    };
    for window in [Window::rows(5, 5), Window::tumbling(Duration::from_secs(1))] {
        refused("node", &|it| {
            drop(it.key_by(|_| ()).aggregate(window, aggregate::count()).collect())
        });
    }
    refused("reduce", &|it| drop(it.key_by(|_| ()).reduce(u64::max).collect()));

    let (pipeline, gauges) = (Pipeline::new("p"), Arc::default());
    let table = pipeline.iter([0_u64, 1]).stream().key_by(|&parity| parity);
    let values = queue(&pipeline, &gauges, 10).key_by(|&n| n).distinct(None);
    let results = values.key_by(|n| n % 2).lookup(table).collect();
    let _live = Live::start(pipeline);
    until(|| gauges.acknowledged.load(SeqCst) == 10);
    assert_eq!(results.take().len(), 10);
}

#[test]
fn a_file_keeps_what_earlier_runs_have_acknowledged() {
    let (folder, gauges) = (TempDir::new().unwrap(), Arc::<Gauges>::default());
    let file = folder.path().join("out.jsonl");
    for end in [20, 50] {
        let pipeline = Pipeline::new("p");
        let rows = queue(&pipeline, &gauges, end).map(|n| serde_json::json!({ "n": n }));
        rows.write(&file, Format::JsonLines);
        let live = Live::start(pipeline);
        until(|| gauges.acknowledged.load(SeqCst) == end);
        assert_eq!(std::fs::read_to_string(&file).unwrap().lines().count() as u64, end);
        live.stop().unwrap();
    }
}
