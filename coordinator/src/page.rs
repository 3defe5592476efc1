//! The live page, the status that it reads, and the list by which Prometheus finds the other services.

use std::sync::Arc;

use axum::{http::header, response::Html, routing::get};
use chessprint_proto::{HttpRoutes, Transport};
use serde_json::json;

use crate::hub::Hub;

const POLICY: &str =
    "default-src 'none'; script-src 'self'; style-src 'unsafe-inline'; connect-src 'self'; img-src data:";

/// The page and its script say nothing of the run, and so need no token.
pub fn pages(hub: &Arc<Hub>, transport: &Transport) -> HttpRoutes {
    let as_json = |value: serde_json::Value| {
        ([(header::CONTENT_TYPE, "application/json"), (header::CACHE_CONTROL, "no-store")], value.to_string())
    };
    let (for_status, for_targets) = (hub.clone(), hub.clone());
    let status = move || std::future::ready(as_json(json!(for_status.status())));
    let targets = move || {
        let status = for_targets.status();
        let workers: Vec<_> = status.workers.iter().map(|worker| &worker.address).collect();
        std::future::ready(as_json(json!([
            {"targets": workers, "labels": {"component": "worker"}},
            {"targets": status.ingest, "labels": {"component": "ingest"}},
        ])))
    };
    transport
        .guarded(HttpRoutes::new().route("/status", get(status)).route("/targets", get(targets)))
        .route(
            "/",
            get(async || ([(header::CONTENT_SECURITY_POLICY, POLICY)], Html(include_str!("page.html")))),
        )
        .route(
            "/page.js",
            get(async || ([(header::CONTENT_TYPE, "text/javascript")], include_str!("page.js"))),
        )
}
