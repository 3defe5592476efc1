//! Streaming sources from S3.

use std::{
    io::{self, Read},
    sync::Arc,
};

use anyhow::{Context, Result};
use bytes::{Buf, Bytes};
use futures_util::{StreamExt, TryStreamExt, stream::BoxStream};
use object_store::{
    ClientConfigKey, GetOptions, GetRange, ObjectStore, RetryConfig,
    aws::{AmazonS3, AmazonS3ConfigKey},
    path::Path,
};
use tokio::runtime::Runtime;

use super::server::{ByteRange, FileServer, READ_TIMEOUT, RequestError, Response};

/// A blocking client of one bucket.
pub(super) struct S3Bucket {
    /// `s3://BUCKET`.
    root: String,
    store: AmazonS3,
    runtime: Arc<Runtime>,
}

impl S3Bucket {
    /// A client of the bucket that `url` is in.
    pub fn new(url: &str) -> Result<Self> {
        let bucket = url.split('/').nth(2).unwrap_or_default();
        let store = chessprint_store::s3::builder(bucket)?
            // A dump takes hours, so only silence may time out. Retries are ours, as for any server.
            .with_config(AmazonS3ConfigKey::Client(ClientConfigKey::Timeout), "30d")
            .with_config(
                AmazonS3ConfigKey::Client(ClientConfigKey::ReadTimeout),
                format!("{}s", READ_TIMEOUT.as_secs()),
            )
            .with_retry(RetryConfig { max_retries: 0, ..RetryConfig::default() })
            .build()
            .with_context(|| format!("cannot set up a client for {url}"))?;
        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build()?;
        Ok(Self { root: format!("s3://{bucket}"), store, runtime: runtime.into() })
    }

    fn key(&self, url: &str) -> Result<Path, RequestError> {
        Path::parse(url.strip_prefix(&self.root).unwrap_or(url))
            .map_err(|error| RequestError::Permanent(error.to_string()))
    }

    /// The URLs of the objects under a prefix, by name.
    pub fn list(&self, url: &str) -> Result<Vec<String>, RequestError> {
        let objects = self.store.list(Some(&self.key(url)?));
        let urls = objects.map_ok(|object| format!("{}/{}", self.root, object.location));
        let mut urls: Vec<_> = self.runtime.block_on(urls.try_collect()).map_err(classify_error)?;
        urls.sort();
        Ok(urls)
    }
}

impl FileServer for S3Bucket {
    fn get(&self, url: &str, range: ByteRange) -> Result<Response, RequestError> {
        let range = match range {
            ByteRange::WHOLE => None,
            ByteRange { start, end: None } => Some(GetRange::Offset(start)),
            ByteRange { start, end: Some(end) } => Some(GetRange::Bounded(start..end)),
        };
        let options = GetOptions { range, ..GetOptions::default() };
        let object =
            self.runtime.block_on(self.store.get_opts(&self.key(url)?, options)).map_err(classify_error)?;
        let start = object.range.start;
        let size = Some(object.meta.size);
        let etag = object.meta.e_tag.clone();
        let body =
            ObjectReader { chunks: object.into_stream(), chunk: Bytes::new(), runtime: self.runtime.clone() };
        Ok(Response { body: Box::new(body), start, size, etag })
    }
}

fn classify_error(error: object_store::Error) -> RequestError {
    use object_store::Error::{NotFound, PermissionDenied, Unauthenticated};
    match error {
        NotFound { .. } => RequestError::NotFound,
        PermissionDenied { .. } | Unauthenticated { .. } => {
            RequestError::Permanent("access is denied: check the AWS_* variables".into())
        }
        _ => RequestError::transient(error),
    }
}

/// An object's stream of bytes, as a blocking reader.
struct ObjectReader {
    chunks: BoxStream<'static, object_store::Result<Bytes>>,
    /// What is still unread of the last chunk.
    chunk: Bytes,
    runtime: Arc<Runtime>,
}

impl Read for ObjectReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.chunk.is_empty() {
            let Some(chunk) = self.runtime.block_on(self.chunks.next()) else { break };
            self.chunk = chunk.map_err(io::Error::other)?;
        }
        (&mut self.chunk).reader().read(buffer)
    }
}
