//! S3 and its likes, set up by the usual `AWS_*` variables.

use std::io::{Read, Write};

use anyhow::{Context, Result, anyhow};
use futures_util::TryStreamExt;
use object_store::{
    ObjectStore, ObjectStoreExt, PutMode, WriteMultipart,
    aws::{AmazonS3, AmazonS3Builder},
    path::Path,
};
use tokio::runtime::Runtime;

/// A larger file is sent in parts of this many bytes.
const PART: u64 = 16 << 20;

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
    let is_plain = endpoints.iter().flatten().any(|endpoint| endpoint.starts_with("http://"));
    AmazonS3Builder::from_env().with_bucket_name(bucket).with_allow_http(is_plain)
}

/// One bucket, with calls that block. Passing failures are retried for three minutes.
pub(crate) struct Bucket {
    pub name: String,
    store: AmazonS3,
    /// Its own, which is never dropped, since that may not be done from inside another.
    runtime: &'static Runtime,
}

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
        let timeout = object_store::aws::AmazonS3ConfigKey::Client(object_store::ClientConfigKey::Timeout);
        let store = builder(name).with_config(timeout, "10m").build();
        let store = store.with_context(|| format!("cannot set up a client for s3://{name}"))?;
        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build()?;
        Ok(Self { name: name.into(), store, runtime: Box::leak(Box::new(runtime)) })
    }

    pub fn exists(&self, key: &Path) -> Result<bool> {
        match self.runtime.block_on(self.store.head(key)) {
            Err(object_store::Error::NotFound { .. }) => Ok(false),
            found => found.map(|_| true).map_err(explain),
        }
    }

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
        let mut next = || {
            let mut part = Vec::new();
            source.take(PART).read_to_end(&mut part).map(|_| part)
        };
        self.runtime.block_on(async {
            let mut part = next()?;
            if part.len() < PART as usize {
                return self.store.put(key, part.into()).await.map(drop).map_err(explain);
            }
            let upload = self.store.put_multipart(key).await.map_err(explain)?;
            let mut upload = WriteMultipart::new_with_chunk_size(upload, PART as usize);
            while !part.is_empty() {
                upload.wait_for_capacity(4).await.map_err(explain)?;
                upload.put(std::mem::replace(&mut part, next()?).into());
            }
            upload.finish().await.map(drop).map_err(explain)
        })
    }

    pub fn put_new(&self, key: &Path, bytes: &[u8]) -> Result<bool> {
        match self.runtime.block_on(self.store.put_opts(key, bytes.to_vec().into(), PutMode::Create.into())) {
            Err(object_store::Error::AlreadyExists { .. }) => Ok(false),
            put => put.map(|_| true).map_err(explain),
        }
    }

    pub fn remove(&self, key: &Path) -> Result<()> {
        match self.runtime.block_on(self.store.delete(key)) {
            Err(object_store::Error::NotFound { .. }) => Ok(()),
            removed => removed.map_err(explain),
        }
    }

    pub fn list(&self, prefix: &Path) -> Result<Vec<String>> {
        let found = self.runtime.block_on(self.store.list_with_delimiter(Some(prefix))).map_err(explain)?;
        let paths = found.objects.into_iter().map(|object| object.location).chain(found.common_prefixes);
        Ok(paths.filter_map(|path| path.filename().map(String::from)).collect())
    }
}
