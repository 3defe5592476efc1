//! The arguments that name remote sources: URLs, and the shorthands `lichess:`, `hf:` and `chesscom:`.

use std::{ffi::OsStr, fmt};

use anyhow::Result;
use chessprint_config::{self as config, misuse};
use chessprint_games::Month;

const URL_SCHEMES: [&str; 3] = ["http://", "https://", "s3://"];
const MAX_ACCOUNT_NAME_LENGTH: usize = 30;

/// What a remote argument asks for.
#[derive(Debug, PartialEq)]
pub(crate) enum RemoteArgument {
    Urls(Vec<String>),
    /// Lichess's Parquet copy of these months, on Hugging Face.
    HubMonths(Vec<Month>),
    Account(Account),
}

/// Someone's games on a site.
#[derive(Debug, PartialEq)]
pub(crate) struct Account {
    pub site: Site,
    pub name: String,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Site {
    Lichess,
    ChessCom,
}

impl Site {
    /// What its sources start with.
    pub fn prefix(self) -> &'static str {
        match self {
            Self::Lichess => "lichess",
            Self::ChessCom => "chesscom",
        }
    }
}

impl fmt::Display for Account {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:@{}", self.site.prefix(), self.name)
    }
}

impl RemoteArgument {
    /// `None` for an argument that is a path.
    pub fn parse(argument: &OsStr, settings: &config::Sources) -> Result<Option<Self>> {
        let Some(text) = argument.to_str() else { return Ok(None) };
        if URL_SCHEMES.iter().any(|scheme| text.starts_with(scheme)) {
            return Ok(Some(Self::Urls(vec![text.into()])));
        }
        let Some((prefix, rest)) = text.split_once(':') else { return Ok(None) };
        Ok(Some(match (prefix, rest.strip_prefix('@'), parse_months(rest)) {
            ("lichess", Some(name), _) => Self::account(Site::Lichess, name)?,
            ("lichess", None, Some(months)) => {
                let folder = settings.lichess_dumps.trim_end_matches('/');
                let url = |month| format!("{folder}/lichess_db_standard_rated_{month}.pgn.zst");
                Self::Urls(months.iter().map(url).collect())
            }
            ("lichess", ..) => {
                misuse!("{text}: expected lichess:2022-03, lichess:2018-01..2022-12 or lichess:@NAME")
            }
            ("hf", _, Some(months)) => Self::HubMonths(months),
            ("hf", ..) => misuse!("{text}: expected hf:2022-03 or hf:2018-01..2022-12"),
            ("chesscom", Some(name), _) => Self::account(Site::ChessCom, name)?,
            ("chesscom", ..) => misuse!("{text}: expected chesscom:@NAME"),
            _ => return Ok(None),
        }))
    }

    fn account(site: Site, name: &str) -> Result<Self> {
        let account = Account { site, name: name.into() };
        let is_name = (1..=MAX_ACCOUNT_NAME_LENGTH).contains(&name.len())
            && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte));
        if !is_name {
            misuse!("{account}: a name is up to 30 letters, digits, _ and -");
        }
        Ok(Self::Account(account))
    }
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
        for wrong in [
            "lichess:2022",
            "lichess:2022-02..2022-01",
            "lichess:2022-13",
            "lichess:@",
            "lichess:@a/../b",
            "hf:@a",
            "hf:2022",
            "chesscom:a",
            "chesscom:@a?b",
        ] {
            assert!(parse(wrong).is_err(), "{wrong}");
        }
    }
}
