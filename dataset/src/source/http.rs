//! Streaming sources over HTTP and HTTPS.

use std::{io::Read, time::Duration};

use anyhow::{Context, Result};
use chessprint_config as config;
use reqwest::{
    StatusCode, Url,
    blocking::{self, Client, RequestBuilder},
    header::{self, HeaderName},
};
use serde::de::DeserializeOwned;

use super::server::{ByteRange, FileServer, READ_TIMEOUT, RequestError, Response};

/// The longest answer of an API. A month of a very active account on chess.com has some 50 MB.
const MAX_JSON_BYTES: u64 = 256 << 20;

/// A client of any HTTP or HTTPS server.
pub(super) struct HttpClient {
    client: Client,
}

/// One answer of an API.
pub(super) struct Page<T> {
    pub content: T,
    /// Where a long list goes on.
    pub next: Option<Url>,
}

impl HttpClient {
    pub fn new(settings: &config::Sources) -> Result<Self> {
        chessprint_store::s3::prepare_tls();
        let mut user_agent = concat!("chessprint/", env!("CARGO_PKG_VERSION")).to_owned();
        if !settings.contact.is_empty() {
            user_agent += &format!(" (contact: {})", settings.contact);
        }
        let client = Client::builder().user_agent(user_agent).timeout(READ_TIMEOUT).build();
        Ok(Self { client: client.context("cannot set up an HTTP client: check sources.contact")? })
    }

    /// Asks for `url` as NDJSON.
    pub fn get_ndjson(&self, url: &str) -> Result<Response, RequestError> {
        file_response(send(self.client.get(url).header(header::ACCEPT, "application/x-ndjson"))?)
    }

    /// Reads a whole answer in JSON.
    pub fn get_json<T: DeserializeOwned>(&self, url: &str) -> Result<Page<T>, RequestError> {
        let response = send(self.client.get(url).header(header::ACCEPT, "application/json"))?;
        let next = header_text(&response, header::LINK)
            .and_then(next_link)
            .and_then(|link| response.url().join(link).ok());
        let mut body = Vec::new();
        response.take(MAX_JSON_BYTES).read_to_end(&mut body).map_err(RequestError::transient)?;
        match serde_json::from_slice(&body) {
            Ok(content) => Ok(Page { content, next }),
            Err(_) if body.len() as u64 == MAX_JSON_BYTES => {
                Err(RequestError::Permanent("the answer is over 256 MiB".into()))
            }
            Err(error) if error.is_eof() => Err(RequestError::closed_early()),
            Err(error) => {
                Err(RequestError::Permanent(format!("the answer is not what that API gives: {error}")))
            }
        }
    }

    /// Also returns the URL that redirects have led to.
    pub fn get_redirected(&self, url: &str, range: ByteRange) -> Result<(Response, String), RequestError> {
        let mut request = self.client.get(url);
        if range != ByteRange::WHOLE {
            let last = range.end.map(|end| (end - 1).to_string()).unwrap_or_default();
            request = request.header(header::RANGE, format!("bytes={}-{last}", range.start));
        }
        let response = send(request)?;
        let target = response.url().to_string();
        Ok((file_response(response)?, target))
    }
}

impl FileServer for HttpClient {
    fn get(&self, url: &str, range: ByteRange) -> Result<Response, RequestError> {
        Ok(self.get_redirected(url, range)?.0)
    }
}

fn send(request: RequestBuilder) -> Result<blocking::Response, RequestError> {
    let response = request.send().map_err(classify_send_error)?;
    check_status(&response)?;
    Ok(response)
}

/// The address in `<ADDRESS>; rel="next"`, among the links of a `Link` header.
fn next_link(links: &str) -> Option<&str> {
    let mut links = links.split('<').filter_map(|link| link.split_once('>'));
    links.find(|(_, parameters)| parameters.contains("next")).map(|(address, _)| address)
}

fn file_response(response: blocking::Response) -> Result<Response, RequestError> {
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
        StatusCode::TOO_MANY_REQUESTS => RequestError::Throttled { retry_after: retry_after(response) },
        StatusCode::REQUEST_TIMEOUT => RequestError::Transient(message),
        _ if status.is_server_error() => RequestError::Transient(message),
        _ => RequestError::Permanent(message),
    })
}

/// From `Retry-After: 30`, or from Hugging Face's `RateLimit: "api";r=0;t=30`.
fn retry_after(response: &blocking::Response) -> Option<Duration> {
    let rate_limit = header_text(response, HeaderName::from_static("ratelimit"));
    let until_reset =
        rate_limit.and_then(|limit| limit.split(';').find_map(|part| part.trim().strip_prefix("t=")));
    let seconds = header_text(response, header::RETRY_AFTER).or(until_reset)?;
    seconds.parse().ok().map(Duration::from_secs)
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
