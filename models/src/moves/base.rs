//! A trained network that a run starts from: an lc0 file such as Maia's, one of Maia-3's, or a move model of ours.

use std::collections::BTreeMap;

use anyhow::{Context, Result, anyhow};
use chessprint_config::{self as config, MoveConfig, MovesNetwork, misuse};
use chessprint_nn::{Backend, Parameters};
use chessprint_store::{Array, SavedModel, Seed, file};

use super::{
    MoveModel, family, features::RATING_INPUTS, lc0::Lc0, maia3_file, state_dict, think_time, value_head,
};

/// The weights of layers whose inputs are the ratings and then a player's vector.
const PLAYER_WEIGHTS: [&str; 2] = ["context.player.weight", "time.player.weight"];

/// Its weights, under this crate's names for them.
pub struct Base {
    arrays: BTreeMap<String, Vec<f32>>,
    /// Of the layers that it has.
    sizes: config::Moves,
    /// For a model of ours, the length of the vectors that it took.
    embedding: Option<usize>,
    checksum: String,
}

/// What another project's file holds.
pub(super) struct Published {
    pub arrays: BTreeMap<String, Vec<f32>>,
    pub sizes: config::Moves,
}

impl Published {
    /// `None` if the file does not begin as one of those does.
    pub fn decode(bytes: &[u8], name: &str) -> Result<Option<Self>> {
        let is_lc0 = Lc0::has_signature(bytes);
        if !(is_lc0 || state_dict::has_signature(bytes)) || SavedModel::verify(bytes, name).is_ok() {
            return Ok(None);
        }
        let published = if is_lc0 { Lc0::decode(bytes, name)? } else { maia3_file::decode(bytes, name)? };
        let unsupported = |error| anyhow!("its sizes are not supported: {error}");
        published.sizes.check().map_err(unsupported).with_context(|| unlike_maia(name))?;
        Ok(Some(published))
    }
}

pub(super) fn unlike_maia(name: &str) -> String {
    format!("{name} is not a network like Maia's")
}

impl Base {
    /// From the bytes of a file, which messages call `name`.
    pub fn decode(bytes: &[u8], name: &str) -> Result<Self> {
        let checksum = file::checksum(bytes);
        if let Some(Published { arrays, sizes }) = Published::decode(bytes, name)? {
            return Ok(Self { arrays, sizes, embedding: None, checksum });
        }
        let SavedModel { info, arrays } = SavedModel::decode(bytes, name)?;
        let MoveConfig { moves: sizes, embedding, .. } = info.moves(name)?.clone();
        if sizes.network == MovesNetwork::Thesis {
            misuse!("{name} has the thesis's network, which cannot be a base");
        }
        let arrays = arrays.into_iter().map(|(name, array)| (name, array.values)).collect();
        Ok(Self { arrays, sizes, embedding: Some(embedding), checksum })
    }

    /// The checksum of the file that it was read from.
    pub fn checksum(&self) -> &str {
        &self.checksum
    }

    /// `wanted` with this network's kind and sizes.
    pub fn shape(&self, wanted: &config::Moves) -> config::Moves {
        let own = &self.sizes;
        let mut shape = config::Moves { network: own.network, ..wanted.clone() };
        if own.network == MovesNetwork::Maia3 {
            shape.maia3 = own.maia3;
        } else {
            shape.blocks = own.blocks;
            shape.filters = own.filters;
            shape.squeeze_ratio = own.squeeze_ratio;
            shape.head_filters = own.head_filters;
        }
        let is_ours = self.embedding.is_some();
        if is_ours || own.network == MovesNetwork::Maia3 || wanted.value_filters > 0 {
            shape.value_filters = own.value_filters;
            shape.value_width = own.value_width;
        }
        if is_ours {
            shape.context = own.context;
            shape.move_width = own.move_width;
            shape.think_time |= own.think_time;
        }
        if own.adapter_rank > 0 {
            shape.adapter_rank = own.adapter_rank;
        }
        shape
    }

    /// Overwrites the parameters that it has, in a network of its [shape](Self::shape).
    pub(super) fn load_into(&self, parameters: &mut Parameters, config: &MoveConfig) -> Result<()> {
        for (name, values) in &self.arrays {
            let is_for_time = name.starts_with(think_time::PREFIX);
            let is_left_out = (name.starts_with(value_head::LC0_PREFIX) && config.moves.value_filters == 0)
                || (is_for_time && !config.has_think_time())
                || name.starts_with(family::PREFIX);
            if is_left_out {
                continue;
            }
            let values = match self.embedding {
                Some(embedding) if PLAYER_WEIGHTS.contains(&name.as_str()) => {
                    &without_vectors(values, embedding, config.embedding)
                }
                _ => values,
            };
            if is_for_time {
                // This head cannot change a move, so it may learn at the full rate.
                parameters.assign(name, values)?;
            } else {
                parameters.inherit(name, values)?;
            }
        }
        Ok(())
    }

    /// Moves each of `tuned` a `share` of the way back to where a run with this `seed` began. What tuning learns adds up
    /// from step to step and its noise does not, so a point on the way predicts better than either end.
    pub fn shrink(
        &self,
        tuned: &mut BTreeMap<String, Array>,
        share: f32,
        config: &MoveConfig,
        seed: Seed,
    ) -> Result<()> {
        let start = MoveModel::new(config, Some(self), seed, Backend::Cpu)?.parameters.save()?;
        for (name, first) in start {
            let is_in_a_head =
                [think_time::PREFIX, value_head::OWN_PREFIX].iter().any(|head| name.starts_with(head));
            // A head that began from nothing has nowhere to go back to.
            if is_in_a_head && !self.arrays.contains_key(&name) {
                continue;
            }
            let array = tuned.get_mut(&name).with_context(|| format!("the tuned network lacks {name}"))?;
            for (value, first) in array.values.iter_mut().zip(first.values) {
                *value += share * (first - *value);
            }
        }
        Ok(())
    }
}

/// One style model's vectors mean nothing to another's, so a layer starts as it was for nobody in particular.
fn without_vectors(weights: &[f32], old_embedding: usize, new_embedding: usize) -> Vec<f32> {
    let mut kept = Vec::new();
    for row in weights.chunks_exact(RATING_INPUTS + old_embedding) {
        kept.extend(&row[..RATING_INPUTS]);
        kept.resize(kept.len() + new_embedding, 0.0);
    }
    kept
}
