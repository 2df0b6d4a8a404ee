//! Puts the filters of a set in place, and tells which of them were not taken.

use std::collections::BTreeMap;

use bfsiena_client::{Client, Error, Filter, Filters, Ready};
use serde_json::{Value, json};

use super::staging::{Share, Texts};
use crate::http::Failure;
use crate::http::options::{Feed, Options};
use crate::http::publish::parsing;

/// Subscribes, and returns the fields of the answer too. After a failure nothing is subscribed.
pub async fn subscribe(
    client: &Client,
    options: Options,
    texts: Texts,
) -> Result<(Feed, Value), Failure> {
    let Parsed { filters, verdict, _share } = parse(texts, options.partial).await?;
    // A durable set outlives the member that brought its filters.
    let consequence = match options.durable {
        Some(_) => "the others are in the durable set",
        None => "nothing is subscribed",
    };
    let feed = options.open_with(client.subscribe_set(filters), false).await?;
    let answer = verdict.answer(feed.subscription.ready(), consequence)?;
    Ok((feed, answer))
}

/// Adds filters. Those that the broker has taken stay, also if it has rejected others.
pub async fn add(set: &Filters, texts: Texts, is_partial: bool) -> Result<Value, Failure> {
    let Parsed { filters, verdict, _share } = parse(texts, is_partial).await?;
    verdict.answer(&set.add(filters).await?, "the others were added")
}

struct Parsed {
    filters: Vec<(u64, Filter)>,
    verdict: Verdict,
    _share: Share,
}

/// What has become of the filters of one order.
struct Verdict {
    total: usize,
    /// Whether the client takes a result that lacks some.
    is_partial: bool,
    rejected: Vec<(u64, Error)>,
}

async fn parse(
    Texts { filters: texts, share }: Texts,
    is_partial: bool,
) -> Result<Parsed, Failure> {
    parsing(texts.values().map(String::len).sum(), move || {
        let mut verdict = Verdict { total: texts.len(), is_partial, rejected: Vec::new() };
        let mut filters = Vec::with_capacity(texts.len());
        for (id, text) in texts {
            match Filter::parse(&text) {
                Ok(filter) => filters.push((id, filter)),
                Err(error) => verdict.rejected.push((id, error.into())),
            }
        }
        verdict.check("none was taken")?;
        Ok(Parsed { filters, verdict, _share: share })
    })
    .await
}

impl Verdict {
    fn answer(mut self, ready: &Ready, consequence: &str) -> Result<Value, Failure> {
        self.rejected.extend_from_slice(&ready.rejected);
        self.check(consequence)?;
        Ok(json!({ "unanswered": ready.unanswered, "rejected": self.by_reason() }))
    }

    fn check(&self, consequence: &str) -> Result<(), Failure> {
        let Some((id, error)) = self.rejected.first().filter(|_| !self.is_partial) else {
            return Ok(());
        };
        let count = format!("{} of {} filters were rejected", self.rejected.len(), self.total);
        let context = format!("{count}, and {consequence}; filter {id}");
        Err(Failure::from(error.clone()).within(context).with("rejected", self.by_reason()))
    }

    /// A limit can reject a million filters in the same words, which are then sent only once.
    fn by_reason(&self) -> Vec<Value> {
        let mut reasons = BTreeMap::<_, (&Error, Vec<u64>)>::new();
        for (id, error) in &self.rejected {
            let end = if let Error::Filter(error) = error { error.span().end } else { 0 };
            reasons.entry((error.to_string(), end)).or_insert((error, Vec::new())).1.push(*id);
        }
        let entry = |(error, ids): (&Error, Vec<u64>)| {
            json!(Failure::from(error.clone()).with("filters", ids))
        };
        reasons.into_values().map(entry).collect()
    }
}
