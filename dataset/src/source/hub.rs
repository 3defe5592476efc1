//! Lichess's games as Parquet, in the data set `Lichess/standard-chess-games` on Hugging Face.

use std::{
    collections::{HashMap, HashSet},
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use anyhow::{Result, bail, ensure};
use chessprint_config as config;
use chessprint_games::Month;
use reqwest::Url;
use serde::Deserialize;

use super::{
    http::HttpClient,
    remote_file::RemoteFile,
    retry::RetryBackoff,
    server::{ByteRange, FileServer, RequestError, Response},
    sidecar::SidecarEntry,
};

const DATA_SET: &str = "datasets/Lichess/standard-chess-games";
/// A month has some 70 files, and a page up to 1,000.
const MAX_PAGES: usize = 1000;

/// A file or a folder, as the Hub lists it.
#[derive(Deserialize)]
struct Entry {
    path: String,
    #[serde(default)]
    size: u64,
    lfs: Option<LargeFile>,
}

#[derive(Deserialize)]
struct LargeFile {
    /// The SHA-256 of the content.
    oid: String,
}

/// The files of one month, by name. The listing says all that is needed, so no file is asked for.
pub(super) fn month_files(
    http: &Arc<HttpClient>,
    month: Month,
    settings: &config::Sources,
) -> Result<Vec<RemoteFile>> {
    let hub = settings.hf_api.trim_end_matches('/');
    let folder = format!("data/year={}", month.to_string().replace('-', "/month="));
    let backoff = RetryBackoff::new(settings);
    let mut entries = list(http, &format!("{hub}/api/{DATA_SET}/tree/main/{folder}"), month, &backoff)?;
    entries.retain(|entry| entry.path.ends_with(".parquet"));
    entries.sort_by(|a, b| a.path.cmp(&b.path));
    ensure!(!entries.is_empty(), "the Hub lists no Parquet file for that month");

    let server = Arc::new(HubFiles { http: http.clone(), targets: Mutex::default() });
    let mut files = Vec::new();
    for entry in entries {
        let name = entry.path.rsplit('/').next().unwrap_or_default();
        let sha256 = entry.lfs.map(|lfs| lfs.oid.to_ascii_lowercase());
        files.push(RemoteFile {
            server: server.clone(),
            url: format!("{hub}/{DATA_SET}/resolve/main/{folder}/{name}"),
            size: Some(entry.size),
            etag: sha256.clone(),
            sidecar: SidecarEntry { sha256: sha256.filter(|_| settings.checksums), games: None },
            backoff: backoff.clone(),
            local_prefix: format!("lichess_{month}_"),
            serves_ranges: Arc::default(),
        });
    }
    Ok(files)
}

/// Every page of a folder's listing.
fn list(http: &HttpClient, url: &str, month: Month, backoff: &RetryBackoff) -> Result<Vec<Entry>> {
    let first = Url::parse(url)?;
    let mut entries = Vec::new();
    let mut pages = HashSet::new();
    let mut next = Some(first.clone());
    while let Some(url) = next {
        ensure!(url.origin() == first.origin(), "the listing goes on at another server");
        ensure!(pages.insert(url.clone()) && pages.len() <= MAX_PAGES, "the listing never ends");
        let page =
            match backoff.clone().retry(&format!("hf:{month}"), || http.get_json::<Vec<Entry>>(url.as_str()))
            {
                Err(RequestError::NotFound) => {
                    bail!("the Hub does not have that month (404): try lichess:{month}")
                }
                outcome => outcome?,
            };
        entries.extend(page.content);
        next = page.next;
    }
    Ok(entries)
}

/// The Hub limits requests, and redirects each to a signed URL that is not limited. That URL is used until it fails.
struct HubFiles {
    http: Arc<HttpClient>,
    /// By the URL on the Hub.
    targets: Mutex<HashMap<String, String>>,
}

impl HubFiles {
    fn targets(&self) -> MutexGuard<'_, HashMap<String, String>> {
        self.targets.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl FileServer for HubFiles {
    fn get(&self, url: &str, range: ByteRange) -> Result<Response, RequestError> {
        let known_target = self.targets().remove(url);
        let (response, target) = match known_target.map(|target| self.http.get_redirected(&target, range)) {
            // A signed URL that has expired is refused.
            None | Some(Err(RequestError::Permanent(_) | RequestError::NotFound)) => {
                self.http.get_redirected(url, range)?
            }
            Some(outcome) => outcome?,
        };
        self.targets().insert(url.into(), target);
        // A file's version is the listing's SHA-256, and the storage behind the Hub has ETags of its own.
        Ok(Response { etag: None, ..response })
    }
}
