//! The outcome task: who won, from the start of a game.

use std::collections::BTreeMap;

use anyhow::Result;
use chessprint_config::Settings;
use chessprint_games::Windows;
use chessprint_models::{
    Forward,
    outcome::{self, OutcomeInput, OutcomeModel, Vocabulary},
};
use chessprint_nn::{Backend, Parameters};
use chessprint_store::{Array, Asset, Seed};

use crate::task::{Assets, Batch, Staged, Task};

/// Neighbouring plies teach much the same, so a step takes one in so many. It is odd, so that both sides are to move.
const STRIDE: usize = 5;
/// About the plies that a game then gives.
const CUTS: f32 = 16.0;

pub struct Outcome(OutcomeModel);

impl Outcome {
    pub fn new(settings: &Settings, assets: Assets<'_>, backend: Backend) -> Result<Self> {
        let has_names = settings.model.outcome.network.reads_names();
        let vocabulary = has_names.then(|| Vocabulary::decode(&assets(Asset::Vocabulary)?)).transpose()?;
        OutcomeModel::new(
            &settings.model.outcome_config(),
            vocabulary.unwrap_or_default(),
            Seed(settings.train.seed),
            backend,
        )
        .map(Self)
    }

    fn cases<'a>(&self, shards: &'a [Windows], noise: Option<&[Seed]>) -> Vec<OutcomeInput<'a>> {
        let mut cases = Vec::new();
        for (shard, windows) in shards.iter().enumerate() {
            for (index, (plies, &header)) in (0..).zip(windows.iter().zip(windows.headers())) {
                let noise = noise.map(|seeds| seeds[shard].at(index));
                let first = match self.0.fixed_plies() {
                    Some(_) => plies.len().saturating_sub(1),
                    None => {
                        (noise.map_or(header.game.into(), |seed| seed.of("cuts").0) % STRIDE as u64) as usize
                    }
                };
                let cuts = (first.min(plies.len().saturating_sub(1))..plies.len()).step_by(STRIDE).collect();
                cases.push(OutcomeInput {
                    plies,
                    cuts,
                    header,
                    context: self.0.vocabulary.context_in_training(&header),
                    noise,
                });
            }
        }
        cases
    }
}

impl Task for Outcome {
    fn parameters(&self) -> &Parameters {
        &self.0.parameters
    }

    fn stage(&self, shards: &[Windows], noise: Option<&[Seed]>) -> Result<Forward> {
        let cases = self.cases(shards, noise);
        anyhow::ensure!(
            cases.iter().any(|case| !case.cuts.is_empty()),
            "the ingest service sent no position"
        );
        self.0.stage(&cases, if self.0.fixed_plies().is_some() { 1.0 } else { 1.0 / CUTS })
    }

    fn exhibits(&self, shards: &[Windows], _: &Staged) -> Result<BTreeMap<String, Array>> {
        let cases = self.cases(shards, None);
        let (logits, context) =
            (self.0.logits(&cases)?.concat(), cases.iter().flat_map(|case| case.context).collect());
        let rows = |values: Vec<f32>, width| Array { shape: vec![values.len() / width, width], values };
        Ok([("logits".into(), rows(logits, 3)), ("context".into(), rows(context, 4))].into())
    }

    fn finish(&self, batches: &mut dyn Iterator<Item = Result<Batch>>) -> Result<BTreeMap<String, Array>> {
        let mut held_out = Vec::new();
        for batch in batches {
            let shards = batch?.shards;
            let cases = self.cases(&shards, None);
            held_out.extend(self.0.logits(&cases)?.into_iter().zip(outcome::targets(&cases)));
        }
        self.0.finished(&held_out)
    }
}
