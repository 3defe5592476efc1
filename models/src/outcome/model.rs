//! An outcome network with its parameters: loading, the training loss, forecasts, and temperature scaling.

use std::{collections::BTreeMap, iter, sync::Arc};

use anyhow::{Context, Result};
use chessprint_config::{self as config, OutcomeConfig, OutcomeNetwork};
use chessprint_games::{Header, Side, Turn};
use chessprint_nn::{
    Backend, BatchSizes, CrossEntropy, IndexBuffer, Parameters, Segments,
    simd::{dot, softmax},
};
use chessprint_store::{Array, SavedModel, Seed};
use shakmaty::Position;

use super::{
    compact::CompactNetwork,
    lstm::LstmNetwork,
    network::{OutcomeInput, RESULTS, ResultNetwork},
    vocabulary::Vocabulary,
};
use crate::forward::Forward;

const INVERSE_TEMPERATURE_TENSOR: &str = "calibration.sharpness";
const MIN_INVERSE_TEMPERATURE: f32 = 0.5;
const MAX_INVERSE_TEMPERATURE: f32 = 2.0;
const BISECTION_STEPS: usize = 12;
/// Games in a pass when forecasting.
const BATCH_SIZES: BatchSizes = BatchSizes { cpu: 32, gpu: 512 };

/// The probabilities that White wins, of a draw, and that Black wins.
pub type OutcomeProbabilities = [f32; RESULTS];

const WHITE_WINS: OutcomeProbabilities = [1.0, 0.0, 0.0];
const DRAW: OutcomeProbabilities = [0.0, 1.0, 0.0];
const BLACK_WINS: OutcomeProbabilities = [0.0, 0.0, 1.0];

/// A network from the start of a game to the probability of each result.
pub struct OutcomeModel {
    /// The network's parameters.
    pub parameters: Parameters,
    /// The steps that its file says it was trained for.
    pub step: u64,
    /// Empty unless the network is `fusion`.
    pub vocabulary: Vocabulary,
    network: Arc<dyn ResultNetwork>,
    /// The factor of the logits that calibrates them.
    inverse_temperature: f32,
    config: config::Outcome,
}

impl OutcomeModel {
    /// Untrained.
    pub fn new(config: &OutcomeConfig, vocabulary: Vocabulary, seed: Seed, backend: Backend) -> Result<Self> {
        let mut parameters = Parameters::new(seed, backend);
        let network: Arc<dyn ResultNetwork> = match config.outcome.network {
            OutcomeNetwork::Compact => Arc::new(CompactNetwork::new(&mut parameters, config)?),
            OutcomeNetwork::Content => Arc::new(LstmNetwork::content(&mut parameters, &config.outcome)?),
            OutcomeNetwork::Fusion => Arc::new(LstmNetwork::fusion(&mut parameters, &config.outcome)?),
        };
        let config = config.outcome.clone();
        Ok(Self { parameters, step: 0, vocabulary, network, inverse_temperature: 1.0, config })
    }

    /// From the bytes of a model file, which messages call `name`. A checkpoint is not calibrated, and has no vocabulary.
    pub fn decode(bytes: &[u8], name: &str, backend: Backend) -> Result<Self> {
        let SavedModel { info, mut arrays } = SavedModel::decode(bytes, name)?;
        let config = info.outcome(name)?;
        let vocabulary = Vocabulary::load(&mut arrays).unwrap_or_default();
        let mut model = Self::new(config, vocabulary, Seed(0), backend)?;
        model.parameters.load(&mut arrays).with_context(|| format!("{name} is damaged"))?;
        model.step = info.step;
        if let Some(array) = arrays.get(INVERSE_TEMPERATURE_TENSOR)
            && let Some(&inverse_temperature) = array.values.first()
        {
            model.inverse_temperature = inverse_temperature;
        }
        Ok(model)
    }

    /// The plies that the LSTM networks cut or pad every game to.
    pub fn fixed_plies(&self) -> Option<usize> {
        match self.config.network {
            OutcomeNetwork::Compact => None,
            OutcomeNetwork::Content | OutcomeNetwork::Fusion => Some(self.config.plies),
        }
    }

    /// Prepares a pass that gives the [sums](Forward) for the results, with each cut's loss at `weight`.
    pub fn stage(&self, games: &[OutcomeInput<'_>], weight: f32) -> Result<Forward> {
        let logits = self.network.clone().stage(games)?;
        let backend = self.parameters.backend();
        let targets = IndexBuffer::new(targets(games), backend)?;
        let classes = Segments::new(vec![RESULTS as u32; targets.len()], backend)?;
        let loss = CrossEntropy { classes, targets, weight, is_counted: true };
        Ok(Box::new(move |tape| logits(tape)?.cross_entropy(&loss)))
    }

    /// For each cut of each game, before calibration. After this the weights must not change.
    pub fn logits(&self, games: &[OutcomeInput<'_>]) -> Result<Vec<[f32; RESULTS]>> {
        let cuts_per_item = match self.config.network {
            // A game's cuts share their quiescence searches.
            OutcomeNetwork::Compact => usize::MAX,
            // Each cut takes much memory.
            OutcomeNetwork::Content | OutcomeNetwork::Fusion => 1,
        };
        let mut items = Vec::new();
        for game in games {
            for cuts in game.cuts.chunks(cuts_per_item) {
                items.push(OutcomeInput { cuts: cuts.into(), ..*game });
            }
        }
        let backend = self.parameters.backend();
        backend.in_batches(&items, BATCH_SIZES, |batch| {
            let logits = backend.infer(self.network.clone().stage(batch)?)?;
            let (by_cut, _) = logits.as_chunks();
            Ok(by_cut.into())
        })
    }

    /// For each cut of each game. With the `compact` network, the rules decide checkmate and stalemate.
    pub fn forecast(&self, games: &[OutcomeInput<'_>]) -> Result<Vec<OutcomeProbabilities>> {
        let applies_rules = match self.config.network {
            OutcomeNetwork::Compact => true,
            OutcomeNetwork::Content | OutcomeNetwork::Fusion => false,
        };
        let turns = games.iter().flat_map(|game| game.cuts.iter().map(|&cut| &game.plies[cut]));
        let mut forecasts = Vec::new();
        for (logits, turn) in self.logits(games)?.into_iter().zip(turns) {
            let decided = if applies_rules { terminal_result(turn) } else { None };
            forecasts.push(decided.unwrap_or_else(|| probabilities(logits, self.inverse_temperature)));
        }
        Ok(forecasts)
    }

    /// Calibrates a checkpoint on some held-out logits with their [`targets`].
    pub fn calibrate(&mut self, held_out: &[([f32; RESULTS], u32)]) {
        self.inverse_temperature = fit_inverse_temperature(held_out);
    }

    /// The final model's tensors, calibrated on some held-out logits with their [`targets`].
    pub fn finished(&self, held_out: &[([f32; RESULTS], u32)]) -> Result<BTreeMap<String, Array>> {
        let mut arrays = self.parameters.save()?;
        let inverse_temperature = Array::vector(vec![fit_inverse_temperature(held_out)]);
        arrays.insert(INVERSE_TEMPERATURE_TENSOR.into(), inverse_temperature);
        if self.config.network.reads_names() {
            self.vocabulary.save(&mut arrays);
        }
        Ok(arrays)
    }
}

/// For each cut of each game: 0 if White won, 1 for a draw, and 2 if Black won.
pub fn targets(games: &[OutcomeInput<'_>]) -> Vec<u32> {
    let mut targets = Vec::new();
    for game in games {
        let class = game.header.class_for(Side::White).unwrap_or(Header::NONE);
        targets.extend(iter::repeat_n(class, game.cuts.len()));
    }
    targets
}

/// The result, if the position is checkmate or stalemate.
fn terminal_result(turn: &Turn) -> Option<OutcomeProbabilities> {
    if turn.legal_moves > 0 {
        return None;
    }
    if !turn.to_chess()?.is_check() {
        return Some(DRAW);
    }
    match turn.side() {
        Side::White => Some(BLACK_WINS),
        Side::Black => Some(WHITE_WINS),
    }
}

fn probabilities(logits: [f32; RESULTS], inverse_temperature: f32) -> OutcomeProbabilities {
    let mut values = logits.map(|logit| inverse_temperature * logit);
    softmax(&mut values);
    values
}

/// The inverse temperature with the least log loss. That loss is convex, so its derivative is bisected.
fn fit_inverse_temperature(examples: &[([f32; RESULTS], u32)]) -> f32 {
    if examples.is_empty() {
        return 1.0;
    }
    let mut low = MIN_INVERSE_TEMPERATURE;
    let mut high = MAX_INVERSE_TEMPERATURE;
    for _ in 0..BISECTION_STEPS {
        let middle = low.midpoint(high);
        if log_loss_derivative(examples, middle) > 0.0 {
            high = middle;
        } else {
            low = middle;
        }
    }
    low
}

/// With respect to the inverse temperature. Examples whose result is unknown are left out.
fn log_loss_derivative(examples: &[([f32; RESULTS], u32)], inverse_temperature: f32) -> f64 {
    let mut sum = 0.0;
    for &(logits, target) in examples {
        if let Some(target_logit) = logits.get(target as usize) {
            let expected_logit = dot(&probabilities(logits, inverse_temperature), &logits);
            sum += f64::from(expected_logit - target_logit);
        }
    }
    sum
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn overconfident_logits_are_softened() {
        // Right twice as often as either wrong answer, which is what a lead of ln 2 says.
        let examples = [0, 0, 1, 2].map(|target| ([1.0, 0.0, 0.0], target));
        assert!((fit_inverse_temperature(&examples) - 2_f32.ln()).abs() < 1e-3);
    }
}
