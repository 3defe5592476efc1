//! From a path to the function that answers it, and what is done around each.

use std::{sync::Arc, time::Instant};

use anyhow::Result;
use axum::{
    Router,
    extract::Request,
    http::{HeaderMap, StatusCode, header, request::Parts},
    response::{IntoResponse, Response},
    routing::{get, post},
};
use chessprint_telemetry::{metrics, traces};
use clap::Args;
use serde::Serialize;
use tracing::{Instrument, field};

use super::{
    Service,
    admission::Upload,
    answers::{self, Question},
    description,
    error::{ApiError, json_response},
    parameters::Parameters,
};

/// Gives the lines of an answer, from a request and the route's own parameters.
type Answer<Own, Line> = fn(Question<'_>, Own) -> Result<Vec<Line>>;

pub fn router(service: Arc<Service>) -> Result<Router> {
    let description = description::as_json()?.into_bytes();
    let no_route =
        async || ApiError::new(StatusCode::NOT_FOUND, "there is no such route: /openapi.json lists them");
    let wrong_method = async || {
        ApiError::new(
            StatusCode::METHOD_NOT_ALLOWED,
            "this route takes another method: /openapi.json says which",
        )
    };
    Ok(Router::new()
        .merge(route(&service, "/v1/identify", answers::identify))
        .merge(route(&service, "/v1/verify", answers::verify))
        .merge(route(&service, "/v1/similar", answers::similar))
        .merge(route(&service, "/v1/predict/moves", answers::predict_moves))
        .merge(route(&service, "/v1/predict/outcome", answers::predict_outcome))
        .route("/openapi.json", get(async move || json_response(description)))
        .method_not_allowed_fallback(wrong_method)
        .fallback(no_route))
}

fn route<Own, Line>(service: &Arc<Service>, path: &'static str, answer: Answer<Own, Line>) -> Router
where
    Own: Args + Send + 'static,
    Line: Serialize + 'static,
{
    // A series that begins at zero lets the first failure show in a rate.
    for status in ["200", "429", "500"] {
        metrics::API_REQUESTS_TOTAL.with_label_values(&[path, status]);
    }
    let service = service.clone();
    Router::new().route(path, post(async move |request| respond(service, path, request, answer).await))
}

/// Neither its span nor its metrics hold anything that the request says.
async fn respond<Own, Line>(
    service: Arc<Service>,
    path: &'static str,
    request: Request,
    answer: Answer<Own, Line>,
) -> Response
where
    Own: Args + Send + 'static,
    Line: Serialize + 'static,
{
    let arrived = Instant::now();
    let (head, body) = request.into_parts();
    let span = tracing::debug_span!("request", route = path, status = field::Empty);
    let span = traces::under(header_text(&head.headers, traces::PARENT), span);

    let mut upload = Upload::new(body, &head.headers);
    let answered = service.queue.in_time(json_answer(&service, &head, &mut upload, answer));
    let response = match answered.instrument(span.clone()).await {
        Ok(json) => {
            metrics::API_REQUEST_SECONDS.with_label_values(&[path]).observe(arrived.elapsed().as_secs_f64());
            json_response(json)
        }
        Err(error) => {
            upload.discard().await;
            error.into_response()
        }
    };
    span.record("status", response.status().as_u16());
    metrics::API_REQUESTS_TOTAL.with_label_values(&[path, response.status().as_str()]).inc();
    response
}

async fn json_answer<Own, Line>(
    service: &Arc<Service>,
    head: &Parts,
    upload: &mut Upload,
    answer: Answer<Own, Line>,
) -> Result<Vec<u8>, ApiError>
where
    Own: Args + Send + 'static,
    Line: Serialize + 'static,
{
    if !service.transport.admits(&head.headers) {
        return Err(ApiError::new(StatusCode::UNAUTHORIZED, "the token is missing or wrong"));
    }
    let (place, body) = service.queue.admit(upload).await?;
    let Parameters { own, reading } = Parameters::of_query(head.uri.query().unwrap_or_default())?;
    let content_type = header_text(&head.headers, header::CONTENT_TYPE.as_str()).into();
    let shared = service.clone();
    let job = move || {
        let mut settings = shared.settings.clone();
        reading.apply(&mut settings);
        let lines = answer(Question { models: &shared.models, settings, content_type, body }, own)?;
        Ok(serde_json::to_vec(&lines)?)
    };
    service.queue.work(place, job).await
}

/// Empty if there is no such header.
fn header_text<'a>(headers: &'a HeaderMap, name: &str) -> &'a str {
    headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default()
}
