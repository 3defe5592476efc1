//! Habits: parts of a player's embedding that are linear in [counts from each game](super::habit_features).
//!
//! A network that is trained to tell players apart spends itself on their openings, which are easiest. A habit is
//! given one kind of evidence alone, and so finds the faint differences in it.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail, ensure};
use chessprint_games::ClockDetail;
use chessprint_nn::simd::add_scaled;
use chessprint_store::Array;

use super::{
    discriminant::{Feature, Moments},
    habit_features::{HABITS, HabitKind},
    view::{VIEWS, view_index},
};
use crate::style::opening::Opening;

/// A projection of one kind of features.
pub struct Habit {
    pub kind: HabitKind,
    /// The length of its part of an embedding.
    pub width: usize,
    /// (features, width)
    projection: Vec<f32>,
    /// (views, width): the mean of everyone's projected games.
    means: Vec<f32>,
}

impl Habit {
    pub fn project(&self, features: &[Feature]) -> Vec<f32> {
        let mut projected = vec![0.0; self.width];
        for &Feature { index, value } in features {
            add_scaled(&mut projected, value, &self.projection[index * self.width..][..self.width]);
        }
        projected
    }

    /// What a game is expected to give in a view.
    pub fn mean(&self, view: usize) -> &[f32] {
        &self.means[view * self.width..][..self.width]
    }

    /// Adds its tensors to a model file's.
    pub fn save(&self, arrays: &mut BTreeMap<String, Array>) {
        let [projection_name, mean_name] = tensor_names(self.kind);
        let shape = vec![self.kind.feature_count(), self.width];
        arrays.insert(projection_name, Array { shape, values: self.projection.clone() });
        arrays.insert(mean_name, Array { shape: vec![VIEWS, self.width], values: self.means.clone() });
    }

    /// Takes its tensors out of a model file's. `None` if there are none.
    pub fn load(arrays: &mut BTreeMap<String, Array>, kind: HabitKind) -> Result<Option<Self>> {
        let [projection_name, mean_name] = tensor_names(kind);
        let Some(projection) = arrays.remove(&projection_name) else { return Ok(None) };
        let means = arrays.remove(&mean_name).with_context(|| format!("it lacks {mean_name}"))?;
        let [VIEWS, width] = means.shape[..] else { bail!("{mean_name} has the shape {:?}", means.shape) };
        ensure!(
            projection.shape == [kind.feature_count(), width],
            "{projection_name} has the shape {:?}",
            projection.shape
        );
        Ok(Some(Self { kind, width, projection: projection.values, means: means.values }))
    }
}

fn tensor_names(kind: HabitKind) -> [String; 2] {
    ["projection", "mean"].map(|tensor| format!("habits.{}.{tensor}", kind.name()))
}

/// One game in one view.
pub struct CountedGame {
    /// As the model is shown them.
    pub clocks: ClockDetail,
    /// For each [`HabitKind`].
    pub features: [Vec<Feature>; HABITS],
}

/// Fits one [`Habit`], from players' games as they arrive.
pub struct HabitFit {
    kind: HabitKind,
    max_width: usize,
    moments: Moments,
    views: [FeatureSum; VIEWS],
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
            moments: Moments::new(kind.feature_count()),
            views: std::array::from_fn(|_| empty.clone()),
        }
    }

    /// Adds one player, with their games in each view, oldest first.
    pub fn add_player(&mut self, views: &[Vec<CountedGame>]) {
        let kind = self.kind;
        for (sum, games) in self.views.iter_mut().zip(views) {
            for game in games.iter().filter(|game| kind.shows_with(game.clocks)) {
                sum.games += 1;
                for feature in &game.features[kind as usize] {
                    sum.sums[feature.index] += f64::from(feature.value);
                }
            }
        }

        let as_recorded = &views[view_index(Opening::Seen, ClockDetail::Fine)];
        let rounded = &views[view_index(Opening::Seen, ClockDetail::WholeSeconds)];
        let mut samples = Vec::new();
        for (game, rounded) in as_recorded.iter().zip(rounded) {
            if kind.shows_with(game.clocks) {
                samples.push(game.features[kind as usize].as_slice());
            }
            // With the rounded game as one more of the player's, clocks in tenths and in seconds become comparable.
            if kind == HabitKind::Clock && game.clocks == ClockDetail::Fine {
                samples.push(&rounded.features[kind as usize]);
            }
        }
        self.moments.add_player(&samples);
    }

    /// `None` if too few players or games showed it.
    pub fn fit(self) -> Option<Habit> {
        let Array { shape, values } = self.moments.fit(self.max_width, self.kind.noise_model())?;
        let mut habit = Habit { kind: self.kind, width: shape[1], projection: values, means: Vec::new() };
        for FeatureSum { games, sums } in self.views {
            let mean = |(index, sum)| Feature { index, value: (sum / games.max(1) as f64) as f32 };
            let features: Vec<_> = sums.into_iter().enumerate().map(mean).collect();
            habit.means.extend(habit.project(&features));
        }
        Some(habit)
    }
}
