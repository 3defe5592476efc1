//! S3 and compatible stores, set up by the usual `AWS_*` variables.

use std::io::{self, Read, Write};

use anyhow::{Context, Result, anyhow};
use futures_util::TryStreamExt;
use object_store::{
    ClientConfigKey, ObjectStore, ObjectStoreExt, PutMode, WriteMultipart,
    aws::{AmazonS3, AmazonS3Builder, AmazonS3ConfigKey},
    path::Path,
};
use tokio::runtime::Runtime;

/// A larger file is sent in parts of this many bytes.
const PART_BYTES: usize = 16 << 20;
/// This bounds the memory of an upload.
const MAX_PARTS_IN_FLIGHT: usize = 4;
const REQUEST_TIMEOUT: &str = "10m";

/// Chooses the cryptography for TLS, which must be done before any client is built.
#[allow(deprecated, reason = "ring has no post-quantum key exchange, but aws-lc takes minutes to build")]
pub fn prepare_tls() {
    // It fails only if the choice has been made already.
    let _ = rustls::crypto::ring::default_provider().install_default();
}

/// A client for one bucket, yet to be built.
pub fn builder(bucket: &str) -> AmazonS3Builder {
    prepare_tls();
    let endpoints = ["AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL", "AWS_ENDPOINT"].map(std::env::var);
    let allow_http = endpoints.iter().flatten().any(|endpoint| endpoint.starts_with("http://"));
    AmazonS3Builder::from_env().with_bucket_name(bucket).with_allow_http(allow_http)
}

/// One bucket, with calls that block. Transient failures are retried for three minutes.
pub(crate) struct Bucket {
    pub name: String,
    store: AmazonS3,
    /// Leaked, since tokio panics if a runtime is dropped inside another.
    runtime: &'static Runtime,
}

/// The error in words that a user can act on.
fn explain(error: object_store::Error) -> anyhow::Error {
    use object_store::Error::{NotFound, PermissionDenied, Unauthenticated};
    match error {
        NotFound { .. } => anyhow!("there is no such object or bucket"),
        PermissionDenied { .. } | Unauthenticated { .. } => {
            anyhow!("access is denied: check the AWS_* variables")
        }
        // Its own text already has its causes.
        _ => anyhow!("{error}"),
    }
}

impl Bucket {
    pub fn new(name: &str) -> Result<Self> {
        let timeout = AmazonS3ConfigKey::Client(ClientConfigKey::Timeout);
        let store = builder(name).with_config(timeout, REQUEST_TIMEOUT).build();
        let store = store.with_context(|| format!("cannot set up a client for s3://{name}"))?;
        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build()?;
        Ok(Self { name: name.into(), store, runtime: Box::leak(Box::new(runtime)) })
    }

    pub fn exists(&self, key: &Path) -> Result<bool> {
        match self.runtime.block_on(self.store.head(key)) {
            Ok(_) => Ok(true),
            Err(object_store::Error::NotFound { .. }) => Ok(false),
            Err(error) => Err(explain(error)),
        }
    }

    /// Streams the object into `target`.
    pub fn get(&self, key: &Path, target: &mut dyn Write) -> Result<()> {
        self.runtime.block_on(async {
            let mut chunks = self.store.get(key).await.map_err(explain)?.into_stream();
            while let Some(chunk) = chunks.try_next().await.map_err(explain)? {
                target.write_all(&chunk)?;
            }
            Ok(())
        })
    }

    /// The object appears whole or not at all.
    pub fn put(&self, key: &Path, source: &mut dyn Read) -> Result<()> {
        self.runtime.block_on(async {
            let mut part = read_part(source)?;
            if part.len() < PART_BYTES {
                self.store.put(key, part.into()).await.map_err(explain)?;
                return Ok(());
            }
            let upload = self.store.put_multipart(key).await.map_err(explain)?;
            let mut upload = WriteMultipart::new_with_chunk_size(upload, PART_BYTES);
            while !part.is_empty() {
                upload.wait_for_capacity(MAX_PARTS_IN_FLIGHT).await.map_err(explain)?;
                let next_part = read_part(source)?;
                upload.put(part.into());
                part = next_part;
            }
            upload.finish().await.map_err(explain)?;
            Ok(())
        })
    }

    /// Creates the object, or returns `false` if it exists.
    pub fn put_new(&self, key: &Path, bytes: &[u8]) -> Result<bool> {
        let request = self.store.put_opts(key, bytes.to_vec().into(), PutMode::Create.into());
        match self.runtime.block_on(request) {
            Ok(_) => Ok(true),
            Err(object_store::Error::AlreadyExists { .. }) => Ok(false),
            Err(error) => Err(explain(error)),
        }
    }

    /// Removes the object if it exists.
    pub fn remove(&self, key: &Path) -> Result<()> {
        match self.runtime.block_on(self.store.delete(key)) {
            Ok(()) | Err(object_store::Error::NotFound { .. }) => Ok(()),
            Err(error) => Err(explain(error)),
        }
    }

    /// The names of the objects and folders directly under `prefix`.
    pub fn list(&self, prefix: &Path) -> Result<Vec<String>> {
        let found = self.runtime.block_on(self.store.list_with_delimiter(Some(prefix))).map_err(explain)?;
        let paths = found.objects.into_iter().map(|object| object.location).chain(found.common_prefixes);
        Ok(paths.filter_map(|path| path.filename().map(String::from)).collect())
    }
}

/// The next [`PART_BYTES`] of `source`, or as many as are left.
fn read_part(source: &mut dyn Read) -> io::Result<Vec<u8>> {
    let mut part = Vec::new();
    source.take(PART_BYTES as u64).read_to_end(&mut part)?;
    Ok(part)
}
