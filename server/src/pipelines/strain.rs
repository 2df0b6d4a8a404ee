//! Keeps a pipeline that has used up its broker's memory from doing so at each start.
//!
//! A process that is killed cannot say why. So a busy pipeline leaves a mark on its shelf while the
//! broker's memory grows fast, and takes it away once the broker has survived that. A broker that
//! is killed for any other reason finds no mark.

use std::time::Duration;

use bfsiena_stream::Running;
use tokio::task::spawn_blocking;
use tokio::time::{Instant, sleep};

use super::shelf::Shelf;
use crate::process::Usage;

/// After so many deaths in a row, a pipeline is not started again.
const MAX_DEATHS: u32 = 2;
/// Growth by this much within a period is a strain.
const GROWTH_BYTES: u64 = 512 << 20;
const PERIOD: Duration = Duration::from_mins(1);
const LOOK_EVERY: Duration = Duration::from_millis(200);
/// A pipeline that has worked for less than this part of the period is not the cause.
const PERIOD_PER_WORK: u32 = 10;

/// Refuses a pipeline that is not to be started again. It blocks.
pub fn check(shelf: &Shelf) -> Result<(), String> {
    match shelf.deaths() {
        deaths @ MAX_DEATHS.. => Err(format!(
            "the broker has died {deaths} times in a row while this pipeline was busy and memory \
             grew, so it is not started; deploy it with --replace to go on from its checkpoint"
        )),
        _ => Ok(()),
    }
}

/// Watches the memory beside a pipeline, until this is dropped.
pub async fn watch(running: &Running, shelf: &Shelf) {
    let own = shelf.clone();
    let mut deaths = spawn_blocking(move || own.deaths()).await.unwrap_or(0);
    let memory_bytes = || Usage::now().map_or(0, |usage| usage.memory_bytes);
    let work = || running.stats().operators.iter().map(|operator| operator.busy).sum::<Duration>();
    let mut was_marked = deaths > 0;
    loop {
        let (start, worked, mut least_bytes) = (Instant::now(), work(), memory_bytes());
        let mut is_marked = false;
        while start.elapsed() < PERIOD {
            sleep(LOOK_EVERY).await;
            let bytes = memory_bytes();
            least_bytes = least_bytes.min(bytes);
            if !is_marked
                && bytes - least_bytes > GROWTH_BYTES
                && (work() - worked) * PERIOD_PER_WORK > start.elapsed()
            {
                is_marked = true;
                note(shelf, deaths + 1).await;
            }
        }
        if std::mem::replace(&mut was_marked, is_marked) && !is_marked {
            deaths = 0;
            note(shelf, deaths).await;
        }
    }
}

/// Says how often the broker will have died in a row, if it dies now.
pub async fn note(shelf: &Shelf, deaths: u32) {
    let shelf = shelf.clone();
    if let Ok(Err(error)) = spawn_blocking(move || shelf.keep_deaths(deaths)).await {
        tracing::warn!("{error}");
    }
}
