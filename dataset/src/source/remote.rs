//! From URLs and `lichess:` sources to files on servers.

use std::{ffi::OsStr, io::Write, iter, sync::Arc};

use anyhow::{Context, Result, bail};
use chessprint_config::{self as config, misuse};
use chessprint_games::Month;

use super::{
    account,
    http::Http,
    lists::{self, Listed, Lists},
    retry::{Failure, Patience, Server},
    s3::S3,
};

/// What a remote argument asks for.
#[derive(Debug, PartialEq)]
pub(super) enum Wanted {
    Files(Vec<String>),
    Account(String),
}

impl Wanted {
    /// `None` for an argument that is a path.
    pub fn parse(argument: &OsStr, settings: &config::Sources) -> Result<Option<Self>> {
        let Some(text) = argument.to_str() else { return Ok(None) };
        if ["http://", "https://", "s3://"].iter().any(|scheme| text.starts_with(scheme)) {
            return Ok(Some(Self::Files(vec![text.into()])));
        }
        let Some(wanted) = text.strip_prefix("lichess:") else { return Ok(None) };
        if let Some(name) = wanted.strip_prefix('@') {
            if !(1..=30).contains(&name.len())
                || !name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte))
            {
                misuse!("{text}: a Lichess name is up to 30 letters, digits, _ and -");
            }
            return Ok(Some(Self::Account(name.into())));
        }
        let (first, last) = wanted.split_once("..").unwrap_or((wanted, wanted));
        let Some((first, last)) =
            Month::parse(first).zip(Month::parse(last)).filter(|(first, last)| first <= last)
        else {
            misuse!("{text}: expected lichess:2022-03, lichess:2018-01..2022-12 or lichess:@NAME");
        };
        let months =
            iter::successors(Some(first), |month| Some(month.next())).take_while(|&month| month <= last);
        let url = |month| {
            format!(
                "{}/lichess_db_standard_rated_{month}.pgn.zst",
                settings.lichess_dumps.trim_end_matches('/')
            )
        };
        Ok(Some(Self::Files(months.map(url).collect())))
    }
}

/// A file that a server was seen to have.
#[derive(Clone)]
pub(super) struct RemoteFile {
    pub server: Arc<dyn Server>,
    pub url: String,
    pub size: Option<u64>,
    pub tag: Option<String>,
    pub patience: Patience,
}

impl RemoteFile {
    pub fn name(&self) -> String {
        public(&self.url)
    }

    /// The last part of the URL, made safe as the name of a local file.
    pub fn file_name(&self) -> String {
        let name = self.name();
        let name = name.rsplit('/').next().unwrap_or_default().trim_start_matches('.');
        let safe = name
            .chars()
            .take(100)
            .map(|c| if c.is_ascii_alphanumeric() || "._-".contains(c) { c } else { '_' });
        Some(safe.collect::<String>()).filter(|name| !name.is_empty()).unwrap_or("games".into())
    }

    pub fn version(&self) -> String {
        // Where the server names no version, nothing says that what was saved last time is still true.
        let tag = self
            .tag
            .clone()
            .or_else(|| self.size.is_none().then(|| format!("process {}", std::process::id())));
        format!("{} {:?} {tag:?}", self.url, self.size)
    }
}

/// A URL without the password or signed query that it may hold, fit for logs and manifests.
fn public(url: &str) -> String {
    let Some((scheme, rest)) = url.split_once("://").filter(|(scheme, _)| *scheme != "s3") else {
        return url.into();
    };
    let rest = rest.split(['?', '#']).next().unwrap_or_default();
    let host_start = rest.split('/').next().and_then(|authority| authority.rfind('@')).map_or(0, |at| at + 1);
    format!("{scheme}://{}", &rest[host_start..])
}

/// The servers that one command talks to. Nothing is set up until a source needs it.
pub(super) struct Network<'a> {
    settings: &'a config::Sources,
    http: Option<Arc<Http>>,
    lists: Lists,
}

impl<'a> Network<'a> {
    pub fn new(settings: &'a config::Sources) -> Self {
        Self { settings, http: None, lists: Lists::new(settings) }
    }

    fn http(&mut self) -> Result<Arc<Http>> {
        let http = self.http.take().map_or_else(|| Http::new().map(Arc::new), Ok)?;
        Ok(self.http.insert(http).clone())
    }

    /// Writes an account's games as NDJSON.
    pub fn account(&mut self, name: &str, output: &mut dyn Write) -> Result<()> {
        account::export(&*self.http()?, name, self.settings, output)
            .with_context(|| format!("cannot read lichess:@{name}"))
    }

    /// The files at these URLs, where an S3 prefix stands for all that lie under it.
    pub fn files(&mut self, urls: &[String]) -> Result<Vec<(RemoteFile, Listed)>> {
        let mut files = Vec::new();
        for url in urls {
            let (server, urls): (Arc<dyn Server>, _) = if url.starts_with("s3://") {
                let bucket = S3::new(url)?;
                let urls = self.under(&bucket, url).with_context(|| format!("cannot read {url}"))?;
                (Arc::new(bucket), urls)
            } else {
                (self.http()?, vec![url.clone()])
            };
            for url in urls {
                files
                    .push(self.file(&server, &url).with_context(|| format!("cannot read {}", public(&url)))?);
            }
        }
        Ok(files)
    }

    fn under(&self, bucket: &S3, url: &str) -> Result<Vec<String>> {
        let mut patience = Patience::new(self.settings);
        // An object is asked for first, since the right to read one is commoner than the right to list.
        if !url.ends_with('/') && url.matches('/').count() > 2 {
            match patience.persist(url, || bucket.get(url, 0)) {
                Err(Failure::Missing) => {}
                found => return Ok(found.map(|_| vec![url.into()])?),
            }
        }
        let mut urls = patience.persist(url, || bucket.list(url))?;
        urls.retain(|url| url.rsplit('/').next().is_some_and(lists::may_hold_games));
        if urls.is_empty() {
            bail!(Failure::Missing);
        }
        Ok(urls)
    }

    fn file(&mut self, server: &Arc<dyn Server>, url: &str) -> Result<(RemoteFile, Listed)> {
        let patience = Patience::new(self.settings);
        let find = |url: &str| {
            // Not HEAD, which signed URLs refuse. The body is never read.
            let reply = patience.clone().persist(&public(url), || server.get(url, 0))?;
            Ok(RemoteFile {
                server: server.clone(),
                url: url.into(),
                size: reply.size,
                tag: reply.tag,
                patience: patience.clone(),
            })
        };
        let file: RemoteFile = find(url)?;
        let Some((folder, name)) =
            url.rsplit_once('/').filter(|_| !url.contains('?') && url.matches('/').count() > 2)
        else {
            return Ok((file, Listed::default()));
        };
        let open = |list: &str| match find(&format!("{folder}/{list}")) {
            Ok(list) => Ok(Some(Box::new(list.download(0)) as _)),
            Err(Failure::Missing | Failure::Lasting(_)) => Ok(None),
            Err(failure) => Err(failure).context(format!("cannot read {list} beside it")),
        };
        Ok((file, self.lists.look_up(folder, name, open)?))
    }
}

#[cfg(test)]
mod tests {
    use chessprint_config::Settings;

    use super::*;

    #[test]
    fn lichess_sources_become_urls() {
        let parse = |text: &str| Wanted::parse(text.as_ref(), &Settings::defaults().unwrap().sources);
        let Some(Wanted::Files(urls)) = parse("lichess:2018-01..2022-12").unwrap() else { panic!() };
        assert_eq!(
            (urls.len(), &*urls[12]),
            (60, "https://database.lichess.org/standard/lichess_db_standard_rated_2019-01.pgn.zst")
        );
        assert_eq!(parse("lichess.pgn").unwrap(), None);
        for wrong in
            ["lichess:2022", "lichess:2022-02..2022-01", "lichess:2022-13", "lichess:@", "lichess:@a/../b"]
        {
            assert!(parse(wrong).is_err(), "{wrong}");
        }
    }

    #[test]
    fn secrets_are_kept_out_of_names() {
        assert_eq!(public("https://me:secret@host/a@b.pgn?signature=secret"), "https://host/a@b.pgn");
    }
}
