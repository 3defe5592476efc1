//! A move network with its parameters: loading, the training loss, and prediction.

use std::sync::Arc;

use anyhow::{Context, Result};
use chessprint_config::MoveConfig;
use chessprint_games::{PackedMove, Turn};
use chessprint_nn::{
    Backend, BatchSizes, CrossEntropy, IndexBuffer, Parameters, Segments, Tape, simd::softmax,
};
use chessprint_store::{SavedModel, Seed};
use shakmaty::Move;

use super::{
    inputs::{Inputs, MoveInput},
    lc0::Lc0,
    network::{Layers, MoveNetwork, RESULTS},
};
use crate::forward::Forward;

/// Positions in a pass when predicting.
const BATCH_SIZES: BatchSizes = BatchSizes { cpu: 24, gpu: 4096 };

/// A network from a position, and perhaps who is to move, to the probability of each legal move.
pub struct MoveModel {
    /// The network's parameters.
    pub parameters: Parameters,
    /// The steps that its file says it was trained for.
    pub step: u64,
    network: Arc<MoveNetwork>,
    config: MoveConfig,
    /// The checksum of the style model whose embeddings it takes.
    style_checksum: Option<String>,
}

impl MoveModel {
    /// Untrained; or with a `base`, whose [shape](Lc0::shape) `config` must have, predicting just as that does.
    pub fn new(config: &MoveConfig, base: Option<&Lc0>, seed: Seed, backend: Backend) -> Result<Self> {
        let mut model = Self::build(config, Layers::All, seed, backend)?;
        if let Some(base) = base {
            base.load_into(&mut model.parameters)?;
        }
        Ok(model)
    }

    fn build(config: &MoveConfig, layers: Layers, seed: Seed, backend: Backend) -> Result<Self> {
        let mut parameters = Parameters::new(seed, backend);
        let network = Arc::new(MoveNetwork::new(&mut parameters, config, layers)?);
        Ok(Self { parameters, step: 0, network, config: config.clone(), style_checksum: None })
    }

    /// From the bytes of a model file or of an lc0 network, which messages call `name`.
    pub fn decode(bytes: &[u8], name: &str, backend: Backend) -> Result<Self> {
        if Lc0::has_signature(bytes) && SavedModel::verify(bytes, name).is_err() {
            let base = Lc0::decode(bytes, name)?;
            return Self::from_lc0(&base, backend)
                .with_context(|| format!("{name} is not a network like Maia's"));
        }
        let SavedModel { info, mut arrays } = SavedModel::decode(bytes, name)?;
        let model = Self::build(info.moves(name)?, Layers::All, Seed(0), backend)?;
        model.parameters.load(&mut arrays).with_context(|| format!("{name} is damaged"))?;
        Ok(Self { step: info.step, style_checksum: info.assets.style, ..model })
    }

    /// With only the layers that the file holds.
    fn from_lc0(base: &Lc0, backend: Backend) -> Result<Self> {
        let mut config = MoveConfig::default();
        config.moves = base.shape(&config.moves)?;
        let mut model = Self::build(&config, Layers::Lc0Only, Seed(0), backend)?;
        base.load_into(&mut model.parameters)?;
        Ok(model)
    }

    /// The configuration that it was built from.
    pub fn config(&self) -> &MoveConfig {
        &self.config
    }

    /// The checksum of the style model whose embeddings it takes, if its file names one.
    pub fn style(&self) -> Option<&str> {
        self.style_checksum.as_deref()
    }

    fn inputs(&self, shards: &[Vec<MoveInput<'_>>], is_training: bool) -> Result<Inputs> {
        let with_move_features = self.network.reads_move_features();
        Inputs::new(shards, &self.config, is_training, with_move_features, self.parameters.backend())
    }

    /// Prepares a pass that gives the [sums](Forward) for the moves that were played.
    ///
    /// `outcomes` has, for each position, 0 if the mover won, 1 for a draw and 2 for a loss. The value head's loss on
    /// them is added at `outcome_weight`.
    pub fn stage(
        &self,
        shards: &[Vec<MoveInput<'_>>],
        outcomes: Vec<u32>,
        outcome_weight: f32,
        is_training: bool,
    ) -> Result<Forward> {
        let inputs = self.inputs(shards, is_training)?;
        let backend = self.parameters.backend();
        let policy_loss = CrossEntropy {
            classes: inputs.moves_by_position.clone(),
            targets: IndexBuffer::new(inputs.targets(shards), backend)?,
            weight: 1.0,
            is_counted: true,
        };
        let value_loss = CrossEntropy {
            classes: Segments::new(vec![RESULTS as u32; outcomes.len()], backend)?,
            targets: IndexBuffer::new(outcomes, backend)?,
            weight: outcome_weight,
            is_counted: false,
        };
        let network = self.network.clone();
        Ok(Box::new(move |tape| {
            let squares = network.trunk(tape, &inputs)?;
            let policy = network.policy(&squares, &inputs)?;
            let value = network.value(&squares, &inputs)?;
            policy.cross_entropy(&policy_loss)?.add(&value.cross_entropy(&value_loss)?)
        }))
    }

    /// Each position's legal moves, as on the real board, with their probabilities. After this the weights must not
    /// change.
    pub fn predict(&self, positions: &[MoveInput<'_>]) -> Result<Vec<Vec<(PackedMove, f32)>>> {
        self.parameters.backend().in_batches(positions, BATCH_SIZES, |batch| self.predict_batch(batch))
    }

    fn predict_batch(&self, positions: &[MoveInput<'_>]) -> Result<Vec<Vec<(PackedMove, f32)>>> {
        let inputs = self.inputs(&[positions.into()], false)?;
        let mut logits = self.policy_logits(&inputs)?;
        let mut predictions = Vec::with_capacity(positions.len());
        for (index, range) in inputs.moves_by_position.iter().enumerate() {
            let probabilities = &mut logits[range];
            softmax(probabilities);
            predictions.push(match positions[index].plies.last() {
                Some(turn) => on_real_board(turn, &inputs.legal_moves[index], probabilities),
                None => Vec::new(),
            });
        }
        Ok(predictions)
    }

    /// One for each legal move of each position.
    fn policy_logits(&self, inputs: &Inputs) -> Result<Vec<f32>> {
        if inputs.legal_moves.iter().all(|moves| moves.is_empty()) {
            return Ok(Vec::new());
        }
        let forward = |tape: &Tape| self.network.policy(&self.network.trunk(tape, inputs)?, inputs);
        self.parameters.backend().infer(forward)
    }
}

/// Pairs each move with its probability, and undoes the mirroring of Black's moves.
fn on_real_board(turn: &Turn, moves: &[Move], probabilities: &[f32]) -> Vec<(PackedMove, f32)> {
    let moves = moves.iter().map(|&played| turn.oriented(PackedMove::new(played)));
    moves.zip(probabilities.iter().copied()).collect()
}
