//! Keeping the parts of one job from all calling on Lichess or chess.com at once.

use std::ffi::OsStr;

use anyhow::Result;
use chessprint_config as config;
use chessprint_store::{Location, WriterLock, folder::Kind};

use super::{argument::RemoteArgument, origin::Source};

/// How many processes may be asking a server at once. Each holds a lock in the folder that they share.
#[derive(Clone, Copy)]
pub struct RequestTurns(usize);

impl RequestTurns {
    /// For resolving `arguments`. `None` if any number may.
    pub fn to_resolve(arguments: &[impl AsRef<OsStr>], settings: &config::Sources) -> Result<Option<Self>> {
        let mut turns = None;
        for argument in arguments {
            match RemoteArgument::parse(argument.as_ref(), settings)? {
                // Both sites want an account's games to be asked for one request at a time.
                Some(RemoteArgument::Account(_)) => return Ok(Some(Self(1))),
                Some(RemoteArgument::Urls(urls)) if urls.iter().any(|url| is_on_lichess(url, settings)) => {
                    turns = Some(Self(settings.lichess_connections));
                }
                _ => {}
            }
        }
        Ok(turns)
    }

    /// For reading `sources`. `None` if any number may.
    pub fn to_read(sources: &[Source], settings: &config::Sources) -> Option<Self> {
        let mut urls = sources.iter().filter_map(Source::download_url);
        urls.any(|url| is_on_lichess(url, settings)).then_some(Self(settings.lichess_connections))
    }

    /// The turn lasts until the result is dropped. `folder` must have been claimed for a `kind`.
    pub fn wait(self, folder: &Location, kind: Kind) -> Result<WriterLock> {
        WriterLock::wait_for_turn(folder, kind, "download", self.0)
    }
}

fn is_on_lichess(url: &str, settings: &config::Sources) -> bool {
    url.starts_with(settings.lichess_dumps.trim_end_matches('/')) && !url.starts_with("s3://")
}
