//! Forecasting how a game will end.

mod compact;
mod features;
mod paper;
mod vocabulary;

use std::{collections::BTreeMap, sync::Arc};

use anyhow::{Context, Result};
use chessprint_config::{self as config, OutcomeConfig, OutcomeNetwork};
use chessprint_games::{Header, Side, Turn};
use chessprint_nn::{
    Backend, BatchSizes, CrossEntropy, IndexBuffer, Parameters, Segments,
    simd::{dot, softmax},
};
use chessprint_store::{Array, SavedModel, Seed};
use shakmaty::Position;

pub use self::vocabulary::Vocabulary;
use self::{compact::Compact, paper::Paper};
use crate::Forward;

const SHARPNESS: &str = "calibration.sharpness";

/// The chances that White wins, of a draw, and that Black wins.
pub type OutcomeProbabilities = [f32; 3];

/// A game, and where it is to be forecast.
#[derive(Clone)]
pub struct OutcomeInput<'a> {
    /// Both sides' plies from the start.
    pub plies: &'a [Turn],
    /// Numbers of plies played, each below the length of `plies`. A forecast looks at nothing after its cut.
    pub cuts: Vec<usize>,
    /// For the ratings, and in training the result.
    pub header: Header,
    /// From the model's [`Vocabulary`].
    pub context: [f32; 4],
    /// In training, seeds the dropout.
    pub noise: Option<Seed>,
}

/// Whether a backward pass will follow.
fn is_training(cases: &[OutcomeInput<'_>]) -> bool {
    cases.iter().any(|case| case.noise.is_some())
}

trait Network: Send + Sync {
    /// Readies a pass that gives three logits for each cut of each case.
    fn stage(self: Arc<Self>, cases: &[OutcomeInput<'_>]) -> Result<Forward>;
}

/// A network from the start of a game to the chances of each result.
pub struct OutcomeModel {
    /// The network's.
    pub parameters: Parameters,
    /// The steps that its file says it was trained for.
    pub step: u64,
    /// Empty unless the network is the paper's fusion.
    pub vocabulary: Vocabulary,
    network: Arc<dyn Network>,
    /// The factor of the logits that calibrates them.
    sharpness: f32,
    settings: config::Outcome,
}

impl OutcomeModel {
    /// Untrained.
    pub fn new(model: &OutcomeConfig, vocabulary: Vocabulary, seed: Seed, backend: Backend) -> Result<Self> {
        let mut parameters = Parameters::new(seed, backend);
        let network: Arc<dyn Network> = match model.outcome.network {
            OutcomeNetwork::Compact => Arc::new(Compact::new(&mut parameters, model)?),
            OutcomeNetwork::Content | OutcomeNetwork::Fusion => {
                Arc::new(Paper::new(&mut parameters, &model.outcome)?)
            }
        };
        Ok(Self { parameters, step: 0, vocabulary, network, sharpness: 1.0, settings: model.outcome.clone() })
    }

    /// From the bytes of a model file, which messages call `name`. A checkpoint is not calibrated, and has no vocabulary.
    pub fn decode(bytes: &[u8], name: &str, backend: Backend) -> Result<Self> {
        let SavedModel { info, mut arrays } = SavedModel::decode(bytes, name)?;
        let model = Self::new(
            info.outcome(name)?,
            Vocabulary::load(&mut arrays).unwrap_or_default(),
            Seed(0),
            backend,
        )?;
        model.parameters.load(&mut arrays).with_context(|| format!("{name} is damaged"))?;
        let sharpness = arrays.get(SHARPNESS).and_then(|array| array.values.first().copied());
        Ok(Self { step: info.step, sharpness: sharpness.unwrap_or(1.0), ..model })
    }

    /// The plies that the paper's networks cut or pad every game to.
    pub fn fixed_plies(&self) -> Option<usize> {
        match self.settings.network {
            OutcomeNetwork::Compact => None,
            OutcomeNetwork::Content | OutcomeNetwork::Fusion => Some(self.settings.plies),
        }
    }

    /// Readies a pass that gives the [sums](Forward) of the results, with each cut's loss at `weight`.
    pub fn stage(&self, cases: &[OutcomeInput<'_>], weight: f32) -> Result<Forward> {
        let logits = self.network.clone().stage(cases)?;
        let backend = self.parameters.backend();
        let targets = IndexBuffer::new(targets(cases), backend)?;
        let classes = Segments::new(vec![3; targets.len()], backend)?;
        let loss = CrossEntropy { classes, targets, weight, is_counted: true };
        Ok(Box::new(move |tape| logits(tape)?.cross_entropy(&loss)))
    }

    /// For each cut of each case, before calibration. After this the weights must not change.
    pub fn logits(&self, cases: &[OutcomeInput<'_>]) -> Result<Vec<[f32; 3]>> {
        // The paper's networks take much memory for each cut, and ours gains by having a game's cuts together.
        let most = if self.fixed_plies().is_some() { 1 } else { usize::MAX };
        let pieces = cases
            .iter()
            .flat_map(|case| case.cuts.chunks(most).map(|cuts| OutcomeInput { cuts: cuts.into(), ..*case }));
        let backend = self.parameters.backend();
        backend.in_batches(&pieces.collect::<Vec<_>>(), BatchSizes { cpu: 32, gpu: 512 }, |cases| {
            Ok(backend.infer(self.network.clone().stage(cases)?)?.as_chunks().0.into())
        })
    }

    /// For each cut of each case. Our own network leaves mate and stalemate to the rules.
    pub fn forecast(&self, cases: &[OutcomeInput<'_>]) -> Result<Vec<OutcomeProbabilities>> {
        let turns = cases.iter().flat_map(|case| case.cuts.iter().map(|&cut| &case.plies[cut]));
        let chances = |(logits, turn): ([f32; 3], &Turn)| {
            let mut chances = logits.map(|logit| self.sharpness * logit);
            softmax(&mut chances);
            match (turn.legal_moves == 0 && self.fixed_plies().is_none()).then(|| turn.to_chess()).flatten() {
                Some(position) if !position.is_check() => [0.0, 1.0, 0.0],
                Some(_) if turn.side() == Side::White => [0.0, 0.0, 1.0],
                Some(_) => [1.0, 0.0, 0.0],
                None => chances,
            }
        };
        Ok(self.logits(cases)?.into_iter().zip(turns).map(chances).collect())
    }

    /// The finished model's tensors, calibrated on some held-out logits with their [`targets`].
    pub fn finished(&self, held_out: &[([f32; 3], u32)]) -> Result<BTreeMap<String, Array>> {
        let mut arrays = self.parameters.save()?;
        arrays.insert(SHARPNESS.into(), Array::vector(vec![best_sharpness(held_out)]));
        arrays.extend(self.vocabulary.save().into_iter().filter(|_| self.settings.network.reads_names()));
        Ok(arrays)
    }
}

/// For each cut of each case: 0 if White won, 1 for a draw, and 2 if Black won.
pub fn targets(cases: &[OutcomeInput<'_>]) -> Vec<u32> {
    cases
        .iter()
        .flat_map(|case| vec![case.header.class_for(Side::White).unwrap_or(Header::NONE); case.cuts.len()])
        .collect()
}

/// The factor of the logits, from a half to two, with the least log loss. That loss is convex, so its slope is bisected.
fn best_sharpness(examples: &[([f32; 3], u32)]) -> f32 {
    let slope = |sharpness: f32| {
        let of_example = |(logits, target): &([f32; 3], u32)| {
            let mut chances = logits.map(|logit| sharpness * logit);
            softmax(&mut chances);
            Some(f64::from(dot(&chances, logits) - logits.get(*target as usize)?))
        };
        examples.iter().filter_map(of_example).sum::<f64>()
    };
    let halve = |[low, high]: [f32; 2], _| {
        if slope(low.midpoint(high)) > 0.0 { [low, low.midpoint(high)] } else { [low.midpoint(high), high] }
    };
    if examples.is_empty() { 1.0 } else { (0..12).fold([0.5, 2.0], halve)[0] }
}

#[cfg(test)]
mod tests {
    #[test]
    fn logits_that_are_too_sure_are_softened() {
        // Right twice as often as either wrong answer, which is what a lead of ln 2 says.
        let examples = [0, 0, 1, 2].map(|target| ([1.0, 0.0, 0.0], target));
        assert!((super::best_sharpness(&examples) - 2_f32.ln()).abs() < 1e-3);
    }
}
