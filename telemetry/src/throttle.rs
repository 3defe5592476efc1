use std::{
    collections::HashMap,
    sync::{Mutex, PoisonError},
    time::{Duration, Instant},
};

/// The least time between two warnings on one subject.
const PERIOD: Duration = Duration::from_secs(60);

/// Thins warnings that repeat, to one a minute on each subject.
///
/// ```
/// let throttle = chessprint_telemetry::Throttle::default();
/// assert!(throttle.allows("the first replica"));
/// assert!(!throttle.allows("the first replica"));
/// assert!(throttle.allows("the second replica"));
/// ```
#[derive(Default)]
pub struct Throttle {
    last_warned: Mutex<HashMap<String, Instant>>,
}

impl Throttle {
    /// Whether a warning on `subject` should be logged now.
    pub fn allows(&self, subject: &str) -> bool {
        let mut last_warned = self.last_warned.lock().unwrap_or_else(PoisonError::into_inner);
        last_warned.retain(|_, time| time.elapsed() < PERIOD);
        if last_warned.contains_key(subject) {
            return false;
        }
        last_warned.insert(subject.into(), Instant::now());
        true
    }
}
