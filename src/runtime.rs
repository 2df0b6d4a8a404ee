//! The tokio runtime under a command.

use bfsiena_server::Signals;
use tokio::runtime::Builder;

use crate::exit::{Outcome, Stopped};

/// Where the tasks that a command spawns are run. The command itself has the main thread.
#[derive(Clone, Copy)]
pub enum Workers {
    /// On the main thread too. Nothing crosses threads, but the command must never block.
    None,
    /// On one thread of their own, so that they go on while the command blocks.
    One,
    /// On a thread for each core.
    PerCore,
}

pub fn block_on(workers: Workers, command: impl Future<Output = Outcome>) -> Outcome {
    let runtime = match workers {
        Workers::None => Builder::new_current_thread().enable_all().build(),
        Workers::One => Builder::new_multi_thread().worker_threads(1).enable_all().build(),
        Workers::PerCore => Builder::new_multi_thread().enable_all().build(),
    };
    let runtime =
        runtime.map_err(|error| Stopped::failed(format_args!("cannot start: {error}")))?;
    let outcome = runtime.block_on(command);
    runtime.block_on(bfsiena_transport::wind_down());
    // Dropping the runtime would wait for any name lookup that is still going on.
    runtime.shutdown_background();
    outcome
}

/// Takes over SIGINT and SIGTERM.
pub fn catch_signals() -> Result<Signals, Stopped> {
    Signals::catch().map_err(|error| Stopped::failed(format_args!("cannot catch signals: {error}")))
}
