//! A learning curve with a bounded number of points, for the live page.

use std::collections::BTreeMap;

use chessprint_proto::v1::Point;

const MAX_POINTS: u64 = 400;

/// Averages the loss and the accuracy over buckets of consecutive steps.
pub struct LearningCurve {
    steps_per_bucket: u64,
    buckets: BTreeMap<u64, Bucket>,
}

#[derive(Default)]
struct Bucket {
    last_step: u64,
    loss_sum: f32,
    accuracy_sum: f32,
    count: f32,
}

impl LearningCurve {
    /// For a run of so many steps.
    pub fn new(steps: u64) -> Self {
        Self { steps_per_bucket: steps.div_ceil(MAX_POINTS), buckets: BTreeMap::new() }
    }

    pub fn add(&mut self, point: Point) {
        let bucket = self.buckets.entry(point.step.saturating_sub(1) / self.steps_per_bucket).or_default();
        bucket.last_step = point.step;
        bucket.loss_sum += point.loss;
        bucket.accuracy_sum += point.accuracy;
        bucket.count += 1.0;
    }

    /// Forgets each bucket that holds a step after `step`.
    pub fn truncate(&mut self, step: u64) {
        self.buckets.retain(|_, bucket| bucket.last_step <= step);
    }

    pub fn points(&self) -> Vec<Point> {
        self.buckets.values().map(Bucket::mean).collect()
    }
}

impl Bucket {
    fn mean(&self) -> Point {
        Point {
            step: self.last_step,
            loss: self.loss_sum / self.count,
            accuracy: self.accuracy_sum / self.count,
        }
    }
}
