//! What the state machine asks its owner to do.

use chessprint_proto::v1::StepReport;

/// They are carried out in order.
#[derive(Debug, PartialEq)]
pub enum Effect {
    /// Cut the metrics log back to the step from which a team continues.
    Resume(ResumePoint),
    /// Add a step to the metrics log.
    Append(StepReport),
    /// Tell the operator what has become of a worker.
    Announce { name: String, change: MemberChange },
    /// Tell the operator that NCCL has been given up for gRPC.
    AnnounceNcclFailure,
    /// End a worker's stream. A supervisor replaces one that is unresponsive.
    Dismiss { id: u64, name: String, is_unresponsive: bool },
}

/// Where a new team starts.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ResumePoint {
    /// The last step that has been taken.
    pub step: u64,
    /// How many workers train from there. It is 0 if the team only saves a checkpoint.
    pub workers: usize,
    /// Otherwise the state comes from a worker.
    pub is_from_checkpoint: bool,
}

/// How a worker's admission began or ended.
#[derive(Debug, PartialEq)]
pub enum MemberChange {
    Admitted,
    /// It asked to go.
    Left,
    /// Its stream ended without a word.
    Gone,
    Silent,
    /// It sends heartbeats, and does not halt when asked to.
    Hung,
    /// It is a spare again, for this reason.
    Suspended(String),
}
