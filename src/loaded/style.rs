use std::{collections::BTreeMap, path::Path};

use anyhow::Context;
use arrow_array::RecordBatch;
use chessprint_analysis::style::{Profiler, SeatReader, StyleModelFile, Verification};
use chessprint_config::{ModelConfig, Settings, StyleNetworkConfig, misuse};
use chessprint_models::arrays::style::{Examples, Field};
use chessprint_store::{Array, Run, SavedModel};
use chessprint_telemetry::counted;
use serde::Serialize;
use utoipa::ToSchema;

use crate::{Games, HostArray, Options, Result, jobs::identify::warn_of_no_calibration};

/// The model of a finished style run.
pub struct StyleModel {
    file: StyleModelFile,
}

/// A model's configuration and tensors, for another implementation of it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Network {
    /// JSON with its `task` and its `model` settings, as in a model file.
    pub config: String,
    /// By their names in a model file.
    pub tensors: BTreeMap<String, HostArray>,
}

impl Network {
    pub(super) fn new(config: &ModelConfig, arrays: BTreeMap<String, Array>) -> anyhow::Result<Self> {
        let tensors = arrays.into_iter().map(|(name, array)| (name, array.into())).collect();
        Ok(Self { config: serde_json::to_string(config)?, tensors })
    }
}

/// One of the two sets of games that are compared.
#[derive(Clone, Debug)]
pub struct VerifySet {
    /// They may have other players too.
    pub games: Games,
    /// Whose games count; `None` for whoever has the most.
    pub player: Option<String>,
}

/// Whether two sets of games are one player's. A match is a lead, and not proof.
#[derive(Clone, Debug, PartialEq, Serialize, ToSchema)]
#[non_exhaustive]
pub struct Verified {
    /// As each set names its player.
    pub players: [String; 2],
    /// How many games of each were used.
    pub games: [u32; 2],
    /// The cosine of the two vectors.
    pub score: f32,
    /// That they are one player. `None` if the model has no calibration.
    pub probability: Option<f64>,
    /// The games that are in both sets. Any at all inflate the score.
    pub shared_games: usize,
}

impl StyleModel {
    /// `run` is a folder or S3 URL that [`train`](crate::train) wrote.
    pub fn open(run: impl AsRef<Path>, options: &Options) -> Result<Self> {
        options.run(|| {
            let context = options.context(&options.settings()?.runtime)?;
            Ok(Self { file: StyleModelFile::of(&Run::open(run.as_ref())?, context)? })
        })
    }

    /// A row for each seat, as [`embed`](crate::embed) writes them.
    pub fn embed(&self, games: &Games, options: &Options) -> Result<Vec<RecordBatch>> {
        let mut batches = Vec::new();
        options.run(|| {
            self.each_batch(games, false, options, |batch| {
                batches.push(batch);
                Ok(())
            })
        })?;
        Ok(batches)
    }

    /// The same for the seats of a dataset's selected players.
    pub fn embed_dataset(&self, data: impl AsRef<Path>, options: &Options) -> Result<Vec<RecordBatch>> {
        let mut batches = Vec::new();
        options.run(|| {
            self.each_batch(&Games::of_dataset(data.as_ref())?, true, options, |batch| {
                batches.push(batch);
                Ok(())
            })
        })?;
        Ok(batches)
    }

    /// A table with the columns of [`embed`](Self::embed) and no rows.
    pub(crate) fn no_seats(&self) -> anyhow::Result<RecordBatch> {
        SeatReader::no_seats(&self.file.model)
    }

    pub(crate) fn each_batch(
        &self,
        games: &Games,
        only_named: bool,
        options: &Options,
        consume: impl FnMut(RecordBatch) -> anyhow::Result<()>,
    ) -> anyhow::Result<()> {
        let settings = options.settings()?.sources;
        let sources = games.resolve(&settings)?;
        SeatReader { sources: &sources, settings: &settings, only_named }.embed(&self.file.model, consume)
    }

    /// Says whether two sets of games are one player's.
    pub fn verify(&self, sets: &[VerifySet; 2], options: &Options) -> Result<Verified> {
        options.run(|| {
            let profiler = Profiler { model: &self.file.model, skip_moves: 0, only: None, batcher: None };
            verify(&profiler, sets, &options.settings()?)
        })
    }

    /// The network's inputs for the seats that [`embed`](Self::embed) gives: `planes` or `features`, `move_numbers`,
    /// `lengths` and `clocks`.
    pub fn encode(&self, games: &Games, options: &Options) -> Result<BTreeMap<&'static str, HostArray>> {
        options.run(|| {
            let config = self.file.model.config();
            let input = match config.network {
                StyleNetworkConfig::Compact { .. } => ("features", Field::Features),
                StyleNetworkConfig::Thesis { .. } => ("planes", Field::Planes),
                StyleNetworkConfig::Custom { .. } => {
                    misuse!("only a built-in network's inputs can be encoded")
                }
            };
            let settings = options.settings()?.sources;
            let sources = games.resolve(&settings)?;
            let windows =
                SeatReader { sources: &sources, settings: &settings, only_named: false }.windows()?;
            let examples = Examples {
                windows: &windows,
                players: &[],
                seats: &[],
                targets: &[],
                reads_clocks: config.clocks,
            };
            let fields = [
                input,
                ("move_numbers", Field::MoveNumbers),
                ("lengths", Field::Lengths),
                ("clocks", Field::Clocks),
            ];
            Ok(fields.map(|(name, field)| (name, examples.array(field))).into())
        })
    }

    /// With what was fitted after training.
    pub fn network(&self) -> Result<Network> {
        Options::new().run(|| {
            let SavedModel { info, arrays } = SavedModel::decode(self.file.bytes(), "the model")?;
            Network::new(&info.config, arrays)
        })
    }
}

pub(super) fn verify(
    profiler: &Profiler<'_>,
    [first, second]: &[VerifySet; 2],
    settings: &Settings,
) -> anyhow::Result<Verified> {
    // If two players have the most games, the error says to choose with `flag`.
    let profile = |set: &VerifySet, flag| {
        let profiler = Profiler { only: set.player.as_deref(), ..*profiler };
        let sources = set.games.resolve(&settings.sources)?;
        profiler.main_player(&sources, &settings.sources, flag).with_context(|| set.games.name())
    };
    let first = profile(first, "--player")?;
    let second = profile(second, "--other")?;
    let Verification { score, probability, shared_games } =
        Verification::new(&first, &second, profiler.model, profiler.skip_moves, settings.identify.prior);
    let games = [first.games(), second.games()];
    let verified = Verified { players: [first.name, second.name], games, score, probability, shared_games };
    verified.warn();
    Ok(verified)
}

impl Verified {
    fn warn(&self) {
        if self.shared_games > 0 {
            tracing::warn!(
                "the two sets share {}, so the score is too good",
                counted(self.shared_games, "game")
            );
        }
        if self.probability.is_none() {
            warn_of_no_calibration();
        }
    }
}
