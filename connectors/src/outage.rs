//! Waiting for another system to come back.

use std::thread;
use std::time::{Duration, Instant};

use bfsiena_stream::{Monitor, ReportKind};

/// How often whatever waits looks whether its pipeline is stopping.
pub const GLANCE: Duration = Duration::from_millis(50);
/// How long a pipeline that is stopping still waits for an answer.
pub const GRACE: Duration = Duration::from_secs(2);
pub const NOT_OPEN: &str = "it has not been opened";

const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(3);
const REMINDER_PERIOD: Duration = Duration::from_mins(1);

/// Tells of an outage when it begins, now and then while it lasts, and when it ends.
#[derive(Debug)]
pub struct Outage {
    pub monitor: Monitor,
    /// The other system, as messages call it.
    pub system: String,
    reported: Reminder,
    pause: Duration,
}

/// Lets a warning through at first, and then once a minute.
#[derive(Debug, Default)]
pub struct Reminder(Option<Instant>);

impl Reminder {
    pub fn is_due(&mut self) -> bool {
        let is_due = self.0.is_none_or(|at| at.elapsed() >= REMINDER_PERIOD);
        if is_due {
            self.0 = Some(Instant::now());
        }
        is_due
    }
}

impl Outage {
    pub fn new(monitor: Monitor, system: String) -> Self {
        Self { monitor, system, reported: Reminder::default(), pause: FIRST_PAUSE }
    }

    pub fn note(&mut self, reason: &str) {
        if self.reported.is_due() {
            let reason = bfsiena_transport::in_plain_words(reason);
            let message = format!("{}: {reason}; trying again", self.system);
            self.monitor.report(ReportKind::Warning, message);
        }
    }

    pub fn is_on(&self) -> bool {
        self.reported.0.is_some()
    }

    pub fn end(&mut self) {
        self.pause = FIRST_PAUSE;
        if self.reported.0.take().is_some() {
            self.monitor.report(ReportKind::Warning, format!("{} is back", self.system));
        }
    }

    /// Waits before the next attempt, longer each time. False means that there is to be none.
    pub fn pause(&mut self) -> bool {
        let next = LONGEST_PAUSE.min(2 * self.pause);
        sleep(&self.monitor, std::mem::replace(&mut self.pause, next))
    }

    pub fn abandoned(&self, count: usize) -> String {
        format!("stopped before {} had confirmed {count} messages", self.system)
    }
}

/// False, and sooner, if the pipeline is stopping.
pub fn sleep(monitor: &Monitor, duration: Duration) -> bool {
    let start = Instant::now();
    while !monitor.is_stopping() {
        let Some(left) = duration.checked_sub(start.elapsed()) else { return true };
        thread::sleep(left.min(GLANCE));
    }
    false
}
