use std::time::Duration;

use anyhow::{Context, Result};
use reqwest::{
    StatusCode,
    blocking::Client,
    header::{self, HeaderName},
};

use super::retry::{Failure, Reply, Server, passing};

/// A connection that is silent for this long has dropped.
pub(super) const SILENCE: Duration = Duration::from_secs(60);

/// Any http or https server.
pub(super) struct Http(Client);

impl Http {
    pub fn new() -> Result<Self> {
        chessprint_store::s3::prepare_tls();
        let client = Client::builder()
            .user_agent(concat!("chessprint/", env!("CARGO_PKG_VERSION")))
            .timeout(SILENCE)
            .build();
        client.map(Self).context("cannot set up an HTTP client")
    }

    /// A request with one extra header.
    pub fn request(&self, url: &str, header: Option<(HeaderName, String)>) -> Result<Reply, Failure> {
        let request =
            header.into_iter().fold(self.0.get(url), |request, (name, value)| request.header(name, value));
        let response = request.send().map_err(|error| match error.is_builder() || error.is_redirect() {
            true => Failure::Lasting(error.without_url().to_string()),
            false => passing(error.without_url()),
        })?;
        let field = |name: HeaderName| response.headers().get(name).and_then(|value| value.to_str().ok());
        let answered = || format!("the server answered {}", response.status());
        let (start, size) = match response.status() {
            StatusCode::PARTIAL_CONTENT => {
                field(header::CONTENT_RANGE).and_then(content_range).ok_or_else(|| {
                    Failure::Lasting("the server sent a part of the file without saying which".into())
                })?
            }
            status if status.is_success() => (0, response.content_length()),
            StatusCode::NOT_FOUND | StatusCode::GONE => return Err(Failure::Missing),
            StatusCode::TOO_MANY_REQUESTS => {
                let seconds = field(header::RETRY_AFTER).and_then(|seconds| seconds.parse().ok());
                return Err(Failure::Throttled(seconds.map(Duration::from_secs)));
            }
            status if status.is_server_error() || status == StatusCode::REQUEST_TIMEOUT => {
                return Err(Failure::Passing(answered()));
            }
            _ => return Err(Failure::Lasting(answered())),
        };
        let tag = field(header::ETAG).or(field(header::LAST_MODIFIED)).map(String::from);
        Ok(Reply { body: Box::new(response), start, size, tag })
    }
}

impl Server for Http {
    fn get(&self, url: &str, offset: u64) -> Result<Reply, Failure> {
        self.request(url, (offset > 0).then(|| (header::RANGE, format!("bytes={offset}-"))))
    }
}

/// The start and the whole size in `bytes 100-999/1000`.
fn content_range(text: &str) -> Option<(u64, Option<u64>)> {
    let (start, rest) = text.strip_prefix("bytes ")?.split_once('-')?;
    Some((start.parse().ok()?, rest.split_once('/')?.1.parse().ok()))
}
