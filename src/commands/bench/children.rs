//! Measurements that start brokers as child processes.

use std::path::PathBuf;

use bfsiena_load::network::{Error, process};
use indicatif::ProgressBar;

use crate::exit::{Outcome, Stopped};
use crate::runtime::{self, Workers};
use crate::stderr;

/// Runs `work` with a line for its progress, and leaves no child behind if a signal comes first.
pub fn supervise(work: impl FnOnce(&ProgressBar) -> Outcome + Send + 'static) -> Outcome {
    process::raise_file_limit();
    let progress = stderr::live_text();
    let outcome = runtime::block_on(Workers::None, async {
        let (mut signals, progress) = (runtime::catch_signals()?, progress.clone());
        let working = tokio::task::spawn_blocking(move || work(&progress));
        match signals.interruptible(working).await {
            Some(ended) => ended.map_err(Stopped::failed)?,
            None => Err(Stopped::failed("interrupted")),
        }
    });
    process::end_all();
    progress.finish_and_clear();
    outcome
}

/// This binary, which the children run too.
pub fn program() -> Result<PathBuf, Stopped> {
    std::env::current_exe()
        .map_err(|error| Stopped::failed(format_args!("cannot find this program: {error}")))
}

pub fn stopped(error: Error) -> Stopped {
    match error {
        Error::Unsuitable(_) => Stopped::usage(error),
        _ => Stopped::failed(error),
    }
}
