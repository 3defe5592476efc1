//! The messages to the thread that writes a run's folder.

use chessprint_proto::PayloadKind;
use chessprint_store::StepRecord;
use tokio::sync::oneshot;

use crate::machine::ResumePoint;

pub enum WriteRequest {
    /// Cut the metrics log back to the step from which a team continues.
    Resume(ResumePoint),
    /// Add a step to the metrics log.
    Append(StepRecord),
    Save(Upload),
    /// The last request.
    Close,
}

/// A checkpoint or the final model, from a worker.
pub struct Upload {
    pub kind: PayloadKind,
    pub step: u64,
    pub bytes: Vec<u8>,
    /// Told when the file is written, and dropped if it cannot be.
    pub written: oneshot::Sender<()>,
    /// Of the worker's call.
    pub span: tracing::Span,
}
