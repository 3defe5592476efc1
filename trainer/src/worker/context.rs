//! What a running worker keeps from one generation to the next.

use std::sync::Arc;

use chessprint_config::Runtime;
use chessprint_models::ModelContext;
use chessprint_proto::Transport;
use chessprint_telemetry::Throttle;
use tokio::runtime::Handle;

use super::{replicas::IngestReplicas, status::StatusPublisher};
use crate::{exchange::Mailbox, trainer::Trainer};

/// Ends the process.
pub type ExitHook = Arc<dyn Fn() + Send + Sync>;

pub struct WorkerContext {
    pub tokio: Handle,
    pub transport: Transport,
    pub model_context: ModelContext,
    /// This worker's own settings, which override most of the run's.
    pub runtime_settings: Runtime,
    /// For when NCCL hangs.
    pub exit_hook: Option<ExitHook>,
    pub mailbox: Arc<Mailbox>,
    pub replicas: Arc<IngestReplicas>,
    pub status: StatusPublisher,
    pub warnings: Throttle,
}

impl WorkerContext {
    /// Drops the weights that the worker holds, and tells the coordinator so.
    pub fn discard_trainer(&self, trainer: &mut Option<Trainer>) {
        *trainer = None;
        self.status.clear_state();
    }
}
