//! What each route computes. These block, and their attributes are the routes' part of the OpenAPI description.

use std::{
    convert::Infallible,
    sync::atomic::{AtomicUsize, Ordering},
};

use anyhow::{Context, Result, bail};
use chessprint_analysis::{batcher::Batcher, outcome::CurveQuery};
use chessprint_config::{Settings, misuse};
use chessprint_dataset::{
    TooLarge,
    pgn::{RawGame, ReplayedGame},
};
use chessprint_telemetry::{Monitor, counted};
use futures_util::{FutureExt, stream};
use serde::Serialize;
use utoipa::ToSchema;

use super::{
    description::{GamesFile, Refusals, TwoFiles},
    models::Models,
    parameters::{self, Reading, checked_top, set_prior},
};
use crate::{
    GameResult, Games, Identification, MoveModel, MovePrediction, MoveQuestion, OutcomeForecast, Position,
    Similar, Skipped, Verified, VerifySet, jobs::listing::each_game, loaded::PreparedGame,
};

/// A request goes to a network in parts of about so many positions, so that a large one does not hold up the rest.
const PART_POSITIONS: usize = 512;

/// A request whose body has arrived.
pub struct Question<'a> {
    pub models: &'a Models,
    /// With the parameters that all routes take.
    pub settings: Settings,
    pub content_type: String,
    pub body: Vec<u8>,
}

impl Question<'_> {
    fn games(&self) -> Result<Games> {
        if self.body.is_empty() {
            misuse!("the body is empty: send games in it");
        }
        if multer::parse_boundary(&self.content_type).is_ok() {
            misuse!("the body is a form: send the file itself, as curl's --data-binary does");
        }
        Ok(Games::from_bytes(&self.body))
    }

    /// Each game as `prepare` makes it, unless together they have too many positions.
    fn prepare_games<T: Send>(
        &self,
        prepare: impl Fn(&RawGame<'_>, &ReplayedGame<'_>) -> Result<T> + Sync,
    ) -> Result<Vec<GameResult<T>>> {
        let Settings { sources: reading, api, .. } = &self.settings;
        let positions = AtomicUsize::new(0);
        let prepare_within_limit = |record: &RawGame<'_>, replayed: &ReplayedGame<'_>| {
            let plies = replayed.game.moves.len();
            if positions.fetch_add(plies, Ordering::Relaxed) + plies > api.max_positions {
                bail!(TooLarge(format!(
                    "the games have more than {}",
                    counted(api.max_positions, "position")
                )));
            }
            prepare(record, replayed)
        };
        let mut prepared = Vec::new();
        each_game("predict", &self.games()?.resolve(reading)?, reading, prepare_within_limit, |games| {
            prepared.extend(games);
            Ok(())
        })?;
        Ok(prepared)
    }
}

/// Who each named player of some games may be
#[utoipa::path(
    post,
    path = "/v1/identify",
    params(parameters::Identify, Reading),
    request_body(content = GamesFile, content_type = "application/octet-stream"),
    responses((status = 200, description = "A line for each player", body = [Identification]), Refusals)
)]
pub fn identify(mut question: Question<'_>, asked: parameters::Identify) -> Result<Vec<Identification>> {
    set_prior(asked.prior, &mut question.settings)?;
    let top = checked_top(asked.top, &question.settings)?;
    question.models.with_gallery(|served| {
        served.gallery.identify_with(&question.games()?, asked.player.as_deref(), top, &question.settings)
    })
}

/// Whether two sets of games are one player's
#[utoipa::path(
    post,
    path = "/v1/verify",
    params(parameters::Verify, Reading),
    request_body(content = TwoFiles, content_type = "multipart/form-data"),
    responses((status = 200, description = "One line", body = [Verified]), Refusals)
)]
pub fn verify(mut question: Question<'_>, asked: parameters::Verify) -> Result<Vec<Verified>> {
    set_prior(asked.prior, &mut question.settings)?;
    let parts = parts_of(question.body, &question.content_type);
    let parts =
        parts.context("the body must be multipart/form-data, with a file of games in each of two parts")?;
    let [first, second] = match <[Games; 2]>::try_from(parts) {
        Ok(two) => two,
        Err(parts) => misuse!("the body has {}, and needs two", counted(parts.len(), "part")),
    };
    let sets =
        [VerifySet { games: first, player: asked.player }, VerifySet { games: second, player: asked.other }];
    Ok(vec![question.models.with_gallery(|served| served.gallery.verify_with(&sets, &question.settings))?])
}

/// In their order, unless one is named `first`.
fn parts_of(body: Vec<u8>, content_type: &str) -> Result<Vec<Games>> {
    let whole = stream::iter([Ok::<_, Infallible>(body)]);
    let mut form = multer::Multipart::new(whole, multer::parse_boundary(content_type)?);
    let read = async {
        let mut parts = Vec::new();
        while let Some(part) = form.next_field().await? {
            let position = if part.name() == Some("first") { 0 } else { parts.len() };
            parts.insert(position, Games::from_bytes(part.bytes().await?));
            if parts.len() > 2 {
                bail!("it has more");
            }
        }
        Ok(parts)
    };
    // All of it is in memory, so there is nothing to wait for.
    read.now_or_never().context("it is cut off")?
}

/// The enrolled players who play most like someone
#[utoipa::path(
    post,
    path = "/v1/similar",
    params(parameters::Similar, Reading),
    request_body(content = Option<GamesFile>, content_type = "application/octet-stream"),
    responses((status = 200, description = "One line", body = [Similar]), Refusals)
)]
pub fn similar(question: Question<'_>, asked: parameters::Similar) -> Result<Vec<Similar>> {
    let top = checked_top(asked.top, &question.settings)?;
    let games = if question.body.is_empty() { None } else { Some(question.games()?) };
    let similar = question.models.with_gallery(|served| {
        served.gallery.similar_with(games.as_ref(), asked.player.as_deref(), top, &question.settings)
    });
    Ok(vec![similar?])
}

/// A game that could not be read.
#[derive(Serialize, ToSchema)]
pub struct SkippedLine {
    /// Its number, from 0.
    game: u64,
    #[serde(flatten)]
    skipped: Skipped,
}

#[derive(Serialize, ToSchema)]
#[serde(untagged)]
pub enum MoveLine {
    Ply {
        /// Its number, from 0.
        game: u64,
        #[serde(flatten)]
        prediction: MovePrediction,
    },
    Skipped(SkippedLine),
}

/// The likeliest moves at each ply of some games, or in one position
#[utoipa::path(
    post,
    path = "/v1/predict/moves",
    params(parameters::Moves, Reading),
    request_body(content = Option<GamesFile>, content_type = "application/octet-stream"),
    responses((status = 200, description = "A line for each ply, or for a game that was skipped", body = [MoveLine]), Refusals)
)]
pub fn predict_moves(question: Question<'_>, asked: parameters::Moves) -> Result<Vec<MoveLine>> {
    let served = question.models.moves()?;
    let top = checked_top(asked.top, &question.settings)?;
    let mover = MoveQuestion { as_player: asked.as_player.clone(), rating: asked.rating, top };
    let prepare = |model: &MoveModel| prepare_moves(&question, &asked, &mover, model);
    // The move model alone knows only the player whom it mimics.
    let prepared = if asked.gallery || served.model.check(&mover).is_err() {
        question.models.with_gallery(|gallery| match &gallery.personal_moves {
            Some(Ok(model)) => prepare(model),
            Some(Err(cause)) => misuse!("{cause}"),
            None => prepare(&served.model),
        })?
    } else {
        prepare(&served.model)?
    };

    let pass = |games: &[PreparedGame]| served.model.predict_games(games);
    let mut lines = Vec::new();
    for GameResult { game, result } in in_parts(prepared, PreparedGame::positions, &served.batcher, pass)? {
        match result {
            Ok(plies) => lines.extend(plies.into_iter().map(|prediction| MoveLine::Ply { game, prediction })),
            Err(skipped) => lines.push(MoveLine::Skipped(SkippedLine { game, skipped })),
        }
    }
    Ok(lines)
}

fn prepare_moves(
    question: &Question<'_>,
    asked: &parameters::Moves,
    mover: &MoveQuestion,
    model: &MoveModel,
) -> Result<Vec<GameResult<PreparedGame>>> {
    // The command would only warn, and a request hears no warning.
    if let Some(name) = &mover.as_player
        && model.lone_mover(mover)?.player.is_none()
    {
        misuse!("{name:?} is not enrolled");
    }
    if asked.fen.is_none() && asked.moves.is_none() {
        let prepared = question.prepare_games(|record, game| model.prepare_game(record, game, mover));
        // Nobody hears it, but it lets go of the names.
        model.warn_of_unknown_names();
        return prepared;
    }
    if !question.body.is_empty() {
        misuse!("give either games in the body, or `fen` or `moves` in the query");
    }
    let position = Position { fen: asked.fen.clone(), moves: asked.moves.clone().unwrap_or_default() };
    Ok(vec![GameResult { game: 0, result: Ok(model.prepare_position(&position, mover)?) }])
}

#[derive(Serialize, ToSchema)]
#[serde(untagged)]
pub enum OutcomeLine {
    Forecast {
        /// Its number, from 0.
        game: u64,
        /// How many plies had been played.
        ply: usize,
        /// The probability that White wins.
        white: f64,
        /// That of a draw.
        draw: f64,
        /// That Black wins.
        black: f64,
        /// Only with `every-ply`: the move just played, if it is one of the few that changed the forecast most.
        #[serde(skip_serializing_if = "Option::is_none")]
        #[schema(value_type = Option<String>)]
        turning_point: Option<Option<String>>,
    },
    Skipped(SkippedLine),
}

/// The chances of each result of some games, taking each as still running
#[utoipa::path(
    post,
    path = "/v1/predict/outcome",
    params(parameters::Outcome, Reading),
    request_body(content = GamesFile, content_type = "application/octet-stream"),
    responses((status = 200, description = "A line for each game, or for each ply", body = [OutcomeLine]), Refusals)
)]
pub fn predict_outcome(question: Question<'_>, asked: parameters::Outcome) -> Result<Vec<OutcomeLine>> {
    let served = question.models.outcome()?;
    let prepared =
        question.prepare_games(|record, game| served.model.query(record, game, asked.every_ply))?;
    let pass = |queries: &[CurveQuery]| served.model.curves(queries);
    let mut lines = Vec::new();
    for GameResult { game, result } in in_parts(prepared, CurveQuery::positions, &served.batcher, pass)? {
        match result {
            Ok(curve) => {
                for OutcomeForecast { ply, white, draw, black, turning_point } in
                    OutcomeForecast::along(&curve)
                {
                    let turning_point = asked.every_ply.then_some(turning_point);
                    lines.push(OutcomeLine::Forecast { game, ply, white, draw, black, turning_point });
                }
            }
            Err(skipped) => lines.push(OutcomeLine::Skipped(SkippedLine { game, skipped })),
        }
    }
    Ok(lines)
}

/// Sends the games that could be read through `batcher`, a part at a time.
fn in_parts<Input, Output>(
    games: Vec<GameResult<Input>>,
    positions: impl Fn(&Input) -> usize,
    batcher: &Batcher<Input, Output>,
    pass: impl Fn(&[Input]) -> Result<Vec<Output>>,
) -> Result<Vec<GameResult<Output>>> {
    let mut results = Vec::new();
    let mut games = games.into_iter().peekable();
    while games.peek().is_some() {
        Monitor::current().check()?;
        let mut numbers = Vec::new();
        let mut inputs = Vec::new();
        let mut part_positions = 0;
        while part_positions < PART_POSITIONS
            && let Some(GameResult { game, result }) = games.next()
        {
            match result {
                Ok(input) => {
                    part_positions += positions(&input);
                    numbers.push(game);
                    inputs.push(input);
                }
                Err(skipped) => results.push(GameResult { game, result: Err(skipped) }),
            }
        }
        let outputs = numbers.into_iter().zip(batcher.run(inputs, &pass)?);
        results.extend(outputs.map(|(game, output)| GameResult { game, result: Ok(output) }));
    }
    results.sort_by_key(|result| result.game);
    Ok(results)
}
