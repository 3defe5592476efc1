//! From URLs to files on servers.

use std::{io::Write, sync::Arc};

use anyhow::{Context, Result, bail};
use chessprint_config as config;
use chessprint_games::Month;

use super::{
    account,
    argument::{Account, Site},
    chess_com,
    download::Download,
    http::HttpClient,
    hub,
    remote_file::{RemoteFile, redact},
    retry::RetryBackoff,
    s3::S3Bucket,
    server::{ByteRange, FileServer, RequestError},
    sidecar::{Sidecars, may_hold_games},
};

/// One command's access to servers. Nothing is set up until a source needs it.
pub(crate) struct RemoteClient<'a> {
    settings: &'a config::Sources,
    http: Option<Arc<HttpClient>>,
    sidecars: Sidecars,
}

impl<'a> RemoteClient<'a> {
    pub fn new(settings: &'a config::Sources) -> Self {
        Self { settings, http: None, sidecars: Sidecars::new(settings) }
    }

    /// Writes an account's games as lines of JSON.
    pub fn export_account(&mut self, account: &Account, output: &mut dyn Write) -> Result<()> {
        let export = match account.site {
            Site::Lichess => account::export,
            Site::ChessCom => chess_com::export,
        };
        export(&*self.http()?, &account.name, self.settings, output)
            .with_context(|| format!("cannot read {account}"))
    }

    /// The Parquet files of these months on Hugging Face.
    pub fn find_hub_files(&mut self, months: &[Month]) -> Result<Vec<RemoteFile>> {
        let http = self.http()?;
        let mut files = Vec::new();
        for &month in months {
            files.extend(
                hub::month_files(&http, month, self.settings)
                    .with_context(|| format!("cannot read hf:{month}"))?,
            );
        }
        Ok(files)
    }

    /// The files at these URLs, where an S3 prefix stands for all that lie under it.
    pub fn find_files(&mut self, urls: &[String]) -> Result<Vec<RemoteFile>> {
        let mut files = Vec::new();
        for url in urls {
            let server: Arc<dyn FileServer>;
            let file_urls;
            if url.starts_with("s3://") {
                let bucket = S3Bucket::new(url)?;
                file_urls = self.expand_s3_url(&bucket, url).with_context(|| format!("cannot read {url}"))?;
                server = Arc::new(bucket);
            } else {
                file_urls = vec![url.clone()];
                server = self.http()?;
            }
            for url in file_urls {
                let file =
                    self.find_file(&server, &url).with_context(|| format!("cannot read {}", redact(&url)))?;
                files.push(file);
            }
        }
        Ok(files)
    }

    fn http(&mut self) -> Result<Arc<HttpClient>> {
        if let Some(http) = &self.http {
            return Ok(http.clone());
        }
        let http = Arc::new(HttpClient::new(self.settings)?);
        self.http = Some(http.clone());
        Ok(http)
    }

    /// `url` if it names an object, or else the URLs of the objects that it is a prefix of.
    fn expand_s3_url(&self, bucket: &S3Bucket, url: &str) -> Result<Vec<String>> {
        let mut backoff = RetryBackoff::new(self.settings);
        // An object is asked for first, since the right to read one is commoner than the right to list.
        if has_path(url) && !url.ends_with('/') {
            match backoff.retry(url, || bucket.get(url, ByteRange::WHOLE)) {
                // Some servers show a folder as an empty object.
                Ok(object)
                    if object.size == Some(0) && bucket.list(url).is_ok_and(|urls| !urls.is_empty()) => {}
                Ok(_) => return Ok(vec![url.into()]),
                Err(RequestError::NotFound) => {}
                Err(error) => return Err(error.into()),
            }
        }
        let mut urls = backoff.retry(url, || bucket.list(url))?;
        urls.retain(|url| url.rsplit('/').next().is_some_and(may_hold_games));
        if urls.is_empty() {
            bail!(RequestError::NotFound);
        }
        Ok(urls)
    }

    /// The file at `url`, with what the sidecars beside it say.
    fn find_file(&mut self, server: &Arc<dyn FileServer>, url: &str) -> Result<RemoteFile> {
        let backoff = RetryBackoff::new(self.settings);
        let mut file = RemoteFile::stat(server, url, &backoff)?;
        // A URL with a query, such as a signed one, says nothing of the files beside it.
        if has_path(url)
            && !url.contains('?')
            && let Some((folder, file_name)) = url.rsplit_once('/')
        {
            let open = |name: &str| open_sidecar(server, folder, name, &backoff);
            file.sidecar = self.sidecars.look_up(folder, file_name, open)?;
        }
        Ok(file)
    }
}

/// Whether a slash follows the `scheme://host` of `url`.
fn has_path(url: &str) -> bool {
    url.matches('/').count() > 2
}

/// `None` if the server lacks or refuses the sidecar.
fn open_sidecar(
    server: &Arc<dyn FileServer>,
    folder: &str,
    name: &str,
    backoff: &RetryBackoff,
) -> Result<Option<Download>> {
    match RemoteFile::stat(server, &format!("{folder}/{name}"), backoff) {
        Ok(sidecar) => Ok(Some(Download::new(&sidecar, ByteRange::WHOLE))),
        Err(RequestError::NotFound | RequestError::Permanent(_)) => Ok(None),
        Err(error) => Err(error).context(format!("cannot read {name} beside it")),
    }
}
