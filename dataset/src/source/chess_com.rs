//! One account's games from chess.com's API, which allows any number of requests as long as they come one at a time.

use std::io::Write;

use anyhow::{Context, Result, bail};
use chessprint_config as config;
use chessprint_games::Month;
use chessprint_telemetry::{Progress, Unit};
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use super::{http::HttpClient, retry::RetryBackoff, server::RequestError};

#[derive(Deserialize)]
struct Archives {
    /// URLs that end in `/YYYY/MM`.
    archives: Vec<String>,
}

#[derive(Deserialize)]
struct Archive {
    /// The oldest first.
    games: Vec<Game>,
}

#[derive(Deserialize, Serialize)]
struct Game {
    /// Games of bughouse have none.
    pgn: Option<String>,
}

/// Writes the games as lines of JSON, the oldest first. With `max_games`, only the newest so many.
pub(super) fn export(
    http: &HttpClient,
    account: &str,
    settings: &config::Sources,
    output: &mut dyn Write,
) -> Result<()> {
    let api = Api { http, account, settings };
    let months = api.months()?;
    let progress = Progress::new("download", Unit::Items("months"), 0, months.len() as u64);
    let mut written = 0;
    if settings.max_games == 0 {
        for month in months {
            written += write_games(&api.games(month)?, output)?;
            progress.advance(1)?;
        }
    } else {
        let mut newest_first = Vec::new();
        for month in months.into_iter().rev() {
            let missing = settings.max_games as usize - newest_first.len();
            if missing == 0 {
                break;
            }
            newest_first.extend(api.games(month)?.into_iter().rev().take(missing));
            progress.advance(1)?;
        }
        newest_first.reverse();
        written = write_games(&newest_first, output)?;
    }
    if written == 0 {
        bail!("the account has no games");
    }
    Ok(())
}

/// Returns how many they are.
fn write_games(games: &[Game], output: &mut dyn Write) -> Result<usize> {
    for game in games {
        let line = serde_json::to_string(game)? + "\n";
        output.write_all(line.as_bytes()).context("cannot save the games")?;
    }
    Ok(games.len())
}

struct Api<'a> {
    http: &'a HttpClient,
    account: &'a str,
    settings: &'a config::Sources,
}

impl Api<'_> {
    /// Those in which the account has played, in order. Only the month is taken from each URL, so no other server is asked.
    fn months(&self) -> Result<Vec<Month>> {
        let listing: Archives = match self.get("archives") {
            Err(RequestError::NotFound) => bail!("chess.com has no account of that name"),
            Err(RequestError::Permanent(cause)) if self.settings.contact.is_empty() => {
                bail!("{cause}; chess.com may want an e-mail address in sources.contact")
            }
            outcome => outcome?,
        };
        let mut months = Vec::new();
        for url in listing.archives {
            let month =
                url.rsplit_once("/games/").and_then(|(_, month)| Month::parse(&month.replace('/', "-")));
            months.push(month.context("the list of archives has an entry that is not a month")?);
        }
        months.sort();
        months.dedup();
        Ok(months)
    }

    fn games(&self, month: Month) -> Result<Vec<Game>> {
        let path = month.to_string().replace('-', "/");
        let mut archive: Archive =
            self.get(&path).with_context(|| format!("cannot read the archive of {month}"))?;
        archive.games.retain(|game| game.pgn.is_some());
        Ok(archive.games)
    }

    fn get<T: DeserializeOwned>(&self, path: &str) -> Result<T, RequestError> {
        let api = self.settings.chesscom_api.trim_end_matches('/');
        let url = format!("{api}/pub/player/{}/games/{path}", self.account.to_ascii_lowercase());
        let page = RetryBackoff::new(self.settings)
            .retry(&format!("chesscom:@{}", self.account), || self.http.get_json(&url))?;
        Ok(page.content)
    }
}
