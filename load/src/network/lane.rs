//! A thread with a runtime of its own.

use std::sync::mpsc;
use std::thread::{self, JoinHandle};

use tokio::runtime::{Builder, Handle};
use tokio::sync::oneshot;

use super::Error;

/// Runs its tasks until it is dropped, so connections stay alive between measurements.
pub struct Lane {
    handle: Handle,
    running: Option<(oneshot::Sender<()>, JoinHandle<()>)>,
}

impl Lane {
    /// Starts a thread of this name.
    pub fn start(name: &str) -> Result<Self, Error> {
        let runtime = Builder::new_current_thread().enable_all().build()?;
        let handle = runtime.handle().clone();
        let (stop, stopped) = oneshot::channel();
        let thread = thread::Builder::new().name(name.into()).spawn(move || {
            // By default Linux may end a sleep 50 µs late, which is as much as a broker takes.
            #[cfg(target_os = "linux")]
            let _ = rustix::thread::set_current_timer_slack(Some(std::num::NonZero::<u64>::MIN));
            let _ = runtime.block_on(stopped);
        })?;
        Ok(Self { handle, running: Some((stop, thread)) })
    }

    /// Starts a task, whose result will come through the channel.
    pub fn spawn<T: Send + 'static>(
        &self,
        task: impl Future<Output = T> + Send + 'static,
    ) -> mpsc::Receiver<T> {
        let (sender, result) = mpsc::channel();
        self.handle.spawn(async move { _ = sender.send(task.await) });
        result
    }

    /// Blocks until the task is done.
    pub fn run<T: Send + 'static>(
        &self,
        task: impl Future<Output = Result<T, Error>> + Send + 'static,
    ) -> Result<T, Error> {
        self.spawn(task).recv().map_err(|_| Self::died())?
    }

    /// The error for a task whose result never came.
    pub fn died() -> Error {
        Error::Setup("a task of the load generator ended without a result".into())
    }
}

impl Drop for Lane {
    /// Waits until the connections are closed, so that the next measurement has their files and
    /// does not share the cores with their end.
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.running.take() {
            drop(stop);
            let _ = thread.join();
        }
    }
}
