//! Plain HTTP, which every service speaks on its gRPC port, under the same token and TLS.

use axum::{
    extract::{Request, State},
    http::{HeaderMap, HeaderValue, StatusCode, header},
    middleware::{self, Next},
    response::{IntoResponse, Response},
    routing::get,
};

use crate::Token;

const PROMETHEUS_CONTENT_TYPE: &str = "text/plain; version=0.0.4";

/// Paths and what they serve.
pub type HttpRoutes = axum::Router;

/// What every process serves: `/metrics`, which needs the token, and `/healthz`, which does not.
pub(crate) fn common_routes(token: Option<Token>) -> HttpRoutes {
    let protected = HttpRoutes::new().route("/metrics", get(metrics));
    require_token(protected, token).route("/healthz", get(async || "ok\n"))
}

/// Makes `routes` refuse callers without the token, if there is one.
pub(crate) fn require_token(routes: HttpRoutes, token: Option<Token>) -> HttpRoutes {
    routes.route_layer(middleware::from_fn_with_state(token, check_token))
}

/// Without a token, every request counts as having it.
pub(crate) fn has_token(headers: &HeaderMap, token: Option<&Token>) -> bool {
    let given = headers.get(header::AUTHORIZATION).map(HeaderValue::as_bytes).unwrap_or_default();
    token.is_none_or(|token| token.matches(given))
}

async fn check_token(State(token): State<Option<Token>>, request: Request, next: Next) -> Response {
    if !has_token(request.headers(), token.as_ref()) {
        return (StatusCode::UNAUTHORIZED, "the token is missing or wrong\n").into_response();
    }
    next.run(request).await
}

async fn metrics() -> impl IntoResponse {
    ([(header::CONTENT_TYPE, PROMETHEUS_CONTENT_TYPE)], chessprint_telemetry::metrics::render())
}
