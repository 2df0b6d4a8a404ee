//! `/v1/pipelines`: listing, deploying and stopping.

use axum::extract::Path;
use axum::extract::rejection::PathRejection;
use axum::http::StatusCode;
use axum::response::Response;
use bfsiena_stream::plan::{Input, Op};
use bfsiena_stream::{Binding, Plan};
use serde::Deserialize;
use serde_json::json;

use super::body::Upload;
use super::inspect::in_time;
use super::params::At;
use super::publish::parsing;
use super::{Code, Failure, Params, Visitor, answer};
use crate::pipelines::{deploy_at, list_at, stop_at};

type Name = Result<Path<String>, PathRejection>;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Deployment {
    broker: Option<String>,
    #[serde(default)]
    replace: bool,
}

pub async fn list(Params(at): Params<At>, visitor: Visitor) -> Result<Response, Failure> {
    let pipelines = in_time(list_at(&visitor, at.broker.as_deref())).await?;
    Ok(answer(StatusCode::OK, json!({ "pipelines": pipelines })))
}

pub async fn deploy(
    name: Name,
    Params(Deployment { broker, replace }): Params<Deployment>,
    visitor: Visitor,
    upload: Upload,
) -> Result<Response, Failure> {
    let name = read(name)?;
    // The broker decides. This only keeps those without the right from having plans compiled.
    if !visitor.grant().deploy {
        return Err(Failure::new(Code::Forbidden, "this user has no right to deploy pipelines"));
    }
    let plan = parsing(upload.bytes.len(), move || Ok(Plan { name, ..plan_of(&upload)? })).await?;
    let deployed = in_time(deploy_at(&visitor, broker.as_deref(), &plan, replace)).await?;
    Ok(answer(StatusCode::OK, deployed))
}

pub async fn stop(
    name: Name,
    Params(at): Params<At>,
    visitor: Visitor,
) -> Result<StatusCode, Failure> {
    in_time(stop_at(&visitor, at.broker.as_deref(), &read(name)?)).await?;
    Ok(StatusCode::NO_CONTENT)
}

fn read(name: Name) -> Result<String, Failure> {
    name.map(|Path(name)| name).map_err(|_| Failure::bad_request("the name is not UTF-8"))
}

fn plan_of(upload: &Upload) -> Result<Plan, Failure> {
    let media_type = upload.media_type();
    let plan = if media_type == "application/sql" {
        publishing().bind(Plan::from_sql(&upload.text()?)?)
    } else if media_type == "application/toml" || upload.is_untyped() {
        Plan::from_toml(&upload.text()?).map_err(|error| error.to_string())
    } else {
        return Err(upload.unsupported("application/toml or application/sql"));
    };
    plan.map_err(|reason| Failure::new(Code::BadPipeline, reason))
}

/// A query subscribes, and publishes its rows.
pub fn publishing() -> Binding {
    Binding {
        files: Vec::new(),
        input: Input::default(),
        group: None,
        key: None,
        since: None,
        until: None,
        correct_for: None,
        lateness: None,
        idle: None,
        skew: None,
        time_zone: None,
        results: Op::Publish { topic: None, set: Default::default() },
        late: None,
    }
}
