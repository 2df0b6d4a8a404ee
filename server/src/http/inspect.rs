//! The routes that only ask: status, subscriptions and the visitor's own rights.

use std::time::Duration;

use axum::http::StatusCode;
use axum::response::Response;
use bfsiena_client::status::Status;
use bfsiena_client::{Error, inspect};
use bfsiena_wire::status::STATUS;
use serde_json::json;

use super::params::At;
use super::{Failure, NoParams, Params, Visitor, answer};

pub const ANSWER_WITHIN: Duration = Duration::from_secs(30);

pub async fn status(Params(at): Params<At>, visitor: Visitor) -> Result<Response, Failure> {
    let status = in_time(visitor.call::<Status>(at.broker.as_deref(), STATUS, "null")).await?;
    Ok(answer(StatusCode::OK, status))
}

pub async fn subscriptions(_: Params<NoParams>, visitor: Visitor) -> Result<Response, Failure> {
    let all = in_time(inspect::subscriptions(&visitor)).await?;
    Ok(answer(StatusCode::OK, json!({ "subscriptions": all.list, "unanswered": all.unanswered })))
}

pub async fn whoami(_: Params<NoParams>, visitor: Visitor) -> Response {
    answer(StatusCode::OK, visitor.grant())
}

/// Gives a call the deadline that it lacks.
pub async fn in_time<T>(call: impl Future<Output = Result<T, Error>>) -> Result<T, Failure> {
    Ok(tokio::time::timeout(ANSWER_WITHIN, call).await.unwrap_or(Err(Error::Timeout))?)
}
