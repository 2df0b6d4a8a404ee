//! A steady stream of numbered events, which lasts for as long as a test needs it.

use std::io::Write;
use std::process::ChildStdin;
use std::sync::mpsc::{self, Receiver, TryRecvError};
use std::thread::{self, JoinHandle};

use crate::process::bfsiena;
use crate::running::Running;

/// Events a second.
pub const RATE: usize = 10_000;
const EVENT_BYTES: usize = 100;

pub struct Feed {
    pub publisher: Running,
    /// Dropping it ends the writer.
    open: mpsc::Sender<()>,
    writer: JoinHandle<usize>,
}

impl Feed {
    pub fn start(brokers: &str) -> Self {
        let args = ["pub", "-b", brokers, "--rate", &RATE.to_string()];
        let mut publisher = Running::start(&mut bfsiena(&args));
        let (stdin, (open, closed)) = (publisher.take_stdin(), mpsc::channel());
        Self { publisher, open, writer: thread::spawn(move || write_until(&closed, stdin)) }
    }

    /// Ends the stream, and returns its length once all of it is confirmed.
    #[track_caller]
    pub fn finish(self) -> usize {
        drop(self.open);
        let ended = self.publisher.ended();
        assert_eq!(ended.status, 0, "{}", ended.stderr);
        self.writer.join().unwrap()
    }

    /// Ends the stream, and checks that `subscriber` got all of it: once, in order, with no gap.
    #[track_caller]
    pub fn check_delivered_to(self, subscriber: Running) {
        let count = self.finish();
        subscriber.printed_last(&event(count - 1));
        let ended = subscriber.stop();
        assert_eq!(ended.status, 0, "{}", ended.stderr);
        check_run(ended.stdout.lines(), 0..count);
    }
}

/// Event number `n`, as `sub` prints it.
pub fn event(n: usize) -> String {
    let start = format!(r#"{{"n":{n},"pad":""#);
    format!(r#"{start:x<width$}"}}"#, width = EVENT_BYTES - 2)
}

/// Checks that the lines are just these events, and names the first that is not.
#[track_caller]
pub fn check_run<'a>(mut lines: impl Iterator<Item = &'a str>, numbers: std::ops::Range<usize>) {
    for n in numbers {
        assert_eq!(lines.next(), Some(&*event(n)));
    }
    assert_eq!(lines.next(), None);
}

/// Waits until `subscriber` has had another half second's worth.
#[track_caller]
pub fn wait_for_flow(subscriber: &Running) {
    subscriber.printed(subscriber.lines_printed() + RATE / 2);
}

/// The publisher sets the pace: the pipe blocks when it is full.
fn write_until(closed: &Receiver<()>, mut stdin: ChildStdin) -> usize {
    const EVENTS_PER_WRITE: usize = 100;
    let mut count = 0;
    while closed.try_recv() == Err(TryRecvError::Empty) {
        let lines: String = (count..count + EVENTS_PER_WRITE).map(|n| event(n) + "\n").collect();
        if stdin.write_all(lines.as_bytes()).is_err() {
            break;
        }
        count += EVENTS_PER_WRITE;
    }
    count
}
