//! Warns of a subscription that has stayed empty, if a sample at the brokers shows a likely cause.

use std::future::pending;
use std::time::Duration;

use bfsiena_client::sampler::Sampler;
use tokio::task::JoinSet;
use tokio::time::timeout;

use crate::plain::plain;
use crate::stderr;

/// How long the command's end waits for a sample.
const LAST_SAMPLE_WITHIN: Duration = Duration::from_secs(1);

/// The default has nothing to say.
#[derive(Default)]
pub struct Silence(Option<(Sampler, JoinSet<Vec<String>>)>);

impl Silence {
    pub fn watch(sampler: Sampler) -> Self {
        let (mut sampling, own) = (JoinSet::new(), sampler.clone());
        sampling.spawn(async move { own.await_warnings().await });
        Self(Some((sampler, sampling)))
    }

    /// Prints the warnings of the first sample, and after that never ends. Cancel-safe.
    pub async fn explain(&mut self) {
        let Some((_, sampling)) = &mut self.0 else { return pending().await };
        warn(sampling.join_next().await.and_then(Result::ok));
        self.0 = None;
    }

    /// Takes a sample now, unless there has been one.
    pub async fn explain_at_end(self) {
        if let Some((sampler, _)) = self.0 {
            warn(timeout(LAST_SAMPLE_WITHIN, sampler.warnings()).await.ok().flatten());
        }
    }
}

fn warn(warnings: Option<Vec<String>>) {
    warnings.iter().flatten().for_each(|warning| stderr::warning(plain(warning)));
}
