//! Which jobs the workers have done between them.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};

use bfsiena_load::network::Error;
use tokio::sync::watch;
use tokio::time::timeout;

use super::{PATIENCE, events};

/// Each job must be done once.
pub struct Checklist {
    is_done: Vec<AtomicBool>,
    left: AtomicUsize,
    /// Set by the last job, or by the first fault.
    is_over: watch::Sender<bool>,
}

impl Checklist {
    /// For the jobs from 1 to `jobs`.
    pub fn new(jobs: usize) -> Arc<Self> {
        Arc::new(Self {
            is_done: (0..jobs).map(|_| AtomicBool::new(false)).collect(),
            left: AtomicUsize::new(jobs),
            is_over: watch::Sender::new(false),
        })
    }

    pub fn tick_off(&self, record: &[u8]) -> Result<(), Error> {
        let number = events::number_of(record)?;
        if self.is_done.get(number - 1).is_none_or(|is_done| is_done.swap(true, Relaxed)) {
            return Err(Error::Delivery(format!("job {number} came twice, or was never sent")));
        }
        if self.left.fetch_sub(1, Relaxed) == 1 {
            self.is_over.send_replace(true);
        }
        Ok(())
    }

    /// Runs a worker's endless loop until no job is left, or until any worker has failed. That one
    /// returns the error.
    pub async fn supervise(
        &self,
        work: impl Future<Output = Result<(), Error>>,
    ) -> Result<(), Error> {
        let outcome = tokio::select! {
            biased;
            outcome = work => outcome,
            outcome = self.wait_for_end() => outcome,
        };
        if outcome.is_err() {
            self.is_over.send_replace(true);
        }
        outcome
    }

    async fn wait_for_end(&self) -> Result<(), Error> {
        let mut is_over = self.is_over.subscribe();
        loop {
            let left = self.left.load(Relaxed);
            if timeout(PATIENCE, is_over.wait_for(|&is_over| is_over)).await.is_ok() {
                return Ok(());
            } else if self.left.load(Relaxed) == left {
                return Err(Error::Delivery(format!("{left} jobs did not come")));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::backlog::events::Template;

    #[test]
    fn it_is_over_when_each_job_has_come_once() {
        let job = Template::new("job", 1499).unwrap();
        for (numbers, expected) in [
            (&[2, 1][..], Some(true)),
            (&[2], Some(false)),
            (&[1, 1], None),
            (&[0], None),
            (&[3], None),
        ] {
            let list = Checklist::new(2);
            let ticked = numbers.iter().try_for_each(|&n| list.tick_off(&job.numbered(n)));
            assert_eq!(ticked.ok().map(|()| *list.is_over.borrow()), expected, "{numbers:?}");
        }
    }
}
