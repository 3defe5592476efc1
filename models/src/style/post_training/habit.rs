//! Habits: parts of a player's embedding that are linear in [counts from each game](super::habit_features).
//!
//! A network that is trained to tell players apart spends itself on their openings, which are easiest. A habit is
//! given one kind of evidence alone, and so finds the faint differences in it.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use chessprint_games::ClockDetail;
use chessprint_nn::simd::add_scaled;
use chessprint_store::Array;

use super::{
    discriminant::{Feature, Moments},
    habit_features::{Evidence, HABITS, HabitKind},
    view::view_index,
};
use crate::style::opening::Opening;

/// With fewer games of one case, their mean is too uncertain for such a game to be compared with.
const MIN_CASE_GAMES: usize = 50;

/// A projection of one kind of features.
pub struct Habit {
    pub kind: HabitKind,
    /// The length of its part of an embedding.
    pub width: usize,
    /// (features, width)
    projection: Vec<f32>,
    /// (cases, width): the mean of everyone's projected games. Zeros for a case that was too rare.
    means: Vec<f32>,
}

impl Habit {
    /// How one game differs from the usual. Zeros if it shows nothing, or if the usual is not known.
    pub fn deviation(&self, evidence: Option<&Evidence>) -> Vec<f32> {
        if let Some(Evidence { case, features }) = evidence {
            let mean = &self.means[case * self.width..][..self.width];
            if mean.iter().any(|&value| value != 0.0) {
                let mut projected = self.project(features);
                add_scaled(&mut projected, -1.0, mean);
                return projected;
            }
        }
        vec![0.0; self.width]
    }

    fn project(&self, features: &[Feature]) -> Vec<f32> {
        let mut projected = vec![0.0; self.width];
        for &Feature { index, value } in features {
            add_scaled(&mut projected, value, &self.projection[index * self.width..][..self.width]);
        }
        projected
    }

    /// Adds its tensors to a model file's.
    pub fn save(&self, arrays: &mut BTreeMap<String, Array>) {
        let [projection_name, mean_name] = tensor_names(self.kind);
        let shape = vec![self.kind.feature_count(), self.width];
        arrays.insert(projection_name, Array { shape, values: self.projection.clone() });
        let shape = vec![self.kind.case_count(), self.width];
        arrays.insert(mean_name, Array { shape, values: self.means.clone() });
    }

    /// Takes its tensors out of a model file's. `None` if there are none.
    pub fn load(arrays: &mut BTreeMap<String, Array>, kind: HabitKind) -> Result<Option<Self>> {
        let [projection_name, mean_name] = tensor_names(kind);
        let Some(projection) = arrays.remove(&projection_name) else { return Ok(None) };
        let means = arrays.remove(&mean_name).with_context(|| format!("it lacks {mean_name}"))?;
        let width = projection.values.len() / kind.feature_count();
        ensure!(
            projection.shape == [kind.feature_count(), width] && means.shape == [kind.case_count(), width],
            "{projection_name} and {mean_name} have the shapes {:?} and {:?}",
            projection.shape,
            means.shape
        );
        Ok(Some(Self { kind, width, projection: projection.values, means: means.values }))
    }
}

fn tensor_names(kind: HabitKind) -> [String; 2] {
    ["projection", "mean"].map(|tensor| format!("habits.{}.{tensor}", kind.name()))
}

/// What one game shows of each [`HabitKind`], in one view.
pub type GameEvidence = [Option<Evidence>; HABITS];

/// Fits one [`Habit`], from players' games as they arrive.
pub struct HabitFit {
    kind: HabitKind,
    max_width: usize,
    moments: Moments,
    cases: Vec<FeatureSum>,
}

#[derive(Clone)]
struct FeatureSum {
    games: usize,
    sums: Vec<f64>,
}

impl HabitFit {
    pub fn new(kind: HabitKind, max_width: usize) -> Self {
        let empty = FeatureSum { games: 0, sums: vec![0.0; kind.feature_count()] };
        Self {
            kind,
            max_width,
            moments: Moments::new(kind.feature_count(), kind.noise_model()),
            cases: vec![empty; kind.case_count()],
        }
    }

    /// Adds one player, with their games in each view, oldest first.
    pub fn add_player(&mut self, views: &[Vec<GameEvidence>]) {
        let kind = self.kind as usize;
        let as_recorded = &views[view_index(Opening::Seen, ClockDetail::Fine)];
        let rounded = &views[view_index(Opening::Seen, ClockDetail::WholeSeconds)];
        let mut samples = Vec::new();
        for (game, rounded) in as_recorded.iter().zip(rounded) {
            samples.extend(&game[kind]);
            // With the rounded game as one more of the player's, clocks in tenths and in seconds become comparable.
            if rounded[kind] != game[kind] {
                samples.extend(&rounded[kind]);
            }
        }
        self.moments.add_player(&samples.iter().map(|sample| &sample.features[..]).collect::<Vec<_>>());

        // Only the clock has a case for each view.
        if self.kind == HabitKind::Clock {
            samples = views.iter().flatten().filter_map(|game| game[kind].as_ref()).collect();
        }
        for Evidence { case, features } in samples {
            let sum = &mut self.cases[*case];
            sum.games += 1;
            for feature in features {
                sum.sums[feature.index] += f64::from(feature.value);
            }
        }
    }

    /// `None` if too few players or games showed it.
    pub fn fit(self) -> Option<Habit> {
        let Array { shape, values } = self.moments.fit(self.max_width)?;
        let mut habit = Habit { kind: self.kind, width: shape[1], projection: values, means: Vec::new() };
        for FeatureSum { games, sums } in self.cases {
            let mut mean = Vec::new();
            if games >= MIN_CASE_GAMES {
                for (index, sum) in sums.into_iter().enumerate() {
                    mean.push(Feature { index, value: (sum / games as f64) as f32 });
                }
            }
            habit.means.extend(habit.project(&mean));
        }
        Some(habit)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_game_counts_by_how_it_differs_from_its_own_case() {
        let habit = Habit {
            kind: HabitKind::Clock,
            width: 1,
            projection: vec![2.0, 3.0],
            means: vec![5.0, 1.0, 0.0],
        };
        let of_case = |case| Evidence { case, features: vec![Feature { index: 1, value: 2.0 }] };
        assert_eq!(habit.deviation(Some(&of_case(0))), [1.0]);
        assert_eq!(habit.deviation(Some(&of_case(1))), [5.0]);
        assert_eq!(habit.deviation(Some(&of_case(2))), [0.0], "training had too few such games");
        assert_eq!(habit.deviation(None), [0.0]);
    }
}
