//! Timing a network, and exporting one step of it for comparison with another implementation.

use std::time::Instant;

use anyhow::Result;
use candle_core::{Device, Tensor};
use chessprint_models::{Kernels, Matrix, Tape, to_array};
use chessprint_store::{Array, Seed, Settings, TensorFile};
use rayon::prelude::*;

use crate::{Batch, Trainer, memory::Strategy, style::Style, task::Task};

/// The side of the square matrices whose product gives the processor's practical peak.
const SGEMM: usize = 2048;

/// One network and one batch.
pub struct Bench<'a> {
    /// The network, its optimiser and its seed.
    pub settings: &'a Settings,
    /// Taken again at each repeat.
    pub batch: &'a Batch,
    /// Where to compute.
    pub device: &'a Device,
    /// In which form.
    pub kernels: Kernels,
}

/// The fastest of some repeats.
pub struct Timing {
    /// `sgemm`, `tower` or `step`.
    pub part: &'static str,
    /// Of wall time.
    pub seconds: f64,
    /// Counting the products with weights, forward and backward, and not counting recomputation.
    pub gflops: f64,
    /// Whether the forward pass is done twice to save memory.
    pub recomputes: bool,
}

impl Bench<'_> {
    /// Times a matrix product on the CPU, the tower if there is one, and a whole training step.
    pub fn time(&self, repeats: usize, mut report: impl FnMut(Timing) -> Result<()>) -> Result<()> {
        let mut time = |part, products: usize, recomputes, work: &mut dyn FnMut() -> Result<()>| {
            let mut seconds = f64::INFINITY;
            for _ in 0..repeats {
                let began = Instant::now();
                work()?;
                self.device.synchronize()?;
                seconds = seconds.min(began.elapsed().as_secs_f64());
            }
            report(Timing { part, seconds, gflops: 2e-9 * products as f64 / seconds, recomputes })
        };
        let values = vec![0.5; SGEMM * SGEMM];
        time("sgemm", SGEMM.pow(3), false, &mut || {
            std::hint::black_box(Matrix::new(&values, SGEMM).times(Matrix::new(&values, SGEMM)));
            Ok(())
        })?;

        let model = Style::new(self.settings, self.device, self.kernels)?.model;
        let (cost, strategy) = (model.network.cost(), Strategy::for_batch(&model, self.batch, self.settings));
        let moves: usize = self.batch.shards.iter().map(|windows| windows.turns().len()).sum();
        let tower = |windows| {
            let mut tape = Tape::recording(self.kernels);
            let Some(boards) = model.network.tower(&mut tape, windows).transpose()? else { return Ok(()) };
            tape.backward(&boards, &boards.detached(), &model.parameters)
                .map(drop)
                .map_err(anyhow::Error::from)
        };
        if cost.tower_products > 0 {
            let mut waves = || {
                self.batch
                    .shards
                    .chunks(strategy.width)
                    .try_for_each(|shards| shards.par_iter().try_for_each(tower))
            };
            time("tower", 3 * moves * cost.tower_products, false, &mut waves)?;
        }
        drop(model);

        let mut trainer = Trainer::new(self.settings, self.device, self.kernels)?;
        time("step", 3 * moves * cost.products, strategy.recomputes, &mut || {
            trainer.step(self.batch).map(drop)
        })
    }

    /// A safetensors file of the first weights, the batch, and the embeddings, loss and gradients that they give.
    pub fn export(&self) -> Result<Vec<u8>> {
        let (task, noise) = (Style::new(self.settings, self.device, self.kernels)?, Seed(0));
        let mut arrays = task.model.save()?;
        let lesson = task.learn(self.batch, noise)?;
        for (parameter, gradient) in task.parameters().all().iter().zip(&lesson.gradients.0) {
            arrays.insert(format!("gradient.{}", parameter.name), to_array(gradient)?);
        }
        let vector = |values: Vec<f32>| Array { shape: vec![values.len()], values };
        let mut embeddings = Vec::new();
        for (shard, windows) in self.batch.shards.iter().enumerate() {
            let embedded = task.model.network.embed(
                &mut Tape::forward_only(self.kernels),
                windows,
                Some(noise.at(shard as u64)),
            )?;
            embeddings.push(embedded.detached());
            arrays.extend([
                (format!("shard.{shard}.inputs"), task.model.network.inputs(windows)),
                (
                    format!("shard.{shard}.numbers"),
                    vector(windows.turns().iter().map(|turn| turn.number.into()).collect()),
                ),
                (
                    format!("shard.{shard}.lengths"),
                    vector(windows.lengths().iter().map(|&length| length as f32).collect()),
                ),
            ]);
        }
        arrays.extend([
            ("embeddings".into(), to_array(&Tensor::cat(&embeddings, 0)?)?),
            ("loss".into(), vector(vec![lesson.loss])),
        ]);
        TensorFile { info: self.settings.to_toml()?, arrays }.encode()
    }
}
