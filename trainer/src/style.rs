//! The style task: vectors that tell players apart, by GE2E.

use std::{collections::BTreeMap, sync::Mutex};

use anyhow::Result;
use candle_core::Tensor;
use chessprint_config::Settings;
use chessprint_games::Windows;
use chessprint_models::{Forward, LossModule, ModelContext, PostTrainingFit, StyleModel};
use chessprint_nn::{Gradients, ModuleLoss, Parameter, Parameters, Recording, Tape, Value, ge2e};
use chessprint_store::{Array, Seed};
use chessprint_telemetry::phase;
use rayon::prelude::*;

use crate::{
    exchange::Exchange,
    memory::Strategy,
    task::{Batch, Figures, Pass, Staged, StepOutput, Task},
    tree::Summation,
};

pub struct Style {
    pub model: StyleModel,
    /// In place of GE2E.
    custom_loss: Option<LossModule>,
    settings: Settings,
}

/// The loss of a whole step, with its gradients.
struct BatchLoss {
    /// The loss and the accuracy.
    figures: Tensor,
    grad_embeddings: Tensor,
    /// For the loss's own parameters.
    grad_parameters: Vec<(Parameter, Tensor)>,
}

/// A pass that has gone forward, and is ready to go backward.
struct RecordedPass {
    recording: Recording,
    embeddings: Value,
}

impl Style {
    pub fn new(settings: &Settings, context: ModelContext) -> Result<Self> {
        let mut model = StyleModel::new(&settings.model.style_config(), Seed(settings.train.seed), context)?;
        let custom_loss = match settings.loss.custom.as_str() {
            "" => None,
            name => {
                Some(LossModule::new(name, model.embedding(), &mut model.parameters, context.extensions)?)
            }
        };
        Ok(Self { model, custom_loss, settings: settings.clone() })
    }

    /// Side by side on the CPU, and one after another on a GPU.
    fn each<T: Send>(
        &self,
        passes: &[Pass],
        work: impl Fn(&Pass) -> Result<T> + Send + Sync,
    ) -> Result<Vec<T>> {
        match self.parameters().backend().gpu() {
            Some(_) => passes.iter().map(work).collect(),
            None => passes.par_iter().map(work).collect(),
        }
    }

    /// Keeps nothing for a backward pass.
    fn embed(&self, passes: &[Pass]) -> Result<Tensor> {
        let backend = self.parameters().backend();
        backend.concatenate(
            &self.each(passes, |pass| (pass.forward)(&Tape::forward_only(backend))?.to_tensor())?,
        )
    }

    fn record(&self, pass: &Pass) -> Result<RecordedPass> {
        let recording = Recording::new(self.parameters().backend());
        let embeddings = (pass.forward)(recording.tape())?;
        Ok(RecordedPass { recording, embeddings })
    }

    /// This worker's embeddings, and unless the strategy is to recompute them, each pass's record.
    fn forward(&self, passes: &[Pass], strategy: Strategy) -> Result<(Tensor, Vec<RecordedPass>)> {
        if strategy.recomputes {
            return Ok((self.embed(passes)?, Vec::new()));
        }
        let recorded = self.each(passes, |pass| self.record(pass))?;
        let embeddings =
            recorded.iter().map(|pass| pass.embeddings.to_tensor()).collect::<Result<Vec<_>>>()?;
        Ok((self.parameters().backend().concatenate(&embeddings)?, recorded))
    }

    /// Of all the step's embeddings, (games x players, width).
    fn loss(&self, all: &Tensor, players: usize) -> Result<BatchLoss> {
        let backend = self.parameters().backend();
        let scale = self.model.scale();
        let ge2e = ge2e::loss(all, players, scale.tensor(), self.settings.loss.reduction, backend)?;
        let Some(custom_loss) = &self.custom_loss else {
            let grad_parameters = vec![(scale.clone(), ge2e.grad_scale)];
            return Ok(BatchLoss {
                figures: ge2e.figures,
                grad_embeddings: ge2e.grad_embeddings,
                grad_parameters,
            });
        };
        // The accuracy is GE2E's whatever the loss, so that runs can be compared.
        let accuracy = ge2e.figures.narrow(0, 1, 1)?;
        let ModuleLoss { loss, grad_input, grad_parameters } = custom_loss.evaluate(all, players)?;
        Ok(BatchLoss {
            figures: Tensor::cat(&[loss, accuracy], 0)?,
            grad_embeddings: grad_input,
            grad_parameters,
        })
    }
}

impl Task for Style {
    fn parameters(&self) -> &Parameters {
        &self.model.parameters
    }

    fn stage(&self, shards: &[Windows], noise: Option<&[Seed]>) -> Result<Forward> {
        self.model.network.clone().stage(shards, noise)
    }

    fn learn(&self, staged: &Staged, exchange: &mut dyn Exchange) -> Result<StepOutput> {
        let Staged { share, passes } = staged;
        let backend = self.parameters().backend();
        let strategy = Strategy::new(&self.model, passes, &self.settings);
        let (embeddings, recorded) = phase!("forward", self.forward(passes, strategy))?;

        // The loss is over the whole batch, so every worker computes it from everyone's embeddings.
        let all = phase!("exchange", exchange.gather(embeddings, share, backend))?;
        let loss = phase!("loss", self.loss(&all, share.players))?;

        let recorded: Vec<_> = recorded.into_iter().map(|pass| Mutex::new(Some(pass))).collect();
        let add_pass = |index: usize, gradients: &mut Gradients| {
            let first_game = share.games.start + passes[..index].iter().map(|pass| pass.games).sum::<usize>();
            // Every worker has the gradients of the loss's own parameters, which must count once.
            if first_game == 0 {
                for (parameter, gradient) in &loss.grad_parameters {
                    gradients.add(parameter, gradient)?;
                }
            }
            let kept = recorded.get(index).and_then(|pass| pass.lock().ok()?.take());
            let RecordedPass { recording, embeddings } = match kept {
                Some(pass) => pass,
                None => self.record(&passes[index])?,
            };
            let grad_embeddings = loss.grad_embeddings.narrow(0, first_game, passes[index].games)?;
            recording.backward(&embeddings, &grad_embeddings, gradients)
        };
        let summation = Summation { staged, backend, width: strategy.width, team: exchange.gpu_team() };
        let own = phase!("backward", summation.own_sums(|| Gradients::zeros(self.parameters()), add_pass))?;
        let gradients = phase!("reduce", exchange.sum(own, share))?;
        Ok(StepOutput { gradients, figures: Some(loss.figures) })
    }

    fn assess(&self, Staged { share, passes }: &Staged, exchange: &mut dyn Exchange) -> Result<Figures> {
        let backend = self.parameters().backend();
        let all = exchange.gather(self.embed(passes)?, share, backend)?;
        Figures::read(&self.loss(&all, share.players)?.figures, backend)
    }

    fn exhibits(&self, shards: &[Windows], staged: &Staged) -> Result<BTreeMap<String, Array>> {
        let embeddings = self.embed(&staged.passes)?;
        let embeddings =
            Array { shape: embeddings.dims().into(), values: self.parameters().backend().read(&embeddings)? };
        let mut arrays = BTreeMap::from([("embeddings".into(), embeddings)]);
        for (shard, windows) in shards.iter().enumerate() {
            let parts = self.model.inputs(windows)?;
            arrays.extend(parts.map(|(part, array)| (format!("shard.{shard}.{part}"), array)));
        }
        Ok(arrays)
    }

    fn finish(&self, batches: &mut dyn Iterator<Item = Result<Batch>>) -> Result<BTreeMap<String, Array>> {
        let mut fitting =
            PostTrainingFit::new(&self.model, &self.settings.whitening, &self.settings.calibration);
        for batch in batches {
            let Batch { share, shards } = batch?;
            fitting.add(&shards, share.is_for_calibration)?;
        }
        fitting.tensors()
    }
}
