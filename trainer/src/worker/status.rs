//! What a worker tells the coordinator about itself. The training thread writes it, and the heartbeat sends it.

use chessprint_proto::v1::{self, Activity, State, StepReport};
use chessprint_telemetry::phases::PhaseAverages;
use tokio::sync::watch;

#[derive(Default)]
pub struct LocalStatus {
    /// The message to send, without its records.
    pub message: v1::WorkerStatus,
    /// The steps since the last checkpoint, which a restarted coordinator may lack.
    pub records: Vec<StepReport>,
}

/// Changes the worker's [`LocalStatus`], which is then sent to the coordinator.
#[derive(Clone, Default)]
pub struct StatusPublisher {
    sender: watch::Sender<LocalStatus>,
}

impl StatusPublisher {
    pub fn subscribe(&self) -> watch::Receiver<LocalStatus> {
        self.sender.subscribe()
    }

    /// Asks to leave, as soon as nothing would be lost.
    pub fn set_leaving(&self) {
        self.sender.send_modify(|status| status.message.is_leaving = true);
    }

    /// The worker's weights will not change until the coordinator has formed the next team.
    pub fn set_halted(&self, generation: u64) {
        self.set_activity(generation, Activity::Halted, String::new(), Vec::new());
    }

    /// The worker cannot go on with this team. `unreachable` has the ids of any members that it could not call.
    pub fn set_stuck(&self, generation: u64, fault: String, unreachable: Vec<u64>) {
        self.set_activity(generation, Activity::Stuck, fault, unreachable);
    }

    fn set_activity(&self, generation: u64, activity: Activity, fault: String, unreachable: Vec<u64>) {
        self.sender.send_modify(|LocalStatus { message, .. }| {
            message.generation = generation;
            message.set_activity(activity);
            message.fault = fault;
            message.unreachable = unreachable;
            message.batches_begun = 0;
            message.is_fitting = false;
        });
    }

    pub fn set_check(&self, check: v1::TeamCheck) {
        self.sender.send_modify(|status| status.message.check = Some(check));
    }

    /// A fault that is the same as before sends no message.
    pub fn set_ingest_fault(&self, address: &str, fault: String) {
        self.sender.send_if_modified(|status| {
            let previous = status.message.ingest_faults.insert(address.into(), fault.clone());
            previous != Some(fault)
        });
    }

    pub fn clear_ingest_fault(&self, address: &str) {
        self.sender.send_if_modified(|status| status.message.ingest_faults.remove(address).is_some());
    }

    /// The worker begins a batch of a validation or of the preparation.
    pub fn begin_batch(&self) {
        self.sender.send_modify(|status| status.message.batches_begun += 1);
    }

    /// The worker begins a batch of the post-training fitting.
    pub fn begin_fitting_batch(&self) {
        self.sender.send_modify(|LocalStatus { message, .. }| {
            message.batches_begun += 1;
            message.is_fitting = true;
        });
    }

    /// The worker holds the `state` that a generation starts from.
    pub fn set_working(&self, state: State) {
        self.sender.send_modify(|LocalStatus { message, .. }| {
            message.state = Some(state);
            message.generation = state.generation;
            message.set_activity(Activity::Working);
            message.phases.clear();
        });
    }

    /// The worker has taken a step, and now holds `state`.
    pub fn add_step(&self, state: State, record: StepReport, phase_times: &mut PhaseAverages) {
        self.sender.send_modify(|LocalStatus { message, records }| {
            message.state = Some(state);
            message.batches_begun = 0;
            message.phases = phase_times.step().collect();
            records.push(record);
        });
    }

    /// The worker holds no weights.
    pub fn clear_state(&self) {
        self.sender.send_modify(|LocalStatus { message, records }| {
            message.state = None;
            *records = Vec::new();
        });
    }

    /// The records of the steps since the last checkpoint.
    pub fn unsaved_records(&self) -> Vec<StepReport> {
        self.sender.borrow().records.clone()
    }

    /// Drops the records that the checkpoint of `saved_step` covers. This alone sends no message.
    pub fn drop_saved_records(&self, saved_step: u64) {
        self.sender.send_if_modified(|status| {
            status.records.retain(|record| record.step > saved_step);
            false
        });
    }
}
