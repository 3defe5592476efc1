//! Why a request gets no answer.

use std::io;

use axum::{
    http::{HeaderValue, StatusCode, header},
    response::{IntoResponse, Response},
};
use chessprint_analysis::{batcher::PassFailed, style::UnreadableFile};
use chessprint_dataset::TooLarge;
use serde::Serialize;
use utoipa::ToSchema;

#[derive(Debug, Serialize, ToSchema, thiserror::Error)]
#[error("{error}")]
#[schema(as = Error)]
pub struct ApiError {
    #[serde(skip)]
    pub status: StatusCode,
    /// One line that names the cause.
    error: String,
}

impl ApiError {
    pub fn new(status: StatusCode, message: impl ToString) -> Self {
        Self { status, error: message.to_string() }
    }

    pub fn bad_request(message: impl ToString) -> Self {
        Self::new(StatusCode::BAD_REQUEST, message)
    }

    /// For a fault of the service. Its cause is logged, since it may name the service's files.
    pub fn internal(cause: impl ToString) -> Self {
        tracing::error!("a request has failed: {}", cause.to_string());
        Self::new(StatusCode::INTERNAL_SERVER_ERROR, "the service has failed, and its log says why")
    }
}

impl From<anyhow::Error> for ApiError {
    fn from(error: anyhow::Error) -> Self {
        let error = match error.downcast() {
            Ok(own) => return own,
            Err(error) => error,
        };
        let message = format!("{error:#}");
        let is_of_system = error.root_cause().downcast_ref().and_then(io::Error::raw_os_error).is_some();
        if is_of_system || error.is::<UnreadableFile>() || error.is::<PassFailed>() {
            Self::internal(message)
        } else if error.is::<TooLarge>() {
            Self::new(StatusCode::PAYLOAD_TOO_LARGE, message)
        } else {
            Self::bad_request(message)
        }
    }
}

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        let mut response = json_response(serde_json::json!(self).to_string().into());
        *response.status_mut() = self.status;
        let headers = response.headers_mut();
        if self.status == StatusCode::TOO_MANY_REQUESTS {
            headers.insert(header::RETRY_AFTER, HeaderValue::from(1));
        } else if self.status == StatusCode::UNAUTHORIZED {
            headers.insert(header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
        }
        response
    }
}

pub fn json_response(json: Vec<u8>) -> Response {
    ([(header::CONTENT_TYPE, "application/json")], json).into_response()
}
