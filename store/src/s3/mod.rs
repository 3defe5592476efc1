//! S3 and compatible stores, set up by the `AWS_*` variables or an AWS profile.

mod bucket;
mod profile;
mod retry;

use anyhow::Result;
use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey};

pub(crate) use self::bucket::Bucket;
pub use self::retry::{PATIENCE, Unavailable};

/// Chooses the cryptography for TLS, which must be done before any client is built.
#[allow(deprecated, reason = "ring has no post-quantum key exchange, but aws-lc takes minutes to build")]
pub fn prepare_tls() {
    // It fails only if the choice has been made already.
    let _ = rustls::crypto::ring::default_provider().install_default();
}

/// A client for one bucket, yet to be built. Fails if the AWS profile is of a kind that cannot be used.
pub fn builder(bucket: &str) -> Result<AmazonS3Builder> {
    prepare_tls();
    let builder = profile::complete(AmazonS3Builder::from_env(), &|name| std::env::var(name).ok())?;
    let endpoints = [AmazonS3ConfigKey::S3Endpoint, AmazonS3ConfigKey::Endpoint]
        .map(|key| builder.get_config_value(&key));
    let allow_http = endpoints.iter().flatten().any(|endpoint| endpoint.starts_with("http://"));
    Ok(builder.with_bucket_name(bucket).with_allow_http(allow_http))
}
