//! `POST /v1/explain`: what a filter makes of an event, and where the event would go.

use std::collections::{BTreeSet, HashMap};
use std::time::SystemTime;

use axum::extract::State;
use axum::http::StatusCode;
use axum::response::Response;
use bfsiena_broker::methods::WANTED_BY;
use bfsiena_client::{Client, Event, Filter};
use bfsiena_wire::status::Question;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::body::Upload;
use super::inspect::in_time;
use super::json_text::{Scanner, read_event};
use super::sample::as_published;
use super::{AppState, Failure, NoParams, Params, Visitor, answer};

#[derive(Default, Serialize)]
struct Explained {
    warnings: Vec<Value>,
    matches: Option<bool>,
    explanation: Option<String>,
    wanted_by: Option<Vec<String>>,
    links: Option<Vec<(String, String)>>,
}

pub async fn post(
    State(state): State<AppState>,
    _: Params<NoParams>,
    visitor: Visitor,
    upload: Upload,
) -> Result<Response, Failure> {
    let (mut explained, event) = state.previews.study(move || judge(&upload.json_text()?)).await?;
    if let Some(event) = event.filter(|_| visitor.grant().status) {
        let homes = wanted_by(&visitor, &event).await?;
        explained.links = Some(links_to(&homes, &in_time(visitor.status()).await?.tree));
        explained.wanted_by = Some(homes);
    }
    Ok(answer(StatusCode::OK, explained))
}

/// The part of the answer that needs no broker, and the event.
fn judge(body: &str) -> Result<(Explained, Option<Event>), Failure> {
    let (filter, event) = read(body)?;
    let mut explained = Explained::default();
    for warning in filter.iter().flat_map(Filter::warnings) {
        let span = json!({ "start": warning.span().start, "end": warning.span().end });
        explained.warnings.push(json!({ "message": warning.message(), "span": span }));
    }
    if let (Some(filter), Some(event)) = (&filter, &event) {
        explained.matches = Some(filter.matches(event));
        explained.explanation = Some(filter.explain(event).to_string());
    }
    Ok((explained, event))
}

fn read(body: &str) -> Result<(Option<Filter>, Option<Event>), Failure> {
    let (mut filter, mut event, mut topic) = (None::<String>, None, None::<String>);
    let mut scanner = Scanner::new(body);
    scanner.expect('{')?;
    scanner.items('}', |scanner| {
        let name: String = decode("a name", scanner.value()?)?;
        scanner.expect(':')?;
        match (name.as_str(), scanner.value()?) {
            ("filter", json) => filter = decode("filter", json)?,
            ("topic", json) => topic = decode("topic", json)?,
            ("event", "null") => {}
            ("event", json) => event = Some(read_event(json)?),
            _ => return Err(Failure::bad_request("the fields are `filter`, `event` and `topic`")),
        }
        Ok(())
    })?;
    if !scanner.is_at_end() {
        return Err(Failure::bad_request("more follows the object"));
    }
    let event = event.map(|event| as_published(event, topic.as_deref(), SystemTime::now().into()));
    Ok((filter.as_deref().map(Filter::parse).transpose()?, event.transpose()?))
}

fn decode<T: DeserializeOwned>(what: &str, json: &str) -> Result<T, Failure> {
    serde_json::from_str(json).map_err(|_| Failure::bad_request(format!("{what} must be text")))
}

async fn wanted_by(client: &Client, event: &Event) -> Result<Vec<String>, Failure> {
    let topic = event.topic().map(str::to_owned);
    let question = json!(Question { subscriber: String::new(), event: event.to_string(), topic });
    in_time(client.call(None, WANTED_BY, &question.to_string())).await
}

/// Those of a tree's links, each a parent and its child, that lead from its root to `homes`.
fn links_to(homes: &[String], tree: &[(String, String)]) -> Vec<(String, String)> {
    let by_child: HashMap<_, _> = tree.iter().map(|link| (&link.1, link)).collect();
    let mut used = BTreeSet::new();
    for mut broker in homes {
        while let Some(&link) = by_child.get(broker)
            && used.insert(link)
        {
            broker = &link.0;
        }
    }
    used.into_iter().cloned().collect()
}
