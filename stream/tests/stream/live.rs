//! Pipelines that run while a test looks on.

use std::sync::mpsc::{self, Receiver};
use std::time::{Duration, Instant};

use bfsiena_stream::{Pipeline, Running, Span, Stream, Windowed};

pub const PATIENCE: Duration = Duration::from_secs(20);
pub const TEN_SECONDS: Duration = Duration::from_secs(10);

/// The end of a stream.
pub struct Results<T>(Receiver<T>);

impl<T: Send + 'static> Results<T> {
    pub fn of(stream: Stream<T>) -> Self {
        let (sender, receiver) = mpsc::sync_channel(1024);
        stream.send(sender);
        Self(receiver)
    }

    #[track_caller]
    pub fn next(&self, count: usize) -> Vec<T> {
        let results = std::iter::repeat_with(|| self.0.recv_timeout(PATIENCE)).take(count);
        results.collect::<Result<_, _>>().unwrap()
    }

    /// All further results, once the pipeline has ended.
    #[track_caller]
    pub fn rest(&self) -> Vec<T> {
        let rest = std::iter::from_fn(|| self.0.recv_timeout(PATIENCE).ok()).collect();
        assert_eq!(self.0.try_recv().err(), Some(mpsc::TryRecvError::Disconnected));
        rest
    }
}

pub fn start(pipeline: Pipeline) -> Running {
    pollster::block_on(pipeline.start()).unwrap()
}

#[track_caller]
pub fn until(condition: impl Fn() -> bool) {
    let deadline = Instant::now() + PATIENCE;
    while !condition() {
        assert!(Instant::now() < deadline, "the condition never held");
        std::thread::sleep(Duration::from_millis(2));
    }
}

/// Waits until the first operator, a source, has passed on this many events.
#[track_caller]
pub fn until_taken(running: &Running, count: u64) {
    until(|| running.stats().operators[0].events_out == count);
}

/// Such as `0..10: 2`, in seconds, with a `?` if it is partial and a `!` if it is a correction.
pub fn brief<K>(result: Windowed<K, u64>) -> String {
    let Span::Time(times) = result.span else { panic!("{} is not in time", result.span) };
    let [start, end] = [times.start, times.end].map(|time| time.as_micros() / 1_000_000);
    let [partial, correction] = [result.is_partial, result.is_correction].map(usize::from);
    format!("{start}..{end}: {}{}{}", result.value, "?".repeat(partial), "!".repeat(correction))
}
