//! Query parameters. They are the commands' flags, less those that name a path, and are parsed as flags are.

use anyhow::Result;
use chessprint_config::{Settings, misuse};
use chessprint_dataset::TooLarge;
use clap::{ArgAction, Args, Parser, value_parser};
use utoipa::IntoParams;

use super::error::ApiError;

/// One route's, with those that all routes take.
#[derive(Parser)]
#[command(no_binary_name = true, disable_help_flag = true)]
pub struct Parameters<Own: Args> {
    #[command(flatten)]
    pub own: Own,
    #[command(flatten)]
    pub reading: Reading,
}

impl<Own: Args> Parameters<Own> {
    /// A name may have `_` for `-`, and a switch needs no value.
    pub fn of_query(query: &str) -> Result<Self, ApiError> {
        let flags = form_urlencoded::parse(query.as_bytes())
            .map(|(name, value)| format!("--{}={value}", name.replace('_', "-")));
        Self::try_parse_from(flags).map_err(|error| {
            let text = error.to_string();
            let first_line = text.lines().next().unwrap_or_default();
            ApiError::bad_request(format!("in the query: {}", first_line.trim_start_matches("error: ")))
        })
    }
}

fn switch(text: &str) -> Result<bool, &'static str> {
    match text.to_ascii_lowercase().as_str() {
        "" | "true" | "1" => Ok(true),
        "false" | "0" => Ok(false),
        _ => Err("expected true or false"),
    }
}

#[derive(Args, IntoParams)]
#[into_params(parameter_in = Query, rename_all = "kebab-case")]
pub struct Reading {
    /// Read only the first so many games; 0 for all
    #[arg(long)]
    max_games: Option<u64>,
    /// The code page of the games; UTF-8, UTF-16 and Windows-1252 need none
    #[arg(long)]
    #[param(example = "windows-1251")]
    encoding: Option<String>,
    /// Keep what is whole in a cut-off or damaged file
    #[arg(long, value_parser = switch)]
    allow_partial: Option<bool>,
}

impl Reading {
    pub fn apply(self, settings: &mut Settings) {
        let sources = &mut settings.sources;
        sources.max_games = self.max_games.unwrap_or(sources.max_games);
        sources.allow_partial = self.allow_partial.unwrap_or(sources.allow_partial);
        if let Some(encoding) = self.encoding {
            sources.encoding = encoding;
        }
    }
}

#[derive(Args, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Identify {
    /// Ask only about this player
    #[arg(long)]
    pub player: Option<String>,
    /// How many matches to give for each player
    #[arg(long, default_value_t = 5, value_parser = value_parser!(u32).range(1..))]
    #[param(required = false, default = 5, minimum = 1)]
    pub top: u32,
    /// The chance beforehand that the player is in the gallery
    #[arg(long)]
    #[param(exclusive_minimum = 0, exclusive_maximum = 1)]
    pub prior: Option<f64>,
}

#[derive(Args, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Verify {
    /// Whose games, in the first part; by default whoever has the most
    #[arg(long)]
    pub player: Option<String>,
    /// Whose games, in the second
    #[arg(long)]
    pub other: Option<String>,
    /// The chance beforehand that the two are one
    #[arg(long)]
    #[param(exclusive_minimum = 0, exclusive_maximum = 1)]
    pub prior: Option<f64>,
}

#[derive(Args, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Similar {
    /// Who to compare with; by default whoever has the most games. With an empty body, an enrolled player
    #[arg(long)]
    pub player: Option<String>,
    /// How many players to give
    #[arg(long, default_value_t = 10, value_parser = value_parser!(u32).range(1..))]
    #[param(required = false, default = 10, minimum = 1)]
    pub top: u32,
}

#[derive(Args, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Moves {
    /// One position, with an empty body
    #[arg(long)]
    pub fen: Option<String>,
    /// The position after this line, from the start or from `fen`, with an empty body
    #[arg(long)]
    #[param(example = "e4 e5 Nf3")]
    pub moves: Option<String>,
    /// How many moves to give for each ply
    #[arg(long, default_value_t = 5, value_parser = value_parser!(u32).range(1..))]
    #[param(required = false, default = 5, minimum = 1)]
    pub top: u32,
    /// Give the enrolled players of the games predictions of their own
    #[arg(long, value_parser = switch, action = ArgAction::Set, default_value_t = false)]
    #[param(required = false, default = false)]
    pub gallery: bool,
    /// Take every move to be this enrolled player's
    #[arg(long = "as")]
    #[param(rename = "as")]
    pub as_player: Option<String>,
    /// Take both players to have this rating, where none is known
    #[arg(long, value_parser = value_parser!(u16).range(1..=4000))]
    #[param(minimum = 1, maximum = 4000)]
    pub rating: Option<u16>,
}

#[derive(Args, IntoParams)]
#[into_params(parameter_in = Query, rename_all = "kebab-case")]
pub struct Outcome {
    /// Forecast after each ply, and mark the turning points
    #[arg(long, value_parser = switch, action = ArgAction::Set, default_value_t = false)]
    #[param(required = false, default = false)]
    pub every_ply: bool,
}

pub fn set_prior(prior: Option<f64>, settings: &mut Settings) -> Result<()> {
    settings.identify.prior = prior.unwrap_or(settings.identify.prior);
    if let Err(error) = settings.identify.check() {
        misuse!("in the query: {error}");
    }
    Ok(())
}

pub fn checked_top(top: u32, settings: &Settings) -> Result<usize, TooLarge> {
    if top > settings.api.max_top {
        return Err(TooLarge(format!("top may be at most {}", settings.api.max_top)));
    }
    Ok(top as usize)
}
