//! Predicting a player's move.

mod features;
mod inputs;
mod lc0;
mod network;
mod vectors;

use std::sync::Arc;

use anyhow::{Context, Result};
use chessprint_config::MoveConfig;
use chessprint_games::PackedMove;
use chessprint_nn::{
    Backend, BatchSizes, CrossEntropy, IndexBuffer, Parameters, Segments, Tape, simd::softmax,
};
use chessprint_store::{SavedModel, Seed};

use self::{inputs::Inputs, network::Network};
pub use self::{inputs::MoveInput, lc0::Lc0, vectors::PlayerVectors};
use crate::Forward;

/// A network from a position, and perhaps who is to move, to the chance of each legal move.
pub struct MoveModel {
    /// The network's.
    pub parameters: Parameters,
    /// The steps that its file says it was trained for.
    pub step: u64,
    network: Arc<Network>,
    config: MoveConfig,
    /// The checksum of the style model whose vectors it takes.
    style: Option<String>,
}

impl MoveModel {
    /// Untrained; or with a `base`, whose [shape](Lc0::shape) `config` must have, predicting just as that does.
    pub fn new(config: &MoveConfig, base: Option<&Lc0>, seed: Seed, backend: Backend) -> Result<Self> {
        let mut model = Self::build(config, false, seed, backend)?;
        if let Some(base) = base {
            base.load(&mut model.parameters)?;
        }
        Ok(model)
    }

    fn build(config: &MoveConfig, is_bare: bool, seed: Seed, backend: Backend) -> Result<Self> {
        let mut parameters = Parameters::new(seed, backend);
        let network = Network::new(&mut parameters, config, is_bare)?.into();
        Ok(Self { parameters, step: 0, network, config: config.clone(), style: None })
    }

    /// From the bytes of a model file or of an lc0 network, which messages call `name`.
    pub fn decode(bytes: &[u8], name: &str, backend: Backend) -> Result<Self> {
        if Lc0::may_be(bytes) && SavedModel::verify(bytes, name).is_err() {
            let base = Lc0::decode(bytes, name)?;
            return Self::from_lc0(&base, backend)
                .with_context(|| format!("{name} is not a network like Maia's"));
        }
        let SavedModel { info, mut arrays } = SavedModel::decode(bytes, name)?;
        let model = Self::build(info.moves(name)?, false, Seed(0), backend)?;
        model.parameters.load(&mut arrays).with_context(|| format!("{name} is damaged"))?;
        Ok(Self { step: info.step, style: info.assets.style, ..model })
    }

    /// With only the layers that the file holds.
    fn from_lc0(base: &Lc0, backend: Backend) -> Result<Self> {
        let mut config = MoveConfig::default();
        config.moves = base.shape(&config.moves)?;
        let mut model = Self::build(&config, true, Seed(0), backend)?;
        base.load(&mut model.parameters)?;
        Ok(model)
    }

    /// The checksum of the style model whose vectors it takes, if its file names one.
    pub fn style(&self) -> Option<&str> {
        self.style.as_deref()
    }

    fn inputs(&self, shards: &[Vec<MoveInput<'_>>], is_training: bool) -> Result<Inputs> {
        Inputs::new(
            shards,
            &self.config,
            is_training,
            self.network.reads_glances(),
            self.parameters.backend(),
        )
    }

    /// Readies a pass that gives the [sums](crate::Forward) of the moves that were played. `outcomes` has, for each
    /// position, 0 if the mover won, 1 for a draw and 2 for a loss, and their loss is added at `outcome_weight`.
    pub fn stage(
        &self,
        shards: &[Vec<MoveInput<'_>>],
        outcomes: Vec<u32>,
        outcome_weight: f32,
        is_training: bool,
    ) -> Result<Forward> {
        let inputs = self.inputs(shards, is_training)?;
        let backend = self.parameters.backend();
        let move_loss = CrossEntropy {
            classes: inputs.options.clone(),
            targets: IndexBuffer::new(inputs.targets(shards), backend)?,
            weight: 1.0,
            is_counted: true,
        };
        let outcome_loss = CrossEntropy {
            classes: Segments::new(vec![3; outcomes.len()], backend)?,
            targets: IndexBuffer::new(outcomes, backend)?,
            weight: outcome_weight,
            is_counted: false,
        };
        let network = self.network.clone();
        Ok(Box::new(move |tape| {
            let squares = network.squares(tape, &inputs)?;
            let moves = network.policy(&squares, &inputs)?;
            let outcomes = network.outcome(&squares, &inputs)?;
            moves.cross_entropy(&move_loss)?.add(&outcomes.cross_entropy(&outcome_loss)?)
        }))
    }

    /// Each position's legal moves, as on the real board, with their chances. After this the weights must not change.
    pub fn predict(&self, sights: &[MoveInput<'_>]) -> Result<Vec<Vec<(PackedMove, f32)>>> {
        self.parameters.backend().in_batches(sights, BatchSizes { cpu: 24, gpu: 4096 }, |sights| {
            let inputs = self.inputs(&[sights.into()], false)?;
            let logits = |tape: &Tape| self.network.policy(&self.network.squares(tape, &inputs)?, &inputs);
            let is_empty = inputs.legal.iter().all(|legal| legal.is_empty());
            let mut chances = if is_empty { Vec::new() } else { self.parameters.backend().infer(logits)? };
            let of_position =
                |((sight, legal), run): ((&MoveInput<'_>, &shakmaty::MoveList), std::ops::Range<usize>)| {
                    softmax(&mut chances[run.clone()]);
                    let real = legal
                        .iter()
                        .filter_map(|&played| Some(sight.plies.last()?.oriented(PackedMove::new(played))));
                    real.zip(chances[run].iter().copied()).collect()
                };
            Ok(sights.iter().zip(&inputs.legal).zip(inputs.options.iter()).map(of_position).collect())
        })
    }
}
