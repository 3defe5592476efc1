//! A file on a server, and the names that it goes by.

use std::sync::{Arc, OnceLock};

use super::{
    retry::RetryBackoff,
    server::{ByteRange, FileServer, RequestError},
    sidecar::SidecarEntry,
};
use crate::arrow::MANIFEST;

/// The most characters of a URL that go into the name of a local file.
const MAX_LOCAL_NAME_LENGTH: usize = 100;

/// A file that a server was seen to have.
#[derive(Clone)]
pub(crate) struct RemoteFile {
    pub(super) server: Arc<dyn FileServer>,
    pub(super) url: String,
    pub(super) size: Option<u64>,
    pub(super) etag: Option<String>,
    pub(super) sidecar: SidecarEntry,
    /// Each download starts with a copy of this.
    pub(super) backoff: RetryBackoff,
    /// Starts its local name, where the last part of the URL is not enough to tell it from others.
    pub(super) local_prefix: String,
    /// Whether the server sends the byte ranges that are asked for, once that is known.
    pub(super) serves_ranges: Arc<OnceLock<bool>>,
}

impl RemoteFile {
    /// Asks the server for the file's size and version. Its sidecars are not looked at.
    pub(super) fn stat(
        server: &Arc<dyn FileServer>,
        url: &str,
        backoff: &RetryBackoff,
    ) -> Result<Self, RequestError> {
        // Not HEAD, which signed URLs refuse. The body is never read.
        let response = backoff.clone().retry(&redact(url), || server.get(url, ByteRange::WHOLE))?;
        Ok(Self {
            server: server.clone(),
            url: url.into(),
            size: response.size,
            etag: response.etag,
            sidecar: SidecarEntry::default(),
            backoff: backoff.clone(),
            local_prefix: String::new(),
            serves_ranges: Arc::default(),
        })
    }

    /// Whether parts of it can be read without all that comes before them.
    pub(super) fn serves_ranges(&self) -> Result<bool, RequestError> {
        if let Some(&answer) = self.serves_ranges.get() {
            return Ok(answer);
        }
        let Some(size) = self.size.filter(|&size| size > 1) else { return Ok(false) };
        let last_byte = ByteRange { start: size - 1, end: Some(size) };
        let response = self.backoff.clone().retry(&self.name(), || self.server.get(&self.url, last_byte))?;
        Ok(*self.serves_ranges.get_or_init(|| response.start > 0))
    }

    /// Whether it makes a dataset of the prefix `folder` on S3.
    pub(crate) fn is_manifest_in(&self, folder: &str) -> bool {
        self.url == format!("{}/{MANIFEST}", folder.trim_end_matches('/'))
    }

    /// Its name in messages.
    pub(super) fn name(&self) -> String {
        redact(&self.url)
    }

    /// The last part of the URL, made safe as the name of a local file.
    pub(super) fn local_name(&self) -> String {
        let url = self.name();
        let name = url.rsplit('/').next().unwrap_or_default().trim_start_matches('.');
        if name.is_empty() {
            return "games".into();
        }
        let sanitise = |c: char| if c.is_ascii_alphanumeric() || "._-".contains(c) { c } else { '_' };
        self.local_prefix.chars().chain(name.chars()).take(MAX_LOCAL_NAME_LENGTH).map(sanitise).collect()
    }

    /// Changes when the file does.
    pub(super) fn version(&self) -> String {
        let mut etag = self.etag.clone();
        // With no size or ETag to compare, what an earlier process saved may be stale.
        if etag.is_none() && self.size.is_none() {
            etag = Some(format!("process {}", std::process::id()));
        }
        format!("{} {:?} {etag:?}", self.url, self.size)
    }
}

/// A URL without the password or signed query that it may hold, fit for logs and manifests.
pub(super) fn redact(url: &str) -> String {
    let Some((scheme, rest)) = url.split_once("://") else { return url.into() };
    if scheme == "s3" {
        return url.into();
    }
    let rest = rest.split(['?', '#']).next().unwrap_or_default();
    let authority = rest.split('/').next().unwrap_or_default();
    let host_start = authority.rfind('@').map_or(0, |at| at + 1);
    format!("{scheme}://{}", &rest[host_start..])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn secrets_are_kept_out_of_names() {
        assert_eq!(redact("https://me:secret@host/a@b.pgn?signature=secret"), "https://host/a@b.pgn");
    }
}
