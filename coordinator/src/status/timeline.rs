//! What has happened to a run, in a bounded list.

use std::{collections::VecDeque, time::SystemTime};

use chessprint_proto::v1::Event;

const MAX_EVENTS: usize = 200;
/// A full list drops its checkpoints first, down to this many, since they would soon push all else out.
const KEPT_CHECKPOINTS: usize = 10;
pub const CHECKPOINT: &str = "checkpoint";

pub struct Timeline {
    /// Oldest first.
    events: VecDeque<Event>,
}

impl Timeline {
    /// `earlier` are the events under the run's earlier coordinators.
    pub fn new(earlier: Vec<Event>) -> Self {
        Self { events: earlier.into() }
    }

    /// status.proto lists the kinds.
    pub fn add(&mut self, kind: &str, step: u64, text: String) {
        self.events.push_back(Event { time: unix_seconds(), kind: kind.into(), step, text });
        while self.events.len() > MAX_EVENTS {
            let checkpoints: Vec<_> =
                (0..self.events.len()).filter(|&index| self.events[index].kind == CHECKPOINT).collect();
            let unwanted = if checkpoints.len() > KEPT_CHECKPOINTS { checkpoints[0] } else { 0 };
            self.events.remove(unwanted);
        }
    }

    pub fn is_empty(&self) -> bool {
        self.events.is_empty()
    }

    pub fn events(&self) -> Vec<Event> {
        self.events.iter().cloned().collect()
    }
}

pub fn unix_seconds() -> f64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs_f64()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_loss_outlasts_any_number_of_checkpoints() {
        let mut timeline = Timeline::new(Vec::new());
        timeline.add("lost", 0, String::new());
        for step in 1..=1000 {
            timeline.add(CHECKPOINT, step, String::new());
        }
        let events = timeline.events();
        assert_eq!(events.len(), MAX_EVENTS);
        assert_eq!(events[0].kind, "lost");
        assert_eq!(events[MAX_EVENTS - 1].step, 1000);
    }
}
