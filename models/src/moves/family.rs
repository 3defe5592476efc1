//! Maias of several ratings, kept frozen inside one model.
//!
//! Each was trained apart and errs in its own way, so the mean of those near a rating predicts better than the nearest alone.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use chessprint_config as config;
use chessprint_nn::{Backend, simd::softmax};
use chessprint_store::{Array, SavedModel, TensorFile};

use super::{MoveInput, MoveModel, base::Published, blend::Blend, value_head};

/// What the names of their tensors start with. The rating comes next.
pub const PREFIX: &str = "family.";
/// So many are asked about a position.
const NEAREST: usize = 3;
/// Their weights are a normal curve of this standard deviation about the mover's rating.
const RATING_SPREAD: f32 = 300.0;
/// A rating counts as at most so far beyond the family's.
const MAX_BEYOND: u16 = 200;

/// A family's tensors, under the names that they have in a model's file.
#[derive(Default)]
pub struct FamilyTensors {
    /// Of the members.
    pub ratings: Vec<u16>,
    /// Each is flat.
    pub arrays: BTreeMap<String, Array>,
}

impl FamilyTensors {
    /// Those in a file that may be a model of ours, which messages call `name`. Any other has none.
    pub fn of_model(bytes: &[u8], name: &str) -> Result<Self> {
        if SavedModel::verify(bytes, name).is_err() {
            return Ok(Self::default());
        }
        let SavedModel { info, mut arrays } = SavedModel::decode(bytes, name)?;
        arrays.retain(|name, _| name.starts_with(PREFIX));
        let ratings = if arrays.is_empty() { Vec::new() } else { info.moves(name)?.moves.family.clone() };
        Ok(Self { ratings, arrays })
    }

    /// Adds the lc0 network for `rating`, which must have the shape of `base`.
    pub fn add(&mut self, rating: u16, bytes: &[u8], name: &str, base: &config::Moves) -> Result<()> {
        let published =
            Published::decode(bytes, name)?.with_context(|| format!("{name} is no lc0 network"))?;
        ensure!(
            member_sizes(&published.sizes) == member_sizes(base),
            "{name} has other sizes than the base: move it, or leave {rating} out of model.moves.family"
        );
        for (layer, values) in published.arrays {
            if !layer.starts_with(value_head::LC0_PREFIX) {
                self.arrays.insert(format!("{PREFIX}{rating}.{layer}"), Array::vector(values));
            }
        }
        self.ratings.push(rating);
        Ok(())
    }

    /// As a run's asset.
    pub fn encode(&self) -> Result<Vec<u8>> {
        TensorFile { info: self.ratings.clone(), arrays: self.arrays.clone() }.encode()
    }

    /// From a run's asset.
    pub fn decode(bytes: &[u8]) -> Result<Self> {
        let TensorFile { info: ratings, arrays } = TensorFile::decode(bytes, "the family")?;
        Ok(Self { ratings, arrays })
    }
}

/// A member has the model's tower and policy, and nothing else.
fn member_sizes(model: &config::Moves) -> config::Moves {
    let config::Moves { network, blocks, filters, squeeze_ratio, head_filters, .. } = *model;
    config::Moves { network, blocks, filters, squeeze_ratio, head_filters, ..config::Moves::default() }
}

/// The members, ready to predict.
#[derive(Default)]
pub(super) struct Family {
    ratings: Vec<u16>,
    members: Vec<MoveModel>,
    /// Of a prediction.
    share: f32,
}

impl Family {
    /// From the tensors of a model's file. A checkpoint has none of the family's, and gives an empty one.
    pub fn load(arrays: &BTreeMap<String, Array>, model: &config::Moves, backend: Backend) -> Result<Self> {
        if !arrays.keys().any(|name| name.starts_with(PREFIX)) {
            return Ok(Self::default());
        }
        let mut members = Vec::new();
        for rating in &model.family {
            let prefix = format!("{PREFIX}{rating}.");
            let mut published = Published { arrays: BTreeMap::new(), sizes: member_sizes(model) };
            for (name, array) in arrays {
                if let Some(layer) = name.strip_prefix(&prefix) {
                    published.arrays.insert(layer.into(), array.values.clone());
                }
            }
            members.push(MoveModel::from_published(published, backend)?);
        }
        Ok(Self { ratings: model.family.clone(), members, share: model.family_share as f32 })
    }

    pub fn is_empty(&self) -> bool {
        self.members.is_empty()
    }

    /// Gives the family its share of each position's blend.
    pub fn blend_into(&self, blends: &mut [Blend], positions: &[MoveInput<'_>]) -> Result<()> {
        if self.is_empty() {
            return Ok(());
        }
        for blend in blends.iter_mut() {
            blend.scale(1.0 - self.share);
        }
        let weights: Vec<_> = positions.iter().map(|input| weights(&self.ratings, input.rating())).collect();
        for (member, model) in self.members.iter().enumerate() {
            let asked: Vec<_> = (0..positions.len()).filter(|&index| weights[index][member] > 0.0).collect();
            let inputs: Vec<_> = asked.iter().map(|&index| positions[index]).collect();
            for (index, prediction) in asked.into_iter().zip(model.run_network(&inputs)?) {
                blends[index].add(&prediction.moves, self.share * weights[index][member]);
            }
        }
        Ok(())
    }
}

/// Each member's, for a mover of `rating`. They sum to 1.
fn weights(ratings: &[u16], rating: u16) -> Vec<f32> {
    let lowest = ratings.iter().min().map_or(0, |lowest| lowest.saturating_sub(MAX_BEYOND));
    let highest = ratings.iter().max().map_or(0, |highest| highest.saturating_add(MAX_BEYOND));
    let rating = rating.clamp(lowest, highest);
    let mut nearest: Vec<_> = (0..ratings.len()).collect();
    nearest.sort_by_key(|&member| ratings[member].abs_diff(rating));
    nearest.truncate(NEAREST);
    let distance = |member: usize| f32::from(ratings[member].abs_diff(rating)) / RATING_SPREAD;
    let mut shares: Vec<_> = nearest.iter().map(|&member| -0.5 * distance(member).powi(2)).collect();
    softmax(&mut shares);
    let mut weights = vec![0.0; ratings.len()];
    for (member, share) in nearest.into_iter().zip(shares) {
        weights[member] = share;
    }
    weights
}

#[cfg(test)]
mod tests {
    use super::*;

    fn percentages(rating: u16) -> Vec<f32> {
        weights(&[1100, 1300, 1500, 1700, 1900], rating)
            .iter()
            .map(|weight| (100.0 * weight).round())
            .collect()
    }

    #[test]
    fn the_three_nearest_share_a_prediction() {
        assert_eq!(percentages(1500), [0.0, 31.0, 38.0, 31.0, 0.0]);
        assert_eq!(percentages(2100), [0.0, 0.0, 10.0, 31.0, 59.0]);
        assert_eq!(percentages(u16::MAX), percentages(2100));
        assert_eq!(percentages(1), percentages(900));
    }
}
