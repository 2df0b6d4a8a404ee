//! SIGHUP makes `--filters` read its file again.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use bfsiena_client::{Filter, Filters, Ready};
use tokio::signal::unix::{SignalKind, signal};
use tokio::task::spawn_blocking;

use crate::connect;
use crate::exit::Stopped;
use crate::filters::{self, NumberedFilter};
use crate::stderr;

/// A file of filters, and what a subscription has of it.
pub struct FilterFile {
    path: PathBuf,
    /// Each filter's text, by its line.
    texts: HashMap<u64, Box<str>>,
}

impl FilterFile {
    /// Gives `None` for a pipe, which cannot be read twice.
    pub fn new(path: &Path, set: &[NumberedFilter]) -> Option<Self> {
        path.is_file().then(|| Self { path: path.into(), texts: texts(set) })
    }

    /// Takes over SIGHUP, and from then on brings `filters` up to date at each.
    pub fn reload_on_hangup(mut self, filters: Filters) -> Result<(), Stopped> {
        let mut hangups = signal(SignalKind::hangup())
            .map_err(|error| Stopped::failed(format_args!("cannot catch SIGHUP: {error}")))?;
        tokio::spawn(async move {
            while hangups.recv().await.is_some() {
                if let Err(Stopped::Failed(reason) | Stopped::Usage(reason)) =
                    self.reload(&filters).await
                {
                    stderr::line(format_args!("reload failed: {reason}"));
                }
            }
        });
        Ok(())
    }

    async fn reload(&mut self, filters: &Filters) -> Result<(), Stopped> {
        let path = self.path.clone();
        // The one worker thread must stay free for the client's heartbeats.
        let read = spawn_blocking(move || filters::read_set(&path).map(|set| (texts(&set), set)));
        let (texts, set) = read.await.map_err(Stopped::failed)??;
        let changed: Vec<(u64, Filter)> = set
            .into_iter()
            .filter(|new| self.texts.get(&new.line) != texts.get(&new.line))
            .map(|new| (new.line, new.filter))
            .collect();
        let removed: Vec<u64> =
            self.texts.keys().copied().filter(|line| !texts.contains_key(line)).collect();
        let counts = format!("{} new or changed, {} removed", changed.len(), removed.len());

        // Both are sent before either is awaited. So both take effect even if the broker is away.
        let (removal, addition) = tokio::join!(filters.remove(removed), filters.add(changed));
        self.texts = texts;
        let Ready { unanswered, rejected, .. } = removal.and(addition)?;
        for (line, error) in rejected {
            stderr::error(format_args!("line {line}: {error}"));
            // No filter is empty, so the next reload tries this line again.
            self.texts.insert(line, Box::default());
        }
        stderr::line(format_args!("reloaded: {counts}; {}", connect::ready(&unanswered)));
        Ok(())
    }
}

fn texts(set: &[NumberedFilter]) -> HashMap<u64, Box<str>> {
    set.iter().map(|numbered| (numbered.line, numbered.filter.text().into())).collect()
}
