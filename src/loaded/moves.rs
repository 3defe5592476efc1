use std::{collections::BTreeMap, ops::Range, path::Path, slice, sync::Arc};

use chessprint_analysis::{
    moves::{MimickedPlayer, MoveQuery, PlayerContext, PlayerIndex, Predictor},
    names::asked_player,
    style::Gallery,
};
use chessprint_config::{ModelConfig, Sources, Usage, misuse};
use chessprint_dataset::pgn::{RawGame, ReplayedGame};
use chessprint_games::{Header, Replay, Side, Turn, Windows};
use chessprint_models::{
    arrays::moves::{Examples, Field},
    moves,
};
use chessprint_nn::Backend;
use chessprint_store::{Asset, Location, Run};
use chessprint_telemetry::counted;

use super::gallery::check_top;
use crate::{
    GameResult, Games, HostArray, MovePrediction, Network, Options, Result,
    jobs::{
        listing::{each_game, ratings_only},
        train::names_a_network,
    },
};

/// A move model, with the players that it knows.
pub struct MoveModel {
    pub(crate) predictor: Arc<Predictor>,
    players: PlayerIndex,
    has_gallery: bool,
}

/// For whom moves are predicted, and how many.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct MoveQuestion {
    /// Take every move to be this enrolled player's.
    pub as_player: Option<String>,
    /// Take both players to have this rating, where none is known.
    pub rating: Option<u16>,
    /// How many moves to give for each ply.
    pub top: usize,
}

impl Default for MoveQuestion {
    /// For the five likeliest moves.
    fn default() -> Self {
        Self { as_player: None, rating: None, top: 5 }
    }
}

impl MoveQuestion {
    /// Refuses what no model could answer.
    pub(crate) fn check(&self) -> anyhow::Result<()> {
        check_top(self.top)?;
        if let Some(name) = &self.as_player {
            asked_player(name)?;
        }
        Ok(())
    }
}

/// A position that is in no game.
#[derive(Clone, Debug, Default)]
pub struct Position {
    /// Where the line begins; `None` for the start of a game.
    pub fen: Option<String>,
    /// A line such as `e4 e5 Nf3`, in SAN or UCI. It may be empty.
    pub moves: String,
}

/// Who is to move, where no game says.
pub(crate) struct LoneMover {
    pub player: Option<PlayerContext>,
    /// 0 if it is unknown.
    pub rating: u16,
}

/// A game or a line, with all that its predictions may know.
pub(crate) struct PreparedGame {
    turns: Vec<Turn>,
    /// Those of the turns that are to be predicted.
    asked: Range<usize>,
    /// With only the ratings.
    header: Header,
    /// White and Black.
    players: [Option<PlayerContext>; 2],
    /// A player's repertoire was made from this very game.
    is_reference_game: bool,
    /// How many moves to give for each ply.
    top: usize,
}

impl PreparedGame {
    pub fn positions(&self) -> usize {
        self.asked.len()
    }

    fn queries(&self) -> Vec<MoveQuery<'_>> {
        let mut queries = Vec::new();
        for index in self.asked.clone() {
            let side = self.turns[index].side();
            queries.push(MoveQuery {
                plies: Turn::history(&self.turns, index),
                ratings: self.header.ratings_for(side),
                player: self.players[side as usize].as_ref(),
            });
        }
        queries
    }
}

impl MoveModel {
    /// `model` is a finished moves run, or the file of an lc0 network such as Maia, or of Maia-3. The players of a `gallery` get
    /// predictions of their own.
    pub fn open(model: impl AsRef<Path>, gallery: Option<&Path>, options: &Options) -> Result<Self> {
        let model = model.as_ref();
        options.run(|| {
            let run = if names_a_network(model) { None } else { Some(Run::open(model)?) };
            let (settings, mut file, mimicked) = match &run {
                Some(run) => (options.settings_for(run)?, run.finished_model()?, MimickedPlayer::read(run)?),
                None => (options.settings()?, Location::parse(model)?, None),
            };
            let backend = Backend::open(&settings.runtime)?;
            let read = |file: &Location| moves::MoveModel::decode(&file.read()?, &file.to_string(), backend);
            let mut for_others = None;
            if let Some(run) = run.as_ref().filter(|_| mimicked.is_some()) {
                for_others = Some(read(&run.asset(Asset::Base))?);
                file = MimickedPlayer::answering_model(run)?;
            }
            let model = read(&file)?;
            let gallery =
                gallery.map(|path| Gallery::open(path, options.context_on(Backend::Cpu))).transpose()?;
            let players = PlayerIndex::new(&model, gallery.as_ref(), mimicked, &settings.repertoire)?;
            let predictor = Predictor { model, for_others, repertoire_config: settings.repertoire };
            Ok(Self { predictor: predictor.into(), players, has_gallery: gallery.is_some() })
        })
    }

    /// Predicts each ply of each game, knowing only what came before it.
    pub fn predict(
        &self,
        games: &Games,
        question: &MoveQuestion,
        options: &Options,
    ) -> Result<Vec<GameResult<Vec<MovePrediction>>>> {
        let mut all = Vec::new();
        options.run(|| {
            self.each_prediction(games, question, &options.settings()?.sources, |games| {
                all.extend(games);
                Ok(())
            })
        })?;
        Ok(all)
    }

    /// Predicts the move in one position.
    pub fn predict_position(&self, position: &Position, question: &MoveQuestion) -> Result<MovePrediction> {
        Options::new().run(|| {
            let line = self.prepare_position(position, question)?;
            Ok(self.predict_games(&[line])?.concat().swap_remove(0))
        })
    }

    /// The network's inputs for each ply that [`predict`](Self::predict) gives: `planes`, `features`, `move_features`,
    /// `legal`, `ratings`, and `vectors` if it takes them.
    pub fn encode(
        &self,
        games: &Games,
        question: &MoveQuestion,
        options: &Options,
    ) -> Result<BTreeMap<&'static str, HostArray>> {
        options.run(|| {
            self.check(question)?;
            let reading = options.settings()?.sources;
            let mut prepared = Vec::new();
            let prepare =
                |record: &RawGame<'_>, game: &ReplayedGame<'_>| self.prepare_game(record, game, question);
            each_game("encode", &games.resolve(&reading)?, &reading, prepare, |games| {
                prepared.extend(games.into_iter().filter_map(|game| game.result.ok()));
                Ok(())
            })?;
            Ok(self.arrays(&prepared))
        })
    }

    /// The same for one position.
    pub fn encode_position(
        &self,
        position: &Position,
        question: &MoveQuestion,
    ) -> Result<BTreeMap<&'static str, HostArray>> {
        Options::new().run(|| Ok(self.arrays(&[self.prepare_position(position, question)?])))
    }

    /// An lc0 network has only the tensors that its file holds.
    pub fn network(&self) -> Result<Network> {
        let model = &self.predictor.model;
        Options::new()
            .run(|| Network::new(&ModelConfig::Moves(model.config().clone()), model.parameters.save()?))
    }
}

impl MoveModel {
    /// The same network, with this gallery's players.
    pub(crate) fn with_gallery(&self, gallery: &Gallery) -> anyhow::Result<Self> {
        let players = self.players.with_gallery(&self.predictor.model, gallery)?;
        Ok(Self { predictor: self.predictor.clone(), players, has_gallery: true })
    }

    /// Warns of the players whom its gallery has lacked since the last call.
    pub(crate) fn warn_of_unknown_names(&self) {
        self.players.warn_of_unknown_names();
    }

    /// Gives `consume` the games' predictions as they are made.
    pub(crate) fn each_prediction(
        &self,
        games: &Games,
        question: &MoveQuestion,
        reading: &Sources,
        consume: impl FnMut(Vec<GameResult<Vec<MovePrediction>>>) -> anyhow::Result<()>,
    ) -> anyhow::Result<()> {
        self.each_described(games, question, reading, |_, _, plies| plies, consume)
    }

    /// Hands on what `describe` makes of each game and its predictions.
    pub(crate) fn each_described<T: Send>(
        &self,
        games: &Games,
        question: &MoveQuestion,
        reading: &Sources,
        describe: impl Fn(&RawGame<'_>, &ReplayedGame<'_>, Vec<MovePrediction>) -> T + Sync,
        mut consume: impl FnMut(Vec<GameResult<T>>) -> anyhow::Result<()>,
    ) -> anyhow::Result<()> {
        struct Predicted<T> {
            description: T,
            is_reference_game: bool,
            is_personal: bool,
        }
        self.check(question)?;
        let mut reference_games = 0;
        let mut has_personal = false;
        let predict = |record: &RawGame<'_>, replayed: &ReplayedGame<'_>| {
            let game = self.prepare_game(record, replayed, question)?;
            let plies = self.predict_games(slice::from_ref(&game))?.swap_remove(0);
            Ok(Predicted {
                is_reference_game: game.is_reference_game,
                is_personal: plies.iter().any(|ply| ply.as_player.is_some()),
                description: describe(record, replayed, plies),
            })
        };
        each_game("predict", &games.resolve(reading)?, reading, predict, |games| {
            for game in games.iter().flat_map(|game| &game.result) {
                reference_games += usize::from(game.is_reference_game);
                has_personal |= game.is_personal;
            }
            consume(games.into_iter().map(|game| game.map(|predicted| predicted.description)).collect())
        })?;
        if let Some(player) = self.players.mimicked().filter(|_| !has_personal) {
            tracing::warn!(
                "{:?} is in none of these games, so every move is predicted by the base: --as takes them all to be theirs",
                player.name
            );
        }
        if reference_games > 0 {
            tracing::warn!(
                "in {} the opening is just that of a reference game: a game that was learnt from is predicted too well",
                counted(reference_games, "game")
            );
        }
        self.players.warn_of_unknown_names();
        Ok(())
    }

    pub(crate) fn lone_mover(&self, question: &MoveQuestion) -> anyhow::Result<LoneMover> {
        self.check(question)?;
        let player = match &question.as_player {
            Some(name) => self.players.find(name)?,
            None => self.players.mimicked(),
        };
        self.players.warn_of_unknown_names();
        let rating = question.rating.or(player.as_ref().map(|player| player.rating));
        Ok(LoneMover { player, rating: rating.unwrap_or(0) })
    }

    pub(crate) fn check(&self, question: &MoveQuestion) -> anyhow::Result<()> {
        question.check()?;
        if let Some(name) = &question.as_player
            && !self.has_gallery
            && self.players.find(name)?.is_none()
        {
            misuse!("--as needs the --gallery in which that player is enrolled");
        }
        Ok(())
    }

    pub(crate) fn prepare_position(
        &self,
        position: &Position,
        question: &MoveQuestion,
    ) -> anyhow::Result<PreparedGame> {
        let mut replay = match &position.fen {
            Some(fen) => Replay::from_fen(fen).map_err(|fault| Usage(format!("--fen {fen:?}: {fault}")))?,
            None => Replay::default(),
        };
        if position.fen.as_ref().is_some_and(|fen| !fen.trim().contains([' ', '_'])) {
            tracing::warn!("the FEN has only the board, so White is to move and nobody may castle");
        }
        let turns = replay.play_line(&position.moves).map_err(Usage)?;
        let last = turns.len() - 1;
        let LoneMover { player, rating } = self.lone_mover(question)?;
        let mut players = [None, None];
        players[turns[last].side() as usize] = player;
        let header = Header { ratings: [rating; 2], ..Header::UNKNOWN };
        Ok(PreparedGame {
            turns,
            asked: last..last + 1,
            header,
            players,
            is_reference_game: false,
            top: question.top,
        })
    }

    pub(crate) fn prepare_game(
        &self,
        record: &RawGame<'_>,
        replayed: &ReplayedGame<'_>,
        question: &MoveQuestion,
    ) -> anyhow::Result<PreparedGame> {
        let game = &replayed.game;
        let players =
            [self.player_of(record, Side::White, question)?, self.player_of(record, Side::Black, question)?];
        let mut header = ratings_only(record);
        for rating in header.ratings.iter_mut().filter(|rating| **rating == 0) {
            *rating = question.rating.unwrap_or(0);
        }
        let is_reference_of = |side: Side| {
            players[side as usize].as_ref().is_some_and(|player| player.is_made_from(game, side))
        };
        let is_reference_game = Side::BOTH.into_iter().any(is_reference_of);
        let turns = Windows::from_plies(game, header)?.turns().into();
        Ok(PreparedGame {
            turns,
            asked: 0..game.moves.len(),
            header,
            players,
            is_reference_game,
            top: question.top,
        })
    }

    fn player_of(
        &self,
        record: &RawGame<'_>,
        side: Side,
        question: &MoveQuestion,
    ) -> anyhow::Result<Option<PlayerContext>> {
        if let Some(name) = &question.as_player {
            return self.players.find(name);
        }
        match record.tags.name(side) {
            Some(name) => self.players.find(&name),
            None => Ok(None),
        }
    }

    /// For each ply of each game.
    pub(crate) fn predict_games(&self, games: &[PreparedGame]) -> anyhow::Result<Vec<Vec<MovePrediction>>> {
        let queries: Vec<_> = games.iter().flat_map(PreparedGame::queries).collect();
        let mut answers = queries.iter().zip(self.predictor.predict(&queries)?);
        let mut predictions = Vec::new();
        for game in games {
            let own = answers.by_ref().take(game.positions());
            predictions
                .push(own.map(|(query, output)| MovePrediction::new(query, &output, game.top)).collect());
        }
        Ok(predictions)
    }

    fn arrays(&self, games: &[PreparedGame]) -> BTreeMap<&'static str, HostArray> {
        let inputs: Vec<_> =
            games.iter().flat_map(PreparedGame::queries).map(|query| query.network_input()).collect();
        let examples =
            Examples { inputs: &inputs, headers: &[], players: &[], config: self.predictor.model.config() };
        let fields = [
            ("planes", Field::Planes),
            ("features", Field::Features),
            ("move_features", Field::MoveFeatures),
            ("legal", Field::Legal),
            ("ratings", Field::Ratings),
        ];
        let mut arrays = BTreeMap::from(fields.map(|(name, field)| (name, examples.array(field))));
        if let Some(vectors) = examples.player_vectors() {
            arrays.insert("vectors", vectors);
        }
        arrays
    }
}
