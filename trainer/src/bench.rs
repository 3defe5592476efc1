//! Timing a network, and exporting one step of it for comparison with another implementation.

use std::{sync::Arc, time::Instant};

use anyhow::{Context, Result};
use chessprint_config::{self as config, Settings};
use chessprint_models::{Forward, ModelContext};
use chessprint_nn::{Gradients, Matrix, Recording, gpu::KernelProfile};
use chessprint_store::{Array, TensorFile};
use rayon::prelude::*;

use crate::{
    Batch, SingleWorker, Stager, Trainer,
    memory::Strategy,
    style::Style,
    task::{self, blank_assets},
};

/// The side of the square matrices whose product gives the processor's practical peak.
const SGEMM: usize = 2048;

/// One network and one batch.
pub struct Bench<'a> {
    /// The network, its optimiser and its seed.
    pub settings: &'a Settings,
    /// Taken again at each repeat.
    pub batch: &'a Batch,
    /// Where to compute.
    pub context: ModelContext,
}

/// The fastest of some repeats.
pub struct PartTiming {
    /// `sgemm`, `tower` or `step`.
    pub part: &'static str,
    /// Of wall time.
    pub seconds: f64,
    /// Counting the products with weights, forward and backward, and not counting recomputation. Only for style.
    pub gflops: Option<f64>,
    /// Whether the forward pass is done twice to save memory.
    pub recomputes: bool,
}

impl Bench<'_> {
    /// Times a matrix product on the CPU, the tower if there is one, and a whole training step.
    pub fn time(&self, repeats: usize, mut report: impl FnMut(PartTiming) -> Result<()>) -> Result<()> {
        let mut time = |part, products: usize, recomputes, work: &mut dyn FnMut() -> Result<()>| {
            let mut seconds = f64::INFINITY;
            for _ in 0..repeats {
                let began = Instant::now();
                work()?;
                self.context.backend.synchronise()?;
                seconds = seconds.min(began.elapsed().as_secs_f64());
            }
            report(PartTiming {
                part,
                seconds,
                gflops: (products > 0).then(|| 2e-9 * products as f64 / seconds),
                recomputes,
            })
        };
        let values = vec![0.5; SGEMM * SGEMM];
        time("sgemm", SGEMM.pow(3), false, &mut || {
            std::hint::black_box(Matrix::new(&values, SGEMM).times(Matrix::new(&values, SGEMM)));
            Ok(())
        })?;

        let (mut products, mut recomputes) = (0, false);
        if self.settings.task == config::Task::Style {
            let task = Arc::new(Style::new(self.settings, self.context)?);
            let (model, stager) = (&task.model, Stager::new(task.clone(), self.settings));
            let (cost, strategy) = (
                model.network.cost(),
                Strategy::new(model, &stager.stage(self.batch)?.passes, self.settings),
            );
            let moves: usize = self.batch.shards.iter().map(|windows| windows.turns().len()).sum();
            let towers = stager.passes(self.batch).map(|shards| model.network.clone().stage_tower(shards));
            if let Some(towers) = towers.collect::<Result<Option<Vec<_>>>>()? {
                let tower = |forward: &Forward| {
                    let recording = Recording::new(self.context.backend);
                    let boards = forward(recording.tape())?;
                    recording.backward(
                        &boards,
                        &boards.to_tensor()?,
                        &mut Gradients::zeros(&model.parameters)?,
                    )
                };
                let mut waves = || match self.context.backend.gpu() {
                    Some(_) => towers.iter().try_for_each(tower),
                    None => {
                        towers.chunks(strategy.width).try_for_each(|wave| wave.par_iter().try_for_each(tower))
                    }
                };
                time("tower", 3 * moves * cost.tower_products, false, &mut waves)?;
            }
            (products, recomputes) = (3 * moves * cost.products, strategy.recomputes);
        }

        let mut trainer = Trainer::new(self.settings, &blank_assets, self.context)?;
        let staged = trainer.stager().stage(self.batch)?;
        time("step", products, recomputes, &mut || {
            trainer.step(&staged, std::iter::empty(), &mut SingleWorker).map(drop)
        })
    }

    /// What one training step launches on a GPU. Of so many steps after the first, it is the fastest.
    pub fn profile(&self, repeats: usize) -> Result<Vec<KernelProfile>> {
        let gpu = self.context.backend.gpu().context("only a GPU launches kernels")?;
        let mut trainer = Trainer::new(self.settings, &blank_assets, self.context)?;
        let staged = trainer.stager().stage(self.batch)?;
        let mut step = || trainer.step(&staged, std::iter::empty(), &mut SingleWorker).map(drop);
        // The first step also loads kernels and fills the memory pool.
        step()?;
        let profiles = (0..repeats).map(|_| gpu.profile(&mut step)).collect::<Result<Vec<_>>>()?;
        let seconds =
            |profile: &[KernelProfile]| profile.iter().filter_map(|kernel| kernel.seconds).sum::<f64>();
        Ok(profiles.into_iter().min_by(|a, b| seconds(a).total_cmp(&seconds(b))).unwrap_or_default())
    }

    /// A safetensors file of the first weights, the batch, and the outputs, loss and gradients that they give.
    pub fn export(&self) -> Result<Vec<u8>> {
        let task = task::open(self.settings, &blank_assets, self.context)?;
        let staged = Stager::new(task.clone(), self.settings).stage(self.batch)?;
        let output = task.learn(&staged, &mut SingleWorker)?;
        let mut arrays = task.parameters().save()?;
        for parameter in task.parameters().all() {
            let gradient =
                Array { shape: parameter.tensor().dims().into(), values: output.gradients.of(parameter)? };
            arrays.insert(format!("gradient.{}", parameter.name()), gradient);
        }
        arrays.insert("loss".into(), Array::vector(vec![output.figures(self.context.backend)?.loss]));
        arrays.extend(task.exhibits(&self.batch.shards, &staged)?);
        TensorFile { info: self.settings.to_toml()?, arrays }.encode()
    }
}
