//! The live page, the status that it reads, and the list by which Prometheus finds the other services.

use std::sync::Arc;

use axum::{
    extract::State,
    http::header,
    response::{Html, IntoResponse},
    routing::get,
};
use chessprint_proto::{HttpRoutes, Transport};
use serde_json::json;

use crate::dispatcher::Dispatcher;

const CONTENT_SECURITY_POLICY: &str =
    "default-src 'none'; script-src 'self'; style-src 'unsafe-inline'; connect-src 'self'; img-src data:";

/// The page and its script say nothing of the run, and so need no token.
pub fn routes(dispatcher: &Arc<Dispatcher>, transport: &Transport) -> HttpRoutes {
    let private_routes = HttpRoutes::new()
        .route("/status", get(status).with_state(dispatcher.clone()))
        .route("/targets", get(prometheus_targets).with_state(dispatcher.clone()));
    transport.require_token(private_routes).route("/", get(page)).route("/page.js", get(script))
}

async fn page() -> impl IntoResponse {
    ([(header::CONTENT_SECURITY_POLICY, CONTENT_SECURITY_POLICY)], Html(include_str!("page.html")))
}

async fn script() -> impl IntoResponse {
    ([(header::CONTENT_TYPE, "text/javascript")], include_str!("page.js"))
}

async fn status(State(dispatcher): State<Arc<Dispatcher>>) -> impl IntoResponse {
    uncached_json(json!(dispatcher.status()))
}

/// In the form of Prometheus's HTTP service discovery.
async fn prometheus_targets(State(dispatcher): State<Arc<Dispatcher>>) -> impl IntoResponse {
    let status = dispatcher.status();
    let workers: Vec<_> = status.workers.iter().map(|worker| &worker.address).collect();
    uncached_json(json!([
        {"targets": workers, "labels": {"component": "worker"}},
        {"targets": status.ingest, "labels": {"component": "ingest"}},
    ]))
}

fn uncached_json(value: serde_json::Value) -> impl IntoResponse {
    ([(header::CONTENT_TYPE, "application/json"), (header::CACHE_CONTROL, "no-store")], value.to_string())
}
