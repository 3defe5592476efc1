//! A move network with its parameters: loading, the training loss, and prediction.

use std::sync::Arc;

use anyhow::{Context, Result, bail};
use chessprint_config::{MoveConfig, MovesNetwork};
use chessprint_games::{PackedMove, Turn};
use chessprint_nn::{
    Backend, BatchSizes, CrossEntropy, IndexBuffer, Parameters, Segments, Tape, Value, simd::softmax,
};
use chessprint_store::{SavedModel, Seed};
use rayon::prelude::*;
use shakmaty::{Move, Position};

use super::{
    base::{Base, Published, unlike_maia},
    blend::Blend,
    family::Family,
    inputs::{Inputs, MoveInput, time_targets},
    lookahead::weigh_by_material,
    network::{Layers, MoveNetwork},
    think_time::{BINS, ThinkTime},
    value_head::{self, RESULTS},
};
use crate::forward::Forward;

/// Positions in a pass when predicting.
const TOWER_BATCH_SIZES: BatchSizes = BatchSizes { cpu: 24, gpu: 4096 };
const TRANSFORMER_BATCH_SIZES: BatchSizes = BatchSizes { cpu: 8, gpu: 1024 };
const MIN_TASK_POSITIONS: usize = 2;

/// A network from a position, and perhaps who is to move, to the probability of each legal move.
pub struct MoveModel {
    /// The network's parameters.
    pub parameters: Parameters,
    /// The steps that its file says it was trained for.
    pub step: u64,
    network: Arc<MoveNetwork>,
    family: Family,
    config: MoveConfig,
    /// The checksum of the style model whose embeddings it takes.
    style_checksum: Option<String>,
    /// Whether those heads had learnt anything when it was read.
    gives_chances: bool,
    gives_think_time: bool,
}

/// What a pass learns from, besides the moves and their times.
pub struct Targets {
    /// For each position, 0 if the mover won, 1 for a draw and 2 for a loss.
    pub outcomes: Vec<u32>,
    /// Of the value head's loss on those.
    pub outcome_weight: f32,
    /// The moves of earlier plies are left out.
    pub first_ply: usize,
}

/// All that a model says of one position.
#[derive(Clone, Debug, Default)]
pub struct Prediction {
    /// The legal moves, as on the real board, with their probabilities.
    pub moves: Vec<(PackedMove, f32)>,
    /// `None` if the model has no value head.
    pub chances: Option<Chances>,
    /// `None` unless the model has learnt from clocks, and the mover has one.
    pub think_time: Option<ThinkTime>,
}

/// The probability of each result for the side to move.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs, reason = "they are the results")]
pub struct Chances {
    pub win: f32,
    pub draw: f32,
    pub loss: f32,
}

impl Chances {
    fn from_logits(mut results: [f32; RESULTS]) -> Self {
        softmax(&mut results);
        let [win, draw, loss] = results;
        Self { win, draw, loss }
    }
}

/// The heads' outputs for one batch. Each is empty if the model does not give it.
#[derive(Default)]
struct Outputs {
    /// The probability of each legal move.
    policy: Vec<f32>,
    value_logits: Vec<f32>,
    time_logits: Vec<f32>,
}

impl MoveModel {
    /// Untrained; or with a `base`, whose [shape](Base::shape) `config` must have, predicting just as that does.
    pub fn new(config: &MoveConfig, base: Option<&Base>, seed: Seed, backend: Backend) -> Result<Self> {
        let mut model = Self::build(config, Layers::All, seed, backend)?;
        if let Some(base) = base {
            base.load_into(&mut model.parameters, config)?;
        }
        Ok(model)
    }

    fn build(config: &MoveConfig, layers: Layers, seed: Seed, backend: Backend) -> Result<Self> {
        let mut parameters = Parameters::new(seed, backend);
        let network = Arc::new(MoveNetwork::new(&mut parameters, config, layers)?);
        Ok(Self {
            parameters,
            step: 0,
            network,
            family: Family::default(),
            config: config.clone(),
            style_checksum: None,
            gives_chances: false,
            gives_think_time: false,
        })
    }

    /// From the bytes of a model file, an lc0 network or one of Maia-3's files, which messages call `name`.
    pub fn decode(bytes: &[u8], name: &str, backend: Backend) -> Result<Self> {
        let mut model = match Published::decode(bytes, name)? {
            Some(published) => Self::from_published(published, backend).with_context(|| unlike_maia(name))?,
            None => {
                let SavedModel { info, mut arrays } = SavedModel::decode(bytes, name)?;
                let model = Self::build(info.moves(name)?, Layers::All, Seed(0), backend)?;
                model.parameters.load(&mut arrays).with_context(|| format!("{name} is damaged"))?;
                let family = Family::load(&arrays, &model.config.moves, backend)
                    .with_context(|| format!("{name} is damaged"))?;
                Self { family, step: info.step, style_checksum: info.assets.style, ..model }
            }
        };
        model.gives_chances = model.network.value.has_learnt()?;
        if let Some(head) = &model.network.think_time {
            model.gives_think_time = head.has_learnt()?;
        }
        Ok(model)
    }

    /// With only the layers that the file holds.
    pub(super) fn from_published(Published { arrays, sizes }: Published, backend: Backend) -> Result<Self> {
        let config = MoveConfig { moves: sizes, ..MoveConfig::default() };
        let mut model = Self::build(&config, Layers::Published, Seed(0), backend)?;
        for (name, values) in &arrays {
            model.parameters.inherit(name, values)?;
        }
        // A file without a value head gets ours, which says nothing.
        let mut needed = model.parameters.all().iter().map(|parameter| parameter.name());
        if let Some(name) =
            needed.find(|name| !arrays.contains_key(*name) && !name.starts_with(value_head::OWN_PREFIX))
        {
            bail!("it has nothing for {name}");
        }
        Ok(model)
    }

    /// The configuration that it was built from.
    pub fn config(&self) -> &MoveConfig {
        &self.config
    }

    /// Whether it has learnt how long moves take.
    pub fn gives_think_time(&self) -> bool {
        self.gives_think_time
    }

    /// The checksum of the style model whose embeddings it takes, if its file names one.
    pub fn style(&self) -> Option<&str> {
        self.style_checksum.as_deref()
    }

    fn inputs(&self, shards: &[Vec<MoveInput<'_>>], is_training: bool) -> Result<Inputs> {
        let with_move_features = self.network.reads_move_features();
        Inputs::new(shards, &self.config, is_training, with_move_features, self.parameters.backend())
    }

    /// Prepares a pass that gives the [sums](Forward) for the moves that were played. The loss of any head for think time is
    /// added to the objective.
    pub fn stage(
        &self,
        shards: &[Vec<MoveInput<'_>>],
        targets: Targets,
        is_training: bool,
    ) -> Result<Forward> {
        let Targets { outcomes, outcome_weight, first_ply } = targets;
        let inputs = self.inputs(shards, is_training)?;
        let backend = self.parameters.backend();
        let policy_loss = CrossEntropy {
            classes: inputs.moves_by_position.clone(),
            targets: IndexBuffer::new(inputs.targets(shards, first_ply), backend)?,
            weight: 1.0,
            is_counted: true,
        };
        let value_loss = CrossEntropy {
            classes: Segments::new(vec![RESULTS as u32; outcomes.len()], backend)?,
            targets: IndexBuffer::new(outcomes, backend)?,
            weight: outcome_weight,
            is_counted: false,
        };
        let time_loss = CrossEntropy {
            classes: Segments::new(vec![BINS as u32; inputs.legal_moves.len()], backend)?,
            targets: IndexBuffer::new(time_targets(shards), backend)?,
            weight: 1.0,
            is_counted: false,
        };
        let network = self.network.clone();
        Ok(Box::new(move |tape| {
            let squares = network.trunk(tape, &inputs)?;
            let policy = network.policy(&squares.for_policy, &inputs)?;
            let value = network.value.forward(&squares, &inputs)?;
            let sums = policy.cross_entropy(&policy_loss)?.add(&value.cross_entropy(&value_loss)?)?;
            let Some(head) = network.think_time.as_ref().filter(|_| is_training) else { return Ok(sums) };
            let time = head.forward(&squares.for_policy, &probabilities(&policy, &inputs)?, &inputs)?;
            sums.add(&time.cross_entropy(&time_loss)?)
        }))
    }

    /// One for each position. After this the weights must not change.
    pub fn predict(&self, positions: &[MoveInput<'_>]) -> Result<Vec<Prediction>> {
        let mut predictions = self.run_network(positions)?;
        if self.config.moves.flipped_share > 0.0 || !self.family.is_empty() {
            let mut blends: Vec<_> =
                predictions.iter().map(|prediction| Blend::new(&prediction.moves)).collect();
            self.blend_in_flipped(&mut blends, positions)?;
            self.family.blend_into(&mut blends, positions)?;
            for (prediction, blend) in predictions.iter_mut().zip(blends) {
                prediction.moves = blend.finish();
            }
        }
        if self.config.moves.lookahead {
            predictions.par_iter_mut().zip(positions).for_each(|(prediction, input)| {
                weigh_by_material(&mut prediction.moves, &input.turn(), input.rating());
            });
        }
        Ok(predictions)
    }

    /// Where nobody can castle, gives the board with its files reversed its share.
    fn blend_in_flipped(&self, blends: &mut [Blend], positions: &[MoveInput<'_>]) -> Result<()> {
        let share = self.config.moves.flipped_share as f32;
        if share == 0.0 {
            return Ok(());
        }
        let (blends, inputs): (Vec<&mut Blend>, Vec<&MoveInput<'_>>) =
            blends.iter_mut().zip(positions).filter(|(_, input)| input.turn().castling == 0).unzip();
        let flipped_plies: Vec<Vec<_>> =
            inputs.iter().map(|input| input.plies.iter().map(Turn::flipped).collect()).collect();
        let views: Vec<_> =
            inputs.iter().zip(&flipped_plies).map(|(input, plies)| MoveInput { plies, ..**input }).collect();
        for (blend, Prediction { mut moves, .. }) in blends.into_iter().zip(self.run_network(&views)?) {
            for (played, _) in &mut moves {
                *played = played.flipped();
            }
            blend.scale(1.0 - share);
            blend.add(&moves, share);
        }
        Ok(())
    }

    /// What its own network says of each position as it is given.
    pub(super) fn run_network(&self, positions: &[MoveInput<'_>]) -> Result<Vec<Prediction>> {
        let mut sizes = match self.config.moves.network {
            MovesNetwork::Compact | MovesNetwork::Thesis | MovesNetwork::Lc0 => TOWER_BATCH_SIZES,
            MovesNetwork::Maia3 => TRANSFORMER_BATCH_SIZES,
        };
        // A few positions would otherwise be one task, and leave every other core idle.
        sizes.cpu = positions.len().div_ceil(2).clamp(MIN_TASK_POSITIONS, sizes.cpu);
        self.parameters.backend().in_batches(positions, sizes, |batch| self.predict_batch(batch))
    }

    fn predict_batch(&self, positions: &[MoveInput<'_>]) -> Result<Vec<Prediction>> {
        let inputs = self.inputs(&[positions.into()], false)?;
        let outputs = self.parameters.backend().infer_with(|tape| self.outputs(tape, &inputs))?;
        let mut predictions = Vec::with_capacity(positions.len());
        for (index, moves) in inputs.moves_by_position.iter().enumerate() {
            let turn = positions[index].turn();
            if moves.is_empty() {
                predictions.push(Prediction {
                    chances: self.gives_chances.then(|| by_the_rules(&turn)),
                    ..Prediction::default()
                });
                continue;
            }
            let chances = outputs.value_logits.as_chunks().0.get(index).copied().map(Chances::from_logits);
            let clock = turn.timing.before;
            let time_logits = outputs.time_logits.as_chunks().0.get(index).filter(|_| !clock.is_nan());
            predictions.push(Prediction {
                moves: on_real_board(&turn, &inputs.legal_moves[index], &outputs.policy[moves]),
                chances,
                think_time: time_logits.map(|&logits| ThinkTime::new(logits, clock)),
            });
        }
        Ok(predictions)
    }

    fn outputs(&self, tape: &Tape, inputs: &Inputs) -> Result<Outputs> {
        let mut outputs = Outputs::default();
        if inputs.legal_moves.iter().all(|moves| moves.is_empty()) {
            return Ok(outputs);
        }
        let squares = self.network.trunk(tape, inputs)?;
        outputs.policy = probabilities(&self.network.policy(&squares.for_policy, inputs)?, inputs)?;
        if self.gives_chances {
            outputs.value_logits = self.network.value.forward(&squares, inputs)?.to_vec()?;
        }
        if let Some(head) = self.network.think_time.as_ref().filter(|_| self.gives_think_time) {
            outputs.time_logits = head.forward(&squares.for_policy, &outputs.policy, inputs)?.to_vec()?;
        }
        Ok(outputs)
    }
}

/// Of each legal move, on the host.
fn probabilities(logits: &Value, inputs: &Inputs) -> Result<Vec<f32>> {
    let mut values = logits.to_vec()?;
    for moves in inputs.moves_by_position.iter() {
        softmax(&mut values[moves]);
    }
    Ok(values)
}

/// For a position with no legal move.
fn by_the_rules(turn: &Turn) -> Chances {
    let is_mate = turn.to_chess().is_some_and(|position| position.is_check());
    Chances { win: 0.0, draw: f32::from(!is_mate), loss: f32::from(is_mate) }
}

/// Pairs each move with its probability, and undoes the mirroring of Black's moves.
fn on_real_board(turn: &Turn, moves: &[Move], probabilities: &[f32]) -> Vec<(PackedMove, f32)> {
    let moves = moves.iter().map(|&played| turn.oriented(PackedMove::new(played)));
    moves.zip(probabilities.iter().copied()).collect()
}
