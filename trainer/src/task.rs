use std::{collections::BTreeMap, ops::Range, sync::Arc};

use anyhow::Result;
use candle_core::Tensor;
use chessprint_config::{self as config, Settings};
use chessprint_games::Windows;
use chessprint_models::{Forward, ModelContext, outcome::Vocabulary};
use chessprint_nn::{Backend, Gradients, Parameters};
use chessprint_store::{Array, Asset, Seed};

use crate::{exchange::Exchange, moves::Moves, outcome::Outcome, style::Style, supervised};

/// One worker's games of a step, or one part of the finish.
pub struct Batch {
    /// Where they lie in the whole.
    pub share: StepShare,
    /// The fixed pieces of the work.
    pub shards: Vec<Windows>,
}

/// One worker's place in a step.
#[derive(Clone, Default)]
pub struct StepShare {
    /// From 1; 0 in the finish.
    pub step: u64,
    /// Game `i` of the whole step is by player `i % players`.
    pub players: usize,
    /// This worker's shards...
    pub shards: Range<usize>,
    /// ...of so many.
    pub all_shards: usize,
    /// The games in them...
    pub games: Range<usize>,
    /// ...of so many.
    pub all_games: usize,
    /// The games are the held-out batch, which is only measured.
    pub is_validation: bool,
    /// In the finish: the games are for the calibration.
    pub is_for_calibration: bool,
    /// The parent of the step's spans.
    pub trace: String,
}

/// A batch whose inputs are on the device.
pub struct Staged {
    pub(crate) share: StepShare,
    /// In order. On the CPU there is one for each shard.
    pub(crate) passes: Vec<Pass>,
}

/// Shards that go through the network together.
pub struct Pass {
    pub games: usize,
    pub moves: usize,
    pub forward: Forward,
}

/// What a whole step gives.
pub struct StepOutput {
    pub gradients: Gradients,
    /// The loss and the accuracy, still on the device. `None` if they follow from the gradients' totals.
    pub figures: Option<Tensor>,
}

/// How well a batch went.
#[derive(Clone, Copy)]
pub struct Figures {
    pub loss: f32,
    pub accuracy: f32,
}

impl Figures {
    /// From a tensor of the loss and the accuracy. It waits for a GPU.
    pub fn read(figures: &Tensor, backend: Backend) -> Result<Self> {
        let values = backend.read(figures)?;
        Ok(Self { loss: values[0], accuracy: values[1] })
    }

    /// The means, from the totals of a [pass](Forward)'s four sums. It waits for a GPU.
    pub fn of_totals(gradients: &Gradients) -> Result<Self> {
        let [_, loss, hits, examples] = gradients.totals()?;
        Ok(Self { loss: loss / examples.max(1.0), accuracy: hits / examples.max(1.0) })
    }
}

impl StepOutput {
    pub fn figures(&self, backend: Backend) -> Result<Figures> {
        match &self.figures {
            Some(figures) => Figures::read(figures, backend),
            None => Figures::of_totals(&self.gradients),
        }
    }
}

/// Something to learn. The loop, the optimisers and the checkpoints are the same for every task.
pub trait Task: Send + Sync {
    fn parameters(&self) -> &Parameters;

    /// The host's work on some shards, which may be done during an earlier step. In training, `noise` has a seed for each.
    fn stage(&self, shards: &[Windows], noise: Option<&[Seed]>) -> Result<Forward>;

    /// This worker's part of a step, joined with the others' through `exchange`. It changes nothing.
    fn learn(&self, staged: &Staged, exchange: &mut dyn Exchange) -> Result<StepOutput> {
        supervised::learn(self.parameters(), staged, exchange)
    }

    /// The loss and the accuracy of the whole batch, without learning from it.
    fn assess(&self, staged: &Staged, exchange: &mut dyn Exchange) -> Result<Figures> {
        supervised::assess(self.parameters(), staged, exchange)
    }

    /// The inputs and outputs of a batch that another implementation needs, to check itself against this one.
    fn exhibits(&self, _shards: &[Windows], _staged: &Staged) -> Result<BTreeMap<String, Array>> {
        Ok(BTreeMap::new())
    }

    /// Fits what comes after training, and returns the tensors of the finished model.
    fn finish(&self, _batches: &mut dyn Iterator<Item = Result<Batch>>) -> Result<BTreeMap<String, Array>> {
        self.parameters().save()
    }
}

/// Fetches one of the run's assets.
pub type Assets<'a> = &'a dyn Fn(Asset) -> Result<Vec<u8>>;

/// For a network that belongs to no run, and so knows no names.
pub fn blank_assets(asset: Asset) -> Result<Vec<u8>> {
    anyhow::ensure!(asset == Asset::Vocabulary, "{} is not at hand", asset.name());
    Vocabulary::default().encode()
}

/// The task that the settings name, with its first weights.
pub fn open(settings: &Settings, assets: Assets<'_>, context: ModelContext) -> Result<Arc<dyn Task>> {
    Ok(match settings.task {
        config::Task::Style => Arc::new(Style::new(settings, context)?),
        config::Task::Moves => Arc::new(Moves::new(settings, assets, context.backend)?),
        config::Task::Outcome => Arc::new(Outcome::new(settings, assets, context.backend)?),
    })
}

impl Batch {
    /// A whole step, for one worker.
    pub fn whole(step: u64, players: usize, shards: Vec<Windows>) -> Self {
        let (all_shards, all_games) =
            (shards.len(), shards.iter().map(|windows| windows.lengths().len()).sum());
        Self {
            share: StepShare {
                step,
                players,
                shards: 0..all_shards,
                all_shards,
                games: 0..all_games,
                all_games,
                ..StepShare::default()
            },
            shards,
        }
    }
}
