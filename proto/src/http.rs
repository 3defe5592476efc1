//! Plain HTTP, which every service speaks on its gRPC port, under the same token and TLS.

use axum::{
    extract::Request,
    http::{StatusCode, header},
    middleware::{self, Next},
    response::IntoResponse,
    routing::get,
};

use crate::Transport;

/// Paths and what they serve.
pub type HttpRoutes = axum::Router;

impl Transport {
    /// The same pages, for callers with the token.
    pub fn guarded(&self, pages: HttpRoutes) -> HttpRoutes {
        let token = self.token().cloned();
        pages.route_layer(middleware::from_fn(move |request: Request, next: Next| {
            let given =
                request.headers().get(header::AUTHORIZATION).map_or(&[][..], |header| header.as_bytes());
            let is_let_in = token.as_ref().is_none_or(|token| token.matches(given));
            async move {
                match is_let_in {
                    true => next.run(request).await,
                    false => (StatusCode::UNAUTHORIZED, "the token is missing or wrong\n").into_response(),
                }
            }
        }))
    }

    /// What every process serves.
    pub(crate) fn common_pages(&self) -> HttpRoutes {
        let metrics = async || {
            ([(header::CONTENT_TYPE, "text/plain; version=0.0.4")], chessprint_telemetry::metrics::render())
        };
        self.guarded(HttpRoutes::new().route("/metrics", get(metrics)))
            .route("/healthz", get(async || "ok\n"))
    }
}
