//! Timing a network, and exporting one step of it for comparison with another implementation.

use std::{sync::Arc, time::Instant};

use anyhow::{Context, Result};
use chessprint_config::{self as config, Settings};
use chessprint_models::{Forward, ModelContext};
use chessprint_nn::{Gradients, Matrix, Parameters, Recording, gpu::KernelProfile};
use chessprint_store::{Array, TensorFile};
use rayon::prelude::*;

use crate::{
    batch::{Batch, StagedBatch, count_moves},
    exchange::SingleWorker,
    stager::Stager,
    tasks::{self, StyleTask, blank_assets},
    trainer::Trainer,
};

/// The side of the square matrices whose product gives the processor's practical peak.
const SGEMM_SIDE: usize = 2048;
/// A product in the forward pass has two more in the backward pass: for the input's gradient and the weight's.
const PRODUCTS_WITH_BACKWARD: usize = 3;
/// A product is a multiplication and an addition.
const GFLOP_PER_PRODUCT: f64 = 2e-9;

/// One network and one batch.
pub struct Bench<'a> {
    /// The network, its optimiser and its seed.
    pub settings: &'a Settings,
    /// Used again at each repeat.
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

/// What is known of a part's work before it is timed.
#[derive(Default)]
struct Workload {
    /// Multiplications by a weight, or 0 if they are not counted.
    products: usize,
    recomputes: bool,
}

impl Bench<'_> {
    /// Times a matrix product on the CPU, the tower if there is one, and a whole training step.
    pub fn time(&self, repeats: usize, mut report: impl FnMut(PartTiming) -> Result<()>) -> Result<()> {
        report(self.time_sgemm(repeats)?)?;
        let step_workload = match self.settings.task {
            config::Task::Style => self.time_style_tower(repeats, &mut report)?,
            config::Task::Moves | config::Task::Outcome => Workload::default(),
        };
        let (mut trainer, batch) = self.trainer_and_batch()?;
        report(self.time_part("step", step_workload, repeats, || step_alone(&mut trainer, &batch))?)
    }

    /// What one training step launches on a GPU: the fastest of `repeats` steps after the first.
    pub fn profile(&self, repeats: usize) -> Result<Vec<KernelProfile>> {
        let gpu = self.context.backend.gpu().context("only a GPU launches kernels")?;
        let (mut trainer, batch) = self.trainer_and_batch()?;
        let mut step = || step_alone(&mut trainer, &batch);
        // The first step also loads kernels and fills the memory pool.
        step()?;
        let profiles = (0..repeats).map(|_| gpu.profile(&mut step)).collect::<Result<Vec<_>>>()?;
        let fastest = profiles.into_iter().min_by(|a, b| total_seconds(a).total_cmp(&total_seconds(b)));
        Ok(fastest.unwrap_or_default())
    }

    /// A safetensors file of the initial weights, the batch, and the outputs, loss and gradients that they give.
    pub fn export(&self) -> Result<Vec<u8>> {
        let task = tasks::build(self.settings, &blank_assets, self.context)?;
        let staged = Stager::new(task.clone(), self.settings).stage(self.batch)?;
        let output = task.forward_backward(&staged, &mut SingleWorker)?;

        let mut arrays = task.parameters().save()?;
        for parameter in task.parameters().all() {
            let gradient =
                Array { shape: parameter.tensor().dims().into(), values: output.gradients.of(parameter)? };
            arrays.insert(format!("gradient.{}", parameter.name()), gradient);
        }
        let loss = output.read_metrics(self.context.backend)?.loss;
        arrays.insert("loss".into(), Array::vector(vec![loss]));
        arrays.extend(task.export_tensors(&self.batch.shards, &staged)?);
        TensorFile { info: self.settings.to_toml()?, arrays }.encode()
    }

    fn trainer_and_batch(&self) -> Result<(Trainer, StagedBatch)> {
        let trainer = Trainer::new(self.settings, &blank_assets, self.context)?;
        let batch = trainer.stager().stage(self.batch)?;
        Ok((trainer, batch))
    }

    fn time_sgemm(&self, repeats: usize) -> Result<PartTiming> {
        let values = vec![0.5; SGEMM_SIDE * SGEMM_SIDE];
        let workload = Workload { products: SGEMM_SIDE.pow(3), recomputes: false };
        self.time_part("sgemm", workload, repeats, || {
            std::hint::black_box(Matrix::new(&values, SGEMM_SIDE).times(Matrix::new(&values, SGEMM_SIDE)));
            Ok(())
        })
    }

    /// Reports the time of the style network's tower, if it has one. Returns the workload of a whole step.
    fn time_style_tower(
        &self,
        repeats: usize,
        report: &mut impl FnMut(PartTiming) -> Result<()>,
    ) -> Result<Workload> {
        let task = Arc::new(StyleTask::new(self.settings, self.context)?);
        let network = &task.model.network;
        let stager = Stager::new(task.clone(), self.settings);
        let plan = task.memory_plan(&stager.stage(self.batch)?.passes)?;
        let cost = network.cost();
        let moves = count_moves(&self.batch.shards);

        let towers = stager.split_into_passes(self.batch).map(|shards| network.clone().stage_tower(shards));
        if let Some(towers) = towers.collect::<Result<Option<Vec<_>>>>()? {
            let products = PRODUCTS_WITH_BACKWARD * moves * cost.tower_products;
            let work = || run_towers(&towers, &task.model.parameters, plan.max_parallel_passes);
            report(self.time_part("tower", Workload { products, recomputes: false }, repeats, work)?)?;
        }
        Ok(Workload { products: PRODUCTS_WITH_BACKWARD * moves * cost.products, recomputes: plan.recomputes })
    }

    fn time_part(
        &self,
        part: &'static str,
        Workload { products, recomputes }: Workload,
        repeats: usize,
        mut work: impl FnMut() -> Result<()>,
    ) -> Result<PartTiming> {
        let mut seconds = f64::INFINITY;
        for _ in 0..repeats {
            let began = Instant::now();
            work()?;
            self.context.backend.synchronise()?;
            seconds = seconds.min(began.elapsed().as_secs_f64());
        }
        let gflops = (products > 0).then(|| GFLOP_PER_PRODUCT * products as f64 / seconds);
        Ok(PartTiming { part, seconds, gflops, recomputes })
    }
}

/// A training step with no validation and no other workers.
fn step_alone(trainer: &mut Trainer, batch: &StagedBatch) -> Result<()> {
    trainer.step(batch, std::iter::empty(), &mut SingleWorker)?;
    Ok(())
}

/// Runs each pass of the tower forward and backward, with as many at once as a training step has.
fn run_towers(towers: &[Forward], parameters: &Parameters, max_parallel_passes: usize) -> Result<()> {
    if parameters.backend().gpu().is_some() {
        for tower in towers {
            run_tower(tower, parameters)?;
        }
    } else {
        for group in towers.chunks(max_parallel_passes) {
            group.par_iter().try_for_each(|tower| run_tower(tower, parameters))?;
        }
    }
    Ok(())
}

fn run_tower(forward: &Forward, parameters: &Parameters) -> Result<()> {
    let recording = Recording::new(parameters.backend());
    let boards = forward(recording.tape())?;
    // Any tensor of the output's shape will do for its gradient.
    recording.backward(&boards, &boards.to_tensor()?, &mut Gradients::zeros(parameters)?)
}

fn total_seconds(profile: &[KernelProfile]) -> f64 {
    profile.iter().filter_map(|kernel| kernel.seconds).sum()
}
