//! One account's games from Lichess's API, which wants one request at a time and a minute's rest after a 429.

use std::io::{BufRead, BufReader, Read, Write};

use anyhow::{Context, Result, bail};
use chessprint_config as config;
use chessprint_telemetry::{Progress, Unit};
use serde::Deserialize;

use super::{http::HttpClient, retry::RetryBackoff, server::RequestError};
use crate::pgn::MAX_GAME;

/// Writes the games as NDJSON, newest first. After a drop it asks for those older than the last it has.
pub(super) fn export(
    http: &HttpClient,
    account: &str,
    settings: &config::Sources,
    output: &mut dyn Write,
) -> Result<()> {
    let progress = Progress::new("download", Unit::Items("games"), 0, settings.max_games);
    let mut backoff = RetryBackoff::new(settings);
    let mut stream = GameStream { http, account, settings, connection: None, games: 0, oldest: None };
    let mut line = Vec::new();
    while settings.max_games == 0 || stream.games < settings.max_games {
        match stream.read_line(&mut line) {
            Ok(Line::Game) => {
                output.write_all(&[line.trim_ascii(), b"\n"].concat()).context("cannot save the games")?;
                backoff.reset();
                progress.advance(1)?;
            }
            Ok(Line::KeepAlive) => {}
            Ok(Line::End) => break,
            Err(RequestError::NotFound) => bail!("Lichess has no account of that name"),
            Err(error) => backoff.wait_or_give_up(&format!("lichess:@{account}"), error)?,
        }
    }
    if stream.games == 0 {
        bail!("the account has no games");
    }
    Ok(())
}

/// The lines of an export, over as many connections as it takes.
struct GameStream<'a> {
    http: &'a HttpClient,
    account: &'a str,
    settings: &'a config::Sources,
    /// `None` before the first read, and after a failure.
    connection: Option<BufReader<Box<dyn Read>>>,
    /// How many have been read.
    games: u64,
    /// The `created_at` of the last game read.
    oldest: Option<u64>,
}

enum Line {
    Game,
    /// An empty line, which keeps the connection alive.
    KeepAlive,
    End,
}

/// The one field of a game that resuming needs.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct GameTime {
    /// Milliseconds since 1970.
    created_at: u64,
}

impl GameStream<'_> {
    /// Replaces `line` with the next one, connecting first if need be.
    fn read_line(&mut self, line: &mut Vec<u8>) -> Result<Line, RequestError> {
        let mut connection = match self.connection.take() {
            Some(connection) => connection,
            None => BufReader::new(self.http.get_ndjson(&self.url())?.body),
        };
        line.clear();
        connection.by_ref().take(MAX_GAME as u64).read_until(b'\n', line).map_err(RequestError::transient)?;
        let kind = if line.is_empty() {
            Line::End
        } else if line.trim_ascii().is_empty() {
            Line::KeepAlive
        } else {
            self.oldest = Some(created_at(line)?);
            self.games += 1;
            Line::Game
        };
        self.connection = Some(connection);
        Ok(kind)
    }

    /// The request for the games that have not yet been read.
    fn url(&self) -> String {
        let api = self.settings.lichess_api.trim_end_matches('/');
        let mut url = format!("{api}/api/games/user/{}?clocks=true", self.account);
        if let Some(oldest) = self.oldest {
            url.push_str(&format!("&until={}", oldest.saturating_sub(1)));
        }
        if self.settings.max_games > 0 {
            url.push_str(&format!("&max={}", self.settings.max_games - self.games));
        }
        url
    }
}

/// When the game on `line` began. JSON that stops early shows a dropped connection, unless our own
/// limit on a line cut it.
fn created_at(line: &[u8]) -> Result<u64, RequestError> {
    match serde_json::from_slice::<GameTime>(line) {
        Ok(game) => Ok(game.created_at),
        Err(error) if error.is_eof() && line.len() < MAX_GAME => Err(RequestError::closed_early()),
        Err(_) => Err(RequestError::Permanent("the answer is not Lichess's NDJSON".into())),
    }
}
