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

use super::{
    http::SILENCE,
    retry::{Failure, Reply, Server, passing},
};

/// One bucket.
pub(super) struct S3 {
    /// `s3://BUCKET`.
    root: String,
    store: AmazonS3,
    runtime: Arc<Runtime>,
}

impl S3 {
    pub fn new(url: &str) -> Result<Self> {
        let bucket = url.split('/').nth(2).unwrap_or_default();
        let store = chessprint_store::s3::builder(bucket)
            // A dump takes hours, so only silence may time out. Retries are ours, as for any server.
            .with_config(AmazonS3ConfigKey::Client(ClientConfigKey::Timeout), "30d")
            .with_config(
                AmazonS3ConfigKey::Client(ClientConfigKey::ReadTimeout),
                format!("{}s", SILENCE.as_secs()),
            )
            .with_retry(RetryConfig { max_retries: 0, ..RetryConfig::default() })
            .build()
            .with_context(|| format!("cannot set up a client for {url}"))?;
        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build()?;
        Ok(Self { root: format!("s3://{bucket}"), store, runtime: runtime.into() })
    }

    fn key(&self, url: &str) -> Result<Path, Failure> {
        Path::parse(url.strip_prefix(&self.root).unwrap_or(url))
            .map_err(|error| Failure::Lasting(error.to_string()))
    }

    /// The URLs of the objects under a prefix, by name.
    pub fn list(&self, url: &str) -> Result<Vec<String>, Failure> {
        let urls = self
            .store
            .list(Some(&self.key(url)?))
            .map_ok(|object| format!("{}/{}", self.root, object.location));
        let mut urls: Vec<_> = self.runtime.block_on(urls.try_collect()).map_err(failure)?;
        urls.sort();
        Ok(urls)
    }
}

impl Server for S3 {
    fn get(&self, url: &str, offset: u64) -> Result<Reply, Failure> {
        let options =
            GetOptions { range: (offset > 0).then_some(GetRange::Offset(offset)), ..GetOptions::default() };
        let object = self.runtime.block_on(self.store.get_opts(&self.key(url)?, options)).map_err(failure)?;
        let (start, size, tag) = (object.range.start, Some(object.meta.size), object.meta.e_tag.clone());
        let body = Body { chunks: object.into_stream(), chunk: Bytes::new(), runtime: self.runtime.clone() };
        Ok(Reply { body: Box::new(body), start, size, tag })
    }
}

fn failure(error: object_store::Error) -> Failure {
    use object_store::Error::{NotFound, PermissionDenied, Unauthenticated};
    match error {
        NotFound { .. } => Failure::Missing,
        PermissionDenied { .. } | Unauthenticated { .. } => {
            Failure::Lasting("access is denied: check the AWS_* variables".into())
        }
        _ => passing(error),
    }
}

struct Body {
    chunks: BoxStream<'static, object_store::Result<Bytes>>,
    chunk: Bytes,
    runtime: Arc<Runtime>,
}

impl Read for Body {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.chunk.is_empty() {
            let Some(chunk) = self.runtime.block_on(self.chunks.next()) else { break };
            self.chunk = chunk.map_err(io::Error::other)?;
        }
        (&mut self.chunk).reader().read(buffer)
    }
}
