//! The outcome task: who won, from the start of a game.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use chessprint_config as config;
use chessprint_games::{Header, Windows};
use chessprint_models::{
    Forward,
    outcome::{self, OutcomeInput, OutcomeModel, Vocabulary},
};
use chessprint_nn::{Backend, Parameters};
use chessprint_store::{Array, Asset, Seed};

use super::{
    assets::AssetLoader,
    output::{BatchMetrics, StepOutput},
    per_example::PerExampleStep,
    task::Task,
};
use crate::{
    batch::{Batch, StagedBatch},
    exchange::Exchange,
};

/// Neighbouring plies teach much the same, so a step takes one in this many. It is odd, so that the side to move
/// alternates.
const CUT_STRIDE: usize = 5;
/// About how many cuts a game then has.
const TYPICAL_CUTS_PER_GAME: f32 = 16.0;
/// White wins, a draw, and Black wins.
const CLASSES: usize = 3;
/// The values in [`OutcomeInput::context`].
const CONTEXT_WIDTH: usize = 4;

pub struct OutcomeTask {
    model: OutcomeModel,
    step: PerExampleStep,
}

impl OutcomeTask {
    pub fn new(
        model: &config::Model,
        seed: Seed,
        assets: AssetLoader<'_>,
        backend: Backend,
        step: PerExampleStep,
    ) -> Result<Self> {
        let vocabulary = if model.outcome.network.reads_names() {
            Vocabulary::decode(&assets(Asset::Vocabulary)?)?
        } else {
            Vocabulary::default()
        };
        Ok(Self { model: OutcomeModel::new(&model.outcome_config(), vocabulary, seed, backend)?, step })
    }

    /// One for each game.
    fn inputs<'a>(&self, shards: &'a [Windows], noise: Option<&[Seed]>) -> Vec<OutcomeInput<'a>> {
        let mut inputs = Vec::new();
        for (shard, windows) in shards.iter().enumerate() {
            for (index, (plies, &header)) in windows.iter().zip(windows.headers()).enumerate() {
                let noise = noise.map(|seeds| seeds[shard].at(index as u64));
                let cuts = self.cuts(plies.len(), &header, noise);
                let context = self.model.vocabulary.context_in_training(&header);
                inputs.push(OutcomeInput { plies, cuts, header, context, noise });
            }
        }
        inputs
    }

    /// The plies at which a game is forecast. A network that reads a fixed number of plies gets only the last.
    fn cuts(&self, plies: usize, header: &Header, noise: Option<Seed>) -> Vec<usize> {
        let last = plies.saturating_sub(1);
        let first = if self.model.fixed_plies().is_some() {
            last
        } else {
            // Outside training, the game's row varies the offset in place of a random number.
            let offset = match noise {
                Some(seed) => seed.of("cuts").0,
                None => u64::from(header.game),
            };
            last.min((offset % CUT_STRIDE as u64) as usize)
        };
        (first..plies).step_by(CUT_STRIDE).collect()
    }
}

impl Task for OutcomeTask {
    fn parameters(&self) -> &Parameters {
        &self.model.parameters
    }

    fn stage(&self, _: &Batch, shards: &[Windows], noise: Option<&[Seed]>) -> Result<Forward> {
        let inputs = self.inputs(shards, noise);
        ensure!(inputs.iter().any(|input| !input.cuts.is_empty()), "the ingest service sent no position");
        let cut_weight = if self.model.fixed_plies().is_some() { 1.0 } else { 1.0 / TYPICAL_CUTS_PER_GAME };
        self.model.stage(&inputs, cut_weight)
    }

    fn forward_backward(&self, batch: &StagedBatch, exchange: &mut dyn Exchange) -> Result<StepOutput> {
        self.step.forward_backward(self.parameters(), batch, exchange)
    }

    fn validate(&self, batch: &StagedBatch, exchange: &mut dyn Exchange) -> Result<BatchMetrics> {
        self.step.validate(self.parameters(), batch, exchange)
    }

    fn export_tensors(&self, shards: &[Windows], _: &StagedBatch) -> Result<BTreeMap<String, Array>> {
        let inputs = self.inputs(shards, None);
        let logits = self.model.logits(&inputs)?.concat();
        let context = inputs.iter().flat_map(|input| input.context).collect();
        Ok(BTreeMap::from([
            ("logits".into(), matrix(logits, CLASSES)),
            ("context".into(), matrix(context, CONTEXT_WIDTH)),
        ]))
    }

    fn fit_after_training(
        &self,
        batches: &mut dyn Iterator<Item = Result<Batch>>,
    ) -> Result<BTreeMap<String, Array>> {
        let mut logits_and_targets = Vec::new();
        for batch in batches {
            let shards = batch?.shards;
            let inputs = self.inputs(&shards, None);
            let logits = self.model.logits(&inputs)?;
            logits_and_targets.extend(logits.into_iter().zip(outcome::targets(&inputs)));
        }
        self.model.finished(&logits_and_targets)
    }
}

fn matrix(values: Vec<f32>, columns: usize) -> Array {
    Array { shape: vec![values.len() / columns, columns], values }
}
