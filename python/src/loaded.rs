//! The library's datasets, models and galleries. Each is shared with the thread that answers a call.

use std::{path::PathBuf, sync::Arc};

use chessprint::{Games, MoveQuestion, Network, Position, VerifySet};
use pyo3::{prelude::*, types::PyDict};

use crate::{
    convert::{GamesArgument, arrays, exception, game_lines, json, record_batches},
    running::Options,
};

type RecordBatches<'py> = Vec<Bound<'py, PyAny>>;
/// Some games, and whose of them count.
type SetArgument<'py> = (GamesArgument<'py>, Option<String>);
/// The configuration as JSON, and the tensors.
type NetworkParts<'py> = (String, Bound<'py, PyDict>);

fn verify_sets(sets: [SetArgument<'_>; 2]) -> [VerifySet; 2] {
    sets.map(|(games, player)| VerifySet { games: games.into(), player })
}

fn network_parts(py: Python<'_>, network: chessprint::Result<Network>) -> PyResult<NetworkParts<'_>> {
    let Network { config, tensors, .. } = network.map_err(exception)?;
    Ok((config, arrays(py, tensors)?))
}

#[pyclass(frozen)]
pub struct Dataset(Arc<chessprint::Dataset>);

#[pymethods]
impl Dataset {
    #[new]
    fn new(py: Python<'_>, path: PathBuf, options: &Options) -> PyResult<Self> {
        let is_remote = path.starts_with("s3://");
        let open = move |options: &_| chessprint::Dataset::open(path, options);
        let dataset = if is_remote { options.run(py, open)? } else { options.run_without_pool(py, open)? };
        Ok(Self(dataset.into()))
    }

    fn local_folder(&self) -> PathBuf {
        self.0.local_folder().into()
    }

    fn fingerprint(&self) -> &str {
        self.0.fingerprint()
    }

    fn table_files(&self, py: Python<'_>, table: String, options: &Options) -> PyResult<Vec<PathBuf>> {
        let dataset = self.0.clone();
        options.run_without_pool(py, move |options| dataset.table_files(&table, options))
    }
}

#[pyclass(frozen)]
pub struct StyleModel(Arc<chessprint::StyleModel>);

#[pymethods]
impl StyleModel {
    #[new]
    fn new(py: Python<'_>, run: PathBuf, options: &Options) -> PyResult<Self> {
        Ok(Self(options.run(py, move |options| chessprint::StyleModel::open(run, options))?.into()))
    }

    fn embed<'py>(
        &self,
        py: Python<'py>,
        games: GamesArgument<'_>,
        options: &Options,
    ) -> PyResult<RecordBatches<'py>> {
        let model = self.0.clone();
        let games = games.into();
        record_batches(py, &options.run(py, move |options| model.embed(&games, options))?)
    }

    fn embed_dataset<'py>(
        &self,
        py: Python<'py>,
        data: PathBuf,
        options: &Options,
    ) -> PyResult<RecordBatches<'py>> {
        let model = self.0.clone();
        record_batches(py, &options.run(py, move |options| model.embed_dataset(data, options))?)
    }

    fn verify(&self, py: Python<'_>, sets: [SetArgument<'_>; 2], options: &Options) -> PyResult<String> {
        let model = self.0.clone();
        let sets = verify_sets(sets);
        json(options.run(py, move |options| model.verify(&sets, options))?)
    }

    fn encode<'py>(
        &self,
        py: Python<'py>,
        games: GamesArgument<'_>,
        options: &Options,
    ) -> PyResult<Bound<'py, PyDict>> {
        let model = self.0.clone();
        let games = games.into();
        arrays(py, options.run(py, move |options| model.encode(&games, options))?)
    }

    fn network<'py>(&self, py: Python<'py>) -> PyResult<NetworkParts<'py>> {
        network_parts(py, py.detach(|| self.0.network()))
    }
}

#[pyclass(frozen)]
pub struct Gallery(Arc<chessprint::Gallery>);

#[pymethods]
impl Gallery {
    #[new]
    fn new(py: Python<'_>, path: PathBuf, options: &Options) -> PyResult<Self> {
        Ok(Self(options.run(py, move |options| chessprint::Gallery::open(path, options))?.into()))
    }

    fn player_count(&self) -> usize {
        self.0.player_count()
    }

    fn vectors<'py>(&self, py: Python<'py>, options: &Options) -> PyResult<RecordBatches<'py>> {
        let gallery = self.0.clone();
        record_batches(py, &options.run(py, move |options| gallery.vectors(options))?)
    }

    fn identify(
        &self,
        py: Python<'_>,
        games: GamesArgument<'_>,
        player: Option<String>,
        top: usize,
        options: &Options,
    ) -> PyResult<String> {
        let gallery = self.0.clone();
        let games = games.into();
        json(options.run(py, move |options| gallery.identify(&games, player.as_deref(), top, options))?)
    }

    fn verify(&self, py: Python<'_>, sets: [SetArgument<'_>; 2], options: &Options) -> PyResult<String> {
        let gallery = self.0.clone();
        let sets = verify_sets(sets);
        json(options.run(py, move |options| gallery.verify(&sets, options))?)
    }

    fn similar(
        &self,
        py: Python<'_>,
        games: Option<GamesArgument<'_>>,
        player: Option<String>,
        top: usize,
        options: &Options,
    ) -> PyResult<String> {
        let gallery = self.0.clone();
        let games = games.map(Games::from);
        json(
            options
                .run(py, move |options| gallery.similar(games.as_ref(), player.as_deref(), top, options))?,
        )
    }
}

/// About `games`, or if there are none about the position.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub struct MoveArguments<'py> {
    games: Option<GamesArgument<'py>>,
    fen: Option<String>,
    moves: String,
    as_player: Option<String>,
    rating: Option<u16>,
    top: usize,
}

impl MoveArguments<'_> {
    fn split(self) -> (Option<Games>, Position, MoveQuestion) {
        let mut question = MoveQuestion::default();
        question.as_player = self.as_player;
        question.rating = self.rating;
        question.top = self.top;
        (self.games.map(Games::from), Position { fen: self.fen, moves: self.moves }, question)
    }
}

#[pyclass(frozen)]
pub struct MoveModel(Arc<chessprint::MoveModel>);

#[pymethods]
impl MoveModel {
    #[new]
    fn new(py: Python<'_>, model: PathBuf, gallery: Option<PathBuf>, options: &Options) -> PyResult<Self> {
        let open = move |options: &_| chessprint::MoveModel::open(model, gallery.as_deref(), options);
        Ok(Self(options.run(py, open)?.into()))
    }

    fn predict(&self, py: Python<'_>, arguments: MoveArguments<'_>, options: &Options) -> PyResult<String> {
        let model = self.0.clone();
        let (games, position, question) = arguments.split();
        game_lines(options.run(py, move |options| match games {
            Some(games) => model.predict(&games, &question, options),
            None => Ok(vec![model.predict_position(&position, &question)?.into()]),
        })?)
    }

    fn encode<'py>(
        &self,
        py: Python<'py>,
        arguments: MoveArguments<'_>,
        options: &Options,
    ) -> PyResult<Bound<'py, PyDict>> {
        let model = self.0.clone();
        let (games, position, question) = arguments.split();
        let encoded = options.run(py, move |options| match games {
            Some(games) => model.encode(&games, &question, options),
            None => model.encode_position(&position, &question),
        });
        arrays(py, encoded?)
    }

    fn network<'py>(&self, py: Python<'py>) -> PyResult<NetworkParts<'py>> {
        network_parts(py, py.detach(|| self.0.network()))
    }
}

#[pyclass(frozen)]
pub struct OutcomeModel(Arc<chessprint::OutcomeModel>);

#[pymethods]
impl OutcomeModel {
    #[new]
    fn new(py: Python<'_>, run: PathBuf, options: &Options) -> PyResult<Self> {
        Ok(Self(options.run(py, move |options| chessprint::OutcomeModel::open(run, options))?.into()))
    }

    fn predict(
        &self,
        py: Python<'_>,
        games: GamesArgument<'_>,
        every_ply: bool,
        options: &Options,
    ) -> PyResult<String> {
        let model = self.0.clone();
        let games = games.into();
        game_lines(options.run(py, move |options| model.predict(&games, every_ply, options))?)
    }
}
