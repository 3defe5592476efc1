//! The arguments that name remote sources: URLs, and the `lichess:` shorthands.

use std::ffi::OsStr;

use anyhow::Result;
use chessprint_config::{self as config, misuse};
use chessprint_games::Month;

const URL_SCHEMES: [&str; 3] = ["http://", "https://", "s3://"];
const MAX_ACCOUNT_NAME_LENGTH: usize = 30;

/// What a remote argument asks for.
#[derive(Debug, PartialEq)]
pub(crate) enum RemoteArgument {
    Urls(Vec<String>),
    /// The games of the Lichess account with this name.
    Account(String),
}

impl RemoteArgument {
    /// `None` for an argument that is a path.
    pub fn parse(argument: &OsStr, settings: &config::Sources) -> Result<Option<Self>> {
        let Some(text) = argument.to_str() else { return Ok(None) };
        if URL_SCHEMES.iter().any(|scheme| text.starts_with(scheme)) {
            return Ok(Some(Self::Urls(vec![text.into()])));
        }
        let Some(shorthand) = text.strip_prefix("lichess:") else { return Ok(None) };
        if let Some(name) = shorthand.strip_prefix('@') {
            if !is_account_name(name) {
                misuse!("{text}: a Lichess name is up to 30 letters, digits, _ and -");
            }
            return Ok(Some(Self::Account(name.into())));
        }
        let Some(months) = parse_months(shorthand) else {
            misuse!("{text}: expected lichess:2022-03, lichess:2018-01..2022-12 or lichess:@NAME");
        };
        let folder = settings.lichess_dumps.trim_end_matches('/');
        let urls = months.iter().map(|month| format!("{folder}/lichess_db_standard_rated_{month}.pgn.zst"));
        Ok(Some(Self::Urls(urls.collect())))
    }
}

fn is_account_name(name: &str) -> bool {
    (1..=MAX_ACCOUNT_NAME_LENGTH).contains(&name.len())
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte))
}

/// The months in `2022-03` or in `2018-01..2022-12`, which includes both ends. `None` if there are none.
fn parse_months(text: &str) -> Option<Vec<Month>> {
    let (first, last) = text.split_once("..").unwrap_or((text, text));
    let mut month = Month::parse(first)?;
    let last = Month::parse(last)?;
    let mut months = Vec::new();
    while month <= last {
        months.push(month);
        month = month.next();
    }
    (!months.is_empty()).then_some(months)
}

#[cfg(test)]
mod tests {
    use chessprint_config::Settings;

    use super::*;

    fn parse(text: &str) -> Result<Option<RemoteArgument>> {
        RemoteArgument::parse(text.as_ref(), &Settings::defaults().unwrap().sources)
    }

    #[test]
    fn lichess_sources_become_urls() {
        let Some(RemoteArgument::Urls(urls)) = parse("lichess:2018-01..2022-12").unwrap() else { panic!() };
        assert_eq!(urls.len(), 60);
        assert_eq!(
            urls[12],
            "https://database.lichess.org/standard/lichess_db_standard_rated_2019-01.pgn.zst"
        );
        assert_eq!(parse("lichess.pgn").unwrap(), None);
        for wrong in
            ["lichess:2022", "lichess:2022-02..2022-01", "lichess:2022-13", "lichess:@", "lichess:@a/../b"]
        {
            assert!(parse(wrong).is_err(), "{wrong}");
        }
    }
}
