//! The HTTP gateway. It is a client of the broker, which checks each visitor's login and rights.
//!
//! A request passes [`connections`], [`origin`] and the router; its handler takes a [`Visitor`].

mod accept;
mod body;
mod cloud_events;
mod connections;
mod console;
mod explain;
mod export;
mod failure;
mod headers;
mod health;
mod ids;
mod import;
mod inspect;
mod json_text;
mod network;
mod options;
mod origin;
mod params;
mod pipelines;
mod plans;
mod previews;
mod publish;
mod resume;
mod sample;
mod socket;
mod subscribe;
mod visitor;

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::http::{HeaderValue, Method, StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post, put};
use bfsiena_transport::Listener;
use serde::Serialize;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use self::failure::{Code, Failure};
use self::origin::Allowed;
use self::params::{NoParams, Params};
use self::previews::Previews;
use self::visitor::{Pool, Visitor};
use crate::Config;
use crate::doorway::Doorway;

/// How long responses and sockets have to finish at a shutdown.
const LAST_WORDS: Duration = Duration::from_millis(1500);
const OPENAPI: &str = include_str!("openapi.json");

/// What all handlers share.
#[derive(Clone)]
struct AppState {
    doorway: Doorway,
    pool: Arc<Pool>,
    bodies: body::Budget,
    previews: Previews,
    console: &'static [(&'static str, &'static [u8])],
    stop: CancellationToken,
    tasks: TaskTracker,
}

/// Serves until `stop` is cancelled.
pub async fn serve(
    listeners: Vec<Listener>,
    doorway: Doorway,
    config: Config,
    stop: CancellationToken,
) {
    let state = AppState {
        pool: Arc::new(Pool::new(doorway.clone())),
        doorway,
        bodies: body::Budget::default(),
        previews: Previews::new(config.pipeline_state_limit),
        console: config.console,
        stop,
        tasks: TaskTracker::new(),
    };
    let allowed = Allowed { hosts: config.http_hosts, origins: config.http_origins };
    let site = connections::Site::new(router().with_state(state.clone()), allowed, state.clone());
    for listener in listeners {
        state.tasks.spawn(site.clone().accept(listener));
    }
    state.stop.run_until_cancelled(state.pool.expire()).await;
    state.tasks.close();
    state.tasks.wait().await;
}

fn router() -> Router<AppState> {
    Router::new()
        .route("/", get(console::page))
        .route("/assets/{*file}", get(console::asset))
        .route("/v1/events", get(subscribe::stream).post(publish::post).options(publish::consent))
        .route("/v1/ws", get(socket::upgrade))
        .route("/v1/status", get(inspect::status))
        .route("/v1/subscriptions", get(inspect::subscriptions))
        .route("/v1/network", get(network::brokers))
        .route("/v1/clients", get(network::clients))
        .route("/v1/explain", post(explain::post))
        .route("/v1/plans/check", post(plans::check))
        .route("/v1/plans/export", post(export::post))
        .route("/v1/plans/import", post(import::post))
        .route("/v1/plans/try", post(plans::try_out))
        .route("/v1/whoami", get(inspect::whoami))
        .route("/v1/pipelines", get(pipelines::list))
        .route("/v1/pipelines/{name}", put(pipelines::deploy).delete(pipelines::stop))
        .route("/v1/openapi.json", get(async |_: Params<NoParams>| json_response(OPENAPI)))
        .route("/metrics", get(health::metrics))
        .route("/healthz", get(health::alive))
        .route("/readyz", get(health::ready))
        .method_not_allowed_fallback(async |method: Method| {
            Failure::new(Code::MethodNotAllowed, format!("this path does not take {method}"))
        })
        .fallback(async || {
            Failure::new(Code::NotFound, "nothing is at this path")
                .with("hint", "/v1/openapi.json lists the routes; try /v1/status")
        })
}

/// Runs `task`, but not for long after a shutdown has begun.
async fn until_shut_down(stop: &CancellationToken, task: impl Future<Output = ()>) {
    let deadline = async {
        stop.cancelled().await;
        tokio::time::sleep(LAST_WORDS).await;
    };
    tokio::select! {
        () = task => {}
        () = deadline => {}
    }
}

/// A JSON answer, which ends with a line break for the sake of terminals.
fn answer(status: StatusCode, value: impl Serialize) -> Response {
    (status, json_response(format!("{}\n", serde_json::json!(value)))).into_response()
}

fn json_response(json: impl IntoResponse) -> Response {
    ([(header::CONTENT_TYPE, HeaderValue::from_static("application/json"))], json).into_response()
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    /// The methods of each path are compared in the tests of the binary.
    #[test]
    fn the_description_has_just_the_paths_of_the_router() {
        // A router tells its paths in no other way.
        let router = format!("{:?}", super::router());
        let is_route = |text: &&str| text.starts_with('/') && *text != "/" && !text.contains('*');
        let served: BTreeSet<_> = router.split('"').filter(is_route).collect();
        let description: serde_json::Value = serde_json::from_str(super::OPENAPI).unwrap();
        let described = description["paths"].as_object().unwrap().keys().map(String::as_str);
        assert_eq!(served, described.collect());
    }
}
