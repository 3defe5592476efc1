//! Refusing a model that cannot fit, before any of it is allocated.

use std::sync::LazyLock;

use anyhow::Result;
use chessprint_config::{OptimiserKind, Precision, Settings, misuse};
use chessprint_models::ModelContext;
use chessprint_nn::Backend;
use chessprint_proto::MAX_TRANSFER_BYTES;
use chessprint_telemetry::{bytes, counted, limits};

use crate::tasks::{self, blank_assets};

const ADVICE: &str = "choose a smaller --preset, or lower the sizes under `model.`";

/// What a process is in a run.
#[derive(Clone, Copy)]
pub enum Role {
    /// It holds a checkpoint while it writes it.
    Coordinator,
    /// It holds a copy of the weights and the optimiser's state, and then a checkpoint made of that.
    GpuWorker,
    /// It holds the same, and the originals too.
    CpuWorker,
}

impl Role {
    /// The least memory that it needs, in checkpoints.
    fn checkpoints_held(self) -> u64 {
        match self {
            Self::Coordinator => 1,
            Self::GpuWorker => 2,
            Self::CpuWorker => 3,
        }
    }
}

/// The optimiser's values for each weight.
pub fn moments_per_weight(optimiser: OptimiserKind) -> usize {
    match optimiser {
        OptimiserKind::AdamW => 2,
        OptimiserKind::Sgd => 1,
    }
}

/// Fails if the model's checkpoints are too large to send, or if a process in this role could not hold them.
pub fn check_fits(settings: &Settings, role: Role) -> Result<()> {
    check_fits_in(limits::memory_bytes(), settings, role)
}

fn check_fits_in(memory_bytes: u64, settings: &Settings, role: Role) -> Result<()> {
    let Some(weights) = count_weights(settings) else { return Ok(()) };
    let checkpoint_bytes =
        (weights * (1 + moments_per_weight(settings.optimiser.kind)) * size_of::<f32>()) as u64;
    let needed_bytes = role.checkpoints_held() * checkpoint_bytes;
    let weights = counted(weights, "weight");
    if needed_bytes > memory_bytes {
        misuse!(
            "the model has {weights}, which need at least {} of memory, and there is {}: {ADVICE}",
            bytes(needed_bytes),
            bytes(memory_bytes)
        );
    }
    if checkpoint_bytes > MAX_TRANSFER_BYTES {
        misuse!(
            "the model has {weights}, so a checkpoint has {}, and at most {} can be sent: {ADVICE}",
            bytes(checkpoint_bytes),
            bytes(MAX_TRANSFER_BYTES)
        );
    }
    Ok(())
}

/// Builds the network on a device that holds no values. `None` for one that needs a file or code of the user's.
fn count_weights(settings: &Settings) -> Option<usize> {
    static COUNTING: LazyLock<Option<Backend>> = LazyLock::new(|| Backend::counting(Precision::F32).ok());

    let mut settings = settings.clone();
    // The few weights that these add are left out.
    settings.model.moves.style.clear();
    settings.loss.custom.clear();
    let task = tasks::build(&settings, &blank_assets, ModelContext::built_in((*COUNTING)?)).ok()?;
    Some(task.parameters().value_count())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_count_is_the_real_networks() {
        for task in ["style", "moves", "outcome"] {
            let settings = Settings::from_toml(&format!("task = '{task}'")).unwrap();
            let real = tasks::build(&settings, &blank_assets, ModelContext::built_in(Backend::Cpu)).unwrap();
            assert_eq!(count_weights(&settings), Some(real.parameters().value_count()), "{task}");
        }
    }

    #[test]
    fn a_model_is_refused_for_the_memory_of_its_role_or_for_its_checkpoints() {
        // Its checkpoint has about 0.6 GB.
        let thesis = Settings::from_toml("preset = 'thesis-512'").unwrap();
        check_fits_in(1 << 30, &thesis, Role::Coordinator).unwrap();
        let refusal = check_fits_in(1 << 30, &thesis, Role::CpuWorker).unwrap_err().to_string();
        assert!(refusal.contains("and there is 1.00 GiB"), "{refusal}");

        let huge = "preset = 'thesis-512'\nmodel.thesis = { width = 4096, layers = 48, mlp = 16384 }";
        let refusal =
            check_fits_in(u64::MAX, &Settings::from_toml(huge).unwrap(), Role::GpuWorker).unwrap_err();
        assert!(refusal.to_string().contains("at most 16.00 GiB can be sent"), "{refusal}");
    }
}
