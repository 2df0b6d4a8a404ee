//! Asks the brokers why a subscription may have stayed empty.

use std::time::{Duration, SystemTime};

use bfsiena_model::Filter;
use bfsiena_model::survey::{Expectations, Survey, Wording};
use bfsiena_wire::status::{self, SampleRequest};
use tokio::time::{Instant, sleep};

use crate::Client;
use crate::inspect::ask_all;

const FIRST_PAUSE: Duration = Duration::from_secs(2);
const LONGEST_PAUSE: Duration = Duration::from_mins(10);

/// Has each broker compare its newest events with the names and types that some filters need.
#[derive(Clone)]
pub struct Sampler {
    client: Client,
    expectations: Expectations,
    since: SystemTime,
    aliases: Vec<(String, String)>,
}

impl Sampler {
    /// It looks at events from `since` on. `None` means that no sample could raise a doubt.
    pub fn new<'a>(
        client: &Client,
        filters: impl IntoIterator<Item = &'a Filter>,
        since: SystemTime,
    ) -> Option<Self> {
        let mut expectations = Expectations::default();
        // A sample has no events with reserved topics.
        let ordinary = filters.into_iter().filter(|filter| !filter.names_reserved_topic());
        ordinary.for_each(|filter| expectations.add_condition(filter.expr()));
        expectations.truncate(SampleRequest::MAX_EXPECTATIONS);
        let sampler = Self { client: client.clone(), expectations, since, aliases: Vec::new() };
        (!sampler.expectations.is_empty()).then_some(sampler)
    }

    /// See [`Wording::aliases`].
    pub fn with_aliases(self, aliases: Vec<(String, String)>) -> Self {
        Self { aliases, ..self }
    }

    /// The warnings from the first sample that has any events. The pauses between samples grow, so
    /// that subscribers to a quiet network hardly load it.
    pub async fn await_warnings(&self) -> Vec<String> {
        let start = Instant::now();
        loop {
            sleep((start.elapsed() / 4).clamp(FIRST_PAUSE, LONGEST_PAUSE)).await;
            if let Some(warnings) = self.warnings().await {
                return warnings;
            }
        }
    }

    /// The warnings from a sample that is taken now, unless that has no events.
    pub async fn warnings(&self) -> Option<Vec<String>> {
        let status = self.client.brokers().await.ok()?;
        let within = self.since.elapsed().unwrap_or_default();
        let request = SampleRequest {
            expectations: self.expectations.clone(),
            within_us: within.as_micros().try_into().unwrap_or(u64::MAX),
        };
        let request = serde_json::to_string(&request).ok()?;
        let (answers, _) = ask_all(&self.client, &status, status::SAMPLE, &request).await;
        let mut survey = Survey::new(&self.expectations);
        answers.into_iter().for_each(|(_, findings)| survey.merge(findings));

        let events = format!("event in a sample of {}", survey.events());
        let wording = Wording { events: &events, upstream: None, aliases: &self.aliases };
        let doubts = survey.doubts(wording).into_iter();
        let warnings = doubts.map(|doubt| format!("nothing has come, and {doubt}"));
        (survey.events() > 0).then(|| warnings.collect())
    }
}
