//! Makes a set of filters what its file says: at SIGHUP, and when a durable set is joined.

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;

use bfsiena_client::{Filters, Ready};
use tokio::signal::unix::{SignalKind, signal};
use tokio::task::spawn_blocking;

use crate::connect;
use crate::exit::Stopped;
use crate::filters::{self, NumberedFilter};
use crate::stderr;

/// A file of filters, and the set that follows it.
pub struct FilterFile {
    pub path: PathBuf,
    pub filters: Filters,
    pub is_durable: bool,
}

/// How a file differs from a set.
struct Difference {
    changed: Vec<NumberedFilter>,
    removed: Vec<u64>,
    /// How many of the changed filters the set has under an id that they are leaving.
    moved: usize,
}

impl FilterFile {
    /// Takes over SIGHUP, and from then on reads the file again at each. A pipe cannot be read twice.
    pub fn reload_on_hangup(self) -> Result<(), Stopped> {
        if !self.path.is_file() {
            return Ok(());
        }
        let mut hangups = signal(SignalKind::hangup())
            .map_err(|error| Stopped::failed(format_args!("cannot catch SIGHUP: {error}")))?;
        tokio::spawn(async move {
            while hangups.recv().await.is_some() {
                if let Err(Stopped::Failed(reason) | Stopped::Usage(reason)) = self.reload().await {
                    stderr::line(format_args!("reload failed: {reason}"));
                }
            }
        });
        Ok(())
    }

    /// Sends what differs between `wanted` and the set, and returns the outcome and its counts. The
    /// set is listed each time, since any member may have changed a durable one.
    pub async fn apply(&self, wanted: Vec<NumberedFilter>) -> Result<(Ready, String), Stopped> {
        let present = self.filters.list().await?;
        let compared = spawn_blocking(|| Difference::between(present, wanted)).await;
        let Difference { changed, removed, moved } = compared.map_err(Stopped::failed)?;
        if self.is_durable && moved > 0 {
            stderr::warning(format_args!(
                "{}: filters have moved to other lines ({moved}), and jobs that wait keep the old \
                 numbers; blank a line to remove its filter, and add new ones at the end",
                self.path.display()
            ));
        }
        let counts = format!("{} new or changed, {} removed", changed.len(), removed.len());
        let changed = changed.into_iter().map(|new| (new.line, new.filter));
        // Both are sent before either is awaited. So both take effect even if the broker is away.
        let (removal, addition) =
            tokio::join!(self.filters.remove(removed), self.filters.add(changed));
        let (removal, mut addition) = (removal?, addition?);
        addition.rejected.extend(removal.rejected);
        Ok((addition, counts))
    }

    async fn reload(&self) -> Result<(), Stopped> {
        let path = self.path.clone();
        // The one worker thread must stay free for the client's heartbeats.
        let set = spawn_blocking(move || filters::read_set(&path)).await;
        let (Ready { unanswered, rejected, .. }, counts) =
            self.apply(set.map_err(Stopped::failed)??).await?;
        for (line, error) in rejected {
            stderr::error(format_args!("line {line}: {error}"));
        }
        stderr::line(format_args!("reloaded: {counts}; {}", connect::ready(&unanswered)));
        Ok(())
    }
}

impl Difference {
    fn between(present: Vec<(u64, String)>, mut wanted: Vec<NumberedFilter>) -> Self {
        let mut outdated: HashMap<_, _> = present.into_iter().collect();
        wanted.retain(|new| {
            let is_there = outdated.get(&new.line).is_some_and(|old| old == new.filter.text());
            if is_there {
                outdated.remove(&new.line);
            }
            !is_there
        });
        let leaving: HashSet<&str> = outdated.values().map(String::as_str).collect();
        let moved = wanted.iter().filter(|new| leaving.contains(new.filter.text())).count();
        wanted.iter().for_each(|new| _ = outdated.remove(&new.line));
        Self { changed: wanted, removed: outdated.into_keys().collect(), moved }
    }
}
