//! Streaming sources over HTTP and HTTPS.

use std::time::Duration;

use anyhow::{Context, Result};
use reqwest::{
    StatusCode,
    blocking::{self, Client, RequestBuilder},
    header::{self, HeaderName},
};

use super::server::{FileServer, READ_TIMEOUT, RequestError, Response};

/// A client of any HTTP or HTTPS server.
pub(super) struct HttpClient {
    client: Client,
}

impl HttpClient {
    pub fn new() -> Result<Self> {
        chessprint_store::s3::prepare_tls();
        let client = Client::builder()
            .user_agent(concat!("chessprint/", env!("CARGO_PKG_VERSION")))
            .timeout(READ_TIMEOUT)
            .build()
            .context("cannot set up an HTTP client")?;
        Ok(Self { client })
    }

    /// Asks for `url` as NDJSON.
    pub fn get_ndjson(&self, url: &str) -> Result<Response, RequestError> {
        send(self.client.get(url).header(header::ACCEPT, "application/x-ndjson"))
    }
}

impl FileServer for HttpClient {
    fn get(&self, url: &str, offset: u64) -> Result<Response, RequestError> {
        let mut request = self.client.get(url);
        if offset > 0 {
            request = request.header(header::RANGE, format!("bytes={offset}-"));
        }
        send(request)
    }
}

fn send(request: RequestBuilder) -> Result<Response, RequestError> {
    let response = request.send().map_err(classify_send_error)?;
    check_status(&response)?;
    let range = if response.status() == StatusCode::PARTIAL_CONTENT {
        header_text(&response, header::CONTENT_RANGE).and_then(ContentRange::parse).ok_or_else(|| {
            RequestError::Permanent("the server sent a part of the file without saying which".into())
        })?
    } else {
        ContentRange { start: 0, file_size: response.content_length() }
    };
    let etag = header_text(&response, header::ETAG).or(header_text(&response, header::LAST_MODIFIED));
    let etag = etag.map(String::from);
    Ok(Response { body: Box::new(response), start: range.start, size: range.file_size, etag })
}

/// The URL is left out of the message, since it may hold a password or a signature.
fn classify_send_error(error: reqwest::Error) -> RequestError {
    if error.is_builder() || error.is_redirect() {
        RequestError::Permanent(error.without_url().to_string())
    } else {
        RequestError::transient(error.without_url())
    }
}

fn check_status(response: &blocking::Response) -> Result<(), RequestError> {
    let status = response.status();
    if status.is_success() {
        return Ok(());
    }
    let message = format!("the server answered {status}");
    Err(match status {
        StatusCode::NOT_FOUND | StatusCode::GONE => RequestError::NotFound,
        StatusCode::TOO_MANY_REQUESTS => {
            let seconds = header_text(response, header::RETRY_AFTER).and_then(|text| text.parse().ok());
            RequestError::Throttled { retry_after: seconds.map(Duration::from_secs) }
        }
        StatusCode::REQUEST_TIMEOUT => RequestError::Transient(message),
        _ if status.is_server_error() => RequestError::Transient(message),
        _ => RequestError::Permanent(message),
    })
}

fn header_text(response: &blocking::Response, name: HeaderName) -> Option<&str> {
    response.headers().get(name)?.to_str().ok()
}

/// Which part of a file a response holds.
struct ContentRange {
    start: u64,
    file_size: Option<u64>,
}

impl ContentRange {
    /// Reads `bytes 100-999/1000`.
    fn parse(text: &str) -> Option<Self> {
        let (start, rest) = text.strip_prefix("bytes ")?.split_once('-')?;
        let (_last, file_size) = rest.split_once('/')?;
        Some(Self { start: start.parse().ok()?, file_size: file_size.parse().ok() })
    }
}
