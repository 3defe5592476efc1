//! One account's games from Lichess's API, which wants one request at a time and a minute's rest after a 429.

use std::io::{BufRead, BufReader, Read, Write};

use anyhow::{Context, Result, bail};
use chessprint_config as config;
use chessprint_telemetry::{Progress, Unit};
use reqwest::header;
use serde::Deserialize;

use super::{
    http::Http,
    retry::{Failure, Patience, passing},
};
use crate::pgn::MAX_GAME;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Stamp {
    /// Milliseconds since 1970.
    created_at: u64,
}

/// Writes the games as NDJSON, newest first. After a drop it asks for those older than the last it has.
pub(super) fn export(
    http: &Http,
    name: &str,
    settings: &config::Sources,
    output: &mut dyn Write,
) -> Result<()> {
    let progress = Progress::new("download", Unit::Items("games"), 0, settings.max_games);
    let (mut patience, mut games, mut oldest) = (Patience::new(settings), 0, None::<u64>);
    let (mut stream, mut line) = (None, Vec::new());
    while settings.max_games == 0 || games < settings.max_games {
        let connect = || {
            let mut url =
                format!("{}/api/games/user/{name}?clocks=true", settings.lichess_api.trim_end_matches('/'));
            url.extend(oldest.map(|oldest| format!("&until={}", oldest.saturating_sub(1))));
            url.extend((settings.max_games > 0).then(|| format!("&max={}", settings.max_games - games)));
            http.request(&url, Some((header::ACCEPT, "application/x-ndjson".into())))
                .map(|reply| BufReader::new(reply.body))
        };
        line.clear();
        let read = stream.take().map_or_else(connect, Ok).and_then(|mut body| {
            let length = body.by_ref().take(MAX_GAME as u64).read_until(b'\n', &mut line).map_err(passing)?;
            // Empty lines keep the connection alive.
            let stamp =
                (!line.trim_ascii().is_empty()).then(|| serde_json::from_slice::<Stamp>(&line)).transpose();
            let stamp = stamp.map_err(|error| match error.is_eof() && length < MAX_GAME {
                true => Failure::Passing("the connection closed early".into()),
                false => Failure::Lasting("the answer is not Lichess's NDJSON".into()),
            })?;
            stream = (length > 0).then_some(body);
            Ok(stamp)
        });
        match read {
            Ok(Some(Stamp { created_at })) => {
                output.write_all(&[line.trim_ascii(), b"\n"].concat()).context("cannot save the games")?;
                (games, oldest) = (games + 1, Some(created_at));
                patience.restore();
                progress.advance(1)?;
            }
            Ok(None) if stream.is_some() => {}
            Ok(None) => break,
            Err(Failure::Missing) => bail!("Lichess has no account of that name"),
            Err(failure) => patience.endure(&format!("lichess:@{name}"), failure)?,
        }
    }
    if games == 0 {
        bail!("the account has no games");
    }
    Ok(())
}
