//! The calls about pipelines, as a client makes them. Their arguments and answers are JSON.

use bfsiena_client::{Client, Error};
use bfsiena_stream::{Plan, Stats};
use serde::{Deserialize, Serialize};
use serde_json::json;

pub(crate) const DEPLOY: &str = "pipeline.deploy";
pub(crate) const LIST: &str = "pipeline.list";
pub(crate) const STOP: &str = "pipeline.stop";

/// The argument of [`DEPLOY`].
#[derive(Serialize, Deserialize)]
pub(crate) struct Deploy {
    /// A pipeline file.
    pub plan: String,
    pub replace: bool,
}

/// A pipeline has started.
#[derive(Debug, Serialize, Deserialize)]
pub struct Deployed {
    /// The brokers that have not acknowledged its subscriptions.
    pub unanswered: Vec<String>,
    /// The most that each of its operators may keep.
    pub state_limit_bytes: u64,
    /// What has been lost of the pipeline that it replaces.
    #[serde(default)]
    pub warnings: Vec<String>,
}

/// One of a broker's pipelines.
#[derive(Debug, Serialize, Deserialize)]
pub struct Listed {
    /// Unique at its broker.
    pub name: String,
    /// The user whose rights it has.
    #[serde(default)]
    pub user: Option<String>,
    /// `starting`, `running`, `finished` or `failed`.
    pub state: String,
    /// Why it failed.
    pub error: Option<String>,
    /// Its counters.
    pub stats: Stats,
    /// Its pipeline file.
    pub plan: String,
}

/// Runs a pipeline at the client's broker. Its subscriptions are ready when this returns.
pub async fn deploy(client: &Client, plan: &Plan, replace: bool) -> Result<Deployed, Error> {
    deploy_at(client, None, plan, replace).await
}

/// The pipelines of the client's broker, in order of name.
pub async fn list(client: &Client) -> Result<Vec<Listed>, Error> {
    list_at(client, None).await
}

/// Stops a pipeline of the client's broker, and takes it off the list.
pub async fn stop(client: &Client, name: &str) -> Result<(), Error> {
    stop_at(client, None, name).await
}

/// [`deploy`] at the named broker.
pub(crate) async fn deploy_at(
    client: &Client,
    at: Option<&str>,
    plan: &Plan,
    replace: bool,
) -> Result<Deployed, Error> {
    let argument = json!(Deploy { plan: plan.to_toml(), replace });
    client.call(at, DEPLOY, &argument.to_string()).await
}

/// [`list`] at the named broker.
pub(crate) async fn list_at(client: &Client, at: Option<&str>) -> Result<Vec<Listed>, Error> {
    client.call(at, LIST, "null").await
}

/// [`stop`] at the named broker.
pub(crate) async fn stop_at(client: &Client, at: Option<&str>, name: &str) -> Result<(), Error> {
    client.call(at, STOP, &json!(name).to_string()).await
}
